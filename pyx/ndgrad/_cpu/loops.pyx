"""Chooses the instruction set, and finds the vector loops that were compiled for it."""

from ndgrad._core.dtypes cimport DTYPE_COUNT, FLOAT32, INT8, type_of

import importlib
import os

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512bw") && HAS("avx512dq"))
    #if defined(__aarch64__)
    #define HAS_NEON 1
    #else
    #define HAS_NEON 0
    #endif

    #if defined(__x86_64__)
    #include <cpuid.h>
    /* Of leaf 7, by its subleaf, its register from EAX to EDX, and its bit. Older compilers have no names for them. */
    static int has_extension(int subleaf, int word, int bit) {
        unsigned words[4];
        return __get_cpuid_count(7, subleaf, words, words + 1, words + 2, words + 3) && words[word] >> bit & 1;
    }
    #define HAS_INT8_DOTS(is_avx512) (is_avx512 ? has_extension(0, 2, 11) : has_extension(1, 0, 4))
    /* Where there is AMX, the vector instruction is slower than float32's. */
    #define HAS_BFLOAT_DOTS (has_extension(1, 0, 5) && !has_extension(0, 3, 22))
    #elif defined(__aarch64__) && defined(__linux__)
    #include <sys/auxv.h>
    #define HAS_INT8_DOTS(is_avx512) (getauxval(AT_HWCAP) >> 20 & 1)
    #define HAS_BFLOAT_DOTS (getauxval(AT_HWCAP2) >> 14 & 1)
    #else
    #if defined(__aarch64__) && defined(__APPLE__)
    #define HAS_INT8_DOTS(is_avx512) 1
    #else
    #define HAS_INT8_DOTS(is_avx512) 0
    #endif
    #define HAS_BFLOAT_DOTS 0
    #endif
    #ifdef DOTS_BY_DEFINITION
    #define BY_DEFINITION 1
    #else
    #define BY_DEFINITION 0
    #endif
    """
    bint HAS_AVX2, HAS_AVX512, HAS_NEON, HAS_BFLOAT_DOTS, BY_DEFINITION
    bint HAS_INT8_DOTS(bint is_avx512)

# NEON is aarch64's baseline.
SUPPORTED = ("neon",) if HAS_NEON else ("baseline", "avx2", "avx512")[:1 + HAS_AVX2 + HAS_AVX512]
INSTRUCTION_SET = os.environ.get("NDGRAD_ISA", "").strip().lower() or SUPPORTED[-1]
if INSTRUCTION_SET == "baseline":
    INSTRUCTION_SET = SUPPORTED[0]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(f"NDGRAD_ISA is {INSTRUCTION_SET!r}, but this processor runs {', '.join(SUPPORTED)}")

cdef dict addresses = importlib.import_module(f"ndgrad._cpu.simd_{INSTRUCTION_SET}").loops()

# The dtypes whose products use the instructions of pyx/simd/dots.hpp.
DOT_PRODUCTS = []
if os.environ.get("NDGRAD_DOT_PRODUCTS", "").strip() != "0":
    if ("int8_quads", INT8) in addresses and (HAS_INT8_DOTS(INSTRUCTION_SET == "avx512") or BY_DEFINITION):
        DOT_PRODUCTS.append("int8")
    if ("matmul_of_pairs", FLOAT32) in addresses and (HAS_BFLOAT_DOTS or BY_DEFINITION):
        DOT_PRODUCTS.append("bfloat16")


cdef void* find_loop(str name, int code) except? NULL:
    """The loop that pyx/simd provides under `name` for a dtype, or NULL."""
    return <void*><size_t>addresses.get((name, code), 0)


cdef tuple dtypes_with(str name):
    return tuple([type_of(code) for code in range(DTYPE_COUNT) if (name, code) in addresses])
