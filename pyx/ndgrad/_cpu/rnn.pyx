"""All the steps of one direction of a recurrent layer. _primitives/rnn.py describes the arrays."""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy, memset

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.derived cimport derive, find_derived
from ndgrad._core.dtypes cimport itemsize
from ndgrad._core.storage cimport Block
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for, threads_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/rnn.h":
    enum:
        RNN_RELU, RNN_TANH, RNN_LSTM, RNN_GRU
        RNN_GROUP

    int RNN_ACTIVATIONS(int cell)

    ctypedef struct SweepJob:
        const char* i2h
        const char* weight
        const char* bias
        const char* mask
        const char* first_h
        const char* first_c
        char* outputs
        char* activations
        char* c
        char* packed
        const char* outputs_grad
        char* i2h_grad
        char* h2h_grad
        char* h_grad
        char* c_grad
        int64_t steps, batch, hidden, span, blocks, bands, step
        int cell, reverse, backward

ctypedef int64_t (*Plan)(SweepJob* job, int64_t threads) noexcept nogil

cdef dict CELLS = {"rnn_relu": RNN_RELU, "rnn_tanh": RNN_TANH, "lstm": RNN_LSTM, "gru": RNN_GRU}


def activations_shape(str mode, int64_t steps, int64_t batch, int64_t hidden):
    """Of the array that `sweep` saves for `sweep_grad`."""
    cdef int cell = CELLS[mode]
    return steps, ceil_div(hidden, RNN_GROUP), batch, RNN_ACTIVATIONS(cell) * RNN_GROUP


cdef inline char* data_or_null(NDArray array) noexcept:
    return data_of(array) if array is not None and array.size else NULL


cdef void copy_or_clear(NDArray target, const char* source) noexcept:
    if source == NULL:
        memset(data_of(target), 0, target.size * itemsize(target.code))
    else:
        memcpy(data_of(target), source, target.size * itemsize(target.code))


cdef SweepJob describe(NDArray outputs, NDArray activations, NDArray weight, NDArray h, NDArray c, NDArray mask,
                       str mode, bint reverse) except *:
    cdef SweepJob job
    memset(&job, 0, sizeof(job))
    job.outputs, job.activations, job.weight = data_of(outputs), data_or_null(activations), data_of(weight)
    job.first_h, job.first_c, job.mask = data_of(h), data_or_null(c), data_or_null(mask)
    job.batch, job.hidden = h.shape
    job.cell, job.steps, job.reverse = CELLS[mode], outputs.size // h.size, reverse
    return job


cdef struct Packing:
    SweepJob* job
    Task task
    double work


cdef int pack(void* data, char* target) except -1:
    cdef Packing* packing = <Packing*>data
    packing.job.packed = target
    parallel_for(packing.task, packing.job, packing.job.blocks, packing.work)
    return 0


cdef Block packed_weight(Packing* packing, NDArray weight, int64_t nbytes):
    form = "sweep", packing.job.cell, packing.job.backward
    cdef Block packed = find_derived(weight, form)
    return derive(weight, form, nbytes, pack, packing) if packed is None else packed


cdef int run(SweepJob* job, NDArray weight) except -1:
    cdef double work = <double>weight.size * max(job.batch, <int64_t>4) / 8
    cdef int64_t at, size = (<Plan>find_loop("plan_sweep", weight.code))(job, threads_for(INT64_MAX, work))
    cdef Packing packing = Packing(job, <Task>find_loop("pack_sweep", weight.code), work)
    cdef Block packed = packed_weight(&packing, weight, size * itemsize(weight.code))
    cdef Task step = <Task>find_loop("sweep_step", weight.code)
    job.packed = packed.data
    for at in range(job.steps + job.backward):
        job.step = job.steps - 1 - at if job.backward else at
        parallel_for(step, job, job.blocks * job.bands, work)
    return 0


@kernel("sweep", dtypes_with("sweep_step"))
def sweep(tuple outs, NDArray i2h, NDArray weight, NDArray bias, NDArray h, NDArray c, NDArray mask, str mode,
          bint reverse):
    outputs, last_h, *last_c, activations = outs
    cdef SweepJob job = describe(outputs, activations, weight, h, c, mask, mode, reverse)
    job.i2h, job.bias = data_of(i2h), data_or_null(bias)
    if last_c:
        copy_or_clear(last_c[0], job.first_c)
        job.c = data_of(last_c[0])
    run(&job, weight)
    copy_or_clear(last_h, job.outputs + (0 if reverse else job.steps - 1) * h.size * itemsize(h.code))


@kernel("sweep_grad", dtypes_with("sweep_step"))
def sweep_grad(tuple outs, NDArray outputs_grad, NDArray last_h_grad, NDArray last_c_grad, NDArray outputs,
               NDArray activations, NDArray weight, NDArray h, NDArray c, NDArray mask, str mode, bint reverse):
    cdef SweepJob job = describe(outputs, activations, weight, h, c, mask, mode, reverse)
    job.backward, job.outputs_grad = True, data_or_null(outputs_grad)
    job.i2h_grad, job.h2h_grad = data_of(outs[0]), data_of(outs[1] if job.cell == RNN_GRU else outs[0])
    states = outs[2:] if job.cell == RNN_GRU else outs[1:]
    copy_or_clear(states[0], data_or_null(last_h_grad))
    job.h_grad = data_of(states[0])
    if job.cell == RNN_LSTM:
        copy_or_clear(states[1], data_or_null(last_c_grad))
        job.c_grad = data_of(states[1])
    run(&job, weight)
