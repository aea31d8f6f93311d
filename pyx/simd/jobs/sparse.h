// The job of sparse.cpp.
#pragma once
#include "jobs/common.h"

// A CSR matrix times a dense one.
typedef struct SparseJob {
    Element* out;            // (rows, width)
    const Element* values;   // NULL if all are 1
    const Element* dense;    // (columns, width)
    const int64_t* indices;  // the column of each stored element
    const int64_t* indptr;   // where each row's elements start, and the last one's end
    int64_t rows, width;
} SparseJob;

// For the rows in [begin, end).
typedef void (*SparseLoop)(const SparseJob* job, int64_t begin, int64_t end);
