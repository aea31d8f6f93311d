"""Chooses the instruction set, and finds the vector loops that were compiled for it."""

from ndgrad._core.dtypes cimport DTYPE_COUNT, type_of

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
    """
    bint HAS_AVX2, HAS_AVX512, HAS_NEON

# NEON is aarch64's baseline.
SUPPORTED = ("neon",) if HAS_NEON else ("baseline", "avx2", "avx512")[:1 + HAS_AVX2 + HAS_AVX512]
INSTRUCTION_SET = os.environ.get("NDGRAD_ISA", "").strip().lower() or SUPPORTED[-1]
if INSTRUCTION_SET == "baseline":
    INSTRUCTION_SET = SUPPORTED[0]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(f"NDGRAD_ISA is {INSTRUCTION_SET!r}, but this processor runs {', '.join(SUPPORTED)}")

cdef dict addresses = importlib.import_module(f"ndgrad._cpu.simd_{INSTRUCTION_SET}").loops()


cdef void* find_loop(str name, int code) except? NULL:
    """The loop that pyx/simd provides under `name` for a dtype, or NULL."""
    return <void*><size_t>addresses.get((name, code), 0)


cdef tuple dtypes_with(str name):
    return tuple([type_of(code) for code in range(DTYPE_COUNT) if (name, code) in addresses])
