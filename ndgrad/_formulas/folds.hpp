// Reductions: each element is lifted to a Total, the totals are joined in any grouping, and the last is finished.
#pragma once
#include "types.hpp"

template <class T> struct Plain {
    using Total = T;
    static INLINE T lift(T x) { return x; }
    static INLINE T finish(T total) { return total; }
};
template <class T> constexpr T HIGHEST = std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();
template <class T> constexpr T LOWEST = std::is_integral_v<T> ? std::numeric_limits<T>::min() : -HIGHEST<T>;

template <class T> struct Sum : Plain<T> {
    static constexpr T START = 0;
    static INLINE T join(T a, T b) { return a + b; }
};
template <class T> struct Product : Plain<T> {
    static constexpr T START = 1;
    static INLINE T join(T a, T b) { return a * b; }
};
template <class T> struct Max : Plain<T> {
    static constexpr T START = LOWEST<T>;
    static INLINE T join(T a, T b) { return (a > b) | (a != a) ? a : b; }
};
template <class T> struct Min : Plain<T> {
    static constexpr T START = HIGHEST<T>;
    static INLINE T join(T a, T b) { return (a < b) | (a != a) ? a : b; }
};
// These give NaN only if they meet nothing else.
template <class T> struct NanMax : Plain<T> {
    static constexpr T START = std::numeric_limits<T>::quiet_NaN();
    static INLINE T join(T a, T b) { return (a > b) | (b != b) ? a : b; }
};
template <class T> struct NanMin : Plain<T> {
    static constexpr T START = std::numeric_limits<T>::quiet_NaN();
    static INLINE T join(T a, T b) { return (a < b) | (b != b) ? a : b; }
};
