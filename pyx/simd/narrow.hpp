// float16, bfloat16 and int8 to float32 and back, a vector at a time.
#pragma once
#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "common.hpp"
#include "convert.hpp"

// A vector of the type that is computed with, from as many stored elements. GCC would convert in several steps.
INLINE Vector<float> load_wide(const float* from) { return load(from); }
INLINE Vector<double> load_wide(const double* from) { return load(from); }

template <class From> INLINE Vector<float> load_by_lanes(const From* from) {
    Vector<float> value{};
    const auto* stored = reinterpret_cast<const typename Stored<From>::type*>(from);
    SIMD for (int i = 0; i < LANES<float>; i++) value[i] = Convert<float, From>::of(stored[i]);
    return value;
}

#if defined(__AVX512F__)
constexpr __mmask16 EVERY_LANE = 0xffff;  // GCC 12 warns of the forms without a mask, which give the same code
INLINE __m256i half_vector_at(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
INLINE Vector<float> load_wide(const Half* from) { return _mm512_maskz_cvtph_ps(EVERY_LANE, half_vector_at(from)); }
INLINE Vector<float> load_wide(const Bfloat* from) {
    return Vector<float>(Vector<u32>(_mm512_maskz_cvtepu16_epi32(EVERY_LANE, half_vector_at(from))) << 16);
}
INLINE Vector<i32> load_whole(const int8_t* from) {
    return Vector<i32>(_mm512_maskz_cvtepi8_epi32(EVERY_LANE, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}
#elif defined(__AVX2__)
INLINE __m128i half_vector_at(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
INLINE Vector<float> load_wide(const Half* from) { return _mm256_cvtph_ps(half_vector_at(from)); }
INLINE Vector<float> load_wide(const Bfloat* from) {
    constexpr char Z = -1;  // a zero byte; the broadcast is part of the load, so this takes one instruction
    const __m256i places = _mm256_setr_epi8(Z, Z, 0, 1, Z, Z, 2, 3, Z, Z, 4, 5, Z, Z, 6, 7,
                                            Z, Z, 8, 9, Z, Z, 10, 11, Z, Z, 12, 13, Z, Z, 14, 15);
    return Vector<float>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(half_vector_at(from)), places));
}
INLINE Vector<i32> load_whole(const int8_t* from) {
    return Vector<i32>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}
#else
#if defined(__aarch64__)
INLINE Vector<float> load_wide(const Half* from) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits))); }
#else
INLINE Vector<float> load_wide(const Half* from) { return load_by_lanes(from); }
#endif
INLINE Vector<float> load_wide(const Bfloat* from) { return load_by_lanes(from); }
INLINE Vector<i32> load_whole(const int8_t* from) { return Vector<i32>{from[0], from[1], from[2], from[3]}; }
#endif
INLINE Vector<float> load_wide(const int8_t* from) { return __builtin_convertvector(load_whole(from), Vector<float>); }

template <class T> using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T> INLINE Wide<T> wide_value(T x) {
    if constexpr (IS_NARROW<T>) return Convert<float, T>::of(x.bits);
    else return x;
}

// In both, the last vector overlaps those before it, so there is no ragged end.
template <class From> inline void widen_run(float* out, const From* in, i64 count) {
    constexpr i64 L = LANES<float>;
    if (count >= L) {
        _Pragma("GCC unroll 4") for (i64 at = 0; at < count - L; at += L) store(out + at, load_wide(in + at));
        return store(out + count - L, load_wide(in + count - L));
    }
    for (i64 at = 0; at < count; at++) out[at] = wide_value(in[at]);
}

inline void narrow_run(Half* out, const float* in, i64 count) {
#if defined(__F16C__)
    if (count >= 8) {
        const auto eight = [=](i64 at) LAMBDA {
            _mm_storeu_si128(reinterpret_cast<__m128i*>(out + at), _mm256_cvtps_ph(_mm256_loadu_ps(in + at), 0));
        };
        _Pragma("GCC unroll 4") for (i64 at = 0; at < count - 8; at += 8) eight(at);
        return eight(count - 8);
    }
#endif
    for (i64 at = 0; at < count; at++) out[at].bits = to_half(in[at]);
}

inline void narrow_run(Bfloat* out, const float* in, i64 count) {
    uint16_t* bits = &out->bits;
#pragma omp simd simdlen(VECTOR_BYTES / 2)
    for (i64 at = 0; at < count; at++) bits[at] = to_bfloat(in[at]);
}
