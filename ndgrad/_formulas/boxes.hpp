// What the kernels on boxes decide for one pair, or for one element.
#pragma once
#include "types.hpp"

template <class T> struct Box {
    T left, top, right, bottom, area;

    // A row holds one plane of `length` numbers for each field.
    template <class S> static INLINE Box in(const S* row, i64 length, i64 at) {
        return {row[at], row[length + at], row[2 * length + at], row[3 * length + at], row[4 * length + at]};
    }
    // Intersection over union. The areas come ready, so no multiply-add can round one device's result apart.
    INLINE T overlap(const Box& other) const {
        const T width = most<T>(least(right, other.right) - most(left, other.left), 0);
        const T height = most<T>(least(bottom, other.bottom) - most(top, other.top), 0);
        const T shared = width * height, joint = area + other.area - shared;
        return joint > 0 ? shared / joint : 0;
    }
};

// A stretch of rows and columns in one image, without its ends.
struct Region { i64 image, top, bottom, left, right; };

// The first greatest element wins, or the last NaN.
template <class T> INLINE bool beats(T value, T best) { return (value > best) | (value != value); }
