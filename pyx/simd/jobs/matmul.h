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
    const Element* panels;                         // null, or `b` as a PackJob left it, if there is one product
    int64_t is_served;                             // whether it has `panels` now, or will in later calls
    int64_t m, n, k;
    int64_t batch, rank;                           // the number of products, and of the axes that they lie along
    const int64_t *shape, *a_strides, *b_strides;  // of those axes
} MatmulJob;

// Whether a product would read `panels`, if it had them.
typedef int (*PanelTest)(const MatmulJob* job);

// Copies `groups` matrices that lie side by side into panels, as the register tiles read them. A unit is a panel.
typedef struct PackJob {
    Element* panels;  // (groups, panels in a matrix, depth, a panel's width); zeros fill each matrix's last
    Operand from;
    int64_t groups, depth, cols;
    int64_t taps;  // the rows come as (channels, taps), and are stored as (taps, channels)
} PackJob;

// The columns in a panel.
typedef int64_t (*PanelWidth)(void);

// Adds up the copies of a result whose sums were cut into parts. A unit is an element.
typedef struct PartsJob {
    Element* out;
    const Element* parts;  // (count, size)
    int64_t count, size;
} PartsJob;
