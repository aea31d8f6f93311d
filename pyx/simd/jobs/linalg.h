// The job of every loop in cholesky.cpp, lu.cpp and triangular.cpp. A unit is one matrix of a batch.
#pragma once
#include "jobs/common.h"

// `parallel_for`, which needs the GIL.
typedef void (*Spread)(Task task, void* job, int64_t count, double work);

typedef enum Failure { NO_FAILURE, SINGULAR, NOT_DEFINITE, NO_MEMORY } Failure;

// Arrays are contiguous, and each loop says which of them it uses.
typedef struct LinalgJob {
    Spread spread;  // shares the steps of one matrix among `threads`; null if each thread has matrices of its own
    char* scratch;  // `scratch_bytes` for each thread
    int64_t threads, scratch_bytes;
    Element *out, *a, *b, *factors;
    int64_t* pivots;                          // step i of the elimination swapped rows i and pivots[i]
    Element *determinant, *sign, *logarithm;  // or null
    int64_t n, m;                             // the side of the square matrices, and the other side of the rest
    int lower, transposed, right, sparse, masked, strict;
    double limit;
    Failure failure;
} LinalgJob;

typedef int64_t (*ScratchBytes)(int64_t n, int64_t m);
