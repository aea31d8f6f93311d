// The job of random.cpp.
#pragma once
#include "jobs/common.h"
#include "stream.h"

enum { TILE = 512 };  // elements in a unit

typedef struct DrawJob {
    Stream stream;
    void* out;
    const void* input;  // what dropout masks, or the parameters of gamma and Poisson draws
    double numbers[4];  // the distribution's parameters, in the order of _primitives/random.py; or dropout's rate
    int64_t low, last;  // the least and the greatest integer
    int64_t repeats;    // how many elements in a row each parameter of `input` serves
} DrawJob;

// Fills elements [begin, begin + count). `count` is at most TILE, and `begin` a multiple of it, or for dropout of 4.
typedef void (*DrawLoop)(const DrawJob* job, int64_t begin, int64_t count);
