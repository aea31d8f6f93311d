// The job of ctc.hpp, on both back ends. A unit is a sample.
#pragma once
#include <stdint.h>

enum {
    CTC_PAIRS = 8,  // a row of scratch space has a multiple of this many pairs of states, and as many before the first
    CTC_ROWS = 13   // of scratch space, beside the two for each step that the gradient needs
};

typedef struct CtcJob {
    void* out;              // each sample's loss, or the gradient of the logits
    const void* head;       // the gradient of each loss; null when the loss is wanted
    const void* logits;     // (steps, batch, classes)
    const int64_t* index;   // (batch, 2 + states), which _primitives/ctc.py describes
    double* scratch;        // `scratch_length` for each thread of the CPU, or for each sample on a GPU
    int64_t steps, batch, classes, states, scratch_length;
} CtcJob;
