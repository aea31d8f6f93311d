// The job of resample.cpp.
#pragma once
#include "jobs/common.h"

enum { ROWS_IN_LANES = 16 };  // a multiple of every vector's lanes

// A sparse matrix times the middle axis of `x`. A unit is ROWS_IN_LANES rows if `inner` is 1, or else a row of `out`.
TYPED_JOB(ResampleJob) {
    Element* out;            // (outer, wanted, inner)
    const Element* x;        // (outer, length, inner)
    const int64_t* starts;   // result i has the terms from starts[i] up to starts[i + 1]
    const int64_t* sources;  // of each term
    const Element* weights;
    Element* scratch;        // if `inner` is 1: (length + wanted) * ROWS_IN_LANES for each thread
    int64_t outer, length, wanted, inner;
};
