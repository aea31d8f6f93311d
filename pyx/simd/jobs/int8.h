// The jobs of layers on int8 images whose channels come last. _primitives/int8.py describes them.
#pragma once
#include "jobs/conv.h"
#include "pool_windows.h"

typedef struct Int8Job {
    Schedule schedule;
    int out_code;  // int8, float32, or int32 for the bare sums
    const int8_t *x, *x_end;
    const int32_t* zero;   // for each image if there is an `x_scale`, and else one
    const float* x_scale;  // null, or for each image
    const int8_t* weight;  // as it is given, to be packed
    char* packed;
    const float *scale, *bias, *residual_scale;  // for each filter
    const int8_t* residual;                      // null, or laid out as the result
    float low, high;
    int64_t images, groups;
    int64_t channels, filters;  // in each group
    ConvAxis rows, cols;
} Int8Job;

// What a method makes of the weights. It has a Task that packs them.
typedef struct PackedSize {
    int64_t bytes, units;  // no bytes if the method does not suit the job
} PackedSize;
typedef PackedSize (*SizeLoop)(const Int8Job* job);

// Whether a method that cannot take all weights takes these.
typedef int (*WeightTest)(const Int8Job* job);

// A unit is a row.
typedef struct QuantizeJob {
    int8_t* out;
    float* scale;   // these two are for each row. Where they are not, `zero` is given,
    int32_t* zero;  // and `scale` becomes NaN if an element is
    const float* x;
    const float* factors;  // null, or for each column
    int64_t length;
} QuantizeJob;

// A unit is a row of results. No window is empty.
typedef struct Int8PoolJob {
    int8_t* out;
    const int8_t* x;
    int64_t channels;
    Windows rows, cols;
} Int8PoolJob;
