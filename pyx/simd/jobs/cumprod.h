// The job of cumprod.cpp.
#pragma once
#include "jobs/common.h"

enum { ROWS_TOGETHER = 4, COLUMNS_TOGETHER = 128 };

// Running products along the middle axis of (outer, length, inner). A unit is a few rows if `inner` is 1, or else a few
// columns of a slab.
TYPED_JOB(CumprodJob) {
    Element* out;         // the products or, given a `head`, the gradient of `x`
    const Element* x;
    const Element* head;  // the gradient of the products, or null
    double* scratch;      // for the gradient: `length` for each line of a unit, for each thread
    int64_t outer, length, inner, scratch_length;
};
