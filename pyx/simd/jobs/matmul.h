// The jobs of matmul.cpp, and the Schedule of every job that is made of matrix products.
#pragma once
#include "jobs/common.h"

// Runs a fused chain on a rectangle of the result. A row is one of a matrix, or a channel of an image.
typedef void (*EpilogueLoop)(void* epilogue, int64_t row, int64_t rows, int64_t col, int64_t cols);

// The first field of such a job: what `run_products` in _cpu/matmul.pyx needs to run it.
typedef struct Schedule {
    Element* out;           // the result, or its `parts` copies one after another
    char* scratch;          // `scratch_bytes` for each thread
    int64_t threads;        // the most that will run
    int64_t units;          // the job's PlanLoop sets these three
    int64_t parts;          // of a sum that is cut among units; each part fills its own copy of the result
    int64_t scratch_bytes;
    EpilogueLoop finish;
    void* epilogue;         // the first argument of `finish`, or null if that is not to be called
} Schedule;

// Fills in the Schedule at the start of a job.
typedef void (*PlanLoop)(void* job);

// A batch of products of an m by k matrix and a k by n one.
typedef struct MatmulJob {
    Schedule schedule;
    Operand a, b;
    const Element *a_end, *b_end;                  // memory can be read up to here
    int64_t m, n, k;
    int64_t batch, rank;                           // the number of products, and of the axes that they lie along
    const int64_t *shape, *a_strides, *b_strides;  // of those axes
} MatmulJob;

// Adds up the copies of a result whose sums were cut into parts. A unit is an element.
typedef struct PartsJob {
    Element* out;
    const Element* parts;  // (count, size)
    int64_t count, size;
} PartsJob;
