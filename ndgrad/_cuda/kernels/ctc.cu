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
    template <class Term> static INLINE double sum(i64 count, Term term) {
        double total = 0;
        ROLLED for (i64 at = 0; at < count; at++) total += term(at);
        return total;
    }
};

BOUNDED_KERNEL(ctc, THREADS, 1)(IN_PLACE CtcJob job) {
    EACH_BLOCK(sample, job.batch) CtcSample<S, OneBlock>(job, sample, sample).loss();
}

BOUNDED_KERNEL(ctc_grad, THREADS, 1)(IN_PLACE CtcJob job) {
    EACH_BLOCK(sample, job.batch) CtcSample<S, OneBlock>(job, sample, sample).grad();
}
