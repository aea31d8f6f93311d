// The jobs of boxes.cpp. _primitives/boxes.py describes the arrays.
#pragma once
#include "jobs/common.h"

// A unit is a row of boxes.
typedef struct SuppressJob {
    int64_t* out;           // `groups`, with -1 for each box that is suppressed
    const void* boxes;      // (rows, 5, length)
    const int64_t* groups;  // (rows, length); a box suppresses only those of its group
    int64_t length;
    double threshold;       // the intersection over union from which it does
} SuppressJob;

// A unit is a region.
typedef struct RegionJob {
    int64_t* out;         // (regions, channels): flat positions in `images`
    const void* images;   // (images, height, width, channels)
    const void* regions;  // each a Region of boxes.hpp
    int64_t height, width, channels;
    int64_t if_empty;     // the result for an empty region
} RegionJob;
