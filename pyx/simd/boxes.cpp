// Loops over boxes: greedy suppression, and the greatest element of a region.
#include "boxes.hpp"
#include "common.hpp"
#include "jobs/boxes.h"

namespace {

template <class T> void suppress(const SuppressJob* job, i64 begin, i64 end, int) {
    const i64 length = job->length;
    const T threshold = job->threshold;
    for (i64 row = begin; row < end; row++) {
        const T* boxes = static_cast<const T*>(job->boxes) + row * 5 * length;
        i64* __restrict groups = job->out + row * length;
        std::memcpy(groups, job->groups + row * length, length * sizeof(i64));
        i64 used = length;
        while (used && groups[used - 1] < 0) used--;
        for (i64 at = 0; at < used; at++) {
            const i64 group = groups[at];
            if (group < 0) continue;
            const Box<T> kept = Box<T>::in(boxes, length, at);
            for (i64 later = at + 1; later < used; later++) {
                const bool close = kept.overlap(Box<T>::in(boxes, length, later)) >= threshold;
                groups[later] = close & (groups[later] == group) ? -1 : groups[later];
            }
        }
    }
}

template <class T> void region_argmax(const RegionJob* job, i64 begin, i64 end, int) {
    constexpr i64 TILE = 128;
    const i64 channels = job->channels;
    const T* images = static_cast<const T*>(job->images);
    for (i64 at = begin; at < end; at++) {
        const Region region = static_cast<const Region*>(job->regions)[at];
        i64* out = job->out + at * channels;
        if (region.top >= region.bottom || region.left >= region.right) {
            for (i64 channel = 0; channel < channels; channel++) out[channel] = job->if_empty;
            continue;
        }
        const i64 corner = (region.image * job->height + region.top) * job->width + region.left;
        for (i64 first = 0; first < channels; first += TILE) {
            const i64 count = least(TILE, channels - first);
            T best[TILE];
            int32_t winners[TILE];  // pixels past the corner
            for (i64 j = 0; j < count; j++) best[j] = -std::numeric_limits<T>::infinity(), winners[j] = 0;
            for (i64 y = 0; y < region.bottom - region.top; y++)
                for (i64 x = 0; x < region.right - region.left; x++) {
                    const int32_t pixel = y * job->width + x;
                    const T* values = images + (corner + pixel) * channels + first;
                    SIMD for (i64 j = 0; j < count; j++) {
                        const bool wins = beats(values[j], best[j]);
                        best[j] = wins ? values[j] : best[j], winners[j] = wins ? pixel : winners[j];
                    }
                }
            for (i64 j = 0; j < count; j++) out[first + j] = (corner + winners[j]) * channels + first + j;
        }
    }
}

}  // namespace

PROVIDE(suppress, Floats, suppress<T>);
PROVIDE(region_argmax, Floats, region_argmax<T>);
