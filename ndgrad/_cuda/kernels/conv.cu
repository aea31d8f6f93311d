// Convolution and its gradients as implicit products: a tile gathers its factors from where they lie in the arrays.
//
// Each array is (outer, outer, depth, height, width), and serves as a matrix. The number of a row or a column has four
// digits: one for an outer axis, and one for each axis of space, where a row's and a column's coordinates add up.
#include "tiles.cuh"

constexpr int AXES = 3;

// What a row or a column adds to an element's offset and to its coordinates.
struct Spot {
    i64 offset;
    int at[AXES];
};

struct Index {
    i64 count, outer_step;
    struct { Divider digits; i64 step, start; } axes[AXES];
};

struct Matrices {
    i64 group_step, lengths[AXES];
    Index rows, columns;  // a factor's columns are summed

    INLINE Spot spot(const Index& index, i64 number, i64 end) const {
        Spot spot{};
        const bool is_real = number < end;
        i64 stride = 1;
        UNROLL for (int axis = AXES - 1; axis >= 0; stride *= lengths[axis--]) {
            const i64 at = split(index.axes[axis].digits, number) * index.axes[axis].step + index.axes[axis].start;
            spot.at[axis] = is_real ? at : -2 * MOST_LENGTH, spot.offset += at * stride;
        }
        spot.offset += number * index.outer_step;
        return spot;
    }
    INLINE Spot row(i64 number) const { return spot(rows, number, rows.count); }
    INLINE Spot column(i64 number) const { return spot(columns, number, columns.count); }
    // Or else the element is padding.
    INLINE bool holds(const Spot& row, const Spot& column) const {
        bool is_inside = true;
        UNROLL for (int axis = 0; axis < AXES; axis++)
            is_inside &= u32(row.at[axis] + column.at[axis]) < u32(lengths[axis]);
        return is_inside;
    }
};

struct Factor : Matrices {
    const S* data;
    i64 deep;  // whether its columns are adjacent
};

struct Product {
    Tiling tiling;
    Factor a, b;
    Matrices out;
    i64 skips_padding;  // or else its zeros are multiplied too
};

// The spots of a tile's rows, and of the columns that come next.
constexpr int AHEAD = 128;
template <int Tile> struct Spots { Spot rows[Tile], columns[AHEAD]; };

template <int Tile, int Depth, class Held> struct Gatherer : Share<Tile, Depth, Held> {
    const Factor& factor;
    Spots<Tile>& spots;
    const S* data;
    i64 next;
    int used = AHEAD;  // of the columns' spots

    INLINE Gatherer(const Factor& factor, Spots<Tile>& spots, const Unit& unit, i64 first)
        : Share<Tile, Depth, Held>(factor.deep), factor(factor), spots(spots), next(unit.begin) {
        data = factor.data + unit.matrix * factor.group_step;
        if (threadIdx.x < Tile) spots.rows[threadIdx.x] = factor.row(first + threadIdx.x);
    }
    INLINE void fetch(i64 remaining) {
        if (used == AHEAD) {
            if (threadIdx.x < AHEAD)
                spots.columns[threadIdx.x] = factor.spot(factor.columns, next + threadIdx.x, next + remaining);
            next += AHEAD, used = 0;
            __syncthreads();
        }
        UNROLL for (int k = 0; k < this->COUNT; k++) {
            const Spot& row = spots.rows[this->place + k * this->place_jump];
            const Spot& column = spots.columns[used + this->slice + k * this->slice_jump];
            const S element = factor.holds(row, column) ? data[row.offset + column.offset] : S(0);
            if constexpr (std::is_same_v<Held, S>) this->held[k] = element;
            else this->held[k] = widen(element);
        }
        used += Depth;
    }
};

// An infinity that met the padding has left a NaN, so each NaN of the tile is summed again.
template <int Tile> INLINE void sum_without_padding(const Product& job, const Unit& unit) {
    const S *a = job.a.data + unit.matrix * job.a.group_step, *b = job.b.data + unit.matrix * job.b.group_step;
    ROLLED for (int element = threadIdx.x; element < Tile * Tile; element += THREADS) {
        const i64 i = unit.top + element / Tile, j = unit.left + element % Tile;
        const Spot row = job.out.row(i), column = job.out.column(j), a_row = job.a.row(i), b_row = job.b.row(j);
        const i64 at = unit.matrix * job.out.group_step + row.offset + column.offset;
        if (!job.out.holds(row, column) || !std::isnan(unit.written(job.tiling, at))) continue;
        W sum = 0;
        ROLLED for (i64 k = unit.begin; k < unit.begin + unit.depth && sum == sum; k++) {
            const Spot left = job.a.column(k), right = job.b.column(k);
            if (job.a.holds(a_row, left) && job.b.holds(b_row, right))
                sum += widen(a[a_row.offset + left.offset]) * widen(b[b_row.offset + right.offset]);
        }
        unit.write(job.tiling, at, sum);
    }
}

template <int Tile, int Depth> INLINE void convolve(const Product& job) {
    __shared__ Spots<Tile> spots[2];
    __shared__ Spot rows[Tile], columns[Tile];
    EACH_BLOCK(number, job.tiling.units) {
        const Unit unit(job.tiling, Tile, number);
        if (threadIdx.x < Tile) {
            rows[threadIdx.x] = job.out.row(unit.top + threadIdx.x);
            columns[threadIdx.x] = job.out.column(unit.left + threadIdx.x);
        }
        bool met_nan = false;
        const auto put = [&](int i, int j, W sum) {
            if (!job.out.holds(rows[i], columns[j])) return;
            unit.write(job.tiling, unit.matrix * job.out.group_step + rows[i].offset + columns[j].offset, sum);
            met_nan |= sum != sum;
        };
#ifdef TENSOR_CORES
        Gatherer<Tile, FRAGMENT, S> a(job.a, spots[0], unit, unit.top), b(job.b, spots[1], unit, unit.left);
        multiply_halves<Tile>(a, b, unit.depth, put);
#else
        Gatherer<Tile, Depth, W> a(job.a, spots[0], unit, unit.top), b(job.b, spots[1], unit, unit.left);
        multiply_tile<Tile, Depth>(a, b, unit.depth, put);
#endif
        if (__syncthreads_or(met_nan && job.skips_padding)) sum_without_padding<Tile>(job, unit);
    }
}

BOUNDED_KERNEL(convolve_small, THREADS)(IN_PLACE Product job) { convolve<LARGE_ROW_BYTES / sizeof(W) / 2, 8>(job); }
BOUNDED_KERNEL(convolve_large, THREADS)(IN_PLACE Product job) { convolve<LARGE_ROW_BYTES / sizeof(W), 8>(job); }
