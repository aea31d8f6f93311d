"""The matrix product, and the running of any job that is made of such products."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of
from ndgrad._core.derived cimport derive, find_derived, is_kept, is_served
from ndgrad._core.dtypes cimport BFLOAT16, DTYPE_COUNT, FLOAT32, is_narrow, itemsize
from ndgrad._core.kernels cimport contiguous, copy_into, wide_like, widened
from ndgrad._core.storage cimport Block, new_block
from ndgrad._core.views cimport permuted, read_strides
from ndgrad._cpu.chain cimport Epilogue, finish, finish_all
from ndgrad._cpu.iterate cimport Operand
from ndgrad._cpu.loops cimport find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for, threads_for

from ndgrad._core.dtypes import FLOATS
from ndgrad._core.kernels import kernel
from ndgrad._cpu.loops import DOT_PRODUCTS

cdef extern from "jobs/matmul.h":
    ctypedef struct MatmulJob:
        Schedule schedule
        Operand a, b
        const char* a_end
        const char* b_end
        const char* panels
        int64_t is_served, m, n, k, batch, rank
        const int64_t* shape
        const int64_t* a_strides
        const int64_t* b_strides

    ctypedef struct PartsJob:
        char* out
        const char* parts
        int64_t count, size

    ctypedef int (*PanelTest)(const MatmulJob* job) noexcept nogil
    ctypedef int64_t (*PanelWidth)() noexcept nogil

cdef enum:
    PRODUCTS_PER_ADDITION = 8  # in the time of one element of a simple pass
    # Bytes. With one size, job after job gets the same block, and each thread finds its part in its own cache.
    USUAL_SCRATCH = 704 << 10
    LEAST_PACKED = 4096  # elements; a smaller weight is packed as quickly as its panels are found
    LEAST_NARROW = 16  # columns of a factor that is read as it is stored
    LEAST_PAIRED = 32  # rows, columns and terms; a smaller product waits for memory


cdef Loops loops_for(str name) except *:
    cdef Loops loops
    for code in range(DTYPE_COUNT):
        loops.plan[code], loops.task[code] = find_loop("plan_" + name, code), find_loop(name, code)
    return loops


cdef Loops product_loops = loops_for("matmul"), part_loops = loops_for("add_parts")
cdef Loops pair_loops = loops_for("matmul_of_pairs")
cdef void* pair_test = find_loop("pairs_read_panels", FLOAT32)
cdef bint has_pairs = "bfloat16" in DOT_PRODUCTS
cdef void* panel_tests[DTYPE_COUNT]
cdef void* panel_widths[DTYPE_COUNT]
for code in range(DTYPE_COUNT):
    panel_tests[code], panel_widths[code] = find_loop("reads_panels", code), find_loop("panel_width", code)


cdef int run_products(const Loops* loops, Schedule* job, NDArray out, double products, double elements,
                      Epilogue epilogue, int code=-1) except -1:
    """Fill `out` by a job that multiplies `products` times, and reads and writes `elements` in all. Its loops are those
    for `code`, or else for the dtype of `out`."""
    cdef Block scratch, parts
    cdef PartsJob total
    cdef int team
    cdef double work = products / <double>PRODUCTS_PER_ADDITION + elements / 2
    code = out.code if code < 0 else code
    job.out, job.finish, job.epilogue = data_of(out), finish, NULL
    if products == 0:
        memset(data_of(out), 0, out.size * itemsize(out.code))
    else:
        job.threads = threads_for(INT64_MAX, work)
        (<PlanLoop>loops.plan[code])(job)
        team = threads_for(job.units, work)
        if team > 1 and job.scratch_bytes:
            job.scratch_bytes = max(job.scratch_bytes, <int64_t>USUAL_SCRATCH)
        scratch = new_block(job.scratch_bytes * team)
        job.scratch = scratch.data
        if job.parts > 1:
            parts = new_block(job.parts * out.size * itemsize(out.code))
            job.out = parts.data
        elif epilogue is not None:
            job.epilogue = &epilogue.run
        parallel_for(<Task>loops.task[code], job, job.units, work)
        if job.parts > 1:
            total = PartsJob(data_of(out), job.out, job.parts, out.size)
            parallel_for(<Task>part_loops.task[out.code], &total, out.size, job.parts * out.size)
    if epilogue is not None and job.epilogue == NULL:
        finish_all(&epilogue.run)
    return 0


cdef int64_t panel_count(const Packing* packing) noexcept:
    return packing.job.groups * ceil_div(packing.job.cols, (<PanelWidth>panel_widths[packing.code])())


cdef int64_t panel_bytes(const Packing* packing) noexcept:
    """Of them all."""
    cdef int64_t width = (<PanelWidth>panel_widths[packing.code])()
    return panel_count(packing) * packing.job.depth * width * itemsize(FLOAT32 if packing.widens else packing.code)


cdef int fill_panels(void* data, char* target) except -1:
    cdef Packing* packing = <Packing*>data
    packing.job.panels = target
    cdef void* loop = find_loop("pack_wide_panels" if packing.widens else "pack_panels", packing.code)
    parallel_for(<Task>loop, &packing.job, panel_count(packing), panel_bytes(packing))
    return 0


cdef Block kept_panels(const MatmulJob* job, NDArray b, bint transposed, bint in_pairs):
    """Those of a weight, if they serve this product. It adds up in the same order with them as without."""
    if not job.is_served or not (<PanelTest>(pair_test if in_pairs else panel_tests[b.code]))(job):
        return None
    cdef Packing packing
    packing.code, packing.widens, packing.job.source = FLOAT32 if in_pairs else b.code, False, job.b
    packing.job.groups, packing.job.depth, packing.job.cols, packing.job.taps = 1, job.k, job.n, 1
    form = "pairs" if in_pairs else "transposed panels" if transposed else "panels"
    cdef Block panels = find_derived(b, form)
    if panels is None and is_kept(b, panel_bytes(&packing)):
        panels = derive(b, form, panel_bytes(&packing), fill_panels, &packing)
    return panels


cdef inline char* end_of(NDArray array) noexcept:
    return array.storage.block.data + array.storage.block.nbytes


cdef int multiply(NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b, Epilogue epilogue,
                  bint in_pairs=False) except -1:
    """`a` has the dtype of `out`. Or `in_pairs`, both are contiguous bfloat16, with an even last axis to sum."""
    cdef int64_t shape[MAX_RANK]
    cdef int64_t a_strides[MAX_RANK]
    cdef int64_t b_strides[MAX_RANK]
    cdef Py_ssize_t axis, rank = len(out.shape) - 2
    cdef MatmulJob job
    read_strides(a, a_strides)
    read_strides(b, b_strides)
    for axis in range(rank):
        shape[axis] = out.shape[axis]
    for axis in range(rank + 1 if in_pairs else 0):
        a_strides[axis], b_strides[axis] = a_strides[axis] // 2, b_strides[axis] // 2
    job.a = Operand(data_of(a), a_strides[rank + transpose_a], a_strides[rank + 1 - transpose_a])
    job.b = Operand(data_of(b), b_strides[rank + transpose_b], b_strides[rank + 1 - transpose_b])
    job.a_end, job.b_end = end_of(a), end_of(b)
    job.m, job.n, job.k = out.shape[rank], out.shape[rank + 1], a.shape[rank + 1 - transpose_a]
    job.k >>= in_pairs
    job.batch, job.rank = out.size // (job.m * job.n), rank
    job.shape, job.a_strides, job.b_strides = shape, a_strides, b_strides
    job.panels, job.schedule.threads = NULL, 1
    job.is_served = job.batch == 1 and b.size >= LEAST_PACKED and is_served(b)
    cdef Block panels = kept_panels(&job, b, transpose_b, in_pairs)
    if panels is not None:
        job.panels = panels.data
    # Starting on a matrix costs about as much as a hundred elements.
    return run_products(&pair_loops if in_pairs else &product_loops, &job.schedule, out, <double>out.size * job.k,
                        <double>a.size + b.size + out.size + 100.0 * job.batch, epilogue,
                        FLOAT32 if in_pairs else b.code)


cdef NDArray flipped(NDArray x):
    cdef Py_ssize_t rank = len(x.shape)
    return permuted(x, (*range(rank - 2), rank - 1, rank - 2))


cdef bint pairs_pay(NDArray b, bint transpose_b, int64_t m, int64_t n, int64_t k) noexcept:
    """Whether to use the processor's bfloat16 instruction. A `b` that lies the other way must first be copied."""
    if not has_pairs or b.code != BFLOAT16 or k % 2 or min(m, n, k) < LEAST_PAIRED:
        return False
    return transpose_b and b.strides is None or m >= 4 * LEAST_PAIRED


