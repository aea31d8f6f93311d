// The job of rnn.cpp: one step of a sweep, forward or backward. _primitives/rnn.py describes the arrays.
#pragma once
#include "cell_kinds.h"
#include "jobs/common.h"

// Forward saves `activations` as (steps, groups, batch, RNN_ACTIVATIONS(cell), RNN_GROUP).
enum { RNN_GROUP = 16 };  // hidden units

// A unit of work is one block of hidden units, for one band of the batch. An absent array is null.
TYPED_JOB(SweepJob) {
    const Element *i2h, *weight, *bias, *mask, *first_h, *first_c;
    Element *outputs, *activations;  // forward writes them, and backward reads them
    Element* c;                      // the cell state so far
    Element* packed;                 // the weight, block by block
    const Element* outputs_grad;
    Element *i2h_grad, *h2h_grad;    // they differ only for the GRU
    Element *h_grad, *c_grad;        // of the states after `step`; at the end, of the first states
    int64_t steps, batch, hidden;
    int64_t span, blocks, bands;     // hidden units in a block; blocks in all; bands in the batch
    int64_t step;                    // counted in the order of the forward pass
    int cell;                        // an RnnCell
    int reverse;                     // whether the steps go against time
    int backward;
};
