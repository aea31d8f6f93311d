// Lets the AVX-512 kernels compile for AVX2: each intrinsic that they use is plain code here. See check-avx512.
#include <immintrin.h>

#include <cmath>
#include <cstdint>
#include <cstring>

namespace by_definition {

// Lane `i` of the result is `value(i)`, or 0 where the mask is clear.
template <class Result, class Lane, class Value> Result lanes(uint64_t mask, Value value) {
    Lane found[sizeof(Result) / sizeof(Lane)];
    for (unsigned i = 0; i < sizeof found / sizeof(Lane); i++) found[i] = mask >> i & 1 ? Lane(value(i)) : 0;
    Result result;
    std::memcpy(&result, found, sizeof found);
    return result;
}

template <class Lane, class Vector> Lane at(const Vector& vector, int i) {
    Lane lane;
    std::memcpy(&lane, reinterpret_cast<const char*>(&vector) + i * sizeof lane, sizeof lane);
    return lane;
}

template <class Test> __mmask16 mask_of(Test test) {
    __mmask16 mask = 0;
    for (int i = 0; i < 16; i++) mask |= test(i) << i;
    return mask;
}

template <class Lane, class Vector> void store(void* to, unsigned mask, Vector vector) {
    for (unsigned i = 0; i < sizeof vector / sizeof(Lane); i++)
        if (mask >> i & 1) static_cast<Lane*>(to)[i] = vector[i];
}

#define LANES_OF(Result, Lane, mask, ...) { return lanes<Result, Lane>(mask, [&](int i) { return __VA_ARGS__; }); }
#define PAIRS(A, B) at<A>(a, 2 * i) * int64_t(at<B>(b, 2 * i)) + at<A>(a, 2 * i + 1) * int64_t(at<B>(b, 2 * i + 1))
inline __m512i cvtepi8_epi16(__m256i x) LANES_OF(__m512i, int16_t, -1, at<int8_t>(x, i))
inline __m512i cvtepi8_epi32(__mmask16 m, __m128i x) LANES_OF(__m512i, int32_t, m, at<int8_t>(x, i))
inline __m512i cvtepu16_epi32(__mmask16 m, __m256i x) LANES_OF(__m512i, int32_t, m, at<uint16_t>(x, i))
inline __m512 cvtph(__mmask16 m, __m256i x) LANES_OF(__m512, float, m, _cvtsh_ss(at<uint16_t>(x, i)))
inline __m512i madd(__m512i a, __m512i b) LANES_OF(__m512i, int32_t, -1, PAIRS(int16_t, int16_t))
inline __m512i maddubs(__m512i a, __m512i b)
    LANES_OF(__m512i, int16_t, -1, std::fmin(std::fmax(PAIRS(uint8_t, int8_t), -32768), 32767))
template <class V> __m512i pmuludq(V a, V b)
    LANES_OF(__m512i, uint64_t, -1, uint64_t(at<uint32_t>(a, 2 * i)) * at<uint32_t>(b, 2 * i))
inline __m512 load_ps(__mmask16 m, const void* from) LANES_OF(__m512, float, m, static_cast<const float*>(from)[i])
inline __m512d load_pd(__mmask8 m, const void* from) LANES_OF(__m512d, double, m, static_cast<const double*>(from)[i])
inline __m512 min(__mmask16 m, __m512 a, __m512 b) LANES_OF(__m512, float, m, a[i] < b[i] ? a[i] : b[i])
inline __m512 max(__mmask16 m, __m512 a, __m512 b) LANES_OF(__m512, float, m, a[i] > b[i] ? a[i] : b[i])
inline __m512 scalef(__mmask16 m, __m512 a, __m512 b) LANES_OF(__m512, float, m, a[i] * std::exp2(double(b[i])))
inline __m512 rsqrt(__mmask16 m, __m512 x) LANES_OF(__m512, float, m, 1 / std::sqrt(x[i]))
inline __m512 mov(__m512 a, __mmask16 m, __m512 b) LANES_OF(__m512, float, -1, m >> i & 1 ? b[i] : a[i])
inline __mmask16 signs(__m512i x) { return mask_of([&](int i) { return at<int32_t>(x, i) < 0; }); }
inline __mmask16 is_zero_or_infinity(__m512 x) { return mask_of([&](int i) { return !x[i] || x[i] == INFINITY; }); }
#undef LANES_OF
#undef PAIRS

}  // namespace by_definition

#define _mm512_cvtepi8_epi16 by_definition::cvtepi8_epi16
#define _mm512_maskz_cvtepi8_epi32 by_definition::cvtepi8_epi32
#define _mm512_maskz_cvtepu16_epi32 by_definition::cvtepu16_epi32
#define _mm512_maskz_cvtph_ps by_definition::cvtph
#define _mm512_madd_epi16 by_definition::madd
#define _mm512_maddubs_epi16 by_definition::maddubs
#define __builtin_ia32_pmuludq512_mask(a, b, ...) by_definition::pmuludq(a, b)
#define _mm512_maskz_loadu_ps by_definition::load_ps
#define _mm512_maskz_loadu_pd by_definition::load_pd
#define _mm512_mask_storeu_ps by_definition::store<float>
#define _mm512_mask_storeu_pd by_definition::store<double>
#define _mm512_stream_ps(to, x) by_definition::store<float>(to, 0xffff, x)
#define _mm512_maskz_min_ps by_definition::min
#define _mm512_maskz_max_ps by_definition::max
#define _mm512_maskz_scalef_ps by_definition::scalef
#define _mm512_maskz_rsqrt14_ps by_definition::rsqrt
#define _mm512_mask_mov_ps by_definition::mov
#define _mm512_movepi32_mask by_definition::signs
#define _mm512_fpclass_ps_mask(x, classes) by_definition::is_zero_or_infinity(x)

#define __AVX512F__ 1
#define DOTS_BY_DEFINITION 1
#define asm(...)  // no register is that wide; without fused multiply-adds, none is needed
