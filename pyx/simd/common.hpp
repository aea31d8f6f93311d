// What all the vector loops share. This folder is compiled once for each instruction set.
#pragma once
#include "jobs/common.h"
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

constexpr int CACHE_LINE = 64;  // bytes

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

void register_loop(const char* name, int code, void* loop);

template <class... Types> struct TypeList {
    // `pick(T{})` gives the loop for T, which the kernels then get from find_loop(name, code).
    template <class Pick> static bool provide(const char* name, Pick pick) {
        (register_loop(name, Dtype<Types>::CODE, reinterpret_cast<void*>(pick(Types{}))), ...);
        return true;
    }
};
template <class... A, class... B> TypeList<A..., B...> operator+(TypeList<A...>, TypeList<B...>);

// The rows of dtypes.h, and those of one kind that are computed as they are.
#define EVERY(CODE, name, kind, Type, ...) +TypeList<Type>{}
#define IF_OF_KIND(CODE, name, kind, Type, ...) \
    +std::conditional_t<kind == Kind && std::is_same_v<ComputeType<Type>, Type>, TypeList<Type>, TypeList<>>{}
using Everything = decltype(TypeList<>{} FOR_EACH_DTYPE(EVERY));
template <DtypeKind Kind> using OfKind = decltype(TypeList<>{} FOR_EACH_DTYPE(IF_OF_KIND));
#undef EVERY
#undef IF_OF_KIND

using Singles = TypeList<float>;
using Narrows = TypeList<Half, Bfloat>;
using Floats = OfKind<KIND_FLOAT>;
using Integers = decltype(OfKind<KIND_SIGNED>{} + OfKind<KIND_UNSIGNED>{});
using Numbers = decltype(Floats{} + Integers{});

// PROVIDE(name, Floats, function<T>) offers function<float> and function<double> under `name`.
#define PROVIDE(name, Types, ...) \
    static const bool provided_##name##_##Types = Types::provide(#name, [](auto zero) { \
        using T [[maybe_unused]] = decltype(zero); \
        return &__VA_ARGS__; \
    })

// Whether a loop can be called through a pointer of a type in jobs/, where any array may be a `void*`.
template <class Declared, class Actual>
constexpr bool PASSES_AS = std::is_same_v<Declared, Actual> ||
                           (std::is_pointer_v<Actual> && std::is_void_v<std::remove_pointer_t<Declared>>);
template <class Result, class... Declared, class... Actual>
constexpr bool is_callable_as(Result (*)(Declared...), Result (*)(Actual...)) {
    return (PASSES_AS<Declared, Actual> && ...);
}

// PROVIDE, for a loop that is not a Task or a TileLoop. It does not compile unless the loop has the type `Loop`.
#define PROVIDE_AS(Loop, name, Types, ...) \
    static const bool provided_##name##_##Types = Types::provide(#name, [](auto zero) { \
        using T [[maybe_unused]] = decltype(zero); \
        constexpr auto loop = &__VA_ARGS__; \
        static_assert(is_callable_as(Loop{}, loop)); \
        return loop; \
    })
