"""Kernels for Cholesky's and the LU factorization, and what follows from them, on batches of square matrices."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.storage cimport Block, new_block
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from numpy.linalg import LinAlgError

from ndgrad._core.kernels import kernel
from ndgrad._cpu.matmul import matmul

cdef extern from "jobs/linalg.h":
    ctypedef void (*Spread)(Task task, void* job, int64_t count, double work) noexcept
    ctypedef int64_t (*ScratchBytes)(int64_t n, int64_t m) noexcept nogil

    ctypedef enum Failure:
        SINGULAR, NOT_DEFINITE, NO_MEMORY

    ctypedef struct LinalgJob:
        Spread spread
        char* scratch
        int64_t threads, scratch_bytes
        char* out
        char* a
        char* b
        char* factors
        int64_t* pivots
        char* determinant
        char* sign
        char* logarithm
        int64_t n, m
        bint lower, transposed, right, sparse, masked, strict
        double limit
        Failure failure

cdef enum:
    WORK_PER_MATRIX = 200  # to start on one, in elements of a simple pass
    SHARED_WORK = 1 << 18  # from here on, the steps of one matrix are long enough to share among threads
    # `matmul` is the better for a small result, or for very long sums, which it cuts into parts.
    LEAST_GRAM_SIDE = 96
    MOST_GRAM_DEPTH = 1 << 14

FLOATS = dtypes_with("lu")
SYSTEMS = {}  # the kernels that serve other devices too, through the host


def shared_kernel(str name):
    def register(function):
        SYSTEMS[name] = kernel(name, FLOATS)(function)
        return function

    return register


cdef LinalgJob new_job(NDArray out, int64_t n, int64_t m) noexcept:
    cdef LinalgJob job
    memset(&job, 0, sizeof(job))
    job.out, job.n, job.m = data_of(out), n, m
    return job


cdef int run(str name, LinalgJob* job, int code, int64_t batch, double products) except -1:
    """Run a loop that multiplies about `products` times for each matrix. Either way of sharing gives the same bits."""
    cdef Task task = <Task>find_loop(name, code)
    cdef double work = products / 4 + 2.0 * job.n * max(job.n, job.m) + WORK_PER_MATRIX
    cdef int team = threads_for(batch, batch * work), crew = threads_for(max(job.n, job.m), work)
    cdef bint is_uneven = batch % crew and batch < 4 * crew
    cdef bint by_steps = crew > 1 and (batch == 1 or is_uneven and work >= SHARED_WORK)
    job.threads = crew if by_steps else team
    job.scratch_bytes = (<ScratchBytes>find_loop("linalg_scratch", code))(job.n, job.m)
    cdef Block scratch = new_block(job.scratch_bytes * job.threads)
    job.scratch = scratch.data
    if by_steps:
        job.spread = parallel_for
        task(job, 0, batch, 0)
    else:
        parallel_for(task, job, batch, batch * work)
    if job.failure == SINGULAR:
        raise LinAlgError("Singular matrix")
    if job.failure == NOT_DEFINITE:
        raise LinAlgError("Matrix is not positive definite")
    if job.failure == NO_MEMORY:
        raise MemoryError(f"no memory for a working copy of a matrix of side {job.n}")
    return 0


cdef int run_square(str name, LinalgJob* job, NDArray out, double share) except -1:
    """For a result of side n that takes this `share` of n^3 products."""
    return run(name, job, out.code, out.size // (job.n * job.n), share * job.n * job.n * job.n)


cdef inline int64_t side(NDArray a) except -1:
    return a.shape[-1]


@kernel("triangle", FLOATS)
def triangle(NDArray out, NDArray a, bint lower):
    cdef LinalgJob job = new_job(out, out.shape[-2], side(out))
    job.a, job.lower, job.threads = data_of(a), lower, 1
    cdef int64_t batch = out.size // (job.n * job.m)
    cdef Task task = <Task>find_loop("triangle", out.code)
    if batch > 1:
        parallel_for(task, &job, batch, out.size)
    else:
        job.spread, job.threads = parallel_for, threads_for(job.n, out.size)
        task(&job, 0, 1, 0)


@kernel("gram", FLOATS)
def gram(NDArray out, NDArray a, bint transposed):
    cdef LinalgJob job = new_job(out, side(out), a.shape[-1 - transposed])
    job.a, job.right = data_of(a), transposed
    if job.n >= LEAST_GRAM_SIDE and 0 < job.m <= MOST_GRAM_DEPTH:
        run_square("gram", &job, out, 0.5 * job.m / job.n)
    else:
        matmul(out, a, a, transposed, not transposed)


@shared_kernel("triangular_solve")
def triangular_solve(NDArray out, NDArray a, NDArray b, bint lower, bint transposed, bint right, bint sparse, _):
    cdef LinalgJob job = new_job(out, side(a), b.shape[-1 - right])
    job.a, job.b = data_of(a), data_of(b)
    job.lower, job.transposed, job.right, job.sparse = lower, transposed, right, sparse
    run("triangular_solve", &job, out.code, out.size // (job.n * job.m), 0.5 * job.n * job.n * job.m)


@kernel("system_grad", FLOATS)
def system_grad(NDArray out, NDArray back, NDArray x, lower, bint transposed, bint right):
    cdef LinalgJob job = new_job(out, side(out), x.shape[-1 - right])
    job.a, job.b = data_of(back), data_of(x)
    job.masked, job.lower, job.transposed, job.right = lower is not None, bool(lower), transposed, right
    run_square("system_grad", &job, out, <double>job.m / job.n)


@shared_kernel("cholesky")
def cholesky(NDArray out, NDArray a, bint lower):
    cdef LinalgJob job = new_job(out, side(a), 0)
    job.a, job.lower = data_of(a), lower
    run_square("cholesky", &job, out, 1 / 6.0)


@shared_kernel("cholesky_grad")
def cholesky_grad(NDArray out, NDArray g, NDArray factor, NDArray a, bint lower):
    cdef LinalgJob job = new_job(out, side(a), 0)
    job.b, job.factors, job.a, job.lower = data_of(g), data_of(factor), data_of(a), lower
    run_square("cholesky_grad", &job, out, 1 / 3.0)


@shared_kernel("cholesky_inverse")
def cholesky_inverse(NDArray out, NDArray factor, bint lower):
    cdef LinalgJob job = new_job(out, side(factor), 0)
    job.a, job.lower = data_of(factor), lower
    run_square("cholesky_inverse", &job, out, 1 / 3.0)


def lu(tuple out, NDArray a):
    """`out` has the factors and the pivots, and then perhaps the determinant, or its sign and logarithm."""
    cdef NDArray factors = out[0], last = out[-1]
    cdef LinalgJob job = new_job(factors, side(a), 0)
    job.a, job.factors, job.pivots = data_of(a), job.out, <int64_t*>data_of(out[1])
    if len(out) == 3:
        job.determinant = data_of(last)
    elif len(out) == 4:
        job.sign, job.logarithm = data_of(out[2]), data_of(last)
    run("lu", &job, a.code, a.size // (job.n * job.n) if job.n else last.size, job.n / 3.0 * job.n * job.n)


for name in "lu", "det", "slogdet":
    shared_kernel(name)(lu)


@shared_kernel("lu_solve")
def lu_solve(NDArray out, NDArray a, NDArray b, NDArray factors, NDArray pivots, bint transposed, bint sparse, _):
    cdef LinalgJob job = new_job(out, side(factors), side(b))
    job.b, job.factors, job.pivots = data_of(b), data_of(factors), <int64_t*>data_of(pivots)
    job.a, job.transposed, job.sparse = data_of(a), transposed, sparse
    run("lu_solve", &job, out.code, out.size // (job.n * job.m), <double>job.n * job.n * job.m)


@shared_kernel("lu_inverse")
def lu_inverse(NDArray out, NDArray a, NDArray factors, NDArray pivots, bint strict):
    cdef LinalgJob job = new_job(out, side(out), 0)
    job.a, job.factors, job.pivots, job.strict = data_of(a), data_of(factors), <int64_t*>data_of(pivots), strict
    run_square("lu_inverse", &job, out, 2 / 3.0)


@shared_kernel("log_det_slopes")
def log_det_slopes(NDArray out, NDArray a, NDArray factors, NDArray pivots, double limit):
    cdef LinalgJob job = new_job(out, side(out), 0)
    job.a, job.factors, job.pivots = data_of(a), data_of(factors), <int64_t*>data_of(pivots)
    job.limit = limit
    run_square("log_det_slopes", &job, out, 2 / 3.0)


def regular_cofactors(NDArray out, NDArray a, NDArray factors, NDArray pivots, NDArray determinant):
    """If a matrix is too near a singular one, it gets NaN, and LinAlgError is raised once all are done."""
    cdef LinalgJob job = new_job(out, side(out), 0)
    job.a, job.factors, job.pivots = data_of(a), data_of(factors), <int64_t*>data_of(pivots)
    job.determinant, job.strict = data_of(determinant), True
    run_square("lu_cofactors", &job, out, 2 / 3.0)
