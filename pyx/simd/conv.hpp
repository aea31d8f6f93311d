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
    i64 spoiled;  // set by Winograd's method when the call must be done again directly
};
enum Pass { FORWARD, INPUT_GRAD, WEIGHT_GRAD };

// A running sum of n equal terms may err by n / 2 roundings, so a longer one than this is cut into pieces.
constexpr i64 LONGEST_SUM = 1024;

struct Range {
    i64 first, count;
};
struct Box {
    Range slices, rows, cols;
    i64 area() const { return slices.count * rows.count * cols.count; }
};

INLINE Range piece(i64 length, i64 pieces, i64 at) {
    const i64 size = length / pieces, longer = length % pieces;
    return {at * size + least(at, longer), size + (at < longer)};
}
