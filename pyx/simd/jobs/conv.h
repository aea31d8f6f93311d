// The job of a convolution, or of one of its gradients, by any method.
#pragma once
#include <stdbool.h>

#include "jobs/matmul.h"

typedef enum Pass { FORWARD, INPUT_GRAD, WEIGHT_GRAD } Pass;

typedef struct ConvAxis {
    int64_t image, output, taps;  // the lengths of the input, the result and the weight
    int64_t stride, pad, dilate;
} ConvAxis;

typedef struct ConvJob {
    Schedule schedule;
    const Element *first, *second;  // the primitive's inputs
    int64_t images, groups;
    int64_t channels, filters;      // in each group
    ConvAxis axes[3];               // depth, height and width; those that a convolution lacks come first, with length 1
    int64_t needs_direct;           // set by Winograd's method when the call must be done again by a direct one
} ConvJob;

// Whether none of the values is infinite or NaN.
typedef bool (*FiniteLoop)(const void* values, int64_t count);
