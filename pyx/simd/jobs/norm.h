// The jobs of norm.cpp. `head` is the gradient of the result, and null in a forward pass.
#pragma once
#include "jobs/common.h"

// LayerNorm, along the middle axis of (outer, length, inner).
TYPED_JOB(LineJob) {
    Element* out;  // the result, or the gradient of `x`
    const Element *x, *gamma, *beta, *head;
    Element* partials;  // (chunks, 2, padded): what each chunk of units adds to the two gradients below
    Element *gamma_grad, *beta_grad;
    int64_t units;      // a unit is a row if `inner` is 1, or else `tile` lines side by side
    int64_t length, inner;
    int64_t tile, tiles;  // `tiles` of them span `inner`
    int64_t padded;       // `length`, rounded up to whole vectors
    int64_t chunks;
    double eps;
};

// BatchNorm, over the channels of (outer, channels, inner).
TYPED_JOB(ChannelJob) {
    Element* out;  // (x - centre) * scale + shift + head * weight, without the term of an array that is null
    const Element *x, *head;
    const Element *centre, *scale, *shift, *weight;  // each has a value for each channel
    double* partials;                                // (chunks, channels, 2): the sums of each unit
    int64_t outer, channels, inner;
    int64_t chunk, tile, tiles;  // a unit of the sums is `chunk` of `outer` by `tile` channels; `tiles` span those
};

// Below, `job` is a ChannelJob. `own` says that the statistics are the batch's own; see `deviation_from` in layers.hpp.
typedef void (*FactorsLoop)(void* factors, const void* gamma, const void* beta, const void* rest, const void* spread,
                            int64_t channels, double eps, int own);
typedef void (*FinishMomentsLoop)(const void* job, void* mean, void* rest, void* variance, void* deviation, double eps);
typedef void (*RedoGradsLoop)(const void* job, void* gamma_grad, void* beta_grad, const void* gamma, const void* spread,
                              double eps, int own);
