"""Fused elementwise steps. Each runs its usual vector loop over one block, which stays in the level 1 cache."""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, share
from ndgrad._core.dtypes cimport code_of, itemsize
from ndgrad._core.kernels cimport Kernel, find_kernel
from ndgrad._cpu.elementwise cimport Formula
from ndgrad._cpu.iterate cimport MAX_OPERANDS, Operand, TileLoop, even_share
from ndgrad._cpu.layout cimport cast_loop
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport ceil_div, parallel_sweep
from ndgrad._cpu.reduce cimport Feed, reduce_fed

from array import array
from collections import Counter

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define IS_AMD __builtin_cpu_is("amd")
    #else
    #define IS_AMD 0
    #endif
    """
    bint IS_AMD
    void prefetch "__builtin_prefetch"(const void* address, int, int) nogil

cdef enum:
    BLOCK_BYTES = 4096
    SCRATCH_BYTES = 64 << 10

cdef struct Instruction:
    int64_t loop, count
    int64_t slots[MAX_OPERANDS]  # the result's first; an array's number, or -1 - n for the nth block of scratch

cdef struct Plan:
    int64_t rank, arrays, count, rows, cols
    int64_t area, block_bytes
    const int64_t* shape
    const int64_t* layouts  # for each array, the size of an element, and then its strides
    const Instruction* instructions
    double cost
    bint streams


cdef int64_t least_streamed() noexcept:
    """The elements from which on a chain fetches ahead. AMD's third cache is fast enough without."""
    return 1 << 21 if IS_AMD else 1 << 18


