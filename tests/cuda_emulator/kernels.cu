// Kernels for test_emulator.py: sound ones first, then the faulty ones.
#if !defined(__CUDACC__) || (defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900)
#error "not compiled as CUDA for compute capability 9.0"
#endif
#define KERNEL extern "C" __global__ void

using i64 = long long;
template <class T, int N> struct Operands {
    T* data[N];
    i64 count, padding[180];
};
__constant__ int PRIMES[] = {2, 3, 5, 7};

__device__ __forceinline__ i64 place() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

#define ADD(T) \
    KERNEL __launch_bounds__(256, 2) add_##T(const __grid_constant__ Operands<T, 3> operands) { \
        i64 i = place(); \
        if (i < operands.count) operands.data[0][i] = operands.data[1][i] + operands.data[2][i]; \
    }
ADD(float)
ADD(double)

KERNEL mixed(float* out, char a, double b, short c, __half d, const float* absent) {
    *out = absent ? -1 : a + b + c + __half2float(d) + PRIMES[a];
}

KERNEL coordinates(int* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[1 + atomicAdd(out, 1)] = block * blockDim.x * blockDim.y * blockDim.z + thread;
}

template <class T> __device__ __noinline__ T block_sum(T value) {
    static __shared__ T partial[32];
#pragma unroll
    for (int step = warpSize / 2; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x >= 32) return 0;
    value = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
    for (int bit = 16; bit; bit /= 2) value += __shfl_xor_sync(~0u, value, bit);
    return value;
}
KERNEL sum(i64* __restrict__ out, const i64* __restrict__ in) {
    i64 total = block_sum(__ldg(in + place()));
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}

KERNEL shuffles(double* out, i64 width) {
    int i = threadIdx.x;
    out[i] = __shfl_sync(~0u, i, 11, width);
    out[64 + i] = __shfl_up_sync(~0u, float(i), 3, width);
    out[128 + i] = __shfl_down_sync(~0u, double(i), 3, width);
    out[192 + i] = __shfl_xor_sync(~0u, i64(i) << 32, 5, width) >> 32;
    out[256 + i] = i % 2 ? __shfl_sync(0xaaaaaaaa, i, 1) : __shfl_sync(0x55555555, i, 2);
}

KERNEL votes(unsigned* out) {
    int i = threadIdx.x;
    if (i >= 40) return;
    out += 8 * i;
    out[0] = __ballot_sync(~0u, i % 4 == 0);
    out[1] = __any_sync(~0u, i == 35);
    out[2] = __all_sync(~0u, i != 35);
    __syncwarp();
    out[3] = __syncthreads_count(i % 3 == 0);
    out[4] = __syncthreads_or(i == 39), out[5] = __syncthreads_or(false);
    out[6] = __syncthreads_and(true), out[7] = __syncthreads_and(i != 39);
}

extern __shared__ float tile[][8];
KERNEL transpose(float* data) {
    extern __shared__ __align__(16) unsigned char bytes[];
    reinterpret_cast<float*>(bytes)[threadIdx.x] = data[place()];
    __syncthreads();
    data[place()] = tile[threadIdx.x % 8][threadIdx.x / 8];
}

KERNEL halves(__half* narrow, unsigned short* bits, float* wide, const double* in) {
    i64 i = place();
    narrow[i] = __double2half(in[i]);
    bits[i] = __half_as_ushort(__float2half(float(in[i])));
    wide[i] = __half2float(__ushort_as_half(bits[i]));
}

template <class T> __device__ void evaluate(double* out, T x) {
    T sine, cosine;
    sincospi(9 * x, &sine, &cosine);
    T values[] = {erfinv(x), rsqrt(x + 1), rcbrt(x), sinpi(9 * x), cospi(9 * x), sine, cosine, max(x, T(NAN))};
    for (T value : values) *out++ = value;
}
KERNEL maths(double* out, const double* in) {
    evaluate(out + 16 * place(), in[place()]);
    evaluate(out + 16 * place() + 8, float(in[place()]));
}

KERNEL integers(i64* out, unsigned long long x) {
    i64 values[] = {__popc(x), __clz(x), __clz(0), __clzll(x), __ffs(x), __umulhi(x, x), i64(__umul64hi(x, x)),
                    i64(__int128(x) * x >> 70), __float_as_int(1), min(-1, 2), max(3ll, -4ll), __float2int_rn(1e20f)};
    for (i64 value : values) *out++ = value;
}

KERNEL atomics(i64* out) {
    i64 i = place();
    auto bits = reinterpret_cast<unsigned long long*>(out);
    atomicAdd(bits, i << 32), atomicMin(out + 1, -i), atomicMax(out + 2, i), atomicOr(bits + 3, 1ull << i % 40);
    if (atomicCAS(bits + 4, 0, 7) == 0) atomicAdd(bits + 5, 1);
    __threadfence();
    atomicExch(reinterpret_cast<int*>(out + 6), 9);
}

KERNEL store(float* data, i64 index) { data[index + threadIdx.x] = 1; }
KERNEL load(float* out, const float* data, i64 index) { *out = data[index]; }
KERNEL store_through(float** table, i64 index) { table[0][index] = 1; }

KERNEL load_vector(float4* out, const float* data, i64 index) { *out = *reinterpret_cast<const float4*>(data + index); }

KERNEL static_shared(float* out, i64 index) {
    __shared__ float values[32];
    values[threadIdx.x] = 1;
    __syncthreads();
    *out = values[index];
}

KERNEL missing_barrier(int* out, i64 stamp) {
    __shared__ int value;
    if (threadIdx.x == 0) value = stamp;
    out[threadIdx.x] = value;
}

KERNEL split_barrier(float* out) {
    if (threadIdx.x < 16) __syncthreads();
    out[threadIdx.x] = 1;
    __syncthreads();
}

KERNEL absent_lane(float* out, i64 mask, i64 has_barrier) {
    if (threadIdx.x < 16) *out = __shfl_down_sync(mask, 1.0f, 1);
    if (has_barrier) __syncthreads();
}

KERNEL divide(i64* out, i64 divisor) { *out = 1000 / divisor; }
KERNEL insist(i64 value) { assert(value == 0); }

__device__ __noinline__ i64 descend(volatile i64* above) {
    volatile i64 here = *above - 1;
    return here ? descend(&here) + here : 0;
}
KERNEL recurse(i64* out, i64 depth) { *out = descend(&depth); }
