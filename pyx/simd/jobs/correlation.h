// The job of correlation.cpp.
#pragma once
#include "jobs/common.h"

// Result (y, x) of a shift pairs pixel (origin + y, origin + x) of the first map with the shifted one of the second.
TYPED_JOB(CorrelationJob) {
    Element* first;     // (images, channels, height, width)
    Element* second;    // likewise
    Element* products;  // (images, shifts, shifts, rows, columns)
    int64_t channels, height, width, rows, columns;
    int64_t origin, shifts, stride;  // the shifts along each axis are `stride` apart, and the middle one is 0
};
