// The transforms of Winograd's F(4x4, 3x3), and the layouts that they read and write.
#pragma once
#include "conv.hpp"
#include "lanes.hpp"

namespace winograd {

using namespace gemm;
using V = Vector<float>;
constexpr i64 L = LANES<float>, POINTS = 36;

// The points are 0, ±A, ±B and infinity. These give under half the error of the usual 1 and 2.
constexpr float A = 0.625, B = 1.5, AA = A * A, BB = B * B;
constexpr float BY_0 = 1 / (AA * BB), BY_A = 1 / (2 * AA * (AA - BB)), BY_B = 1 / (2 * BB * (BB - AA));

// Each step maps In vectors to Out, along one axis.
struct OfImage {
    static constexpr int IN = 6, OUT = 6;
    static INLINE void apply(const V* d, V* t) {
        const V even_a = d[4] - BB * d[2], odd_a = d[3] - BB * d[1], even_b = d[4] - AA * d[2],
            odd_b = d[3] - AA * d[1];
        t[0] = AA * BB * d[0] + (d[4] - (AA + BB) * d[2]), t[5] = AA * BB * d[1] + (d[5] - (AA + BB) * d[3]);
        t[1] = even_a + A * odd_a, t[2] = even_a - A * odd_a, t[3] = even_b + B * odd_b, t[4] = even_b - B * odd_b;
    }
};
struct OfFilter {
    static constexpr int IN = 3, OUT = 6;
    static INLINE void apply(const V* g, V* t) {
        const V even_a = BY_A * (g[0] + AA * g[2]), even_b = BY_B * (g[0] + BB * g[2]);
        t[0] = BY_0 * g[0], t[5] = g[2];
        t[1] = even_a + BY_A * A * g[1], t[2] = even_a - BY_A * A * g[1];
        t[3] = even_b + BY_B * B * g[1], t[4] = even_b - BY_B * B * g[1];
    }
};
struct ToResult {
    static constexpr int IN = 6, OUT = 4;
    static INLINE void apply(const V* m, V* y) {
        const V even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
        y[0] = m[0] + even_a + even_b, y[1] = A * odd_a + B * odd_b;
        y[2] = AA * even_a + BB * even_b, y[3] = AA * A * odd_a + (BB * B * odd_b + m[5]);
    }
    // The absolute terms of the first result, and of the last. Those between are smaller.
    static INLINE void terms(const V* m, V* y) {
        const V at_a = m[1] + m[2], at_b = m[3] + m[4];
        y[0] = m[0] + at_a + at_b, y[1] = AA * A * at_a + (BB * B * at_b + m[5]);
    }
};
// The weight's gradient goes through the transposes of the last two.
struct OfHead {
    static constexpr int IN = 4, OUT = 6;
    static INLINE void apply(const V* y, V* m) {
        const V even_a = y[0] + AA * y[2], odd_a = y[1] + AA * y[3], even_b = y[0] + BB * y[2],
            odd_b = y[1] + BB * y[3];
        m[0] = y[0], m[5] = y[3];
        m[1] = even_a + A * odd_a, m[2] = even_a - A * odd_a, m[3] = even_b + B * odd_b, m[4] = even_b - B * odd_b;
    }
};
struct ToFilter {
    static constexpr int IN = 6, OUT = 3;
    static INLINE void apply(const V* t, V* g) {
        const V even_a = BY_A * (t[1] + t[2]), even_b = BY_B * (t[3] + t[4]);
        g[0] = BY_0 * t[0] + (even_a + even_b), g[1] = BY_A * A * (t[1] - t[2]) + BY_B * B * (t[3] - t[4]);
        g[2] = AA * even_a + (BB * even_b + t[5]);
    }
    static INLINE void terms(const V* t, V* g) {
        const V at_a = t[1] + t[2], at_b = t[3] + t[4];
        g[0] = BY_0 * t[0] - BY_A * at_a + BY_B * at_b, g[1] = BY_B * BB * at_b + (t[5] - BY_A * AA * at_a);
    }
};

// A square of vectors.
struct Grid {
    V* data;
    i64 down, across;
    INLINE V& operator()(int row, int col) const { return data[row * down + col * across]; }
};

// The step along both axes. Each square is a Grid, or is called as one is.
template <class Step, class To = Grid, class From = Grid> INLINE void transform(To to, From from) {
    V half[Step::OUT][Step::IN], in[Step::IN], out[Step::OUT];
    UNROLL for (int j = 0; j < Step::IN; j++) {
        UNROLL for (int i = 0; i < Step::IN; i++) in[i] = from(i, j);
        Step::apply(in, out);
        UNROLL for (int i = 0; i < Step::OUT; i++) half[i][j] = out[i];
    }
    UNROLL for (int i = 0; i < Step::OUT; i++) {
        Step::apply(half[i], out);
        UNROLL for (int j = 0; j < Step::OUT; j++) to(i, j) = out[j];
    }
}

// A matrix of `rows` by `pitch` vectors for each point. An odd distance keeps the points off each other's cache sets.
struct Points {
    V* data;
    i64 pitch, apart;

    static i64 apart_for(i64 rows, i64 pitch) { return rows * pitch | 1; }
    Grid at(i64 row, i64 col) const { return {data + row * pitch + col, 6 * apart, apart}; }
    float* matrix(i64 point, i64 col = 0) const { return reinterpret_cast<float*>(data + point * apart) + col; }
};

// The pixels that a box of tiles covers in one image, as runs in a channel and as places in a padded patch of vectors.
struct Patch {
    i64 width, size, first, runs, length, down, start, real_rows, real_cols;
    const i64* places;

