// One tile of a matrix product, by a block. Each thread keeps a patch of it in its registers.
//
// A loader brings `Depth` slices of a factor into shared memory. It will `fetch` the next ones, given how many remain,
// while the last are being used, and then `deliver` them. `put(row, column, sum)` is called for the whole tile.
#pragma once
#include "common.cuh"

constexpr int SIDE = 16;  // threads along each side of a tile
static_assert(SIDE * SIDE == THREADS);

// The elements of a factor's slices that one thread loads. Neighbouring threads go along the summed axis if `deep`.
template <int Tile, int Depth, class Held> struct Share {
    static constexpr int COUNT = Tile * Depth / THREADS;
    int place, slice, place_jump, slice_jump;
    Held held[COUNT];

    INLINE explicit Share(bool deep) {
        place = deep ? threadIdx.x / Depth : threadIdx.x % Tile;
        slice = deep ? threadIdx.x % Depth : threadIdx.x / Tile;
        place_jump = deep ? THREADS / Depth : 0, slice_jump = deep ? 0 : THREADS / Tile;
    }
    template <class Slices> INLINE void deliver(Slices& slices) const {
        UNROLL for (int k = 0; k < COUNT; k++) slices[slice + k * slice_jump][place + k * place_jump] = held[k];
    }
};

// Calls `use(a_slices, b_slices)` for each round.
template <int Tile, int Depth, class Held, class Loader, class Use>
INLINE void each_round(Loader& a, Loader& b, i64 remaining, Use use) {
    __shared__ __align__(32) Held shared[2][2][Depth][Tile + PACKED<Held>];
    a.fetch(remaining), b.fetch(remaining);
    for (int side = 0; remaining > 0; side ^= 1) {
        a.deliver(shared[side][0]), b.deliver(shared[side][1]);
        __syncthreads();
        remaining -= Depth;
        if (remaining > 0) a.fetch(remaining), b.fetch(remaining);
        use(shared[side][0], shared[side][1]);
    }
    __syncthreads();
}

template <int Tile, int Depth, class Loader, class Put>
INLINE void multiply_tile(Loader& a, Loader& b, i64 depth, Put put) {
    // A patch is made of runs that are a tile's share apart, so that the threads of a warp read different banks.
    constexpr int PATCH = Tile / SIDE, RUN = PATCH < PACKED<W> ? PATCH : PACKED<W>;
    // Where registers allow, each round is summed apart, which keeps a long sum accurate.
    constexpr bool APART = PATCH == RUN;
    const int down = threadIdx.x / SIDE * RUN, along = threadIdx.x % SIDE * RUN;
    const auto spot = [](int k) { return k / RUN * RUN * SIDE + k % RUN; };
    W sums[PATCH][PATCH] = {};
    each_round<Tile, Depth, W>(a, b, depth, [&](const auto& left, const auto& right) {
        W round[PATCH][PATCH] = {};
        auto& target = APART ? round : sums;
        UNROLL for (int slice = 0; slice < Depth; slice++) {
            Pack<W, RUN> column[PATCH / RUN], row[PATCH / RUN];
            UNROLL for (int k = 0; k < PATCH / RUN; k++) {
                column[k] = load<RUN>(&left[slice][down + spot(k * RUN)]);
                row[k] = load<RUN>(&right[slice][along + spot(k * RUN)]);
            }
            UNROLL for (int i = 0; i < PATCH; i++)
                UNROLL for (int j = 0; j < PATCH; j++)
                    target[i][j] += column[i / RUN].at[i % RUN] * row[j / RUN].at[j % RUN];
        }
        if constexpr (APART)
            UNROLL for (int k = 0; k < PATCH * PATCH; k++) sums[k / PATCH][k % PATCH] += round[k / PATCH][k % PATCH];
    });
    UNROLL for (int i = 0; i < PATCH; i++)
        UNROLL for (int j = 0; j < PATCH; j++) put(down + spot(i), along + spot(j), sums[i][j]);
}

#ifdef TENSOR_CORES
constexpr int FRAGMENT = 16;  // each side of what a warp multiplies at once

// The same for float16 slices, with float32 sums. The warps lie two down and four along.
template <int Tile, class Loader, class Put> INLINE void multiply_halves(Loader& a, Loader& b, i64 depth, Put put) {
    using namespace nvcuda::wmma;
    constexpr int WARP = 32, DOWN = Tile / 2 / FRAGMENT, ALONG = Tile / 4 / FRAGMENT, ROW = Tile + PACKED<S>;
    const int warp = threadIdx.x / WARP, top = warp / 4 * DOWN * FRAGMENT, first = warp % 4 * ALONG * FRAGMENT;
    fragment<accumulator, FRAGMENT, FRAGMENT, FRAGMENT, float> sums[DOWN][ALONG];
    UNROLL for (int k = 0; k < DOWN * ALONG; k++) fill_fragment(sums[k / ALONG][k % ALONG], 0.0f);
    each_round<Tile, FRAGMENT, S>(a, b, depth, [&](const auto& left, const auto& right) {
        fragment<matrix_a, FRAGMENT, FRAGMENT, FRAGMENT, __half, col_major> column;
        fragment<matrix_b, FRAGMENT, FRAGMENT, FRAGMENT, __half, row_major> row[ALONG];
        UNROLL for (int j = 0; j < ALONG; j++)
            load_matrix_sync(row[j], reinterpret_cast<const __half*>(&right[0][first + j * FRAGMENT]), ROW);
        UNROLL for (int i = 0; i < DOWN; i++) {
            load_matrix_sync(column, reinterpret_cast<const __half*>(&left[0][top + i * FRAGMENT]), ROW);
            UNROLL for (int j = 0; j < ALONG; j++) mma_sync(sums[i][j], column, row[j], sums[i][j]);
        }
    });
    // CUDA does not say which lane holds which sum, so they pass through memory.
    __shared__ __align__(32) float finished[THREADS / WARP][FRAGMENT * FRAGMENT];
    UNROLL for (int i = 0; i < DOWN; i++)
        UNROLL for (int j = 0; j < ALONG; j++) {
            store_matrix_sync(finished[warp], sums[i][j], FRAGMENT, mem_row_major);
            __syncwarp();
            ROLLED for (int k = threadIdx.x % WARP; k < FRAGMENT * FRAGMENT; k += WARP)
                put(top + i * FRAGMENT + k / FRAGMENT, first + j * FRAGMENT + k % FRAGMENT, finished[warp][k]);
            __syncwarp();
        }
}
#endif

// A block's work is a tile of one part of one matrix. The summed axis may be cut into parts.
struct Tiling {
    i64 units, depth, part_depth;  // units lie as (parts, matrices, down, along)
    Divider along, down, matrices;
    i64 size;    // of the whole result
    S* out;
    W* partial;  // in place of `out`, a result for each part
};

struct Unit {
    i64 part, matrix, top, left, begin, depth;

    INLINE Unit(const Tiling& tiling, int tile, i64 number) : part(number) {
        left = split(tiling.along, part) * tile, top = split(tiling.down, part) * tile;
        matrix = split(tiling.matrices, part), begin = part * tiling.part_depth;
        depth = least(tiling.part_depth, tiling.depth - begin);
    }
    INLINE void write(const Tiling& tiling, i64 at, W sum) const {
        if (tiling.partial) tiling.partial[part * tiling.size + at] = sum;
        else tiling.out[at] = narrow(sum);
    }
    INLINE W written(const Tiling& tiling, i64 at) const {
        return tiling.partial ? tiling.partial[part * tiling.size + at] : widen(tiling.out[at]);
    }
};
