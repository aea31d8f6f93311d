// Loops of connectionist temporal classification. A unit is a sample.
#include "ctc.hpp"
#include "exponential.hpp"
#include "independent.hpp"

namespace {

// e^x for x <= 0. In float32 it has the very digits of the emissions, so that their roundings cancel in a small loss.
template <class T> INLINE Vector<T> exponential(Vector<T> x) {
    if constexpr (maths::SINGLE<T>) {
        Vector<T> biased;
        const Vector<T> mantissa = 1 + maths::reduced_expm1<T>(x, biased);
        return x < -87 ? Vector<T>{} : mantissa * Vector<T>(lines::Mask<T>(biased) << maths::FRACTION_BITS<T>);
    } else {
        return lines::exp_negative<T>(x);
    }
}

struct OneThread {
    template <class Body> static INLINE void alone(i64 count, Body body) {
        INDEPENDENT for (i64 at = 0; at < count; at++) body(at);
    }
    template <class Body> static INLINE void each(i64 count, Body body) { alone(count, body); }
    template <class Body> static INLINE void each_line(i64 count, Body body) {
        for (i64 at = 0; at < count; at++) body(at);
    }
    static INLINE double sum(const double* terms, i64 count) {
        return lines::fold_run(count, 0.0, lines::plus, [=](i64 at, auto part) LAMBDA { return part.get(terms + at); });
    }
    template <class T> static INLINE T top(const T* line, i64 count) {
        const auto get = [=](i64 at, auto part) LAMBDA { return part.get(line + at); };
        return lines::fold_run(count, -maths::INF<T>, lines::greatest, get);
    }
    // The sum of e^(x - top). The terms go to `out` unless that is null.
    template <class T> static INLINE double exponentials(T* out, const T* line, i64 count, T top) {
        constexpr int HALVES = sizeof(double) / sizeof(T);
        Vector<double> totals[HALVES] = {};
        lines::along<T>(count, [&](i64 at, auto part) LAMBDA {
            const Vector<T> terms = exponential<T>(part.fill(part.get(line + at) - top, -maths::INF<T>));
            if (out) part.put(out + at, terms);
            const auto wide = __builtin_convertvector(terms, Vector<double, LANES<T>>);
            UNROLL for (int half = 0; half < HALVES; half++)
                totals[half] += load(reinterpret_cast<const double*>(&wide) + half * LANES<double>);
        });
        if constexpr (maths::SINGLE<T>) totals[0] += totals[1];
        return lines::across_lanes<double>(totals[0], lines::plus);
    }
};

// Flattened, since a loop with a call left in it is not vectorised.
template <class T> __attribute__((flatten)) void ctc(const CtcJob* job, i64 begin, i64 end, int thread) {
    for (i64 sample = begin; sample < end; sample++) CtcSample<T, OneThread>(*job, sample, thread).loss();
}

template <class T> __attribute__((flatten)) void ctc_grad(const CtcJob* job, i64 begin, i64 end, int thread) {
    for (i64 sample = begin; sample < end; sample++) CtcSample<T, OneThread>(*job, sample, thread).grad();
}

}  // namespace

PROVIDE(ctc, Floats, ctc<T>);
PROVIDE(ctc_grad, Floats, ctc_grad<T>);