    Patch(const Box& box, i64 height, i64 breadth, i64 top, i64 left, i64 halo, i64* list) : places(list) {
        const i64 y = 4 * box.rows.first - top, x = 4 * box.cols.first - left, rows = 4 * box.rows.count + halo;
        width = 4 * box.cols.count + halo, size = rows * width, down = breadth;
        first = most(y, 0) * breadth + most(x, 0), start = most(-y, 0) * width + most(-x, 0);
        runs = most(least(y + rows, height) - most(y, 0), 0), length = most(least(x + width, breadth) - most(x, 0), 0);
        real_rows = runs, real_cols = length;
        const i64 joined = length == breadth ? runs : 1;
        for (i64 i = 0; i < joined; i++)
            for (i64 j = 0; j < length; j++) *list++ = start + i * width + j;
        if (length == breadth) length *= runs, runs = 1;
    }

    Grid tile(V* patch, i64 row, i64 col) const { return {patch + 4 * (row * width + col), width, 1}; }

    // Asks for what lies three cache lines on, which may be past the array.
    static INLINE void soon(const float* from) {
        __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + 3 * 64));
    }

    // Reads `lanes` channels of `area` pixels each, and leaves the padding as it is. On the way, `look(at, part, rows)`
    // sees a vector of each channel, from place `at` in the order of the runs. Rows past the last channel are zero.
    template <class Look> NOINLINE void fill(V* patch, const float* channels, i64 area, i64 lanes, Look look) const {
        for (i64 run = 0; run < runs; run++) {
            const float* line = channels + first + run * down;
            V* to = patch + run * width;
            const i64 *const list = places, count = length;
            lines::along<float>(count, [&](i64 at, auto part) LAMBDA {
                V rows[L];
                const float* from = line + at;
                if (lanes == L) {
                    UNROLL for (int i = 0; i < L; i++, from += area) rows[i] = part.get(from), soon(from);
                } else {
                    UNROLL for (int i = 0; i < L; i++, from += area) rows[i] = i < lanes ? part.get(from) : V{};
                }
                look(run * count + at, part, rows);
                transpose(rows);
                UNROLL for (int i = 0; i < L; i++)
                    if (part.WHOLE || at + i < count) to[list[at + i]] = rows[i];
            });
        }
    }
    void fill(V* patch, const float* channels, i64 area, i64 lanes) const {
        fill(patch, channels, area, lanes, [](i64, auto, const V*) {});
    }

    // Lays out values that are in the order of the runs, and leaves the padding as it is.
    INLINE void spread(float* padded, const float* values) const {
        for (i64 i = 0; i < real_rows; i++)
            lines::along<float>(real_cols, [&](i64 at, auto part) LAMBDA {
                part.put(padded + start + i * width + at, part.get(values + i * real_cols + at));
            });
    }
};

// The order of a box's tiles in the matrices. Only a tile's last row of results needs its last row of points, so a tile
// that the image's edge cuts short can do without them, and likewise for columns. Each point's tiles lie together:
// first come those that are short of a column, then the whole ones, those short of a row, and those short of both.
struct TileOrder {
    i64 rows, cols;                      // of whole tiles in an image
    i64 whole, short_rows, corners, end;  // where each kind starts

    TileOrder(const Box& box, const i64* target) {
        rows = least(box.rows.count, target[0] / 4 - box.rows.first);
        cols = least(box.cols.count, target[1] / 4 - box.cols.first);
        whole = box.slices.count * rows * (box.cols.count - cols), short_rows = whole + box.slices.count * rows * cols;
        corners = short_rows + box.slices.count * (box.rows.count - rows) * cols, end = box.area();
    }

    INLINE i64 operator()(i64 image, i64 row, i64 col) const {
        if (row < rows) return col < cols ? whole + (image * rows + row) * cols + col : image * rows + row;
        return col < cols ? short_rows + image * cols + col : corners + image;
    }

    // The tiles that need a point, if those that are short of a row, or of a column, can do without it.
    INLINE Range needing(bool spares_rows, bool spares_cols) const {
        const i64 first = spares_cols ? whole : 0;
        return {first, (spares_rows ? short_rows : spares_cols ? corners : end) - first};
    }
    INLINE Range needing(i64 point) const { return needing(point / 6 == 5, point % 6 == 5); }
};

// `outer`, with taller tiles for a product too narrow to keep the multipliers busy.
template <class Fetch = NothingAhead>
INLINE void multiply(Block<float> block, Even in_a, Even in_b, i64 panel, Fetch fetch = {}) {
    constexpr int ROWS = 8;
    if (OUTER_VECTORS > 2 && block.cols <= 2 * L)
        for (; block.rows >= ROWS; block.rows -= ROWS, block.a += ROWS * block.a_row, block.c += ROWS * block.c_row) {
            if (block.cols == L) outer_tile<ROWS, 1>(block, in_a, in_b, block.a, block.b, block.c, L, fetch);
            else outer_tile<ROWS, 2>(block, in_a, in_b, block.a, block.b, block.c, L, fetch);
            fetch.skip(block.depth);
        }
    if (block.rows) outer(block, in_a, in_b, panel, fetch);
}

}  // namespace winograd
