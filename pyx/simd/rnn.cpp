// The steps of a recurrent layer. A unit of work owns some hidden units, so its share of the packed weight stays in its
// core's cache from step to step, and it applies the cell to each product at once.
#include "jobs/rnn.h"

#include "cells.hpp"
#include "lines.hpp"
#include "pack.hpp"

namespace {

using namespace gemm;

constexpr i64 GATES[] = {RNN_GATES(RNN_RELU), RNN_GATES(RNN_TANH), RNN_GATES(RNN_LSTM), RNN_GATES(RNN_GRU)};
constexpr i64 GROUP = RNN_GROUP;

template <class T> INLINE i64 time_of(const SweepJob<T>& job, i64 step) {
    return job.reverse ? job.steps - 1 - step : step;
}
template <class T> INLINE const T* previous_h(const SweepJob<T>& job) {
    return job.step ? job.outputs + time_of(job, job.step - 1) * job.batch * job.hidden : job.first_h;
}
template <class T> INLINE bool is_padding(const SweepJob<T>& job, i64 row) {
    return job.mask && job.mask[time_of(job, job.step) * job.batch + row] == 0;
}
template <int cell, class T> INLINE T* activations_at(const SweepJob<T>& job, i64 step, i64 row, i64 unit) {
    const i64 group = step * ceil_div(job.hidden, GROUP) + unit / GROUP;
    return job.activations + (group * job.batch + row) * RNN_ACTIVATIONS(cell) * GROUP;
}

// A block of the packed weight. Forward, it has the gates of its hidden units side by side.
template <class T> INLINE i64 block_depth(const SweepJob<T>& job) {
    return job.backward ? GATES[job.cell] * job.hidden : job.hidden;
}
template <class T> INLINE i64 block_cols(const SweepJob<T>& job) {
    return job.backward ? job.span : GATES[job.cell] * job.span;
}
template <class T> INLINE i64 block_size(const SweepJob<T>& job) {
    return block_depth(job) * round_up(block_cols(job), PANEL<T>);
}

// Returns the size of the packed weight.
template <class T> i64 plan_sweep(SweepJob<T>* job, i64 threads) {
    job->span = job->backward || GATES[job->cell] == 1 ? most(PANEL<T>, GROUP) : GROUP;
    job->blocks = ceil_div(job->hidden, job->span);
    job->bands = 1;
    // The batch is cut while uneven shares would leave the threads idle for over a tenth, and a band still fills a tile.
    while (round_up(job->blocks * job->bands, threads) * 10 > job->blocks * job->bands * 11 &&
           job->batch / (job->bands + 1) >= OUTER_ROWS)
        job->bands++;
    return job->blocks * block_size(*job);
}

template <class T> void pack_sweep(const SweepJob<T>* job, i64 begin, i64 end, int) {
    const i64 hidden = job->hidden, depth = block_depth(*job);
    for (i64 at = begin; at < end; at++) {
        const i64 first = at * job->span, count = least(job->span, hidden - first);
        T* block = job->packed + at * block_size(*job);
        if (count < job->span) std::memset(block, 0, block_size(*job) * sizeof(T));
        if (job->backward) {
            pack(block, Matrix<T>{job->weight + first, hidden, 1}, depth, count, PANEL<T>);
            continue;
        }
        for (i64 gate = 0, col = 0; gate < GATES[job->cell]; gate++, col += job->span)
            pack(block + col / PANEL<T> * PANEL<T> * depth + col % PANEL<T>,
                 Matrix<T>{job->weight + (gate * hidden + first) * hidden, 1, hidden}, depth, count, PANEL<T>);
    }
}

// One number for each hidden unit of a group. It is whole even at the ragged end, so the cells need no scalar loop.
template <class T> struct Group {
    T at[GROUP];
    INLINE void read(const T* from, i64 count) {
        if (count == GROUP) std::memcpy(at, from, sizeof at);
        else std::memset(at, 0, sizeof at), std::memcpy(at, from, count * sizeof(T));
    }
    INLINE void write(T* to, i64 count) const {
        if (count == GROUP) std::memcpy(to, at, sizeof at);
        else std::memcpy(to, at, count * sizeof(T));
    }
};

template <int cell, class T> INLINE void cell_forward(const SweepJob<T>& job, i64 row, i64 unit, const T* h2h) {
    const i64 hidden = job.hidden, count = least(GROUP, hidden - unit), line = time_of(job, job.step) * job.batch + row;
    Group<T> i2h[GATES[cell]], bias[3], h, c, saved[5];
    if (cell == RNN_LSTM) c.read(job.c + row * hidden + unit, count);
    if (cell == RNN_GRU || is_padding(job, row)) h.read(previous_h(job) + row * hidden + unit, count);
    if (is_padding(job, row)) {
        if (cell == RNN_LSTM && job.activations)
            c.write(activations_at<cell>(job, job.step, row, unit) + CELL_STATE * GROUP, GROUP);
        return h.write(job.outputs + line * hidden + unit, count);
    }
    UNROLL for (int gate = 0; gate < GATES[cell]; gate++) {
        i2h[gate].read(job.i2h + (line * GATES[cell] + gate) * hidden + unit, count);
        if (cell == RNN_GRU) bias[gate % 3].read(job.bias + gate * hidden + unit, count);
    }
    SIMD for (int i = 0; i < GROUP; i++)
        step_cell<cell, T>({i2h->at + i, GROUP}, {h2h + i, GROUP}, {bias->at + i, GROUP}, h.at[i], c.at[i],
                           {saved->at + i, GROUP});
    h.write(job.outputs + line * hidden + unit, count);
    if (cell == RNN_LSTM) c.write(job.c + row * hidden + unit, count);
    if (job.activations)
        std::memcpy(activations_at<cell>(job, job.step, row, unit), saved, RNN_ACTIVATIONS(cell) * sizeof saved[0]);
}

// The part of the previous `h`'s gradient that passes through the weight is added later.
template <int cell, class T> INLINE void cell_backward(const SweepJob<T>& job, i64 row, i64 unit) {
    const i64 hidden = job.hidden, count = least(GROUP, hidden - unit), line = time_of(job, job.step) * job.batch + row;
    const i64 state = row * hidden + unit;
    const T* saved = activations_at<cell>(job, job.step, row, unit);
    Group<T> h_grad, c_grad, previous, gate_grads[GATES[cell] + (cell == RNN_GRU)] = {};
    h_grad.read(job.h_grad + state, count);
    if (job.outputs_grad) {
        Group<T> output_grad;
        output_grad.read(job.outputs_grad + line * hidden + unit, count);
        SIMD for (int i = 0; i < GROUP; i++) h_grad.at[i] += output_grad.at[i];
    }
    if (!is_padding(job, row)) {
        if constexpr (cell == RNN_LSTM) {
            c_grad.read(job.c_grad + state, count);
            if (job.step) previous.read(activations_at<cell>(job, job.step - 1, row, unit) + CELL_STATE * GROUP, GROUP);
            else previous.read(job.first_c + state, count);
        } else if constexpr (cell == RNN_GRU) {
            previous.read(previous_h(job) + state, count);
        } else {
            previous.read(job.outputs + line * hidden + unit, count);
        }
        SIMD for (int i = 0; i < GROUP; i++)
            step_cell_back<cell, T>({saved + i, GROUP}, previous.at[i], h_grad.at[i], c_grad.at[i],
                                    {gate_grads->at + i, GROUP});
        if (cell == RNN_LSTM) c_grad.write(job.c_grad + state, count);
    }
    h_grad.write(job.h_grad + state, count);
    UNROLL for (int gate = 0; gate < GATES[cell]; gate++) {
        const i64 at = (line * GATES[cell] + gate) * hidden + unit;
        gate_grads[gate].write(job.i2h_grad + at, count);
        if (cell == RNN_GRU) gate_grads[gate == NEW_GATE ? H2H_NEW : gate].write(job.h2h_grad + at, count);
    }
}

// Backward, the product is that of the step after; `step` goes down to -1, which has only that.
template <int cell, class T> void run_units(const SweepJob<T>& job, i64 begin, i64 end) {
    const i64 hidden = job.hidden, depth = block_depth(job), cols = block_cols(job), wide = GATES[cell] * hidden;
    alignas(64) T h2h[OUTER_ROWS * 4 * GROUP];
    for (i64 done = 0; done < end - begin; done++) {
        // Steps go to and fro, so that each starts on the part of the weight that the last one left in the cache.
        const i64 at = job.step % 2 ? end - 1 - done : begin + done;
        const i64 first = at / job.bands * job.span, count = least(job.span, hidden - first);
        const T* block = job.packed + at / job.bands * block_size(job);
        const i64 top = job.batch * (at % job.bands) / job.bands, bottom = job.batch * (at % job.bands + 1) / job.bands;
        for (i64 row = top, rows, tiles = ceil_div(bottom - top, OUTER_ROWS); row < bottom; row += rows) {
            rows = ceil_div(bottom - row, tiles--);
            const T* gates = (job.backward ? job.i2h_grad : job.i2h) + (time_of(job, job.step) * job.batch + row) * wide;
            for (i64 line = 0; job.step >= 0 && line < rows * GATES[cell]; line++)
                for (i64 unit = first; unit < first + count; unit += GROUP)
                    lines::prefetch(gates, line * hidden + unit);
            if (!job.backward && rows == 1 && GATES[cell] > 1) {
                outer_row<GATES[cell] * GROUP>(h2h, previous_h(job) + row * hidden, block, depth);
            } else if (!job.backward) {
                outer(Block<T>{previous_h(job) + row * hidden, block, h2h, hidden, cols, rows, cols, depth}, Even{1},
                      Even{PANEL<T>}, PANEL<T> * depth);
            } else if (job.step + 1 < job.steps) {
                const T* later = job.h2h_grad + (time_of(job, job.step + 1) * job.batch + row) * wide;
                outer(Block<T>{later, block, job.h_grad + row * hidden + first, wide, hidden, rows, count, depth, true},
                      Even{1}, Even{PANEL<T>}, PANEL<T> * depth);
            }
            for (i64 unit = 0; job.step >= 0 && unit < count; unit += GROUP)
                for (i64 i = 0; i < rows; i++)
                    if (job.backward) cell_backward<cell>(job, row + i, first + unit);
                    else cell_forward<cell>(job, row + i, first + unit, h2h + i * cols + unit);
        }
    }
}

template <class T> void sweep_step(const SweepJob<T>* job, i64 begin, i64 end, int) {
    constexpr decltype(&run_units<RNN_RELU, T>) CELLS[] = {run_units<RNN_RELU, T>, run_units<RNN_TANH, T>,
                                                           run_units<RNN_LSTM, T>, run_units<RNN_GRU, T>};
    CELLS[job->cell](*job, begin, end);
}

}  // namespace

PROVIDE(plan_sweep, Floats, plan_sweep<T>);
PROVIDE(pack_sweep, Floats, pack_sweep<T>);
PROVIDE(sweep_step, Floats, sweep_step<T>);
