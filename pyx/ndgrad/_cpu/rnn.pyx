"""All the steps of one direction of a recurrent layer. _primitives/rnn.py describes the arrays."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy, memset

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport itemsize
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef tuple CELLS = ("rnn_relu", "rnn_tanh", "lstm", "gru")  # as in simd/rnn.cpp

cdef struct Sweep:
    char* fed
    char* weight
    char* bias
    char* inside
    char* first_h
    char* first_c
    char* head
    char* rows
    char* kept
    char* packed
    char* fed_grad
    char* recurrent_grad
    char* h   # backward, the gradients of the states
    char* c   # forward, the cell's present state
    int64_t cell, steps, batch, hidden, reverse, backward
    int64_t span, blocks, bands  # a unit is a block of `span` hidden units, for a band of the batch
    int64_t step

ctypedef int64_t (*Plan)(Sweep* job, int64_t threads) noexcept nogil


cdef inline char* present(NDArray array) noexcept:
    return data_of(array) if array.shape and array.size else NULL


cdef Sweep describe(NDArray rows, NDArray kept, NDArray weight, NDArray h, NDArray c, NDArray inside, str cell,
                    int64_t steps, bint reverse) except *:
    cdef Sweep job
    memset(&job, 0, sizeof(job))
    job.rows, job.kept, job.weight = data_of(rows), present(kept), data_of(weight)
    job.first_h, job.first_c, job.inside = data_of(h), present(c), present(inside)
    job.cell, job.steps, job.reverse = CELLS.index(cell), steps, reverse
    job.batch, job.hidden = h.shape
    return job


cdef int run(Sweep* job, NDArray weight) except -1:
    cdef double work = <double>weight.size * max(job.batch, <int64_t>4) / 8
    cdef int64_t at, size = (<Plan>find_loop("plan_sweep", weight.code))(job, threads_for(INT64_MAX, work))
    cdef NDArray packed = new_array((size,), weight.code, weight.context)
    cdef Task step = <Task>find_loop("sweep_step", weight.code)
    job.packed = data_of(packed)
    parallel_for(<Task>find_loop("pack_sweep", weight.code), job, job.blocks, work)
    for at in range(job.steps + job.backward):
        job.step = job.steps - 1 - at if job.backward else at
        parallel_for(step, job, job.blocks * job.bands, work)
    return 0


@kernel("sweep", dtypes_with("sweep_step"))
def sweep(tuple outs, NDArray fed, NDArray weight, NDArray bias, NDArray h, NDArray c, NDArray inside, str cell,
          int64_t steps, bint reverse, _keep):
    cdef Sweep job = describe(outs[0], outs[1], weight, h, c, inside, cell, steps, reverse)
    cdef int64_t state = h.size * itemsize(h.code)
    job.fed, job.bias = data_of(fed), present(bias)
    if job.first_c != NULL:
        job.c = job.rows + (steps + 1) * state
        memcpy(job.c, job.first_c, state)
    run(&job, weight)
    memcpy(job.rows + steps * state, job.rows + (0 if reverse else steps - 1) * state, state)


@kernel("sweep_grad", dtypes_with("sweep_step"))
def sweep_grad(tuple outs, NDArray head, NDArray rows, NDArray kept, NDArray weight, NDArray h, NDArray c,
               NDArray inside, str cell, int64_t steps, bint reverse):
    cdef Sweep job = describe(rows, kept, weight, h, c, inside, cell, steps, reverse)
    cdef NDArray states = outs[0]
    cdef int64_t state = h.size * itemsize(h.code)
    job.backward, job.head, job.h = True, data_of(head), data_of(states)
    job.c, job.fed_grad, job.recurrent_grad = job.h + state, data_of(outs[1]), data_of(outs[-1])
    memcpy(job.h, job.head + steps * state, states.size * itemsize(h.code))
    run(&job, weight)
