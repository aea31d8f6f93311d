"""Chains that write in place, over contiguous arrays of any size. Many such passes run in one parallel region.

As in chain.pyx, each link runs its usual vector loop over one block. Here a block costs little more than those calls,
since the operands are laid out once and then only move on.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport FLOAT64, code_of, itemsize
from ndgrad._cpu.chain cimport least_streamed
from ndgrad._cpu.iterate cimport MAX_OPERANDS, Operand, TileLoop
from ndgrad._cpu.parallel cimport ceil_div, parallel_for

from ndgrad._cpu.chain import assign_scratch, spelled_out

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address, int, int) nogil

cdef enum:
    MOST_CALLS = 64
    UNIT = 1024  # elements; a multiple of every block, so that the threads do not move where a block ends
    BLOCK_BYTES = 4096
    SCRATCH_BLOCKS = 12
    CACHE_LINE = 64
    STREAMED_BLOCK_BYTES = 1024  # for arrays that come from memory, smaller blocks keep all of them moving at once
    BLOCKS_AHEAD = 3
    MOST_TARGETS = 10  # a weight, its master copy and its states
    SCATTERED_COST = 4
    STAGED = 512  # elements of scattered rows that are brought together for the vector loops

cdef enum Region:
    INPUT, CELL, SCRATCH

cdef struct Place:
    Region region
    int64_t index
    int64_t itemsize  # by which it moves on for each element; 0 for a scalar and for scratch
    int64_t step

cdef struct Call:
    TileLoop loop
    int64_t first  # of its places, which start with that of the result

cdef struct Plan:
    int64_t array_count, number_count, constant_count, place_count, call_count
    int64_t scalar_calls  # the first so many calls read only scalars, and run once
    int64_t widest        # itemsize
    bint numbers_are_double
    double cost
    int64_t itemsizes[MOST_INPUTS]  # of the arrays; 0 for one that holds a scalar, or is not used
    double constants[MOST_INPUTS]
    Call calls[MOST_CALLS]
    Place places[MOST_CALLS * MAX_OPERANDS]

cdef struct Job:
    const Plan* plan
    int64_t size, first_unit, end_unit
    char* arrays[MOST_INPUTS]
    const double* numbers
    const int64_t* rows
    int64_t width, target_count

cdef struct Batch:
    const Job* jobs
    bint streams

cdef union Cell:  # holds a scalar of any dtype
    float single
    double wide

cdef struct Workspace:
    Operand operands[MOST_CALLS * MAX_OPERANDS]
    Cell cells[MOST_INPUTS + MOST_CALLS]
    char scratch[SCRATCH_BLOCKS * BLOCK_BYTES + CACHE_LINE]


cdef class Numbers:
    cdef void append(self, double value) noexcept:
        self.values[self.count] = value
        self.count += 1

    cdef tuple listed(self):
        return tuple([self.values[at] for at in range(self.count)])


cdef class Pass(Write):
    pass


cdef void prepare(Workspace* space, const Job* job, int64_t begin) noexcept nogil:
    """Point the operands at element `begin`, and work out the scalars."""
    cdef const Plan* plan = job.plan
    cdef const Place* place
    cdef char* blocks = <char*>((<size_t>&space.scratch[0] + CACHE_LINE - 1) & ~(CACHE_LINE - 1))
    cdef char* data
    cdef int64_t at, given = plan.number_count - plan.constant_count
    cdef double number
    for at in range(plan.number_count):
        number = job.numbers[at] if at < given else plan.constants[at - given]
        if plan.numbers_are_double:
            space.cells[at].wide = number
        else:
            space.cells[at].single = <float>number
    for at in range(plan.place_count):
        place = &plan.places[at]
        if place.region == INPUT:
            data = job.arrays[place.index] + begin * place.itemsize
        else:
            data = <char*>&space.cells[place.index] if place.region == CELL else blocks + place.index * BLOCK_BYTES
        space.operands[at] = Operand(data, 0, place.step)
    for at in range(plan.scalar_calls):
        plan.calls[at].loop(1, 1, &space.operands[plan.calls[at].first])


cdef inline void fetch(const Job* job, int64_t array, int64_t begin, int64_t count) noexcept nogil:
    cdef int64_t line, width = job.plan.itemsizes[array]
    for line in range(count * width // CACHE_LINE):
        prefetch(job.arrays[array] + begin * width + line * CACHE_LINE, 0, 3)


cdef void run_elements(const Job* job, int64_t begin, int64_t end, bint streams) noexcept nogil:
    cdef const Plan* plan = job.plan
    cdef Workspace space
    cdef int64_t moving[MOST_CALLS * MAX_OPERANDS]
    cdef int64_t at, array, moving_count = 0, links = plan.call_count - plan.scalar_calls
    cdef int64_t block = (STREAMED_BLOCK_BYTES if streams else BLOCK_BYTES) // plan.widest
    cdef const Call* calls = &plan.calls[plan.scalar_calls]
    prepare(&space, job, begin)
    for at in range(plan.place_count):
        moving[moving_count] = at
        moving_count += plan.places[at].itemsize != 0
    while begin < end:
        for at in range(links):
            array = at
            while streams and array < plan.array_count:  # each link asks for its share of the arrays
                fetch(job, array, begin + BLOCKS_AHEAD * block, block)
                array += links
            calls[at].loop(1, min(block, end - begin), &space.operands[calls[at].first])
        for at in range(moving_count):
            space.operands[moving[at]].data += block * plan.places[moving[at]].itemsize
        begin += block


cdef enum Move:
    FETCH, GATHER, PUT


cdef inline void move_rows(const Job* job, int64_t target, char* staged, int64_t begin, int64_t end,
                           Move move) noexcept nogil:
    """Between `staged` and the elements from `begin` to `end` of one target's chosen rows."""
    cdef int64_t line, count, size = job.plan.itemsizes[target], row = begin // job.width, column = begin % job.width
    cdef char* place
    while begin < end:
        count = min(job.width - column, end - begin)
        place = job.arrays[target] + (job.rows[row] * job.width + column) * size
        if move == FETCH:
            for line in range((count * size + CACHE_LINE - 1) // CACHE_LINE):
                prefetch(place + line * CACHE_LINE, 1, 3)
        elif move == GATHER:
            memcpy(staged, place, count * size)
        else:
            memcpy(place, staged, count * size)
        staged, begin, row, column = staged + count * size, begin + count, row + 1, 0


cdef void run_rows(const Job* job, int64_t begin, int64_t end) noexcept nogil:
    cdef double staged[MOST_TARGETS][STAGED]
    cdef Job part = job[0]
    cdef int64_t at, stop
    while begin < end:
        stop = min(begin + STAGED, end)
        for at in range(job.plan.array_count):
            part.arrays[at] = job.arrays[at] + begin * job.plan.itemsizes[at]
        for at in range(job.target_count):
            part.arrays[at] = <char*>staged[at]
            move_rows(job, at, part.arrays[at], begin, stop, GATHER)
            move_rows(job, at, part.arrays[at], stop, min(stop + STAGED, end), FETCH)
        run_elements(&part, 0, stop - begin, False)
        for at in range(job.target_count):
            move_rows(job, at, part.arrays[at], begin, stop, PUT)
        begin = stop


cdef void run_units(void* batch, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef const Job* job = (<Batch*>batch).jobs
    cdef int64_t stop, first, last
    while begin < end:
        if begin < job.end_unit:
            stop = min(end, job.end_unit)
            first, last = (begin - job.first_unit) * UNIT, min((stop - job.first_unit) * UNIT, job.size)
            if job.rows == NULL:
                run_elements(job, first, last, (<Batch*>batch).streams)
            else:
                run_rows(job, first, last)
            begin = stop
        job += 1


@cython.final
cdef class FlatKernel:
    """The kernel of a `FlatChain`, which _compiler/flat.py describes."""

    cdef Plan plan

    def __init__(self, chain):
        cdef Plan* plan = &self.plan
        inputs = len(chain.arrays) + chain.number_count
        codes = [code_of(each) for each in chain.dtypes]
        calls = spelled_out(codes, {at: (each.name, each.operands) for at, each in enumerate(chain.links, inputs)})
        scalars = {at for at in range(inputs) if at >= len(chain.arrays) or chain.arrays[at].is_scalar}
        for _, result, *operands in calls:
            if scalars.issuperset(operands):
                scalars.add(result)
        once, each_block = [x for x in calls if x[1] in scalars], [x for x in calls if x[1] not in scalars]

        # Slots count the arrays and then the cells, which start with the numbers.
        slots = {position: at for at, position in enumerate([*range(inputs), *[call[1] for call in once]])}
        slots.update({result: at for at, result in enumerate(chain.results)})
        if assign_scratch(each_block, slots) > SCRATCH_BLOCKS or inputs > MOST_INPUTS or len(calls) > MOST_CALLS:
            raise ValueError(f"a chain of {inputs} inputs and {len(calls)} links is too long for one kernel")

        plan.cost, plan.constant_count = chain.cost, len(chain.constants)
        for at, constant in enumerate(chain.constants):
            plan.constants[at] = constant
        plan.array_count, plan.number_count = len(chain.arrays), chain.number_count
        plan.call_count, plan.scalar_calls = len(calls), len(once)
        plan.numbers_are_double = code_of(chain.number_dtype) == FLOAT64
        plan.widest = max([itemsize(code) for code in codes])
        used = {slots[position] for _, *positions in calls for position in positions}
        for at in range(plan.array_count):
            plan.itemsizes[at] = itemsize(codes[at]) if at in used and at not in scalars else 0
        for at, (loop, *positions) in enumerate(once + each_block):
            plan.calls[at] = Call(<TileLoop><size_t>loop, plan.place_count)
            for position in positions:
                plan.places[plan.place_count] = self.place_of(slots[position], position in scalars)
                plan.place_count += 1

    cdef Place place_of(self, int64_t slot, bint is_scalar) noexcept:
        if slot < 0:
            return Place(SCRATCH, -1 - slot, 0, 1)
        if slot < self.plan.array_count:
            return Place(INPUT, slot, self.plan.itemsizes[slot], not is_scalar)
        return Place(CELL, slot - self.plan.array_count, 0, 0)


cdef int describe(Job* job, Pass given) except -1:
    cdef FlatKernel kernel = <FlatKernel>given.kernel
    cdef Py_ssize_t at, targets = len(given.targets)
    job.plan, job.size, job.numbers = &kernel.plan, (<NDArray>given.targets[0]).size, given.numbers.values
    job.rows = NULL
    if given.rows is not None:
        job.rows, job.target_count = <int64_t*>data_of(given.rows), targets
        job.width = job.size // (<NDArray>given.targets[0]).shape[0]
        job.size = job.width * given.rows.size
    for at in range(kernel.plan.array_count):
        job.arrays[at] = data_of(<NDArray>(given.targets[at] if at < targets else given.sources[at - targets]))
    return 0


cdef int run_together(list passes) except -1:
    """None may write what another reads or writes."""
    cdef Job* jobs = <Job*>PyMem_Malloc(len(passes) * sizeof(Job))
    cdef Batch batch
    cdef int64_t at, units = 0, size = 0
    cdef double work = 0
    if jobs == NULL:
        raise MemoryError
    try:
        for at in range(len(passes)):
            describe(&jobs[at], <Pass>passes[at])
            jobs[at].first_unit = units
            units += ceil_div(jobs[at].size, UNIT)
            jobs[at].end_unit = units
            size += jobs[at].size
            work += (jobs[at].plan.cost + (SCATTERED_COST if jobs[at].rows else 0)) * jobs[at].size
        batch = Batch(jobs, size >= least_streamed())
        parallel_for(run_units, &batch, units, work)
    finally:
        PyMem_Free(jobs)
    return 0


def flat_kernel(chain):
    return FlatKernel(chain)
