// A warp's products of 16-bit floats on the tensor cores, with float32 sums. They exist from sm_80 on.
//
// A warp holds 16 rows of a matrix. A lane has two of them, 8 apart, and of each 8 columns it has two neighbours.
#pragma once
#include "common.cuh"

constexpr int WARP = 32, FRAGMENT = 16, QUAD = 4;  // the lanes of a quad share their rows

INLINE int lane_row() { return threadIdx.x % WARP / QUAD; }
INLINE int lane_column() { return threadIdx.x % QUAD * 2; }

template <int Columns> using Sums = float[2][Columns / QUAD];
template <int Columns> using Factor = u32[2][Columns / QUAD / 2];  // the same, in pairs of S
template <int Rows, int Columns> using Shared = S[Rows][Columns + PACKED<S>];  // the spare ones spread rows over banks

#if __CUDA_ARCH__ >= 800
#define PTX(...) asm volatile(__VA_ARGS__)
#else
#define PTX(...) __trap()
#endif

// Starts to copy 16 bytes to shared memory, or zeros if they are not `there`.
INLINE void copy_later(void* to, const void* from, bool there) {
    PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;"
        : : "r"(u32(__cvta_generic_to_shared(to))), "l"(from), "r"(there ? 16 : 0) : "memory");
}
INLINE void wait_for_copies() { PTX("cp.async.wait_all;" : : : "memory"); }

INLINE u32 pair_of(float low, float high) {
    u32 pair = 0;
    if constexpr (std::is_same_v<T, Half>) PTX("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else PTX("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// Four matrices of 8 x 8. Each lane gives the address of one of their rows.
template <bool Turned> INLINE void load_matrices(u32 (&to)[4], const S* row) {
    const u32 address = __cvta_generic_to_shared(row);
#define OPERANDS : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory"
    if constexpr (Turned) PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" OPERANDS);
    else PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" OPERANDS);
#undef OPERANDS
}

// Adds 16 terms to the 8 columns that a lane's `upper` and `lower` sums begin.
INLINE void multiply_add(float* upper, float* lower, const u32* a_upper, const u32* a_lower, const u32* b) {
#define OPERANDS \
    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
    : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]) \
    : "r"(a_upper[0]), "r"(a_lower[0]), "r"(a_upper[1]), "r"(a_lower[1]), "r"(b[0]), "r"(b[1])
    if constexpr (std::is_same_v<T, Half>) PTX("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" OPERANDS);
    else PTX("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" OPERANDS);
#undef OPERANDS
}

// sums += a * b, where `b` is (Depth, Columns), or is stored `Turned`.
template <int Depth, int Columns, bool Turned, class Stored>
INLINE void add_product(Sums<Columns>& sums, const Factor<Depth>& a, const Stored& b) {
    const int lane = threadIdx.x % WARP, near = lane % 8, deep = lane / 8 % 2 * 8, far = lane / 16 * 8;
    UNROLL for (int k = 0; k < Depth; k += FRAGMENT)
        UNROLL for (int j = 0; j < Columns; j += FRAGMENT) {
            u32 parts[4] = {};
            load_matrices<!Turned>(parts, Turned ? &b[j + far + near][k + deep] : &b[k + deep + near][j + far]);
            UNROLL for (int half = 0, at = j / QUAD; half < 4; half += 2)
                multiply_add(sums[0] + at + half, sums[1] + at + half, a[0] + k / 8, a[1] + k / 8, parts + half);
        }
}
