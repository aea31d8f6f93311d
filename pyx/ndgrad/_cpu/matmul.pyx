"""The matrix product, and the running of any job that is made of such products."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, itemsize
from ndgrad._core.storage cimport Block, new_block
from ndgrad._core.views cimport read_strides
from ndgrad._cpu.chain cimport Epilogue, finish, finish_all
from ndgrad._cpu.iterate cimport Operand
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/matmul.h":
    ctypedef struct MatmulJob:
        Schedule schedule
        Operand a, b
        const char* a_end
        const char* b_end
        int64_t m, n, k, batch, rank
        const int64_t* shape
        const int64_t* a_strides
        const int64_t* b_strides

    ctypedef struct PartsJob:
        char* out
        const char* parts
        int64_t count, size

cdef enum:
    PRODUCTS_PER_ADDITION = 8  # in the time of one element of a simple pass


cdef Loops loops_for(str name) except *:
    cdef Loops loops
    for code in range(DTYPE_COUNT):
        loops.plan[code], loops.task[code] = find_loop("plan_" + name, code), find_loop(name, code)
    return loops


cdef Loops product_loops = loops_for("matmul"), part_loops = loops_for("add_parts")


cdef int run_products(const Loops* loops, Schedule* job, NDArray out, double products, double elements,
                      Epilogue epilogue) except -1:
    """Fill `out` by a job that multiplies `products` times, and reads and writes `elements` in all."""
    cdef Block scratch, parts
    cdef PartsJob total
    cdef double work = products / <double>PRODUCTS_PER_ADDITION + elements / 2
    job.out, job.finish, job.epilogue = data_of(out), finish, NULL
    if products == 0:
        memset(data_of(out), 0, out.size * itemsize(out.code))
    else:
        job.threads = threads_for(INT64_MAX, work)
        (<PlanLoop>loops.plan[out.code])(job)
        scratch = new_block(job.scratch_bytes * threads_for(job.units, work))
        job.scratch = scratch.data
        if job.parts > 1:
            parts = new_block(job.parts * out.size * itemsize(out.code))
            job.out = parts.data
        elif epilogue is not None:
            job.epilogue = &epilogue.run
        parallel_for(<Task>loops.task[out.code], job, job.units, work)
        if job.parts > 1:
            total = PartsJob(data_of(out), job.out, job.parts, out.size)
            parallel_for(<Task>part_loops.task[out.code], &total, out.size, job.parts * out.size)
    if epilogue is not None and job.epilogue == NULL:
        finish_all(&epilogue.run)
    return 0


cdef inline char* end_of(NDArray array) noexcept:
    return array.storage.block.data + array.storage.block.nbytes


@kernel("matmul", dtypes_with("matmul"), strided=True)
def matmul(NDArray out, NDArray a, NDArray b, bint transpose_a, bint transpose_b, Epilogue epilogue=None):
    cdef int64_t shape[MAX_RANK]
    cdef int64_t a_strides[MAX_RANK]
    cdef int64_t b_strides[MAX_RANK]
    cdef Py_ssize_t axis, rank = len(out.shape) - 2
    cdef MatmulJob job
    read_strides(a, a_strides)
    read_strides(b, b_strides)
    for axis in range(rank):
        shape[axis] = out.shape[axis]
    job.a = Operand(data_of(a), a_strides[rank + transpose_a], a_strides[rank + 1 - transpose_a])
    job.b = Operand(data_of(b), b_strides[rank + transpose_b], b_strides[rank + 1 - transpose_b])
    job.a_end, job.b_end = end_of(a), end_of(b)
    job.m, job.n, job.k = out.shape[rank], out.shape[rank + 1], a.shape[rank + 1 - transpose_a]
    job.batch, job.rank = out.size // (job.m * job.n), rank
    job.shape, job.a_strides, job.b_strides = shape, a_strides, b_strides
    # Starting on a matrix costs about as much as a hundred elements.
    run_products(&product_loops, &job.schedule, out, <double>out.size * job.k,
                 <double>a.size + b.size + out.size + 100.0 * job.batch, epilogue)
