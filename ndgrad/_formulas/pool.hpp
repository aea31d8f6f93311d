// Where the windows of a pooling lie.
#pragma once
#include "pool_windows.h"
#include "types.hpp"

INLINE i64 start_of(const Windows& axis, i64 window) { return window * axis.stride - axis.pad; }

// The window's elements, without any padding.
INLINE i64 begin_of(const Windows& axis, i64 window) { return most<i64>(start_of(axis, window), 0); }
INLINE i64 end_of(const Windows& axis, i64 window) { return least(start_of(axis, window) + axis.kernel, axis.length); }

// How many elements a mean divides by.
INLINE i64 divisor_of(const Windows& axis, i64 window) {
    const i64 start = start_of(axis, window);
    return most<i64>(least(start + axis.kernel, axis.length + axis.margin) - most(start, -axis.margin), 1);
}
