// The jobs of pixels.cpp. An image is height by width by channels, and its rows lie `row_step` bytes apart.
#pragma once
#include "jobs/common.h"

// Along one axis, the old positions that each new one sums.
typedef struct Taps {
    const int64_t* sources;  // (count, length)
    const float* weights;    // the same shape
    int64_t count, length;   // taps for each new position, and new positions
} Taps;

typedef struct ResampleJob {
    uint8_t* out;
    const uint8_t* image;
    float* scratch;                     // an old row and a new one, each with room for its last pixel's vector
    int64_t row_step, width, channels;  // of `image`
    Taps rows, columns;
} ResampleJob;

// (image - mean) * gain + shift.
typedef struct NormalizeJob {
    float* out;                 // (channels, height, width)
    const uint8_t* image;
    const float* mean;          // (channels, mean_height, width)
    const float *gain, *shift;  // for each channel
    int64_t row_step, height, width, channels;
    int64_t mean_height;        // `height`, or 1
    int64_t mirror;             // whether each row is reversed
} NormalizeJob;

typedef struct DropPaddingJob {
    uint8_t* out;           // (count, 3)
    const uint8_t* padded;  // (count, 4)
    int64_t count;
} DropPaddingJob;

// Does the whole of one of these jobs.
typedef void (*PixelLoop)(const void* job);
