// The randomness of one launch. A CUDA graph's arguments never change, so its streams lie in memory.
#pragma once
#include "common.cuh"
#include "samplers.hpp"

struct Draws {
    const Stream* held;
    Stream given;

    INLINE Stream stream() const { return held ? *held : given; }
};
