// What all the vector loops share. This folder is compiled once for each instruction set.
#pragma once
#include "types.hpp"

// Clang gives all lanes one copy of an array that is local to such a loop, or to a function inlined in it.
// So the body must not write to one, unless every index is a constant.
#define SIMD _Pragma("omp simd")
#define LAMBDA __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

template <class T> constexpr int LANES = VECTOR_BYTES / sizeof(T);
template <class T, int N> struct VectorOf { typedef T type __attribute__((vector_size(N * sizeof(T)))); };
template <class T, int N = LANES<T>> using Vector = typename VectorOf<T, N>::type;

template <class T> INLINE Vector<T> load(const T* from) {
    Vector<T> value;
    std::memcpy(&value, from, sizeof value);
    return value;
}
template <class T> INLINE void store(T* to, Vector<T> value) { std::memcpy(to, &value, sizeof value); }

// AddressSanitizer does not see masked loads and stores, so it is shown their elements.
template <class T> INLINE T* watched(T* first, i64 count) {
#if defined(__SANITIZE_ADDRESS__)
    const volatile T* elements = first;
    [[maybe_unused]] const T ends = count > 0 ? elements[0] + elements[count - 1] : 0;
#endif
    return first;
}

// The dtype codes of _core/dtypes.pxd.
template <class T> constexpr int CODE = -1;
template <> inline constexpr int CODE<float> = 0;
template <> inline constexpr int CODE<double> = 1;
template <> inline constexpr int CODE<Half> = 2;
template <> inline constexpr int CODE<uint8_t> = 3;
template <> inline constexpr int CODE<int32_t> = 4;
template <> inline constexpr int CODE<int8_t> = 5;
template <> inline constexpr int CODE<int64_t> = 6;
template <> inline constexpr int CODE<Bool> = 7;

// One array's part of a 2-d tile, with strides in elements. Mirrors _cpu/iterate.pxd.
struct Operand {
    void* data;
    i64 row, step;
};

void register_loop(const char* name, int code, void* loop);

template <class... Types> struct TypeList {
    // `pick(T{})` gives the loop for T, which the kernels then get from find_loop(name, code).
    template <class Pick> static bool provide(const char* name, Pick pick) {
        (register_loop(name, CODE<Types>, reinterpret_cast<void*>(pick(Types{}))), ...);
        return true;
    }
};
using Singles = TypeList<float>;
using Floats = TypeList<float, double>;
using Integers = TypeList<uint8_t, int32_t, int8_t, int64_t>;
using Numbers = TypeList<float, double, uint8_t, int32_t, int8_t, int64_t>;
using Everything = TypeList<float, double, Half, uint8_t, int32_t, int8_t, int64_t, Bool>;

// PROVIDE(name, Floats, function<T>) offers function<float> and function<double> under `name`.
#define PROVIDE(name, Types, ...) \
    static const bool provided_##name##_##Types = Types::provide(#name, [](auto zero) { \
        using T = decltype(zero); \
        return &__VA_ARGS__; \
    })
