// A convolution, or one of its gradients, as a job.
#pragma once
#include "gemm.hpp"

// These mirror _cpu/conv.pyx.
struct Axis {
    i64 image, output, taps, stride, pad, dilate;
};
struct Convolution {
    gemm::Schedule schedule;
    const void *first, *second;  // the primitive's inputs
    i64 images, groups, channels, filters;  // the last two in each group
    Axis axes[3];
};
enum Pass { FORWARD, INPUT_GRAD, WEIGHT_GRAD };
