// Copies from this dtype to each other one.
#include "map.cuh"

template <class To> struct Cast {
    static INLINE typename Stored<To>::type of(S x) {
        if constexpr (std::is_same_v<To, T>) return x;
        else return Convert<To, T>::of(x);
    }
};

#define CAST(CODE, name, kind, To, ...) \
    KERNEL(to_##name)(Flat<1> job) { map<Stored<To>::type>(job, Packwise<Cast<To>>{}); } \
    KERNEL(strided_to_##name)(IN_PLACE Strided<1> job) { map<Stored<To>::type>(job, Packwise<Cast<To>>{}); }
FOR_EACH_DTYPE(CAST)

// The views address whole matrices: those of `x` are dense down their columns, and those of `out` along their rows.
KERNEL(transpose)(i64 tiles, IN_PLACE View out, IN_PLACE View x, i64 rows, i64 columns, i64 out_row, i64 x_column,
                  Divider down, Divider along) {
    __shared__ S tile[TILE][TILE + 1];  // the spare column spreads a column over all the banks
    constexpr int STEP = THREADS / TILE;
    const int lane = threadIdx.x % TILE, first = threadIdx.x / TILE;
    EACH_BLOCK(unit, tiles) {
        i64 matrix = unit;
        const i64 left = split(along, matrix) * TILE, top = split(down, matrix) * TILE;
        const S* from = find<S>(x, matrix) + left * x_column + top;
        S* to = find<S>(out, matrix) + top * out_row + left;
        UNROLL for (int k = 0; k < TILE; k += STEP)
            if (left + first + k < columns && top + lane < rows)
                tile[first + k][lane] = from[(first + k) * x_column + lane];
        __syncthreads();
        UNROLL for (int k = 0; k < TILE; k += STEP)
            if (top + first + k < rows && left + lane < columns)
                to[(first + k) * out_row + lane] = tile[lane][first + k];
        __syncthreads();
    }
}
