// The element types. This folder holds the scalar code that the CPU loops and the CUDA kernels both compile.
#pragma once
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "dtypes.h"

#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define OUTLINE __device__ __noinline__
#define UNROLL _Pragma("unroll")
#else
#define INLINE inline __attribute__((always_inline))
#define OUTLINE inline
#define UNROLL _Pragma("GCC unroll 16")
#endif

using i64 = int64_t;
using i32 = int32_t;
using u64 = uint64_t;
using u32 = uint32_t;

struct Half { uint16_t bits; };
struct Bfloat { uint16_t bits; };
struct Bool { uint8_t value; };

// The columns of dtypes.h. A type with no row is stored as itself.
template <int Code> struct TypeOf;
template <class T> struct Dtype;
template <class T> struct Stored { using type = T; };
#define DTYPE_TRAITS(CODE_NAME, name, kind, Type, Bits, COMPUTE, ...) \
    template <> struct TypeOf<DTYPE_##CODE_NAME> { using type = Type; }; \
    template <> struct Dtype<Type> { static constexpr int CODE = DTYPE_##CODE_NAME, COMPUTE_CODE = DTYPE_##COMPUTE; }; \
    template <> struct Stored<Type> { using type = Bits; };
FOR_EACH_DTYPE(DTYPE_TRAITS)
#undef DTYPE_TRAITS

template <class T> using ComputeType = typename TypeOf<Dtype<T>::COMPUTE_CODE>::type;
template <class T> constexpr bool IS_NARROW = std::is_same_v<T, Half> || std::is_same_v<T, Bfloat>;

template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T most(T a, T b) { return b > a ? b : a; }
