// For conv.cpp: unfolding (im2col) the image under a box of positions.
//
// A box is laid out as (row, slice, column). The image under it is unfolded into a plane for each channel, depth tap
// and column tap. Row taps share their plane, at a shift of whole rows, so every tap sees a dense run with no position
// wasted on padding.
#pragma once
#include <numeric>

#include "conv.hpp"

namespace {

using namespace gemm;

// Along one axis, tap t of position p reads the source at `first + p * step + t * gap`, and has the weight at
// `weight + t * weight_step`. The result goes to `phase + p * phases`.
struct Walk {
    i64 length, first, step, gap, taps, weight, weight_step, phase;
};

Walk forward_walk(const ConvAxis& axis) {
    return {axis.image, -axis.pad, axis.stride, axis.dilate, axis.taps, 0, 1, 0};
}
Walk plain_walk(const ConvAxis& axis) { return {axis.output, 0, 1, 1, 1, 0, 1, 0}; }

// The image positions that are `phase` past a multiple of the stride are all reached by the same taps.
Walk backward_walk(const ConvAxis& axis, i64 phase) {
    const i64 common = std::gcd(axis.stride, axis.dilate), period = axis.stride / common;
    for (i64 tap = axis.taps - 1; tap >= most(0, axis.taps - period); tap--) {
        const i64 reach = phase + axis.pad - tap * axis.dilate;
        if (reach % axis.stride == 0)
            return {axis.output, reach / axis.stride, 1, axis.dilate / common, tap / period + 1, tap, -period, phase};
    }
    return {axis.output, 0, 1, 1, 0, 0, 0, phase};
}

// Only its step, gap and taps are set, which bound those of every phase.
Walk widest_backward_walk(const ConvAxis& axis) {
    const i64 common = std::gcd(axis.stride, axis.dilate);
    return {0, 0, 1, axis.dilate / common, ceil_div(axis.taps, axis.stride / common)};
}

// A plane's rows. Taps that are `period` apart form a group, in which each reads `shift` rows past the last.
struct TapGroups {
    i64 period, shift, rows, taps;
    TapGroups(const Walk& walk, i64 rows) : rows(rows), taps(walk.taps) {
        const i64 common = std::gcd(walk.step, walk.gap);
        shift = walk.gap / common, period = shift < rows ? least(taps, walk.step / common) : taps;
    }
    i64 length(i64 group) const { return rows + (taps - 1 - group) / period * shift; }
    i64 total() const { return period * rows + (taps - period) * shift; }
};

// What one plane takes from each line: every `step`th element from `first` on, and zeros outside [low, high).
struct LineWindow {
    i64 width, first, step, low, high;
    i64 ahead;  // from an element to the one that will be wanted next in its place
};

// A line with a negative offset is all zeros. Step 0 stands for any step, and Short lines fit in N lanes.
template <int Step, int N, bool Short, class T>
NOINLINE void unfold_lines(T* to, const T* source, i64 size, const i64* lines, i64 count, const LineWindow& given) {
    using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const LineWindow window = given;
    const Vector<T, N> zeros = {};
    const i64 width = Short ? 1 : window.width, last = size - round_up(width, N) * Step;
    Vector<Unsigned, N> start = {};
    UNROLL for (int i = 0; i < N; i++) start[i] = i;
    start -= Unsigned(window.low);
    // A line's last vector spills into the next line, which is written after it.
    for (i64 line = 0; line < count; line++, to += window.width) {
        const i64 offset = lines[line], at = offset + window.first;
        if (__builtin_expect(Step && (offset | at | (last - at)) >= 0, true)) {
            Vector<Unsigned, N> lane = start;
            for (i64 j = 0; j < width; j += N, lane += N) {
                const T* from = source + at + j * Step;
                Vector<T, N> value, next;
                __builtin_prefetch(from + window.ahead);
                std::memcpy(&value, from, sizeof value);
                if constexpr (Step == 2) {
                    __builtin_prefetch(from + window.ahead + N);
                    std::memcpy(&next, from + N, sizeof next);
                    value = unzip<0>(value, next);
                }
                value = lane < Unsigned(window.high - window.low) ? value : zeros;
                std::memcpy(to + j, &value, sizeof value);
            }
            continue;
        }
        for (i64 j = 0; j < width; j += N) std::memcpy(to + j, &zeros, sizeof zeros);
        if (offset >= 0)
            for (i64 j = window.low; j < window.high; j++) to[j] = source[at + j * window.step];
    }
    store(to, Vector<T>{});
}

// A store that straddles two cache lines is slow, and nearly every 64-byte one would.
template <int Step, class T> auto unfolder(i64 width) {
    constexpr int L = LANES<T>, N = VECTOR_BYTES == 64 ? L / 2 : L;
    if (width <= L) return width <= N ? unfold_lines<Step, N, true, T> : unfold_lines<Step, L, true, T>;
    return width % L == N && width < 8 * L ? unfold_lines<Step, N, false, T> : unfold_lines<Step, L, false, T>;
}

// Whole vectors, with one to spare for the last store. An odd number of them spreads the planes over the cache's sets.
INLINE i64 plane_pitch(i64 elements, i64 lanes) { return ((ceil_div(elements, lanes) + 1) | 1) * lanes; }

// An array of shape (images, channels, *the walks' lengths), seen through the walks from one box.
template <class T> struct Unfolding {
    const Walk* walks;
    Box box;
    i64 volume, image;  // the sizes of a channel and of an image
    i64 count, pitch;   // lines in a plane, and the distance between planes
    i64* lines;

    Unfolding(const Walk* walks, const Box& box, i64 depths, i64 channels, i64* lines)
        : walks(walks), box(box), lines(lines) {
        const Walk &z = walks[0], &y = walks[1], &x = walks[2];
        const TapGroups groups(y, box.rows.count);
        volume = z.length * y.length * x.length, image = channels * volume;
        count = groups.total() * box.slices.count, pitch = plane_pitch(count * box.cols.count, LANES<T>);
        for (i64 tap = 0; tap < z.taps; tap++)
            for (i64 s = 0; s < box.slices.count; s++) {
                const i64 slice = box.slices.first + s, depth = z.first + slice % depths * z.step + tap * z.gap;
                const i64 base = slice / depths * image + depth * y.length * x.length;
                i64* line = lines + tap * count + s;
                const bool inside = depth >= 0 && depth < z.length;
                for (i64 group = 0; group < groups.period; group++)
                    for (i64 r = 0, length = groups.length(group); r < length; r++, line += box.slices.count) {
                        const i64 row = y.first + (box.rows.first + r) * y.step + group * y.gap;
                        *line = inside && row >= 0 && row < y.length ? base + row * x.length : -1;
                    }
            }
    }

    // For each tap of `channels` channels, where it starts in the planes and where its weight is.
    void list_taps(i64 channels, const ConvAxis* axes, i64 weight_channel, i64* in_planes, i64* in_weights) const {
        const Walk &z = walks[0], &y = walks[1], &x = walks[2];
        const TapGroups groups(y, box.rows.count);
        const i64 taps = z.taps * y.taps * x.taps, line = box.slices.count * box.cols.count;
        for (i64 group = 0, top = 0; group < groups.period; top += groups.length(group++))
            for (i64 j = group, row = top; j < y.taps; j += groups.period, row += groups.shift)
                for (i64 i = 0; i < z.taps; i++)
                    for (i64 k = 0; k < x.taps; k++) {
                        const i64 at = (i * y.taps + j) * x.taps + k;
                        const i64 above = (z.weight + i * z.weight_step) * axes[1].taps + y.weight + j * y.weight_step;
                        in_planes[at] = (i * x.taps + k) * pitch + row * line;
                        in_weights[at] = above * axes[2].taps + x.weight + k * x.weight_step;
                    }
        for (i64 at = taps; at < channels * taps; at++) {
            in_planes[at] = in_planes[at - taps] + z.taps * x.taps * pitch;
            in_weights[at] = in_weights[at - taps] + weight_channel;
        }
    }

    void unfold(T* planes, const T* source, i64 images, Range channels) const {
        const Walk &z = walks[0], &x = walks[2];
        const i64 width = box.cols.count;
        auto fill = unfold_lines<0, LANES<T>, false, T>;
        if (x.step <= 2) fill = x.step == 1 ? unfolder<1, T>(width) : unfolder<2, T>(width);
        for (i64 c = channels.first; c < channels.first + channels.count; c++)
            for (i64 i = 0; i < z.taps; i++)
                for (i64 k = 0; k < x.taps; k++, planes += pitch) {
                    const i64 first = x.first + box.cols.first * x.step + k * x.gap;
                    auto reaching = [&](i64 col) {
                        const i64 distance = most(0, col - first);
                        return least(width, x.step == 1 ? distance : ceil_div(distance, x.step));
                    };
                    fill(planes, source, images * image, lines + i * count, count,
                         {width, c * volume + first, x.step, reaching(0), reaching(x.length), k ? 0 : volume});
                }
    }
};

}  // namespace
