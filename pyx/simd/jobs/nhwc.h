// The jobs of layers on float32 images whose channels come last. _primitives/nhwc.py describes them.
#pragma once
#include "jobs/conv.h"
#include "pool_windows.h"

enum {
    MOST_PARTS = 4,
    DEPTHWISE_MOST_TAPS = 64,
    WINOGRAD_MULTIPLE = 16,  // of each part's channels: a whole vector with every instruction set
};

// Some of the channels of a batch of images. Each of its pixels stands for a square of `repeat` by `repeat`.
typedef struct ImagePart {
    const float* data;
    int64_t channels, repeat;
    int64_t image_step, row_step, col_step, channel_step;
} ImagePart;

// What follows a layer's convolution, as the primitive is given it. Absent arrays are null.
typedef struct LayerVectors {
    const float *bias, *gamma, *beta, *mean, *variance, *slope;
    int64_t slope_step;
    float eps;
} LayerVectors;

// What becomes of each sum before it is stored: activation(sum * scale + shift + residual).
typedef struct Finish {
    const float *scale, *shift, *slope;  // for each filter; without a slope, the activation clips
    const float* residual;               // null, or laid out as the result
    float low, high;
} Finish;

typedef struct LayerJob {
    Schedule schedule;
    ImagePart parts[MOST_PARTS];
    int64_t part_count;
    char* weights;       // as a PackJob left them, and after them what Winograd's method adds
    LayerVectors vectors;
    Finish finish;       // each thread makes the vectors of its own copy,
    const float* zeros;  // and a pixel of padding
    int64_t images, groups;
    int64_t channels, filters;  // in each group
    ConvAxis rows, cols;
    // Whether the results are not stored, but go through windows: those of a max pooling, or of the `next` layer.
    int pools;
    Windows pool_rows, pool_cols;
    const struct LayerJob* next;  // null, or a depthwise layer
    int keeps_points;  // whether Winograd's method keeps the filters transformed
} LayerJob;

// The bytes that Winograd's method needs for `weights`.
typedef int64_t (*WeightRoom)(const LayerJob* job);

typedef enum PoolKind { POOL_MAX, POOL_SUM, POOL_MEAN } PoolKind;

// A unit is a row of results.
typedef struct PixelPoolJob {
    float* out;
    const float* x;
    int64_t channels;
    Windows rows, cols;
    PoolKind kind;
} PixelPoolJob;
