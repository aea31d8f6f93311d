// What the layers on images with their channels last share. A vector always holds adjacent channels of one pixel.
#pragma once
#include "conv.hpp"
#include "jobs/nhwc.h"
#include "layers.hpp"
#include "lines.hpp"
#include "pool.hpp"

namespace nhwc {

using namespace gemm;
using V = Vector<float>;
constexpr i64 L = LANES<float>, WIDTH = PANEL<float>;

// Null in the padding.
INLINE const float* row_of(const LayerJob& job, const ImagePart& part, i64 image, i64 y) {
    if (y < 0 || y >= job.rows.image) return nullptr;
    return part.data + image * part.image_step + (part.repeat == 1 ? y : y / part.repeat) * part.row_step;
}

// The distance of a column from the start of its row, or -1 in the padding.
INLINE i64 offset_of(const LayerJob& job, const ImagePart& part, i64 x) {
    return x < 0 || x >= job.cols.image ? -1 : (part.repeat == 1 ? x : x / part.repeat) * part.col_step;
}

// Turns the sums of N pixels into results. They are of the filters from `filter` on, and belong at `place(i)`.
template <int N, class Place, class Part>
INLINE void finish_sums(V (&y)[N], const Finish& finish, i64 filter, Place place, Part part) {
    const V scale = load(finish.scale + filter), shift = load(finish.shift + filter);
    UNROLL for (int i = 0; i < N; i++) y[i] = y[i] * scale + shift;
    if (const float* residual = finish.residual) {
        UNROLL for (int i = 0; i < N; i++) y[i] += part.get(residual + place(i));
    }
    if (finish.slope) {
        const V slope = load(finish.slope + filter);
        UNROLL for (int i = 0; i < N; i++) y[i] = y[i] > 0 ? y[i] : y[i] * slope;
        return;
    }
    // In this order of operands, NaN passes.
    const V low = lines::splat(finish.low), high = lines::splat(finish.high);
    UNROLL for (int i = 0; i < N; i++) y[i] = low > y[i] ? low : y[i];
    if (finish.high < __builtin_inff()) {
        UNROLL for (int i = 0; i < N; i++) y[i] = high < y[i] ? high : y[i];
    }
}

// Calls `visit(part)` for a vector of which `count` lanes or more are wanted.
template <class Visit> INLINE void with_lanes(i64 count, Visit visit) {
    if (count >= L) visit(lines::Whole<float>{});
    else visit(lines::Part<float>(count));
}

// As in max pooling, a NaN wins: where either is one, the mask's bits make another.
INLINE V greater(V a, V b) {
    using Mask = lines::Mask<float>;
    return V(Mask(a > b ? a : b) | (a != a));
}

// Pools the channels of one window, whose pixels lie `across` and `down` apart. Sizes that are constants unroll.
template <PoolKind Kind, class Size>
INLINE void pool_window(float* out, const float* x, Size height, Size width, i64 down, i64 across, float divisor) {
    lines::along<float>(across, [&](i64 c, auto part) LAMBDA {
        const auto merge = [](V a, V b) LAMBDA { return Kind == POOL_MAX ? greater(a, b) : a + b; };
        const auto row = [&](i64 i) LAMBDA {
            V some = part.get(x + i * down + c);
            for (i64 j = 1; j < width; j++) some = merge(some, part.get(x + i * down + j * across + c));
            return some;
        };
        V all = row(0);
        for (i64 i = 1; i < height; i++) all = merge(all, row(i));
        part.put(out + c, Kind == POOL_MEAN ? all / divisor : all);
    });
}

// Pools one row of windows. `x` is the first row of pixels that they cover.
template <PoolKind Kind>
NOINLINE void pool_row(float* out, const float* x, const Windows& rows, i64 row, const Windows& cols, i64 channels) {
    constexpr std::integral_constant<i64, 2> TWO;
    constexpr std::integral_constant<i64, 3> THREE;
    const i64 height = end_of(rows, row) - begin_of(rows, row), down = cols.length * channels;
    for (i64 col = 0; col < cols.count; col++, out += channels) {
        const i64 left = begin_of(cols, col), width = end_of(cols, col) - left;
        const float divisor = Kind == POOL_MEAN ? divisor_of(rows, row) * divisor_of(cols, col) : 1;
        const auto pool = [&](auto tall, auto wide) LAMBDA {
            pool_window<Kind>(out, x + left * channels, tall, wide, down, channels, divisor);
        };
        if (height == 2 && width == 2) pool(TWO, TWO);
        else if (height == 3 && width == 3) pool(THREE, THREE);
        else if (height > 0 && width > 0) pool(height, width);
        else
            for (i64 c = 0; c < channels; c++) out[c] = Kind == POOL_MAX ? std::numeric_limits<float>::lowest() : 0;
    }
}

// Some channels of one row of a depthwise layer's results. `x` is row `top` of that image; `out` is the whole result.
using DepthwiseRow = void (*)(const LayerJob& job, float* out, const float* x, i64 top, i64 image, i64 row,
                              Range channels);
DepthwiseRow depthwise_row_for(const ConvAxis& cols);

// The floats that `folded` needs. A vector may be read from any filter on.
INLINE i64 vector_room(const LayerJob& job) { return round_up(job.groups * job.filters + L, CACHE_LINE); }
INLINE i64 folding_room(const LayerJob& job) {
    return 3 * vector_room(job) + round_up(job.groups * job.channels, CACHE_LINE);
}

// The job, with its bias and BatchNorm as one scale and one shift. Each thread folds for itself, since reading what
// another has just written would take longer.
inline LayerJob folded(LayerJob job, float* space) {
    const LayerVectors given = job.vectors;
    const i64 count = job.groups * job.filters, room = vector_room(job);
    float *scale = space, *shift = space + room, *slope = space + 2 * room, *zeros = space + 3 * room;
    std::memset(space, 0, folding_room(job) * sizeof(float));
    if (given.bias) std::memcpy(shift, given.bias, count * sizeof(float));
    if (given.gamma) {
        SIMD for (i64 k = 0; k < count; k++) {
            scale[k] = given.gamma[k] / deviation_from(given.variance[k], given.eps, false);
            shift[k] = (shift[k] - given.mean[k]) * scale[k] + given.beta[k];
        }
    } else {
        for (i64 k = 0; k < count; k++) scale[k] = 1;
    }
    for (i64 k = 0; given.slope && k < count; k++) slope[k] = given.slope[k * given.slope_step];
    job.finish.scale = scale, job.finish.shift = shift, job.finish.slope = given.slope ? slope : nullptr;
    job.zeros = zeros;
    return job;
}

template <class Work> void plan_layer(LayerJob* job) {
    const i64 folding = folding_room(*job) + (job->next ? folding_room(*job->next) : 0);
    plan_work(job->schedule, Work(*job), folding * sizeof(float) + 2 * FENCE);
}

template <class Work> void run_layer(const LayerJob* shared, i64 begin, i64 end, int thread) {
    Arena space = arena_of(shared->schedule, thread);
    LayerJob job = folded(*shared, space.take<float>(folding_room(*shared))), next;
    if (job.next) next = folded(*job.next, space.take<float>(folding_room(*job.next))), job.next = &next;
    const Work work(job);
    const auto scratch = work.carve(space);
    for (i64 unit = begin; unit < end; unit++) work.run(unit, unit > begin, scratch);
}

}  // namespace nhwc
