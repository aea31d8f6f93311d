// The job of enlarge.cpp.
#pragma once
#include "jobs/common.h"

// Each pixel of `small` has a block of `down` by `across` pixels in `large`. A unit is a row of `small`.
TYPED_JOB(EnlargeJob) {
    Element* small;
    Element* large;
    int64_t width, down, across;
};
