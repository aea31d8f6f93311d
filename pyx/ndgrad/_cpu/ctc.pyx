"""Kernels for the loss of connectionist temporal classification, and its gradient. A unit is a sample."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.storage cimport Block, new_block
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef extern from "ctc_job.h":
    enum:
        CTC_PAIRS, CTC_ROWS

    ctypedef struct CtcJob:
        void* out
        const void* head
        const void* logits
        const int64_t* index
        double* scratch
        int64_t steps, batch, classes, states, scratch_length


def scratch_length(NDArray logits, NDArray index, bint gradient):
    """The doubles that a sample needs: two for each step, and its rows."""
    cdef int64_t steps = logits.shape[0], width = (index.shape[1] - 2) // 2
    return 2 * steps + (CTC_ROWS + 2 * steps * gradient) * (width // CTC_PAIRS + 2) * CTC_PAIRS


cdef CtcJob describe(NDArray out, NDArray head, NDArray logits, NDArray index) except *:
    """All but the scratch space."""
    cdef CtcJob job
    job.out, job.head = data_of(out), NULL if head is None else data_of(head)
    job.logits, job.index = data_of(logits), <int64_t*>data_of(index)
    job.steps, job.batch, job.classes = logits.shape
    job.states, job.scratch_length = index.shape[1] - 2, scratch_length(logits, index, head is not None)
    return job


def packed_job(NDArray out, NDArray head, NDArray logits, NDArray index, NDArray scratch):
    """The job as the argument of a GPU kernel."""
    cdef CtcJob job = describe(out, head, logits, index)
    job.scratch = <double*>data_of(scratch)
    return (<char*>&job)[:sizeof(job)]


cdef int run(str name, NDArray out, NDArray head, NDArray logits, NDArray index) except -1:
    cdef CtcJob job = describe(out, head, logits, index)
    cdef double work = 4.0 * job.steps * job.batch * (job.classes + 4 * job.states + 32)
    cdef Block scratch = new_block(job.scratch_length * sizeof(double) * threads_for(job.batch, work))
    job.scratch = <double*>scratch.data
    parallel_for(<Task>find_loop(name, logits.code), &job, job.batch, work)
    return 0


@kernel("ctc", dtypes_with("ctc"))
def ctc(NDArray out, NDArray logits, NDArray index):
    run("ctc", out, None, logits, index)


@kernel("ctc_grad", dtypes_with("ctc_grad"))
def ctc_grad(NDArray out, NDArray head, NDArray logits, NDArray index):
    run("ctc_grad", out, head, logits, index)
