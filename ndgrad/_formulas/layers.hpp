// What the layers' kernels on both back ends must agree on.
#pragma once
#include <cmath>

#include "types.hpp"

// A gradient times a slope. What the loss does not use contributes nothing, even if its slope is infinite or NaN.
template <class T> INLINE T times_slope(T gradient, T slope) { return gradient == 0 ? T(0) : gradient * slope; }

// What BatchNorm divides by. `spread` is that already if the statistics are the batch's own, and else a variance.
// A variance that has overflowed gives NaN, where infinity would turn every element into 0.
template <class T> INLINE T deviation_from(T spread, T eps, bool own) {
    return own ? spread : std::sqrt(spread * 0 + (spread + eps));
}
