// Loops of connectionist temporal classification. A unit is a sample.
#include "ctc.hpp"
#include "common.hpp"

namespace {

struct OneThread {
    template <class Body> static INLINE void alone(i64 count, Body body) {
        SIMD for (i64 at = 0; at < count; at++) body(at);
    }
    template <class Body> static INLINE void each(i64 count, Body body) { alone(count, body); }
    template <class Body> static INLINE void each_line(i64 count, Body body) {
        for (i64 at = 0; at < count; at++) body(at);
    }
    template <class Term> static INLINE double sum(i64 count, Term term) {
        double total = 0;
        _Pragma("omp simd reduction(+ : total)") for (i64 at = 0; at < count; at++) total += term(at);
        return total;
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
