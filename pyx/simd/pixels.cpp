// Loops over an image of bytes, which is height by width by channels.
#include "common.hpp"
#include "jobs/pixels.h"
#include "shuffle.hpp"

// Each product is rounded, as in the compositions that these loops stand for.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

namespace {

// A pixel is one vector. With fewer than four channels it runs into its neighbour, which is written after it.
using Pixel = Vector<float, 4>;

// COUNT is `taps.count` if that is known when compiling, and otherwise 0.
template <int COUNT> INLINE void mix_columns(float* out, const float* row, const Taps taps, i64 channels) {
    for (i64 x = 0; x < taps.length; x++) {
        Pixel total = {}, pixel;
        for (i64 tap = 0; tap < (COUNT ? COUNT : taps.count); tap++) {
            const i64 at = tap * taps.length + x;
            std::memcpy(&pixel, row + taps.sources[at] * channels, sizeof pixel);
            total += pixel * taps.weights[at];
        }
        std::memcpy(out + x * channels, &total, sizeof total);
    }
}

template <class> void resample(const ResampleJob* job) {
    const Taps rows = job->rows, columns = job->columns;
    const i64 old_length = job->width * job->channels, new_length = columns.length * job->channels;
    float* const mixed = job->scratch;
    float* const resized = mixed + old_length + 4;
    for (i64 y = 0; y < rows.length; y++) {
        std::memset(mixed, 0, old_length * sizeof(float));
        for (i64 at = y; at < rows.count * rows.length; at += rows.length) {
            const uint8_t* row = job->image + rows.sources[at] * job->row_step;
            const float weight = rows.weights[at];
            SIMD for (i64 j = 0; j < old_length; j++) mixed[j] += row[j] * weight;
        }
        if (columns.count == 2) mix_columns<2>(resized, mixed, columns, job->channels);
        else mix_columns<0>(resized, mixed, columns, job->channels);
        uint8_t* out = job->out + y * new_length;
        SIMD for (i64 j = 0; j < new_length; j++) {
            const int32_t rounded = resized[j] + 0.5f;
            out[j] = rounded < 0 ? 0 : rounded > 255 ? 255 : rounded;
        }
    }
}

template <int CHANNELS> INLINE void normalize_row(const NormalizeJob* job, i64 y) {
    const i64 width = job->width;
    const uint8_t* row = job->image + y * job->row_step;
    const i64 plane = job->height * width, mean_plane = job->mean_height * width;
    float* const out = job->out + y * width;
    const float* mean = job->mean + y % job->mean_height * width;
    for (int channel = 0; channel < CHANNELS; channel++) {
        const float gain = job->gain[channel], shift = job->shift[channel];
        const float* centre = mean + channel * mean_plane;
        float* line = out + channel * plane;
        const auto value = [&](i64 x) LAMBDA { return (row[x * CHANNELS + channel] - centre[x]) * gain + shift; };
        if (job->mirror) {
            SIMD for (i64 x = 0; x < width; x++) line[width - 1 - x] = value(x);
        } else {
            SIMD for (i64 x = 0; x < width; x++) line[x] = value(x);
        }
    }
}

template <class> void normalize(const NormalizeJob* job) {
    for (i64 y = 0; y < job->height; y++) {
        if (job->channels == 1) normalize_row<1>(job, y);
        else if (job->channels == 3) normalize_row<3>(job, y);
        else normalize_row<4>(job, y);
    }
}

template <class> void drop_padding(const DropPaddingJob* job) {
    uint8_t* const out = job->out;
    const uint8_t* const padded = job->padded;
    const i64 count = job->count;
    i64 at = 0;
#if defined(__AVX2__) || defined(__ARM_NEON)
    // Four pixels at a time. The last four bytes of a store belong to the pixels that follow.
    for (Vector<uint8_t, 16> four; at + 6 <= count; at += 4) {
        std::memcpy(&four, padded + 4 * at, sizeof four);
        four = shuffle<0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 15, 15, 15, 15>(four, four);
        std::memcpy(out + 3 * at, &four, sizeof four);
    }
#endif
    for (; at < count; at++) std::memcpy(out + 3 * at, padded + 4 * at, 3);
}

using Bytes = TypeList<uint8_t>;

}  // namespace

PROVIDE_AS(PixelLoop, resample_pixels, Bytes, resample<T>);
PROVIDE_AS(PixelLoop, normalize_pixels, Bytes, normalize<T>);
PROVIDE_AS(PixelLoop, drop_padding, Bytes, drop_padding<T>);
