// Pooling over planes of up to three dimensions. A vector holds neighbouring windows of one row.
#include <iterator>

#include "jobs/pool.h"
#include "lines.hpp"
#include "pool.hpp"
#include "shuffle.hpp"

namespace {

using namespace lines;

template <class T> INLINE i64 area_of(const PoolJob<T>& job) {
    return job.depth.length * job.height.length * job.width.length;
}

// Calls `visit(pooled, plane, d, h)` for each row of windows, with the offsets of its results and its plane.
template <class T, class Visit>
INLINE void each_row(const PoolJob<T>& job, i64 begin, i64 end, T* cleared, Visit visit) {
    i64 pooled = begin * job.depth.count * job.height.count * job.width.count;
    for (i64 plane = begin; plane < end; plane++) {
        if (cleared) std::memset(cleared + plane * area_of(job), 0, area_of(job) * sizeof(T));
        for (i64 d = 0; d < job.depth.count; d++)
            for (i64 h = 0; h < job.height.count; h++, pooled += job.width.count)
                visit(pooled, plane * area_of(job), d, h);
    }
}

// Calls `visit(offset)` for the rows of a plane that a row of windows covers.
template <class T, class Visit> INLINE void each_covered(const PoolJob<T>& job, i64 d, i64 h, Visit visit) {
    const i64 step = job.width.length, top = begin_of(job.height, h) * step, bottom = end_of(job.height, h) * step;
    for (i64 z = begin_of(job.depth, d), last = end_of(job.depth, d); z < last; z++)
        for (i64 row = top; row < bottom; row += step) visit(z * job.height.length * step + row);
}

// Calls `visit(values, after, before, offset)` for each position in the windows from `w` on, in the order of memory.
// `offset` is that of lane 0. A lane counts if it is `after` the start of its row and `before` the end.
// A Stride of 0 means any.
template <int Stride, class T, class Visit>
INLINE void each_tap(const PoolJob<T>& job, i64 plane, i64 d, i64 h, i64 w, Visit visit) {
    using Index = maths::Bits<T>;
    constexpr int L = LANES<T>;
    const Windows& axis = job.width;
    const i64 stride = Stride ? Stride : axis.stride, start = start_of(axis, w), size = job.planes * area_of(job);
    const int windows = least<i64>(L, axis.count - w);
    const i64 first = greatest(-start - (windows - 1) * stride, i64(0)), last = least(axis.kernel, axis.length - start);
    // Each lane's first and last tap inside the row.
    const auto bound = [&](i64 at) LAMBDA {
        return Index(maths::clamp<i64>(at, 0, 1 << 30)) - lane_numbers<T>() * Index(stride);
    };
    const Mask<T> low = bound(-start), high = bound(axis.length - start);
    const auto read = [&](i64 at) LAMBDA {
        if (Stride == 1) return load(job.x + at);
        return unzip<0>(load(job.x + at), load(job.x + at + L));
    };
    const auto unrolled = [&](auto... tap) LAMBDA {
        each_covered(job, d, h, [&](i64 row) LAMBDA {
            const i64 origin = plane + row + start;
            (visit(read(origin + tap), low <= tap, high > tap, origin + tap), ...);
        });
    };
    // The usual widths, in planes that are far enough from both ends of the array to be read freely.
    if (Stride && plane + start >= 0 && plane + area_of(job) + start + 3 + L * Stride <= size + axis.length) {
        if (axis.kernel == 2) return unrolled(0, 1);
        if (axis.kernel == 3) return unrolled(0, 1, 2);
    }
    each_covered(job, d, h, [&](i64 row) LAMBDA {
        const i64 origin = plane + row + start;
        const bool readable = origin + first >= 0 && origin + last + L * stride <= size;
        for (i64 tap = first; tap < last; tap++) {
            const i64 at = origin + tap;
            Vector<T> values{};
            if (Stride && readable) {
                values = read(at);
            } else if (readable && 4 * windows > L) {
                for (int lane = 0; lane < L; lane++) values[lane] = job.x[at + lane * stride];
            } else {
                for (int lane = 0; lane < windows; lane++) {
                    const T value = job.x[maths::clamp<i64>(at + lane * stride, 0, size - 1)];
                    values = lane_numbers<T>() == lane ? splat(value) : values;
                }
            }
            visit(values, low <= Index(tap), high > Index(tap), at);
        }
    });
}

enum Mode { SUM, MAX, PICK, SPREAD };

// A sum is multiplied by the weight of its window within the row, and by the weight of the row.
template <class T> void fill_weights(const PoolJob<T>& job, T* weights) {
    for (i64 w = 0; w < job.width.count; w++) weights[w] = job.average ? T(1) / divisor_of(job.width, w) : 1;
}
template <class T> INLINE T row_weight(const PoolJob<T>& job, i64 d, i64 h) {
    return job.average ? T(1) / (divisor_of(job.depth, d) * divisor_of(job.height, h)) : 1;
}

template <Mode M, int Stride, class T> void pool_planes(const PoolJob<T> job, i64 begin, i64 end, T* weights) {
    using Index = maths::Bits<T>;
    constexpr T LOWEST = -maths::INF<T>;
    if (M == SUM) fill_weights(job, weights);
    each_row(job, begin, end, M == SPREAD ? job.out : nullptr, [&](i64 pooled, i64 plane, i64 d, i64 h) LAMBDA {
        for (i64 w = 0; w < job.width.count; w += LANES<T>) {
            const Part<T> part(least<i64>(LANES<T>, job.width.count - w));
            if constexpr (M == SUM) {
                Vector<T> total{};
                each_tap<Stride>(job, plane, d, h, w, [&](Vector<T> x, Mask<T> after, Mask<T> before, i64) LAMBDA {
                    total += after ? (before ? x : Vector<T>{}) : Vector<T>{};
                });
                part.put(job.out + pooled + w, total * (part.get(weights + w) * row_weight(job, d, h)));
                continue;
            }
            const i64 top = begin_of(job.depth, d) * job.height.length + begin_of(job.height, h);
            const i64 corner = plane + start_of(job.width, w) + top * job.width.length;
            Vector<T> best = splat(LOWEST);
            Mask<T> winner = Mask<T>{} - 1;
            each_tap<Stride>(job, plane, d, h, w, [&](Vector<T> x, Mask<T> after, Mask<T> before, i64 at) LAMBDA {
                // The first of the greatest wins, or else the last NaN.
                const Mask<T> here = Mask<T>{} + Index(at - corner), none = Mask<T>{} - 1;
                const Mask<T> place = after ? (before ? here : none) : none;
                x = place < 0 ? splat(LOWEST) : x;
                winner = winner < 0 ? place : winner;
                if (M != MAX) winner = x > best ? place : winner, winner = x != x ? place : winner;
                best = x > best ? x : best, best = x != x ? x : best;
            });
            if (M == MAX) {
                part.put(job.out + pooled + w, winner < 0 ? splat(std::numeric_limits<T>::lowest()) : best);
                continue;
            }
            Index winners[LANES<T>];
            store(winners, winner);
            for (int lane = 0; lane < part.count; lane++) {
                const i64 at = corner + lane * job.width.stride + winners[lane];
                if (M == PICK) job.out[pooled + w + lane] = winners[lane] < 0 ? 0 : job.values[at];
                else if (winners[lane] >= 0) job.out[at] += job.values[pooled + w + lane];
            }
        }
    });
}

// The commonest windows are 2x2, or pairs along a line, and neither overlap nor leave the plane. This gives their rows,
// or 0 for other windows.
template <class T> int rows_of_pairs(const PoolJob<T>& job) {
    const auto halves =
        [](const Windows& a) { return a.kernel == 2 && a.stride == 2 && !a.pad && a.count == a.length / 2; };
    const auto is_single = [](const Windows& a) { return a.length == 1 && a.count == 1 && a.kernel == 1 && !a.pad; };
    return !halves(job.width) || !is_single(job.depth) ? 0 : halves(job.height) ? 2 : is_single(job.height);
}

// With Spread, each window's value goes to its winner, or to all its elements if it is a sum.
template <int Rows, bool Max, bool Spread, class T> void pool_pairs(const PoolJob<T> job, i64 begin, i64 end) {
    constexpr i64 L = LANES<T>;
    const i64 length = job.width.length, count = job.width.count;
    constexpr LanesOf<Vector<T>> LIST;
    constexpr i64 LINE = CACHE_LINE / sizeof(T);
    const i64 ahead = greatest(2 * length, 32 * LINE);
    const T weight = job.average ? 0.5 / Rows : 1;
    const auto run = [&](i64 at, i64 pooled, auto part, auto low, auto high) LAMBDA {
        Vector<T> x[4] = {}, best;
        Mask<T> winner = {};
        // Two rows advance together, which the processor's own prefetching does not follow.
        UNROLL for (int i = 0; i < Rows; i++) UNROLL for (i64 line = 0; line < 2 * L; line += LINE) {
            if (Max || !Spread) prefetch(job.x, at + i * length + line + ahead);
            if (Spread) prefetch(job.out, at + i * length + line + ahead);
        }
        if (Max || !Spread)
            UNROLL for (int i = 0; i < Rows; i++) {
                const Vector<T> a = low.get(job.x + at + i * length), b = high.get(job.x + at + i * length + L);
                x[2 * i] = unmix<0>(a, b, LIST), x[2 * i + 1] = unmix<1>(a, b, LIST);
            }
        best = x[0];
        UNROLL for (int i = 1; i < 2 * Rows; i++) {
            // Not a select, which GCC would merge with the one below and then work out lane by lane.
            winner = greatest(winner, ((x[i] > best) | (x[i] != x[i])) & i);
            best = x[i] > best ? x[i] : best, best = x[i] != x[i] ? x[i] : best;
        }
        if (!Max) best = (Rows == 1 ? x[0] + x[1] : x[0] + x[1] + x[2] + x[3]) * weight;
        if (!Spread) return part.put(job.out + pooled, from_unmixed(best, LIST));
        const Vector<T> value = to_unmixed(part.get(job.values + pooled), LIST) * weight;
        UNROLL for (int i = 0; i < 2 * Rows; i++) x[i] = !Max ? value : winner == i ? value : Vector<T>{};
        UNROLL for (int i = 0; i < Rows; i++) {
            low.put(job.out + at + i * length, mix<0, false>(x[2 * i], x[2 * i + 1], LIST));
            high.put(job.out + at + i * length + L, mix<1, false>(x[2 * i], x[2 * i + 1], LIST));
        }
    };
    const i64 rest = count % L;
    const Part<T> part(rest), low(least(2 * rest, L)), high(greatest(2 * rest - L, i64(0)));
    for (i64 plane = begin, pooled = begin * job.height.count * count; plane < end; plane++) {
        i64 at = plane * area_of(job);
        if (Spread && (length % 2 || job.height.length % Rows)) std::memset(job.out + at, 0, area_of(job) * sizeof(T));
        for (i64 h = 0; h < job.height.count; h++, at += Rows * length, pooled += count) {
            for (i64 w = 0; w + L <= count; w += L) run(at + 2 * w, pooled + w, Whole<T>{}, Whole<T>{}, Whole<T>{});
            if (rest) run(at + 2 * (count - rest), pooled + count - rest, part, low, high);
        }
    }
}

template <Mode M, class T> void pool(const PoolJob<T>* job, i64 begin, i64 end, int thread) {
    const int rows = M == PICK ? 0 : rows_of_pairs(*job);
    if (rows == 1) return pool_pairs<1, M != SUM, M == SPREAD>(*job, begin, end);
    if (rows == 2) return pool_pairs<2, M != SUM, M == SPREAD>(*job, begin, end);
    const i64 stride = M == PICK ? 0 : job->width.stride;
    const auto loop = stride == 1 ? pool_planes<M, M != PICK, T> : stride == 2 ? pool_planes<M, 2 * (M != PICK), T>
                                                                               : pool_planes<M, 0, T>;
    loop(*job, begin, end, job->scratch + thread * job->scratch_size);
}

// The windows that cover a position, as it moves up an axis.
struct Cover {
    i64 begin = 0, end = 0;

