// The windows of a pooling along one axis, on both back ends: an `Axis` of _primitives/pool.py.
#pragma once
#include <stdint.h>

typedef struct Windows {
    int64_t length, count;   // of the elements, and of the windows
    int64_t kernel, stride;  // a window's length, and the distance from one to the next
    int64_t pad;             // the first one starts at -pad
    int64_t margin;          // how much of the padding on each side a mean counts
} Windows;
