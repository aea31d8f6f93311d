// What the methods of convolution share.
#pragma once
#include "gemm.hpp"
#include "jobs/conv.h"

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
