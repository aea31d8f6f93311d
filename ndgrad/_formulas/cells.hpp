// One hidden unit's step of each recurrent cell, and its gradient. _primitives/cells.py has the same in primitives.
#pragma once
#include "cell_kinds.h"
#include "layers.hpp"
#include "maths.hpp"

// A unit's numbers for each gate or activation.
template <class T> struct Spaced {
    T* first;
    i64 step;
    INLINE T& operator[](int at) const { return first[at * step]; }
};

// Moves `h` and `c` on. Only the GRU reads `bias`, and only the LSTM `c`.
template <int cell, class T>
INLINE void step_cell(Spaced<const T> i2h, Spaced<const T> h2h, Spaced<const T> bias, T& h, T& c, Spaced<T> saved) {
    if constexpr (cell == RNN_RELU) {
        const T sum = i2h[0] + h2h[0];
        h = sum <= 0 ? 0 : sum;
    } else if constexpr (cell == RNN_TANH) {
        h = maths::tanh(i2h[0] + h2h[0]);
    } else if constexpr (cell == RNN_LSTM) {
        const T input_gate = maths::sigmoid(i2h[INPUT_GATE] + h2h[INPUT_GATE]);
        const T forget_gate = maths::sigmoid(i2h[FORGET_GATE] + h2h[FORGET_GATE]);
        const T cell_gate = maths::tanh(i2h[CELL_GATE] + h2h[CELL_GATE]);
        const T output_gate = maths::sigmoid(i2h[OUTPUT_GATE] + h2h[OUTPUT_GATE]);
        c = forget_gate * c + input_gate * cell_gate, h = output_gate * maths::tanh(c);
        saved[INPUT_GATE] = input_gate, saved[FORGET_GATE] = forget_gate;
        saved[CELL_GATE] = cell_gate, saved[OUTPUT_GATE] = output_gate, saved[CELL_STATE] = c;
    } else {
        const T reset_gate = maths::sigmoid(i2h[RESET_GATE] + h2h[RESET_GATE] + bias[RESET_GATE]);
        const T h2h_new = h2h[NEW_GATE] + bias[NEW_GATE];
        const T update_gate = maths::sigmoid(i2h[UPDATE_GATE] + h2h[UPDATE_GATE] + bias[UPDATE_GATE]);
        const T new_gate = maths::tanh(i2h[NEW_GATE] + reset_gate * h2h_new);
        h = new_gate + update_gate * (h - new_gate);
        saved[RESET_GATE] = reset_gate, saved[UPDATE_GATE] = update_gate;
        saved[NEW_GATE] = new_gate, saved[H2H_NEW] = h2h_new;
    }
}

// Turns the gradients of the new states into what reaches the old ones directly, and gives those of `i2h` in `gates`.
// For the GRU, `gates[H2H_NEW]` gets that of the new gate's `h2h`. `state` is the LSTM's previous `c`, the GRU's
// previous `h`, or another cell's new `h`.
template <int cell, class T>
INLINE void step_cell_back(Spaced<const T> saved, T state, T& h_grad, T& c_grad, Spaced<T> gates) {
    const T g = h_grad;
    h_grad = 0;
    if constexpr (cell == RNN_RELU) {
        gates[0] = state <= 0 ? 0 : g;
    } else if constexpr (cell == RNN_TANH) {
        gates[0] = times_slope(g, (1 - state) * (1 + state));
    } else if constexpr (cell == RNN_LSTM) {
        const T input_gate = saved[INPUT_GATE], forget_gate = saved[FORGET_GATE];
        const T cell_gate = saved[CELL_GATE], output_gate = saved[OUTPUT_GATE];
        const T tanh_c = maths::tanh(saved[CELL_STATE]);
        const T g_c = c_grad + times_slope(g, output_gate * ((1 - tanh_c) * (1 + tanh_c)));
        gates[INPUT_GATE] = times_slope(g_c, cell_gate * (input_gate * (1 - input_gate)));
        gates[FORGET_GATE] = times_slope(g_c, state * (forget_gate * (1 - forget_gate)));
        gates[CELL_GATE] = times_slope(g_c, input_gate * ((1 - cell_gate) * (1 + cell_gate)));
        gates[OUTPUT_GATE] = times_slope(g, tanh_c * (output_gate * (1 - output_gate)));
        c_grad = times_slope(g_c, forget_gate);
    } else {
        const T reset_gate = saved[RESET_GATE], update_gate = saved[UPDATE_GATE];
        const T new_gate = saved[NEW_GATE], h2h_new = saved[H2H_NEW];
        const T g_new = times_slope(g, (1 - update_gate) * ((1 - new_gate) * (1 + new_gate)));
        gates[RESET_GATE] = times_slope(g_new, h2h_new * (reset_gate * (1 - reset_gate)));
        gates[UPDATE_GATE] = times_slope(g, (state - new_gate) * (update_gate * (1 - update_gate)));
        gates[NEW_GATE] = g_new, gates[H2H_NEW] = times_slope(g_new, reset_gate);
        h_grad = times_slope(g, update_gate);
    }
}
