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

// A concatenation of contiguous parts, which move as words of `word` bytes. Lengths are in words, within one row.
template <int Room> struct Joining {
    void* out;
    i64 word, row;
    Divider width;  // of these parts together
    i64 count;
    struct {
        const void* data;
        i64 end, place;  // where it ends among these parts, and where it starts in the result
    } parts[Room];
};

template <class Word, class Job> INLINE void join_words(i64 size, const Job& job) {
    EACH_THREAD(at, size) {
        i64 row = at;
        const i64 column = split(job.width, row);
        int low = 0;
        for (int high = job.count - 1; low < high;) {
            const int middle = (low + high) / 2;
            if (column < job.parts[middle].end) high = middle;
            else low = middle + 1;
        }
        const i64 start = low ? job.parts[low - 1].end : 0, width = job.parts[low].end - start;
        static_cast<Word*>(job.out)[row * job.row + job.parts[low].place + column - start] =
            static_cast<const Word*>(job.parts[low].data)[row * width + column - start];
    }
}

template <class Job> INLINE void join(i64 size, const Job& job) {
    if (job.word == 16) join_words<Raw<16>::type>(size, job);
    else if (job.word == 8) join_words<Raw<8>::type>(size, job);
    else if (job.word == 4) join_words<Raw<4>::type>(size, job);
    else if (job.word == 2) join_words<Raw<2>::type>(size, job);
    else join_words<Raw<1>::type>(size, job);
}

KERNEL(join_few)(i64 size, IN_PLACE Joining<FEW_PARTS> job) { join(size, job); }
KERNEL(join_many)(i64 size, IN_PLACE Joining<MOST_PARTS> job) { join(size, job); }