cdef void run_block(const Run* run, int64_t row, int64_t rows, int64_t col, int64_t cols) noexcept nogil:
    """If the chain `streams` through memory, each step also asks for its share of the next block."""
    cdef const Plan* plan = <const Plan*>run.plan
    cdef char scratch[SCRATCH_BYTES + 64]
    cdef char* blocks = <char*>((<size_t>&scratch[0] + 63) & ~63)
    cdef char* starts[MOST_ARRAYS]
    cdef Operand operands[MAX_OPERANDS]
    cdef const Instruction* instruction
    cdef const int64_t* layout
    cdef int64_t at, axis, k, slot, place, size, rank = plan.rank
    cdef bint flat
    for at in range(plan.arrays):
        layout = plan.layouts + at * (rank + 1)
        starts[at] = run.data[at] + col * layout[rank] * layout[0]
    for axis in range(rank - 2, -1, -1):
        place = row
        if axis:
            place, row = row % plan.shape[axis], row // plan.shape[axis]
        for at in range(plan.arrays):
            layout = plan.layouts + at * (rank + 1)
            starts[at] += place * layout[axis + 1] * layout[0]
    for at in range(plan.count):
        for k in range(plan.arrays if plan.streams else 0):
            layout = plan.layouts + k * (rank + 1)
            if layout[rank] and (rows == 1 or layout[rank - 1] == cols):
                size = rows * cols * layout[0]
                for place in range((size >> 6) * at // plan.count, (size >> 6) * (at + 1) // plan.count):
                    prefetch(starts[k] + size + (place << 6), 0, 2)
        instruction, flat = &plan.instructions[at], True
        for k in range(instruction.count):
            slot = instruction.slots[k]
            # Field by field, since copying a struct that was just written would stall.
            if slot >= 0:
                operands[k].data, operands[k].row = starts[slot], plan.layouts[slot * (rank + 1) + rank - 1]
                operands[k].step = plan.layouts[slot * (rank + 1) + rank]
                flat &= operands[k].row == cols * operands[k].step
            else:
                operands[k].data, operands[k].row, operands[k].step = blocks + (-1 - slot) * plan.block_bytes, cols, 1
        (<TileLoop>instruction.loop)(1 if flat else rows, rows * cols if flat else cols, operands)


cdef void finish(void* run, int64_t row, int64_t rows, int64_t col, int64_t cols) noexcept nogil:
    """Run the chain on a rectangle. The columns are the last axis, and the rows all the others."""
    cdef const Plan* plan = <const Plan*>(<Run*>run).plan
    cdef int64_t height, left, width = even_share(cols, plan.area), length = plan.shape[plan.rank - 2]
    while rows > 0:
        height = min(rows, plan.area // width, length - row % length)
        left = 0
        while left < cols:
            run_block(<Run*>run, row, height, col + left, min(width, cols - left))
            left += width
        row, rows = row + height, rows - height


cdef void run_units(void* run, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef const Plan* plan = <const Plan*>(<Run*>run).plan
    cdef int64_t unit, left, width = even_share(plan.cols, plan.area)
    cdef int64_t across = ceil_div(plan.cols, width), height = plan.area // width
    if across == 1:
        finish(run, begin * height, min(end * height, plan.rows) - begin * height, 0, width)
        return
    for unit in range(begin, end):
        left = unit % across * width
        run_block(<Run*>run, unit // across, 1, left, min(width, plan.cols - left))


cdef void finish_all(Run* run) noexcept:
    cdef const Plan* plan = <const Plan*>run.plan
    cdef int64_t width = even_share(plan.cols, plan.area), across = ceil_div(plan.cols, width)
    cdef int64_t units = plan.rows * across if across > 1 else ceil_div(plan.rows, plan.area // width)
    parallel_sweep(run_units, run, units, plan.cost * plan.rows * plan.cols)


cdef void feed_reduction(const Feed* feed, char* target, int64_t first, int64_t count) noexcept nogil:
    """Run the chain on adjacent elements, with `target` in place of those of its last result."""
    cdef const Run* given = <const Run*>feed.job
    cdef const Plan* plan = <const Plan*>given.plan
    cdef int64_t at, rows, cols, last = plan.arrays - 1
    cdef Run run
    run.plan = plan
    for at in range(last):
        run.data[at] = given.data[at]
    run.data[last] = <char*>(<size_t>target - first * plan.layouts[last * (plan.rank + 1)])
    while count:
        cols = min(count, plan.cols - first % plan.cols)
        rows = count // cols if cols == plan.cols else 1
        finish(&run, first // plan.cols, rows, first % plan.cols, cols)
        first, count = first + rows * cols, count - rows * cols


cdef class Epilogue:
    pass


cdef dict joined(object chain):
    """The links by result. A BatchNorm's steps become one, as they can cost more than the convolution before them."""
    links = {at: (name, operands) for at, (name, _, operands) in enumerate(chain.links, len(chain.inputs))}
    uses = Counter([*chain.results, *[each for _, operands in links.values() for each in operands]])
    repeated = {at for at, x in enumerate(chain.inputs) if not x.shape or x.strides and x.strides[-1] == 0}
    if not {each.dtype for each in chain.links if each.name == "multiply_add"} <= set(dtypes_with("normalize")):
        return links
    for at, (name, (source, *others)) in list(links.items()):
        # Joining delays the reads of `source`, and a result in between may have overwritten what it reads.
        may_wait = uses[source] == 1 and source in links and not any([source < x < at for x in chain.results])
        before, operands = links[source] if may_wait else (None, ())
        if (before, name) == ("subtract", "multiply_add"):
            if operands[0] in repeated or not repeated.issuperset([operands[1], *others]):
                continue
            links[at] = "normalize", (*links.pop(source)[1], *others)
        elif (before, name) == ("normalize", "relu"):
            links[at] = "normalize_relu", links.pop(source)[1]
    return links


def spelled_out(list codes, dict links):
    """Each call of a loop as (loop, result, *operands), which are positions in `codes`. Conversions add to those."""
    cdef Formula formula
    cdef int code, wide
    calls = []

    def converted(source, int code):
        codes.append(code)
        calls.append((<size_t>cast_loop(code, codes[source]), len(codes) - 1, source))
        return len(codes) - 1

    for result, (name, operands) in links.items():
        code = codes[operands[0]]
        if name == "cast" or name.startswith("normalize"):
            loop = <size_t>(cast_loop(codes[result], code) if name == "cast" else find_loop(name, code))
            calls.append((loop, result, *operands))
            continue
        formula = find_kernel(name)
        wide = formula.computed_in[code]
        if wide == code:
            calls.append((<size_t>formula.loops[code], result, *operands))
            continue
        operands = [converted(each, wide) for each in operands]
        codes.append(wide)
        calls.append((<size_t>formula.loops[code], len(codes) - 1, *operands))
        calls.append((<size_t>cast_loop(code, wide), result, len(codes) - 1))
    return calls


def assign_scratch(list calls, dict slots):
    """Give each result without a slot the slot -1 - n, for the nth block of scratch. Returns how many it takes."""
    free, blocks = [], 0
    last = {operand: at for at, call in enumerate(calls) for operand in call[2:]}
    for at, (_, result, *operands) in enumerate(calls):
        if result not in slots:
            blocks += not free
            slots[result] = free.pop() if free else -blocks
        free += {slots[each] for each in operands if last[each] == at and slots[each] < 0}
    return blocks


cdef const int64_t* address_of(numbers) except? NULL:
    return <const int64_t*><size_t>numbers.buffer_info()[0]


@cython.final
cdef class Chain(Kernel):
    """The kernel of a `FusedChain`, which _compiler/fuse.py describes."""

    cdef Plan plan
    cdef tuple tables
    cdef Kernel product
    cdef tuple product_shape
    cdef str reduction
    cdef Py_ssize_t inputs

    def __init__(self, chain):
        shape = (1,) * (2 - len(chain.shape)) + chain.shape
        dense, size = (), 1
        for length in reversed(shape):
            dense, size = (size, *dense), size * length
        codes = [code_of(each.dtype) for each in (*chain.inputs, *chain.links)]
        self.inputs, layouts = len(chain.inputs), []
        for code, each in zip(codes, chain.inputs):
            strides = each.strides or (dense if each.shape else ())
            layouts += itemsize(code), *(0,) * (len(shape) - len(strides)), *strides
        slots = {at: at for at in range(self.inputs)}
        for at, result in enumerate(chain.results, self.inputs):
            layouts += itemsize(codes[result]), *dense
            slots.setdefault(result, at)

        calls, instructions = spelled_out(codes, joined(chain)), []
        blocks = assign_scratch(calls, slots)
        for loop, result, *operands in calls:
            instructions += loop, len(operands) + 1, *[slots[each] for each in (result, *operands)]
            instructions += [0] * (MAX_OPERANDS - 1 - len(operands))

        self.tables = array("q", shape), array("q", layouts), array("q", instructions)
        self.plan.shape, self.plan.layouts = address_of(self.tables[0]), address_of(self.tables[1])
        self.plan.instructions = <const Instruction*>address_of(self.tables[2])
        self.plan.rank, self.plan.arrays, self.plan.count = len(shape), self.inputs + len(chain.results), len(calls)
        self.plan.rows, self.plan.cols, self.plan.cost = size // shape[-1], shape[-1], chain.cost
        self.plan.block_bytes = min(BLOCK_BYTES, SCRATCH_BYTES // max(blocks, 1) // 128 * 128)
        self.plan.area = self.plan.block_bytes // max([itemsize(code) for code in codes])
        self.plan.streams = not chain.product and size >= least_streamed() and len(calls) > 2
        self.reduction = chain.reduction
        if chain.product:
            self.product, self.product_shape = find_kernel(chain.product), chain.product_shape

    cdef int run(self, object result, tuple args) except -1:
        cdef tuple outs = <tuple>result
        cdef Epilogue epilogue = Epilogue.__new__(Epilogue)
        cdef NDArray raw
        cdef Feed feed
        cdef Py_ssize_t at, made = self.product is not None
        epilogue.run.plan = &self.plan
        for at in range(self.inputs):
            epilogue.run.data[at] = data_of(<NDArray>outs[0] if at < made else <NDArray>args[at - made])
        for at in range(len(outs)):
            epilogue.run.data[self.inputs + at] = data_of(<NDArray>outs[at])
        if self.reduction is not None:
            feed, raw = Feed(feed_reduction, &epilogue.run, self.plan.cost), outs[-1]
            return reduce_fed(self.reduction, raw, self.plan.rows * self.plan.cols // raw.size, &feed)
        if not made:
            finish_all(&epilogue.run)
            return 0
        raw = share(outs[0])
        raw.shape = self.product_shape
        return self.product.run(raw, args[self.inputs - 1:] + (epilogue,))


def chain_kernel(chain):
    return Chain(chain)
