// Matrix products. A block makes one tile of a result, and each thread a patch of that tile in its registers.
#include "view.cuh"

constexpr int SIDE = 16;  // threads along each side of a tile
static_assert(SIDE * SIDE == THREADS);

// Either factor, with its free axis first and the summed one second.
struct Factor {
    View matrices;
    i64 length, step, depth_step;
};

struct Product {
    i64 units, size;  // units lie as (parts, matrices, down, along); `size` is that of the whole result
    S* out;
    W* partial;       // in place of `out`, if the summed axis is cut into parts
    Factor a, b;
    i64 depth, part_depth;
    Divider along, down, matrices;
};

// Brings DEPTH slices of a factor into shared memory. It reads the next ones while the last are being used.
template <int Tile, int Depth> struct Loader {
    static constexpr int COUNT = Tile * Depth / THREADS;
    const S* from;
    i64 jump, advance;
    int place, slice, place_jump, slice_jump, room;
    W held[COUNT];

    INLINE Loader(const Factor& factor, i64 matrix, i64 first, i64 begin) {
        // Neighbouring threads go along whichever axis is dense.
        const bool deep = factor.depth_step == 1;
        place = deep ? threadIdx.x / Depth : threadIdx.x % Tile;
        slice = deep ? threadIdx.x % Depth : threadIdx.x / Tile;
        place_jump = deep ? THREADS / Depth : 0, slice_jump = deep ? 0 : THREADS / Tile;
        from = find<S>(factor.matrices, matrix) + (first + place) * factor.step + (begin + slice) * factor.depth_step;
        jump = place_jump * factor.step + slice_jump * factor.depth_step, advance = Depth * factor.depth_step;
        room = least<i64>(factor.length - first, Tile);
    }
    INLINE void fetch(i64 remaining) {
        const int slices = least<i64>(remaining, Depth);
        UNROLL for (int k = 0; k < COUNT; k++)
            held[k] = place + k * place_jump < room && slice + k * slice_jump < slices ? widen(from[k * jump]) : 0;
        from += advance;
    }
    template <class Slices> INLINE void deliver(Slices& slices) const {
        UNROLL for (int k = 0; k < COUNT; k++) slices[slice + k * slice_jump][place + k * place_jump] = held[k];
    }
};

template <int Tile, int Depth> INLINE void multiply(const Product& job) {
    // A patch is made of runs that are a tile's share apart, so that the threads of a warp read different banks.
    constexpr int PATCH = Tile / SIDE, RUN = PATCH < PACKED<W> ? PATCH : PACKED<W>;
    __shared__ __align__(16) W shared[2][2][Depth][Tile + PACKED<W>];
    const int down = threadIdx.x / SIDE * RUN, along = threadIdx.x % SIDE * RUN;
    const auto spot = [](int k) { return k / RUN * RUN * SIDE + k % RUN; };
    EACH_BLOCK(unit, job.units) {
        i64 part = unit;
        const i64 left = split(job.along, part) * Tile, top = split(job.down, part) * Tile;
        const i64 matrix = split(job.matrices, part), begin = part * job.part_depth;
        Loader<Tile, Depth> a(job.a, matrix, top, begin), b(job.b, matrix, left, begin);
        W sums[PATCH][PATCH] = {};
        i64 remaining = least(job.part_depth, job.depth - begin);
        a.fetch(remaining), b.fetch(remaining);
        for (int side = 0; remaining > 0; side ^= 1) {
            a.deliver(shared[side][0]), b.deliver(shared[side][1]);
            __syncthreads();
            remaining -= Depth;
            if (remaining > 0) a.fetch(remaining), b.fetch(remaining);
            // Where registers allow, each round is summed apart, which keeps a long sum accurate.
            W round[PATCH][PATCH] = {};
            auto& target = PATCH <= 2 ? round : sums;
            UNROLL for (int slice = 0; slice < Depth; slice++) {
                Pack<W, RUN> column[PATCH / RUN], row[PATCH / RUN];
                UNROLL for (int k = 0; k < PATCH / RUN; k++) {
                    column[k] = load<RUN>(&shared[side][0][slice][down + spot(k * RUN)]);
                    row[k] = load<RUN>(&shared[side][1][slice][along + spot(k * RUN)]);
                }
                UNROLL for (int i = 0; i < PATCH; i++)
                    UNROLL for (int j = 0; j < PATCH; j++)
                        target[i][j] += column[i / RUN].at[i % RUN] * row[j / RUN].at[j % RUN];
            }
            if constexpr (PATCH <= 2)
                UNROLL for (int k = 0; k < PATCH * PATCH; k++)
                    sums[k / PATCH][k % PATCH] += round[k / PATCH][k % PATCH];
        }
        __syncthreads();
        const i64 corner = (matrix * job.a.length + top + down) * job.b.length + left + along;
        UNROLL for (int i = 0; i < PATCH; i++)
            UNROLL for (int j = 0; j < PATCH; j++) {
                if (down + spot(i) >= a.room || along + spot(j) >= b.room) continue;
                const i64 at = corner + spot(i) * job.b.length + spot(j);
                if (job.partial) job.partial[part * job.size + at] = sums[i][j];
                else job.out[at] = narrow(sums[i][j]);
            }
    }
}

BOUNDED_KERNEL(multiply_small, THREADS)(IN_PLACE Product job) { multiply<SMALL_TILE, 16>(job); }
BOUNDED_KERNEL(multiply_large, THREADS)(IN_PLACE Product job) { multiply<LARGE_ROW_BYTES / sizeof(W), 8>(job); }

// The views have the first element of each matrix.
KERNEL(addresses)(i64 count, u64* lists, IN_PLACE View first, IN_PLACE View second, u64 out, i64 out_bytes) {
    EACH_THREAD(at, count) {
        lists[at] = u64(find<S>(first, at)), lists[count + at] = u64(find<S>(second, at));
        lists[2 * count + at] = out + at * out_bytes;
    }
}
