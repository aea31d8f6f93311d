// One loop for each formula and type.
#include "lines.hpp"
#include "quick_forms.hpp"
#include "scalar.hpp"
#include "streamed.hpp"

#define FORMULA(name, Types, arity, parameters, ...) \
    namespace { \
    struct name##_of_##Types { \
        template <class T> static INLINE T of parameters { return __VA_ARGS__; } \
    }; \
    } \
    PROVIDE(name, Types, *formula_tile<name##_of_##Types, T, arity>()); \
    STREAMED_##Types(name, name##_of_##Types, arity)
// The formulas on all numbers are the brief ones, which wait only for memory.
#define STREAMED_Numbers(name, ...) static const bool name##_streams = provide_streamed<__VA_ARGS__>(#name "_streamed");
#define STREAMED_Floats(...)
#define STREAMED_Integers(...)
#define UNARY(name, Types, ...) FORMULA(name, Types, 1, (T a), __VA_ARGS__)
#define BINARY(name, Types, ...) FORMULA(name, Types, 2, (T a, T b), __VA_ARGS__)
#define TERNARY(name, Types, ...) FORMULA(name, Types, 3, (T a, T b, T c), __VA_ARGS__)
#define QUATERNARY(name, Types, ...) FORMULA(name, Types, 4, (T a, T b, T c, T d), __VA_ARGS__)
#define QUINARY(name, Types, ...) FORMULA(name, Types, 5, (T a, T b, T c, T d, T e), __VA_ARGS__)

#include "formulas.hpp"

// The comparisons again, giving bools.
#define PREDICATE(name) PROVIDE(is_##name, Numbers, map_tile<name##_of_Numbers, uint8_t, T, 2>)
PREDICATE(equal);
PREDICATE(not_equal);
PREDICATE(less);
PREDICATE(less_equal);

// AVX-512 bounds a number, or scales it by 2^k, in one instruction, which compilers do not find in scalar code.
#if defined(__AVX512F__)
namespace {
using maths::BIASED, maths::EXP_RANGE, lines::splat;
constexpr __mmask16 ALL = 0xffff;  // GCC 12 gives a false warning without a mask

INLINE Vector<float> exp_lanes(Vector<float> x) {
    Vector<float> biased;
    x = _mm512_maskz_min_ps(ALL, splat(EXP_RANGE<float>), x);  // in this order, NaN passes
    x = _mm512_maskz_max_ps(ALL, splat(-EXP_RANGE<float>), x);
    const Vector<float> near_one = 1 + maths::reduced_expm1<float>(x, biased);
    return _mm512_maskz_scalef_ps(ALL, near_one, biased - BIASED<float>);
}

template <class T> void exp_tile(i64 rows, i64 cols, const Operand* operands) {
    const Operand target = operands[0], source = operands[1];
    if (!source.step) return map_tile<exp_of_Floats, float, float, 1>(rows, cols, operands);
    for (i64 row = 0; row < rows; row++) {
        float* out = static_cast<float*>(target.data) + row * target.row;
        const float* in = static_cast<const float*>(source.data) + row * source.row;
        lines::along<float>(cols, [=](i64 at, auto part) LAMBDA { part.put(out + at, exp_lanes(part.get(in + at))); });
    }
}
}  // namespace

// This replaces the loop above.
PROVIDE(exp, Singles, exp_tile<T>);

// A root and a quotient would wait for the one divider, so the root is an estimate with one step of Newton's method.
// It is within an ulp.
namespace {
INLINE Vector<float> sqrt_lanes(Vector<float> x) {
    constexpr int ZERO_OR_INFINITY = 0x0e;  // these are their own roots
    const Vector<float> inverse = _mm512_maskz_rsqrt14_ps(ALL, x), root = x * inverse;
    const Vector<float> refined = root + root * (0.5f - root * (0.5f * inverse));
    return _mm512_mask_mov_ps(refined, _mm512_fpclass_ps_mask(x, ZERO_OR_INFINITY), x);
}

template <class T> void subtract_over_root_tile(i64 rows, i64 cols, const Operand* operands) {
    const bool is_usual = operands[1].step && !operands[2].step && operands[3].step && operands[4].step;
    if (!is_usual || operands[5].step) return map_tile<subtract_over_root_of_Floats, T, T, 5>(rows, cols, operands);
    for (i64 row = 0; row < rows; row++) {
        const auto start = [=](int k) { return reinterpret_cast<T*>(operands[k].data) + row * operands[k].row; };
        T *out = start(0), *a = start(1), b = *start(2), *c = start(3), *d = start(4), e = *start(5);
        lines::along<T>(cols, [=](i64 at, auto part) LAMBDA {
            part.put(out + at, part.get(a + at) - b * part.get(c + at) / (sqrt_lanes(part.get(d + at)) + e));
        });
    }
}
}  // namespace

PROVIDE(subtract_over_root, Singles, subtract_over_root_tile<T>);
#endif
