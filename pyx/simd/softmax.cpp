// Softmax, its logarithm and their gradients, along the middle axis of (outer, length, inner).
#include <initializer_list>

#include "exponential.hpp"
#include "jobs/softmax.h"
#include "lanes.hpp"

namespace {

using namespace lines;

template <class T> T scale_magnitude(const SoftmaxJob<T>& job) {
    return maths::clamp<double>(std::abs(job.scale), std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

// Softmax is e^(logit - peak) times a factor, and its logarithm is logit - peak plus a term.
template <class T, bool Log> struct Forward {
    static INLINE T finisher(T total) { return Log ? -maths::log(total) : 1 / total; }

    template <class Walk> static INLINE void run(const SoftmaxJob<T>& job, Walk walk, i64 first, T* peaks, T* totals) {
        const T* x = job.x + first;
        T* out = job.out + first;
        const T sign = job.scale < 0 ? -1 : 1, scale = scale_magnitude(job);
        const auto shifted = [=](i64 at, auto part, auto of) LAMBDA {
            return (part.get(x + at) * sign - of(peaks)) * scale;
        };
        if (job.stage != FINISH) {
            // A finite peak lets a segment hold nothing but -inf.
            walk.fold(peaks, std::numeric_limits<T>::lowest(), greatest, [=](i64 at, auto part, auto) LAMBDA {
                return part.get(x + at) * sign;
            });
            walk.fold(totals, 0, plus, [=](i64 at, auto part, auto of) LAMBDA {
                const Vector<T> e = exp_negative<T>(shifted(at, part, of));
                prefetch(x, at + walk.next_tile());
                prefetch(out, Log ? at : at + walk.next_tile());
                if (!Log && part.WHOLE) part.put(out + at, e);
                return e;
            });
            if (job.stage == SUMMARISE) return;
            for (i64 line = 0; line < walk.lines; line += LANES<T>)
                SIMD for (int lane = 0; lane < LANES<T>; lane++) totals[line + lane] = finisher(totals[line + lane]);
        }
        walk.each([=](i64 at, auto part, auto of) LAMBDA {
            // Reading back part of a vector would stall for longer than computing it again takes.
            if constexpr (Log) part.put(out + at, shifted(at, part, of) + of(totals));
            else part.put(out + at,
                          (part.WHOLE ? part.get(out + at) : exp_negative<T>(shifted(at, part, of))) * of(totals));
        });
    }

    static void merge(const SoftmaxJob<T>& job, T* peaks, T* totals) {
        const i64 end = job.segments * job.inner;
        const double scale = scale_magnitude(job);
        T peak = peaks[0];
        double total = 0;
        for (i64 at = 0; at < end; at += job.inner) peak = greatest(peak, peaks[at]);
        for (i64 at = 0; at < end; at += job.inner) total += totals[at] * std::exp((peaks[at] - peak) * scale);
        for (i64 at = 0; at < end; at += job.inner) {
            if (Log) totals[at] = -std::log(total), peaks[at] = peak;
            else totals[at] = std::exp((peaks[at] - peak) * scale) / total;
        }
    }
};

// Here `x` is the forward result, in which a line is NaN throughout or nowhere. A NaN line whose head is all zeros
// gets zeros; only a tile with a NaN line counts the elements that are `used`.
template <class T, bool Log> struct Backward {
    template <class Walk> static INLINE void run(const SoftmaxJob<T>& job, Walk walk, i64 first, T* used, T* totals) {
        const T *y = job.x + first, *head = job.head + first, scale = std::copysign(scale_magnitude(job), job.scale);
        T* out = job.out + first;
        if (job.stage != FINISH)
            walk.fold(totals, 0, plus, [=](i64 at, auto part, auto) LAMBDA {
                prefetch(out, at);
                if (Log) prefetch(y, at);
                return Log ? part.get(head + at) : part.get(head + at) * part.get(y + at);
            });
        const bool has_nan = std::isnan(walk.sum_of_firsts(y));
        if (has_nan && job.stage != FINISH)
            walk.fold(used, 0, plus, [=](i64 at, auto part, auto) LAMBDA {
                return part.get(head + at) == 0 ? Vector<T>{} : splat(T(1));
            });
        if (job.stage == SUMMARISE) return;
        walk.each([=](i64 at, auto part, auto of) LAMBDA {
            const Vector<T> g = part.get(head + at), result = part.get(y + at);
            prefetch(head, at + walk.next_tile()), prefetch(y, at + walk.next_tile());
            part.put(out + at, (Log ? g - exp_negative<T>(result) * of(totals) : result * (g - of(totals))) * scale);
        });
        if (has_nan)
            walk.each([=](i64 at, auto part, auto of) LAMBDA {
                part.put(out + at, of(used) == 0 ? Vector<T>{} : part.get(out + at));
            });
    }

    static void merge(const SoftmaxJob<T>& job, T* used, T* totals) {
        for (T* sums : {used, totals}) {
            double total = 0;
            for (i64 at = 0; at < job.segments; at++) total += sums[at * job.inner];
            for (i64 at = 0; at < job.segments; at++) sums[at * job.inner] = total;
        }
    }
};

template <class Pass, class T>
INLINE void run_transposed(SoftmaxJob<T> job, i64 first, i64 count, T* peaks, T* totals) {
    Transposed<T> x, head, out;
    const SoftmaxJob<T> given = job;
    for (job.out = out.values; count > 0; count -= STRIP_ROWS, first += STRIP_ROWS * job.length) {
        const i64 rows = least(count, STRIP_ROWS);
        job.x = x.read(given.x + first, rows, job.length);
        if (given.head) job.head = head.read(given.head + first, rows, job.length);
        Pass::run(job, Columns<T>{whole_vectors<T>(rows), job.length, STRIP_ROWS}, 0, peaks, totals);
        out.write(given.out + first, rows, job.length);
    }
}

template <class Pass, class T> void run_units(const SoftmaxJob<T>& job, i64 begin, i64 end) {
    alignas(VECTOR_BYTES) T peaks[MOST_LINES] = {}, totals[MOST_LINES] = {};
    const bool rows = job.inner == 1;
    for (i64 unit = begin; unit < end; unit++) {
        if (job.stage == MERGE) {
            const i64 kept = unit / job.inner * job.segments * job.inner + unit % job.inner;
            Pass::merge(job, job.peaks + kept, job.totals + kept);
            continue;
        }
        // Units follow the order of memory.
        const i64 piece = rows ? unit : unit / job.tiles, segment = piece % job.segments;
        const i64 slab = piece / job.segments * (rows ? job.tile : 1), column = rows ? 0 : unit % job.tiles * job.tile;
        const i64 count = least(job.tile, rows ? job.outer - slab : job.inner - column);
        const i64 length = least(job.segment, job.length - segment * job.segment);
        const i64 first = (slab * job.length + segment * job.segment) * job.inner + column;
        const i64 kept = (slab * job.segments + segment) * job.inner + column;
        if (job.stage == FINISH)
            for (i64 i = 0; i < count; i++) peaks[i] = job.peaks[kept + i], totals[i] = job.totals[kept + i];
        if (rows && job.length <= SHORT_ROW<T>) run_transposed<Pass>(job, first, count, peaks, totals);
        else if (rows) Pass::run(job, Rows<T>{count, length, job.length}, first, peaks, totals);
        else Pass::run(job, Columns<T>{count, length, job.inner}, first, peaks, totals);
        if (job.stage == SUMMARISE)
            for (i64 i = 0; i < count; i++) job.peaks[kept + i] = peaks[i], job.totals[kept + i] = totals[i];
    }
}

template <template <class, bool> class Pass, class T> void task(const SoftmaxJob<T>* job, i64 begin, i64 end, int) {
    (job->log ? run_units<Pass<T, true>, T> : run_units<Pass<T, false>, T>)(*job, begin, end);
}

}  // namespace

PROVIDE(softmax, Floats, task<Forward, T>);
PROVIDE(softmax_grad, Floats, task<Backward, T>);
