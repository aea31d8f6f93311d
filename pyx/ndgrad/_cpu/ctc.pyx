"""Kernels for the loss of connectionist temporal classification, and its gradient. A unit is a sample."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.storage cimport Block, new_block
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from ndgrad._core.kernels import kernel

# Mirrors _formulas/ctc.hpp.
cdef struct Job:
    void* out
    const void* head
    const void* logits
    const int64_t* index
    double* scratch
    int64_t steps, batch, classes, states, room


def scratch_length(steps, states, bint gradient):
    """The doubles that a sample needs: two for each step, three rows of flows, and the rows of its table."""
    return 2 * steps + (3 + (steps + 1 if gradient else 2)) * (states + 2)


cdef int run(str name, NDArray out, const void* head, NDArray logits, NDArray index) except -1:
    cdef int64_t steps = logits.shape[0], batch = logits.shape[1], classes = logits.shape[2]
    cdef int64_t states = index.shape[1] - 2, room = scratch_length(steps, states, head != NULL)
    cdef double work = 8.0 * steps * batch * (classes + 4 * states)
    cdef Block scratch = new_block(room * sizeof(double) * threads_for(batch, work))
    cdef Job job = Job(data_of(out), head, data_of(logits), <int64_t*>data_of(index), <double*>scratch.data,
                       steps, batch, classes, states, room)
    parallel_for(<Task>find_loop(name, logits.code), &job, batch, work)
    return 0


@kernel("ctc", dtypes_with("ctc"))
def ctc(NDArray out, NDArray logits, NDArray index):
    run("ctc", out, NULL, logits, index)


@kernel("ctc_grad", dtypes_with("ctc_grad"))
def ctc_grad(NDArray out, NDArray head, NDArray logits, NDArray index):
    run("ctc_grad", out, data_of(head), logits, index)
