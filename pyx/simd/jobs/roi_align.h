// The job of roi_align.cpp.
#pragma once
#include "jobs/common.h"

// The bins along one side of each region. Each is a weighted sum of a few rows or columns, its taps.
typedef struct BinAxis {
    int64_t length, bins, room;  // a bin has room for that many taps
    int64_t* counts;             // (regions, bins)
    int64_t* pixels;             // (regions, bins, room), increasing
    Element* weights;            // likewise, and never zero
} BinAxis;

TYPED_JOB(RoiAlignJob) {
    Element* planes;      // (images, channels, down.length, across.length)
    Element* bins;        // (regions, channels, down.bins, across.bins)
    const Element* rois;  // (regions, 5)
    int64_t* owners;      // each region's image, or -1 if the batch has no such
    Element* scratch;     // `scratch_length` for each thread: the pixels and the bins of a unit, with channels last
    int64_t images, channels, regions, ratio, scratch_length;
    int64_t group;        // the channels of a unit: one vector, or WIDE of them
    BinAxis down, across;
    double scale;
    int aligned;
    int slope_for;        // the column of `rois` whose derivative is wanted, or 0 for the values
};

enum { WIDE = 4 };

typedef int64_t (*LanesLoop)(void);
