// What g++ needs before a CUDA source. translate.py deals with __global__, __shared__ and __grid_constant__.
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <limits>
#include <type_traits>
#include <utility>

// Read before __CUDACC__ is defined, these give their host versions, and including them again does nothing.
#include <cuda_fp16.h>
#include <vector_functions.h>
#include <vector_types.h>
#define __CUDA_RUNTIME_H__

#include "cooperation.hpp"
#include "intrinsics.hpp"
#include "kernels.hpp"
#include "maths.hpp"
#include "ptx.hpp"
#include "wmma.hpp"

#undef __global__
#undef __shared__
#undef __grid_constant__
#undef __device__
#undef __host__
#undef __constant__
#undef __forceinline__
#undef __noinline__
#undef __launch_bounds__
#undef __maxnreg__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)  // the real compiler reports them
#define __maxnreg__(count)
#define __builtin_assume(condition) ((void)0)
#define __assert_fail cuda_emulator_assert_fail  // assert.h then declares the driver's handler

#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDA_ARCH__ 900

extern const uint3 threadIdx asm("cuda_emulator_thread_index"), blockIdx asm("cuda_emulator_block_index");
extern const dim3 blockDim asm("cuda_emulator_block_size"), gridDim asm("cuda_emulator_grid_size");
constexpr int warpSize = 32;
