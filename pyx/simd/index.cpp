// Loops that follow an int64 index whose entries are known to be in range.
#include <iterator>

#include "index.hpp"
#include "jobs/index.h"
#include "lines.hpp"

namespace {

#define IN_FOURS _Pragma("GCC unroll 4")

template <bool Add, class T> INLINE void place_row(T* to, const T* from, i64 width) {
    if (!Add && width * sizeof(T) >= 256) return void(std::memcpy(to, from, width * sizeof(T)));
    if constexpr (std::is_floating_point_v<T>)
        lines::along<T>(width, [=](i64 at, auto part) LAMBDA {
            part.put(to + at, Add ? part.get(to + at) + part.get(from + at) : part.get(from + at));
        });
    else if constexpr (Add) SIMD for (i64 j = 0; j < width; j++) to[j] += from[j];
    else for (i64 j = 0; j < width; j++) to[j] = from[j];
}

// The rows of a larger table are asked for before they are needed.
constexpr size_t CACHED_BYTES = 8 << 20;
constexpr i64 ROWS_AHEAD = 8;

template <class T> void gather(const IndexJob* job) {
    const i64 *index = job->index, length = job->length, count = job->count, width = job->width;
    if (width == 1 && count <= 4) {  // as for the channels of pixels, where the slabs make the long loop
        const i64 slabs = job->slabs;
        for (i64 top = 0; top < slabs; top += 512)
            for (i64 i = 0; i < count; i++) {
                const T* __restrict from = static_cast<T*>(job->table) + index[i];
                T* __restrict to = static_cast<T*>(job->picked) + i;
                const i64 end = least<i64>(top + 512, slabs);
                IN_FOURS for (i64 slab = top; slab < end; slab++) to[slab * count] = from[slab * length];
            }
        return;
    }
    for (i64 slab = 0; slab < job->slabs; slab++) {
        const T* __restrict table = static_cast<T*>(job->table) + slab * length * width;
        T* __restrict picked = static_cast<T*>(job->picked) + slab * count * width;
        if (width == 1)
            IN_FOURS for (i64 i = 0; i < count; i++) picked[i] = table[index[i]];
        else if (width * sizeof(T) == 8)
            IN_FOURS for (i64 i = 0; i < count; i++) std::memcpy(picked + i * width, table + index[i] * width, 8);
        else if (length * width * sizeof(T) > CACHED_BYTES)
            for (i64 i = 0; i < count; i++) {
                const T* later = table + index[least(i + ROWS_AHEAD, count - 1)] * width;
                for (i64 j = 0; j < least<i64>(width, 512 / sizeof(T)); j += 64 / sizeof(T)) __builtin_prefetch(later + j);
                place_row<false>(picked + i * width, table + index[i] * width, width);
            }
        else
            for (i64 i = 0; i < count; i++) place_row<false>(picked + i * width, table + index[i] * width, width);
    }
}

template <class T> void gather_along(const IndexJob* job, i64 at, i64 end) {
    const i64 *index = job->index, width = job->width, each = job->count * width, apart = job->length * width;
    const T* __restrict table = static_cast<T*>(job->table) + at / each * apart;
    T* __restrict picked = static_cast<T*>(job->picked);
    if (each == 1) {
        IN_FOURS for (; at < end; at++, table += apart) picked[at] = table[index[at]];
        return;
    }
    for (i64 next_slab = (at / each + 1) * each, column = at % width; at < end; next_slab += each, table += apart) {
        const i64 last = least(next_slab, end);
        if (width == 1) {
            IN_FOURS for (; at < last; at++) picked[at] = table[index[at]];
        }
        while (at < last) {
            const i64 run = least(width - column, last - at);
            for (i64 j = 0; j < run; j++) picked[at + j] = table[index[at + j] * width + column + j];
            at += run, column = 0;
        }
    }
}

template <bool Add, class T> void scatter(const IndexJob* job, i64 first, i64 last) {
    const i64 *index = job->index, length = job->length, count = job->count, width = job->width;
    for (i64 slab = 0; slab < job->slabs; slab++) {
        T* __restrict table = static_cast<T*>(job->table) + slab * length * width;
        const T* __restrict picked = static_cast<T*>(job->picked) + slab * count * width;
        const auto place = [](T& to, T from) {
            if constexpr (Add) to += from;
            else to = from;
        };
        if (width == 1 && first == 0 && last == length) {
            IN_FOURS for (i64 i = 0; i < count; i++) place(table[index[i]], picked[i]);
            continue;
        }
        // Listing this thread's rows first spares a mispredicted branch for each.
        for (i64 begin = 0, own[256]; begin < count; begin += std::size(own)) {
            i64 found = 0;
            for (i64 i = begin, end = least<i64>(count, begin + std::size(own)); i < end; i++)
                own[found] = i, found += u64(index[i] - first) < u64(last - first);
            for (i64 i = 0; i < found; i++)
                place_row<Add>(table + index[own[i]] * width, picked + own[i] * width, width);
        }
    }
}

// The transpose of gather_along, for whole slabs.
template <class T> void scatter_along(const IndexJob* job, i64 begin, i64 end) {
    const i64 width = job->width, each = job->count * width;
    for (i64 slab = begin; slab < end; slab++) {
        T* __restrict table = static_cast<T*>(job->table) + slab * job->length * width;
        const T* __restrict picked = static_cast<T*>(job->picked) + slab * each;
        const i64* index = job->index + slab * each;
        if (width == 1)
            IN_FOURS for (i64 at = 0; at < each; at++) table[index[at]] += picked[at];
        else
            for (i64 row = 0; row < each; row += width)
                for (i64 j = 0; j < width; j++) table[index[row + j] * width + j] += picked[row + j];
    }
}

// Converts a block in vectors, and returns whether all of it lay on the axis, as it mostly does.
template <class T> INLINE bool resolve_inside(i64* out, const T* given, i64 count, i64 length) {
    using Whole = std::conditional_t<sizeof(T) == 8 && std::is_integral_v<T>, i64, int32_t>;
    constexpr i64 EXACT = std::is_same_v<T, float> ? 1 << 24 : std::numeric_limits<Whole>::max();
    const Whole end = least(length, EXACT);
    int outside = 0;
#pragma omp simd reduction(| : outside)
    for (i64 i = 0; i < count; i++) {
        const T value = given[i];
        const bool inside = (value >= 0) & (value < end);
        out[i] = Whole(inside ? value : T(0));
        outside |= !inside;
    }
    return !outside;
}

template <class T> i64 count_outside(const T* given, i64 count, i64 length) {
    i64 outside = 0;
#pragma omp simd reduction(+ : outside)
    for (i64 i = 0; i < count; i++) outside += (given[i] < 0) | (given[i] >= length);
    return outside;
}

template <class T> i64 resolve(i64* out, const T* given, i64 count, i64 length, int mode) {
    constexpr i64 BLOCK = 512;
    if (!out) return count - count_outside(given, count, length);
    for (i64 begin = 0; begin < count; begin += BLOCK) {
        const i64 end = least(count, begin + BLOCK);
        if (resolve_inside(out + begin, given + begin, end - begin, length)) continue;
        for (i64 i = begin; i < end; i++)
            if ((out[i] = position_of(given[i], length, mode)) < 0) return i;
    }
    return count;
}

template <class T> NOINLINE void add_to_each(T* values, T start) {
    SIMD for (int at = 0; at < RAMP_BLOCK; at++) values[at] += start;
}

// In one loop the product and the sum would be fused, and so be rounded otherwise than NumPy's.
template <class T> void ramp(T* out, double first, double start, double step) {
    SIMD for (int at = 0; at < RAMP_BLOCK; at++) out[at] = (first + at) * step;
    add_to_each<T>(out, start);
}

}  // namespace

PROVIDE_AS(GatherLoop, gather, Everything, gather<T>);
PROVIDE_AS(GatherAlongLoop, gather_along, Everything, gather_along<T>);
PROVIDE_AS(GatherAlongLoop, scatter_along, Numbers, scatter_along<T>);
PROVIDE_AS(ScatterLoop, put, Everything, scatter<false, T>);
PROVIDE_AS(ScatterLoop, scatter_add, Numbers, scatter<true, T>);
PROVIDE_AS(ResolveLoop, as_index, Numbers, resolve<T>);
PROVIDE_AS(RampLoop, ramp, Floats, ramp<T>);
