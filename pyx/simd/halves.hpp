// Runs of float16 to and from float32, by the processor's instructions where it has them.
#pragma once
#if defined(__F16C__)
#include <immintrin.h>
#endif

#include "common.hpp"
#include "convert.hpp"

// In both, the last eight overlap those before them, so there is no ragged end.
inline void widen_halves(float* out, const uint16_t* in, i64 count) {
#if defined(__F16C__)
    if (count >= 8) {
        const auto eight = [=](i64 at) LAMBDA {
            _mm256_storeu_ps(out + at, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + at))));
        };
        _Pragma("GCC unroll 4") for (i64 at = 0; at < count - 8; at += 8) eight(at);
        return eight(count - 8);
    }
#endif
    for (i64 at = 0; at < count; at++) out[at] = from_half(in[at]);
}

inline void narrow_to_halves(uint16_t* out, const float* in, i64 count) {
#if defined(__F16C__)
    if (count >= 8) {
        const auto eight = [=](i64 at) LAMBDA {
            _mm_storeu_si128(reinterpret_cast<__m128i*>(out + at), _mm256_cvtps_ph(_mm256_loadu_ps(in + at), 0));
        };
        _Pragma("GCC unroll 4") for (i64 at = 0; at < count - 8; at += 8) eight(at);
        return eight(count - 8);
    }
#endif
    for (i64 at = 0; at < count; at++) out[at] = to_half(in[at]);
}
