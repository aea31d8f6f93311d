// One step of a recurrent layer after its product, and before it in the backward pass. A thread takes one hidden unit
// of one sequence. Each array is that step's part; `saved` is (activations, batch, hidden). An absent one is null.
#include "common.cuh"
#include "cells.hpp"

struct Step {
    Divider hidden;
    const T *i2h, *h2h, *bias, *mask, *previous_h, *previous_c;
    T *h, *c, *saved, *last_h;
};

template <int cell> INLINE void forward(i64 count, const Step& job) {
    EACH_THREAD(at, count) {
        i64 row = at;
        const i64 hidden = job.hidden.by, unit = split(job.hidden, row), gates = row * RNN_GATES(cell) * hidden + unit;
        T h = job.previous_h[at], c = cell == RNN_LSTM ? job.previous_c[at] : 0, saved[5] = {0, 0, 0, 0, c};
        if (!job.mask || job.mask[row] != 0)
            step_cell<cell, T>({job.i2h + gates, hidden}, {job.h2h + gates, hidden}, {job.bias + unit, hidden}, h, c,
                               {saved, 1});
        job.h[at] = h;
        if (job.last_h) job.last_h[at] = h;
        if (cell == RNN_LSTM) job.c[at] = c;
        UNROLL for (int k = 0; k < RNN_ACTIVATIONS(cell); k++)
            if (job.saved) job.saved[k * count + at] = saved[k];
    }
}

// The gradient of `h` is the sum of the first three, of which `carried` is what the later step passed on directly.
struct StepBack {
    Divider hidden;
    const T *output_grad, *carried, *through_weight, *later_c_grad, *saved, *state, *mask;
    T *h_grad, *c_grad, *i2h_grad, *h2h_grad;
};

template <int cell> INLINE void backward(i64 count, const StepBack& job) {
    EACH_THREAD(at, count) {
        i64 row = at;
        const i64 hidden = job.hidden.by, unit = split(job.hidden, row), first = row * RNN_GATES(cell) * hidden + unit;
        const auto read = [at](const T* array) { return array ? array[at] : T(0); };
        T h_grad = read(job.carried) + read(job.through_weight) + read(job.output_grad);
        T c_grad = read(job.later_c_grad), gates[4] = {};
        if (!job.mask || job.mask[row] != 0)
            step_cell_back<cell, T>({job.saved + at, count}, job.state[at], h_grad, c_grad, {gates, 1});
        job.h_grad[at] = h_grad;
        if (cell == RNN_LSTM) job.c_grad[at] = c_grad;
        UNROLL for (int gate = 0; gate < RNN_GATES(cell); gate++) {
            job.i2h_grad[first + gate * hidden] = gates[gate];
            if (cell == RNN_GRU) job.h2h_grad[first + gate * hidden] = gates[gate == NEW_GATE ? H2H_NEW : gate];
        }
    }
}

#define CELL(name, cell) \
    KERNEL(name)(i64 count, IN_PLACE Step job) { forward<cell>(count, job); } \
    KERNEL(name##_grad)(i64 count, IN_PLACE StepBack job) { backward<cell>(count, job); }
CELL(rnn_relu, RNN_RELU)
CELL(rnn_tanh, RNN_TANH)
CELL(lstm, RNN_LSTM)
CELL(gru, RNN_GRU)
