// The job of sample.cpp.
#pragma once
#include "jobs/common.h"

enum { POINTS_TOGETHER = 256 };

// How points are read; _ops/shared/sampling.py describes each.
enum Reading { GRID, FADING, CUT };

// Bilinear samples of each plane of an image. A plane has at least two columns, and fewer than 2^31 pixels.
TYPED_JOB(SampleJob) {
    Element* planes;           // (images, channels, height, width)
    Element* samples;          // (images, channels, sets, count)
    const Element* points;     // (images, sets, 2, count)
    Element* points_gradient;
    int64_t images, channels, height, width, sets, count;
    int64_t group;             // the channels of a unit
    int reading;
};
