// The job of sort.cpp.
#pragma once
#include "jobs/common.h"

// A unit is a row, or one of the `parts` of a single row.
typedef struct OrderJob {
    const Element* values;  // (rows, length)
    int64_t* out;           // (rows, k): the positions of the first k values in order
    int64_t* scratch;       // four arrays of `capacity` slots: for each thread, or for all that share a row
    int64_t length, k, capacity;
    int64_t parts;
    int64_t descending;     // 0 or 1
} OrderJob;

// For each of `count` values, its place in an ascending table of `length` entries.
typedef void (*SearchLoop)(int64_t* out, const void* table, int64_t length, const void* values, int64_t count);