cdef int multiply_narrow(NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b) except -1:
    """In float32. The loops widen one factor as they read it, and that is the one which may be a weight."""
    cdef Py_ssize_t rank = len(out.shape) - 2
    cdef int64_t m = out.shape[rank], n = out.shape[rank + 1], k = a.shape[rank + 1 - transpose_a]
    cdef bint swaps = n < LEAST_NARROW <= m
    cdef NDArray sums = wide_like(flipped(out) if swaps else out)
    if swaps:
        multiply(sums, widened(b), a, not transpose_b, not transpose_a, None)
    elif pairs_pay(b, transpose_b, m, n, k):
        a, b = contiguous(flipped(a) if transpose_a else a), contiguous(b if transpose_b else flipped(b))
        multiply(sums, a, b, False, True, None, True)
    else:
        multiply(sums, widened(a), b if n >= LEAST_NARROW else widened(b), transpose_a, transpose_b, None)
    return copy_into(out, flipped(sums) if swaps else sums)


@kernel("matmul", FLOATS, strided=True)
def matmul(NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b, Epilogue epilogue=None):
    if not is_narrow(out.code):
        multiply(out, a, b, transpose_a, transpose_b, epilogue)
        return
    multiply_narrow(out, a, b, transpose_a, transpose_b)
    if epilogue is not None:
        finish_all(&epilogue.run)


@kernel("matmul_int8_weight", ("float32",), strided=True)
def matmul_int8_weight(NDArray out, NDArray x, NDArray weight, Epilogue epilogue=None):
    multiply(out, x, weight, False, True, epilogue)
