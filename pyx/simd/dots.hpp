// Instructions that multiply the several terms in each 32-bit lane, and add the products to that lane's sum.
//
// Only some processors of an instruction set have them, so they are written in assembly, which needs no flag of the
// compiler's, and _cpu/loops.pyx says which may run. With DOTS_BY_DEFINITION, plain code stands in for each.
#pragma once
#include "narrow.hpp"

#if defined(__AVX2__) || defined(__aarch64__)
#define HAS_INT8_DOTS 1
#endif
#if defined(__AVX512F__) || defined(__aarch64__) || defined(DOTS_BY_DEFINITION)
#define HAS_BFLOAT_DOTS 1
#endif

using Words = Vector<i32>;

// Two int16 in each lane. Every processor has some form of this, and it cannot saturate on terms of nine bits.
INLINE Words add_pairs(Words sums, Words a, Words b) {
#if defined(__AVX512F__)
    return sums + Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return sums + Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#elif defined(__x86_64__)
    return sums + Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
    const int16x8_t left = int16x8_t(a), right = int16x8_t(b);
    return sums + Words(vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right)));
#else
    return sums + (a >> 16) * (b >> 16) + (Words(Vector<u32>(a) << 16) >> 16) * (Words(Vector<u32>(b) << 16) >> 16);
#endif
}

#ifdef HAS_INT8_DOTS
#if defined(__aarch64__)
constexpr int QUAD_OFFSET = 0;
#else
constexpr int QUAD_OFFSET = 128;  // VNNI takes the bytes of `a` as unsigned
#endif

// Four bytes in each lane. Those of `a` have had QUAD_OFFSET added.
INLINE Words add_quads(Words sums, Words a, Words b) {
#if defined(DOTS_BY_DEFINITION)
    for (int shift = 0; shift < 32; shift += 8)
        sums += (QUAD_OFFSET ? a >> shift & 255 : Words(Vector<u32>(a) << (24 - shift)) >> 24) *
                (Words(Vector<u32>(b) << (24 - shift)) >> 24);
#elif defined(__AVX512F__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__AVX2__)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
#endif
    return sums;
}
#endif

#if defined(__AVX2__)
#define HAS_BOUNDED_QUADS 1
// `add_quads` without VNNI. It adds two terms in 16 bits, so the two bytes of `b` must not add up to more than 128.
INLINE Words add_bounded_quads(Words sums, Words a, Words b) {
    static const Vector<int16_t> ONES = Vector<int16_t>{} + 1;
#if defined(__AVX512F__)
    return add_pairs(sums, Words(_mm512_maddubs_epi16(__m512i(a), __m512i(b))), Words(ONES));
#else
    Words pairs = Words(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
    asm("vpmaddwd %1, %0, %0" : "+x"(pairs) : "m"(ONES));  // no register is left for them
    return sums + pairs;
#endif
}
#endif

// Two bfloat16, which the float32 products take for one of their elements.
struct BfloatPair { float word; };
INLINE Vector<float> load_wide(const BfloatPair* from) { return load(&from->word); }
INLINE float wide_value(BfloatPair pair) { return pair.word; }

#ifdef HAS_BFLOAT_DOTS
// The processors take subnormal numbers for zeros here.
INLINE Vector<float> add_bfloat_pairs(Vector<float> sums, Words a, Words b) {
#if defined(DOTS_BY_DEFINITION)
    sums += Vector<float>(a & -65536) * Vector<float>(b & -65536);
    sums += Vector<float>(Vector<u32>(a) << 16) * Vector<float>(Vector<u32>(b) << 16);
#elif defined(__AVX512F__)
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#else
    asm(".arch armv8.2-a+bf16\n\tbfdot %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
#endif
    return sums;
}
#endif
