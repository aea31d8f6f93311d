// The recurrent cells, for Cython and for both back ends.
#pragma once

enum RnnCell { RNN_RELU, RNN_TANH, RNN_LSTM, RNN_GRU };

// Places among the gates, and among the activations that forward saves: the LSTM's four gates and its cell state, or
// the GRU's three gates and the recurrent term of its new gate.
enum LstmPlace { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, CELL_STATE };
enum GruPlace { RESET_GATE, UPDATE_GATE, NEW_GATE, H2H_NEW };
#define RNN_GATES(cell) ((cell) == RNN_LSTM ? 4 : (cell) == RNN_GRU ? 3 : 1)
#define RNN_ACTIVATIONS(cell) ((cell) == RNN_LSTM ? 5 : (cell) == RNN_GRU ? 4 : 0)
