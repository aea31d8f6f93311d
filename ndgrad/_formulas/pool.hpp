// The windows of a pooling along one axis. The fields are those of `Axis` in _primitives/pool.py.
#pragma once
#include "types.hpp"

struct Windows {
    i64 length, count, kernel, stride, pad, margin;

    INLINE i64 start(i64 window) const { return window * stride - pad; }
    INLINE i64 begin(i64 window) const { return most<i64>(start(window), 0); }
    INLINE i64 end(i64 window) const { return least(start(window) + kernel, length); }
    // How many elements a mean divides by.
    INLINE i64 counted(i64 window) const {
        return most<i64>(least(start(window) + kernel, length + margin) - most(start(window), -margin), 1);
    }
};
