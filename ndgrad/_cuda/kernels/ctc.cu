// Kernels of connectionist temporal classification. A block takes a sample.
#include "common.cuh"
#include "ctc.hpp"

struct OneBlock {
    template <class Body> static INLINE void alone(i64 count, Body body) {
        ROLLED for (i64 at = 0; at < count; at++) body(at);
    }
    template <class Body> static INLINE void each(i64 count, Body body) {
        ROLLED for (i64 at = threadIdx.x; at < count; at += THREADS) body(at);
        __syncthreads();
    }
    template <class Body> static INLINE void each_line(i64 count, Body body) { each(count, body); }
    static INLINE double sum(const double* terms, i64 count) {
        double total = 0;
        ROLLED for (i64 at = 0; at < count; at++) total += terms[at];
        return total;
    }
    static INLINE S top(const S* line, i64 count) {
        S top = line[0];
        ROLLED for (i64 at = 1; at < count; at++) top = most(top, line[at]);
        return top;
    }
    static INLINE double exponentials(S* out, const S* line, i64 count, S top) {
        double total = 0;
        ROLLED for (i64 at = 0; at < count; at++) {
            const S term = maths::exp(line[at] - top);
            if (out) out[at] = term;
            total += term;
        }
        return total;
    }
};

BOUNDED_KERNEL(ctc, THREADS, 1)(IN_PLACE CtcJob job) {
    EACH_BLOCK(sample, job.batch) CtcSample<S, OneBlock>(job, sample, sample).loss();
}

BOUNDED_KERNEL(ctc_grad, THREADS, 1)(IN_PLACE CtcJob job) {
    EACH_BLOCK(sample, job.batch) CtcSample<S, OneBlock>(job, sample, sample).grad();
}
