// The least that this machine needs to move some bytes, and to do some multiply-adds. floor.py builds it.
#include <omp.h>
#include <stdint.h>

#if defined(__AVX512F__)
enum { BYTES = 64 };
#elif defined(__AVX__)
enum { BYTES = 32 };
#else
enum { BYTES = 16 };
#endif
enum { SUMS = 12, RUN = 1024 / BYTES };  // enough sums to hide their latency
typedef float Vector __attribute__((vector_size(BYTES)));

static volatile float sink;

// Reads and writes so many KiB, spread evenly over one pass.
void stream(const Vector* from, int64_t read, Vector* to, int64_t written) {
#pragma omp parallel
    {
        const int64_t thread = omp_get_thread_num(), team = omp_get_num_threads();
        int64_t in = read * thread / team, out = written * thread / team, lead = 0;
        const int64_t in_end = read * (thread + 1) / team, out_end = written * (thread + 1) / team;
        Vector sums[4] = {0};
        while (in < in_end || out < out_end) {
            if (in < in_end && (lead <= 0 || out == out_end)) {
#pragma GCC unroll 64
                for (int i = 0; i < RUN; i++) sums[i % 4] += from[in * RUN + i];
                in++, lead += written;
            } else {
                for (int i = 0; i < RUN; i++) to[out * RUN + i] = sums[0];
                out++, lead -= read;
            }
        }
        sink = (sums[0] + sums[1] + sums[2] + sums[3])[0];
    }
}

// Returns the number of operations that it did.
double multiply(int64_t rounds) {
#pragma omp parallel
    {
        const Vector factor = (Vector){0} + (float)(sink == 1e30f), term = factor + 1;
        Vector sums[SUMS];
        for (int i = 0; i < SUMS; i++) sums[i] = term * (float)i;
        for (int64_t round = 0; round < rounds; round++)
#pragma GCC unroll 64
            for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + term;
        for (int i = 0; i < SUMS; i++) sink = sums[i][0];
    }
    return 2.0 * rounds * SUMS * (BYTES / 4) * omp_get_max_threads();
}
