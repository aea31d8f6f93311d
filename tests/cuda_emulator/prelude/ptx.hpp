// The instructions that may stand in inline PTX, as NVIDIA's manual describes them. translate.py writes the calls.
#pragma once
#include "cooperation.hpp"

namespace cuda_emulator::ptx {

// Static shared memory lies in the module, as this does, so 32 bits reach it from here.
alignas(16) static char window[16];

inline char* shared_at(uint32_t address) {
    if (address % 16) trap("inline PTX has a misaligned address in shared memory", 0);
    return window + int32_t(address);
}

// Calls use(the words of every lane), once all have given theirs.
template <int Count, class Use> void with_all_lanes(const uint32_t (&words)[Count], Use use) {
    static uint32_t boards[32][32][Count];
    auto& board = boards[thread_index.x / 32];
    memcpy(board[lane], words, sizeof words);
    __syncwarp();
    use(board);
    __syncwarp();
}

struct Half {
    static float widened(uint16_t bits) { return same_bits<_Float16>(bits); }
    static uint16_t rounded(float x) { return same_bits<uint16_t>(_Float16(x)); }
};

struct Bfloat {
    static float widened(uint16_t bits) { return same_bits<float>(uint32_t(bits) << 16); }
    static uint16_t rounded(float x) {
        const uint32_t bits = same_bits<uint32_t>(x);
        return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
};

template <class Narrow> void convert(uint32_t& pair, float high, float low) {
    pair = uint32_t(Narrow::rounded(high)) << 16 | Narrow::rounded(low);
}

template <bool Turned> void load_matrices(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d, uint32_t address) {
    with_all_lanes({address}, [&](const auto& addresses) {
        uint32_t* const results[] = {&a, &b, &c, &d};
        for (int matrix = 0; matrix < 4; matrix++) {
            const auto element = [&](int i, int j) -> uint32_t {
                const char* row = shared_at(addresses[8 * matrix + (Turned ? j : i)][0]);
                return reinterpret_cast<const uint16_t*>(row)[Turned ? i : j];
            };
            *results[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
        }
    });
}

template <class Narrow>
void multiply_add(float& c0, float& c1, float& c2, float& c3, uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3,
                  uint32_t b0, uint32_t b1) {
    with_all_lanes({a0, a1, a2, a3, b0, b1}, [&](const auto& words) {
        const auto term = [&](int line, int word, int k) {
            return Narrow::widened(words[line % 8 * 4 + k % 8 / 2][word] >> k % 2 * 16);
        };
        float* const sums[] = {&c0, &c1, &c2, &c3};
        for (int at = 0; at < 4; at++) {
            const int row = lane / 4 + at / 2 * 8, column = lane % 4 * 2 + at % 2;
            for (int k = 0; k < 16; k++) *sums[at] += term(row, row / 8 + k / 8 * 2, k) * term(column, 4 + k / 8, k);
        }
    });
}

// It is done at once, so a missing wait does not show.
inline void cp_async_cg_shared_global(uint32_t to, const void* from, int bytes) {
    if (uintptr_t(from) % 16) trap("cp.async has a misaligned source", 0);
    memset(shared_at(to), 0, 16), memcpy(shared_at(to), from, bytes);
}
inline void cp_async_wait_all() {}

constexpr auto cvt_rn_f16x2_f32 = convert<Half>;
constexpr auto cvt_rn_bf16x2_f32 = convert<Bfloat>;
constexpr auto ldmatrix_sync_aligned_m8n8_x4_shared_b16 = load_matrices<false>;
constexpr auto ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16 = load_matrices<true>;
constexpr auto mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32 = multiply_add<Half>;
constexpr auto mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32 = multiply_add<Bfloat>;

}  // namespace cuda_emulator::ptx

static inline size_t __cvta_generic_to_shared(const void* address) {
    return uintptr_t(address) - uintptr_t(cuda_emulator::ptx::window);
}