    INLINE void move(const Windows& axis, i64 at) {
        while (begin < axis.count && start_of(axis, begin) + axis.kernel <= at) begin++;
        while (end < axis.count && start_of(axis, end) <= at) end++;
    }
};

// Fills a row with what `add(at, vectors)` adds to zeros. Several vectors at a time share the cost of its loops.
template <class T, class Add> INLINE void in_strips(i64 length, T* out, Add add) {
    constexpr int L = LANES<T>;
    i64 at = 0;
    for (; at + 3 * L <= length; at += 3 * L) {
        Vector<T> strip[3] = {};
        add(at, strip);
        for (int k = 0; k < 3; k++) store(out + at + k * L, strip[k]);
    }
    along<T>(length - at, [&](i64 rest, auto part) LAMBDA {
        Vector<T> strip[1] = {};
        add(at + rest, strip);
        part.put(out + at + rest, strip[0]);
    });
}

// Each window's value is put at its last column, in a row of zeros. An element's share is then a sliding sum.
// A Kernel of 0 means any width.
template <int Kernel, class T> void spread_planes(const PoolJob<T> job, i64 begin, i64 end, int thread) {
    const Windows& axis = job.width;
    T *weights = job.scratch + thread * job.scratch_size, *marks = weights + axis.count;
    T* out = job.out + begin * area_of(job);
    fill_weights(job, weights);
    std::memset(marks, 0, (job.scratch_size - axis.count) * sizeof(T));
    const i64 first = axis.pad < axis.kernel ? 0 : (axis.pad - axis.kernel) / axis.stride + 1;
    const i64 last = least(axis.count, (axis.length + axis.pad + axis.stride - 1) / axis.stride);
    const auto marks_of = [&](i64 d, i64 h) LAMBDA {
        return marks + (d * job.height.count + h) * (axis.length + axis.kernel);
    };
    for (i64 plane = begin; plane < end; plane++) {
        each_row<T>(job, plane, plane + 1, nullptr, [&](i64 pooled, i64, i64 d, i64 h) LAMBDA {
            const T weight = row_weight(job, d, h), *values = job.values + pooled;
            T* row = marks_of(d, h) + axis.kernel - 1;
            const auto mark = [&](i64 stride) LAMBDA {
                SIMD for (i64 w = first; w < last; w++) row[w * stride - axis.pad] = values[w] * (weights[w] * weight);
            };
            axis.stride == 1 ? mark(1) : mark(axis.stride);
        });
        Cover deep;
        for (i64 z = 0; z < job.depth.length; z++) {
            deep.move(job.depth, z);
            Cover high;
            for (i64 y = 0; y < job.height.length; y++, out += axis.length) {
                high.move(job.height, y);
                in_strips<T>(axis.length, out, [&](i64 at, auto& shares) LAMBDA {
                    for (i64 d = deep.begin; d < deep.end; d++)
                        for (i64 h = high.begin; h < high.end; h++)
                            for (size_t k = 0; k < std::size(shares); k++) {
                                const T* from = marks_of(d, h) + at + k * LANES<T>;
                                Vector<T> share = load(from);
                                for (i64 tap = 1; tap < (Kernel ? Kernel : axis.kernel); tap++)
                                    share += load(from + tap);
                                shares[k] += share;
                            }
                });
            }
        }
    }
}

template <class T> void spread_sums(const PoolJob<T>* job, i64 begin, i64 end, int thread) {
    if (const int rows = rows_of_pairs(*job))
        return (rows == 2 ? pool_pairs<2, false, true, T> : pool_pairs<1, false, true, T>)(*job, begin, end);
    const i64 width = job->width.kernel;
    const auto loop = width == 2 ? spread_planes<2, T> : width == 3 ? spread_planes<3, T> : spread_planes<0, T>;
    loop(*job, begin, end, thread);
}

}  // namespace

PROVIDE(sum_pool, Floats, pool<SUM, T>);
PROVIDE(sum_spread, Floats, spread_sums<T>);
PROVIDE(max_pool, Floats, pool<MAX, T>);
PROVIDE(max_pick, Floats, pool<PICK, T>);
PROVIDE(max_spread, Floats, pool<SPREAD, T>);
