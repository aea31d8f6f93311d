// The job of index.cpp.
#pragma once
#include "index_mode.h"
#include "jobs/common.h"

// Tables, and the rows that one index picks from each.
typedef struct IndexJob {
    Element* table;        // (slabs, length, width)
    Element* picked;       // (slabs, count, width)
    const int64_t* index;  // `count` rows, each below `length`
    int64_t slabs, length, count, width;
} IndexJob;

// Copies from the tables.
typedef void (*GatherLoop)(const IndexJob* job);
// The same, where the index has the shape of `picked` and names a row for each element. It does those in [begin, end).
typedef void (*GatherAlongLoop)(const IndexJob* job, int64_t begin, int64_t end);
// Copies or adds to the tables, but only to the rows of each in [first, last), which are this thread's.
typedef void (*ScatterLoop)(const IndexJob* job, int64_t first, int64_t last);
// Truncates indices and bounds them by an IndexMode. Returns how many were done before one had to be refused.
// With no `out`, it returns how many lie on the axis as they are.
typedef int64_t (*ResolveLoop)(int64_t* out, const void* given, int64_t count, int64_t length, int mode);
// Writes RAMP_BLOCK values of `start + i * step`, from i = `first` on.
enum { RAMP_BLOCK = 256 };
typedef void (*RampLoop)(void* out, double first, double start, double step);
