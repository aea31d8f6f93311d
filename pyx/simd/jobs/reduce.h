// The loops of reduce.cpp.
#pragma once
#include "jobs/common.h"

enum {
    ROW_BLOCK = 8192,  // elements of a row summed before a partial result is set aside
    WIDEST = 2048,     // columns that a loop takes at once
    NARROW = 64        // narrower rows are folded into lanes
};

// Reduces or scans `count` adjacent slabs. Each has n rows of `width` columns, which lie `stride` apart.
typedef void (*SlabLoop)(void* out, const void* x, int64_t count, int64_t n, int64_t width, int64_t stride);
