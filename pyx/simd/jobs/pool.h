// The job of pool.cpp. A unit is one plane.
#pragma once
#include "jobs/common.h"
#include "pool_windows.h"

TYPED_JOB(PoolJob) {
    Element* out;
    const Element* x;       // what is pooled
    const Element* values;  // what is picked or spread
    Element* scratch;       // for each thread, a row of weights, and in sum_spread a padded row for each row of windows
    int64_t planes;
    int64_t scratch_size;   // elements for each thread
    Windows depth, height, width;
    int average;            // whether a sum is divided by the number of its terms
};
