// Matrix products of factors with any strides.
#include "tiles.cuh"
#include "view.cuh"

// Either factor, with its free axis first and the summed one second.
struct Factor {
    View matrices;
    i64 length, step, depth_step;
};

struct Product {
    Tiling tiling;
    Factor a, b;
};

template <int Tile, int Depth> struct Loader : Share<Tile, Depth, W> {
    const S* from;
    i64 jump, advance;
    int room;

    INLINE Loader(const Factor& factor, i64 matrix, i64 first, i64 begin)
        : Share<Tile, Depth, W>(factor.depth_step == 1) {
        from = find<S>(factor.matrices, matrix) + (first + this->place) * factor.step;
        from += (begin + this->slice) * factor.depth_step;
        jump = this->place_jump * factor.step + this->slice_jump * factor.depth_step;
        advance = Depth * factor.depth_step, room = least<i64>(factor.length - first, Tile);
    }
    INLINE void fetch(i64 remaining) {
        const int slices = least<i64>(remaining, Depth);
        UNROLL for (int k = 0; k < this->COUNT; k++) {
            const int place = this->place + k * this->place_jump, slice = this->slice + k * this->slice_jump;
            this->held[k] = place < room && slice < slices ? widen(from[k * jump]) : 0;
        }
        from += advance;
    }
};

template <int Tile, int Depth> INLINE void multiply(const Product& job) {
    EACH_BLOCK(number, job.tiling.units) {
        const Unit unit(job.tiling, Tile, number);
        Loader<Tile, Depth> a(job.a, unit.matrix, unit.top, unit.begin), b(job.b, unit.matrix, unit.left, unit.begin);
        const i64 corner = (unit.matrix * job.a.length + unit.top) * job.b.length + unit.left;
        multiply_tile<Tile, Depth>(a, b, unit.depth, [&](int row, int column, W sum) {
            if (row < a.room && column < b.room) unit.write(job.tiling, corner + row * job.b.length + column, sum);
        });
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
