// What the methods of convolution share.
#pragma once
#include "gemm.hpp"
#include "jobs/conv.h"

// A running sum of n equal terms may err by n / 2 roundings, so a longer one than this is cut into pieces.
constexpr i64 LONGEST_SUM = 1024;

// A weight's gradient may have too few channels to share out, so its sum over the boxes is cut into parts until there
// are about this many units. The cut orders the sum, so it cannot follow the real number of threads.
constexpr i64 WEIGHT_GRAD_UNITS = 32;

// The positions, or Winograd's tiles, that are computed together. A slice is one depth of one image.
struct Box {
    Range slices, rows, cols;
    i64 area() const { return slices.count * rows.count * cols.count; }
};

// Whether threads that share out this many equal units would idle for over a tenth as long as they work.
INLINE bool is_unbalanced(i64 units, i64 threads) { return gemm::round_up(units, threads) * 10 > units * 11; }

// The `at`th of some nearly equal pieces.
INLINE Range piece(i64 length, i64 pieces, i64 at) {
    const i64 size = length / pieces, longer = length % pieces;
    return {at * size + least(at, longer), size + (at < longer)};
}
