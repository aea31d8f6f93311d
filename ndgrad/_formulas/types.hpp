// The element types. This folder holds the scalar code that the CPU loops and the CUDA kernels both compile.
#pragma once
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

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
using u64 = uint64_t;
using u32 = uint32_t;

struct Half { uint16_t bits; };
struct Bool { uint8_t value; };

template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T most(T a, T b) { return b > a ? b : a; }
