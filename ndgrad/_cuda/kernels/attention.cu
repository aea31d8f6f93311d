// Attention in memory that is linear in the length, for any dtype, widths and values.
//
// A block works on a tile of scores at a time, and each thread on a patch of it. It makes one tile of a result, so
// heads that are wider than a tile make their scores more than once. Backward makes the weights again, in one pass for
// the queries and one for the keys, since adding across blocks would not repeat to the bit.
#include "attention.cuh"

constexpr int SIDE = 16, PATCH = PACKED<W>, TILE = SIDE * PATCH;
static_assert(SIDE * SIDE == THREADS && TILE * sizeof(W) == TILE_BYTES);

#define EACH_IN_PATCH(i, j) EACH_OF(PATCH, PATCH, i, j)

using Patch = W[PATCH][PATCH];
using Tile = W[TILE][TILE + PATCH];  // a factor, with the summed axis first

struct Tiles {
    alignas(16) Tile left;
    alignas(16) Tile right;
};

// Where a thread's patch lies in the tile, and how much of a tile lies within a length.
INLINE int patch_top() { return threadIdx.x / SIDE * PATCH; }
INLINE int patch_left() { return threadIdx.x % SIDE * PATCH; }
INLINE int room(i64 length, i64 first) { return least<i64>(length - first, TILE); }

// Whether the tensor cores have not already done these rows.
INLINE bool is_wanted(const Units& units, i64 head, i64 row) {
    constexpr int TILES = MMA_ROWS / TILE;
    return !units.spoilt || units.spoilt[head * ((units.rows.by + TILES - 1) / TILES) + row / MMA_ROWS];
}

// Products

// Returns whether this thread met an element that is not finite.
INLINE bool fetch(Tile& tile, Matrix<S> matrix, int depth, int count) {
    const bool deep = matrix.row == 1 && matrix.step != 1;  // neighbouring threads go along the dense axis
    const int near = threadIdx.x % TILE;
    bool spoilt = false;
    _Pragma("unroll 4") for (int far = threadIdx.x / TILE; far < TILE; far += THREADS / TILE) {
        const int slice = deep ? near : far, place = deep ? far : near;
        const W value = slice < depth && place < count ? widen(matrix(slice, place)) : 0;
        tile[slice][place] = value, spoilt |= !std::isfinite(value);
    }
    return spoilt;
}

// With `sparse`, a zero on the left is a term that is not there, and cancels even a NaN. The multiply-adds are spelled
// out, so that every pass gets the same scores to the bit.
template <bool Sparse> INLINE void add_products(Patch& sums, const Tiles& tiles, int depth) {
    Patch round = {};
    _Pragma("unroll 4") for (int slice = 0; slice < depth; slice++) {
        const auto a = load<PATCH>(&tiles.left[slice][patch_top()]), b = load<PATCH>(&tiles.right[slice][patch_left()]);
        EACH_IN_PATCH(i, j) if (!Sparse || a.at[i] != 0) round[i][j] = std::fma(a.at[i], b.at[j], round[i][j]);
    }
    EACH_IN_PATCH(i, j) sums[i][j] += round[i][j];
}

// sums += left * right, where the left tile has just been written.
INLINE void multiply_by(Patch& sums, Tiles& tiles, Matrix<S> right, int depth, int columns, bool sparse) {
    if (__syncthreads_or(fetch(tiles.right, right, depth, columns) && sparse)) add_products<true>(sums, tiles, depth);
    else add_products<false>(sums, tiles, depth);
    __syncthreads();
}

// The products of each row of `a` with each row of `b`.
INLINE void dots(Patch& sums, Tiles& tiles, Matrix<S> a, int rows, Matrix<S> b, int columns, i64 width, bool sparse) {
    EACH_IN_PATCH(i, j) sums[i][j] = 0;
    ROLLED for (i64 first = 0; first < width; first += TILE) {
        fetch(tiles.left, a.from(0, first).turned(), room(width, first), rows);
        multiply_by(sums, tiles, b.from(0, first).turned(), room(width, first), columns, sparse);
    }
}

// sums += weights * right, or the same with the weights `Turned`.
template <bool Turned>
INLINE void mix(Patch& sums, Tiles& tiles, const Patch& weights, Matrix<S> right, int depth, int columns) {
    const int top = patch_top(), left = patch_left();
    EACH_IN_PATCH(i, j) (Turned ? tiles.left[top + i][left + j] : tiles.left[left + j][top + i]) = weights[i][j];
    multiply_by(sums, tiles, right, depth, columns, true);
}

// Each matrix of `out` has these rows and columns.
INLINE void write(const Matrices& out, const Patch& patch, i64 head, i64 rows, i64 row, i64 columns, i64 column) {
    row += patch_top(), column += patch_left();
    S* corner = find<S>(out.heads, head) + row * out.row + column * out.step;
    EACH_IN_PATCH(i, j)
        if (row + i < rows && column + j < columns) corner[i * out.row + j * out.step] = narrow(patch[i][j]);
}

// A thread's patch of the tile of scores whose corner is at `top` and `first`.
struct Scores {
    static constexpr int ROWS = PATCH, COLUMNS = PATCH;
    const Attention& job;
    i64 head, top, first;
    int seen[PATCH];  // how many of the patch's keys each of its queries sees

    static INLINE int down(int i) { return i; }
    static INLINE int along(int j) { return j; }
    INLINE i64 query(int i) const { return top + patch_top() + i; }
    INLINE i64 key(int j) const { return first + patch_left() + j; }
    INLINE bool sees(int i, int j) const { return j < seen[i]; }
    INLINE Matrix<W> corner(const Matrices& each) const { return each.of<W>(head).from(query(0), key(0)); }
    INLINE int rows() const { return room(job.queries, top); }
    INLINE int columns() const { return room(job.keys, first); }

    // Whether any query of the tile sees any key.
    INLINE bool look(const Row (&rows)[PATCH]) {
        bool any = false;
        UNROLL for (int i = 0; i < PATCH; i++) any |= (seen[i] = maths::clamp<i64>(rows[i].end - key(0), 0, PATCH)) > 0;
        return __syncthreads_or(any);
    }

    INLINE void find(Patch& scores, Tiles& tiles) const {
        dots(scores, tiles, job.q.of(head).from(top, 0), rows(), job.k.of(head).from(first, 0), columns(), job.width,
             false);
        take_steps(*this, scores, 0, job.score_steps);
    }

    // What the steps after the softmax, and dropout, make of a weight of 1.
    INLINE void find_gate(Patch& factors) const {
        EACH_IN_PATCH(i, j) factors[i][j] = 1;
        take_steps(*this, factors, job.score_steps, job.all_steps);
        if (job.dropout == 0) return;
        u32 kept = 0;
        ROLLED for (int i = 0; i < PATCH; i++) kept |= kept_by_dropout(job, head, query(i), key(0), PATCH) << i * PATCH;
        const W scale = samplers::Dropout<W>(job.dropout).scale;
        EACH_IN_PATCH(i, j) factors[i][j] = kept >> (i * PATCH + j) & 1 ? factors[i][j] * scale : 0;
    }
};

// Keeps each query's greatest score and total so far, and rescales its result when a later tile raises the first.
BOUNDED_KERNEL(attend, THREADS, 1)(IN_PLACE Attention job, Units units, IN_PLACE Matrices out, Saved saved) {
    __shared__ Tiles tiles;
    const W scale = job.scale;
    EACH_BLOCK(unit, units.count) {
        Scores at{job};
        i64 column;
        units.locate(unit, TILE, at.head, at.top, column);
        if (!is_wanted(units, at.head, at.top)) continue;
        Row rows[PATCH];
        W totals[PATCH] = {};  // of the thread's own keys
        Patch result = {}, weights, factors;
        UNROLL for (int i = 0; i < PATCH; i++)  // a finite peak lets a tile hold nothing but -inf
            rows[i].end = end_of(job, at.head, at.query(i)), rows[i].peak = std::numeric_limits<W>::lowest();
        for (at.first = 0; at.look(rows); at.first += TILE) {
            at.find(weights, tiles), at.find_gate(factors);
            UNROLL for (int i = 0; i < PATCH; i++) {
                W peak = rows[i].peak, total = 0;
                UNROLL for (int j = 0; j < PATCH; j++) peak = at.sees(i, j) ? most(peak, weights[i][j]) : peak;
                peak = across<SIDE>(peak, [](W a, W b) { return most(a, b); });
                const W shrink = std::exp((rows[i].peak - peak) * scale);
                UNROLL for (int j = 0; j < PATCH; j++) {
                    const W weight = at.sees(i, j) ? std::exp((weights[i][j] - peak) * scale) : 0;
                    total += weight, result[i][j] = gated(result[i][j], shrink);
                    weights[i][j] = at.sees(i, j) ? gated(weight, factors[i][j]) : 0;
                }
                rows[i].peak = peak, totals[i] = totals[i] * shrink + total;
            }
            mix<false>(result, tiles, weights, job.v.of(at.head).from(at.first, column), at.columns(),
                       room(job.value_width, column));
        }
        UNROLL for (int i = 0; i < PATCH; i++) {
            const W total = sum_across<SIDE>(totals[i]);
            const bool leads = !column && !patch_left();
            const W inverse = finish_query(job, at.head, at.query(i), rows[i], total, saved, leads);
            UNROLL for (int j = 0; j < PATCH; j++) {
                const i64 place = column + patch_left() + j;
                result[i][j] *= inverse;
                if (saved.unrounded && at.query(i) < job.queries && place < job.value_width)
                    saved.unrounded[(at.head * job.queries + at.query(i)) * job.value_width + place] = result[i][j];
            }
        }
        write(out, result, at.head, job.queries, at.top, job.value_width, column);
    }
}

// The tile's weights, and the gradients of its products.
INLINE void differentiate(Patch& weights, Patch& slopes, const Scores& at, Tiles& tiles, const Backward& pass,
                          const Row (&rows)[PATCH], const BiasGrad* bias) {
    const Attention& job = at.job;
    const W scale = job.scale;
    at.find(weights, tiles);
    dots(slopes, tiles, pass.head.of(at.head).from(at.top, 0), at.rows(), job.v.of(at.head).from(at.first, 0),
         at.columns(), job.value_width, true);
    Patch factors;
    at.find_gate(factors);
    EACH_IN_PATCH(i, j) {
        const W weight = at.sees(i, j) ? std::exp((weights[i][j] - rows[i].peak) * scale) * rows[i].inverse : 0;
        slopes[i][j] = weight == 0 ? 0 : weight * scale * (gated(slopes[i][j], factors[i][j]) - rows[i].expected);
        weights[i][j] = at.sees(i, j) ? gated(weight, factors[i][j]) : 0;
    }
    undo_steps(at, slopes, bias, 1);
}

BOUNDED_KERNEL(query_grad, THREADS, 1)(IN_PLACE Attention job, Units units, IN_PLACE Backward pass,
                                       IN_PLACE Matrices results, IN_PLACE Matrices q_grads, IN_PLACE BiasGrad bias) {
    __shared__ Tiles tiles;
    EACH_BLOCK(unit, units.count) {
        Scores at{job};
        i64 column;
        units.locate(unit, TILE, at.head, at.top, column);
        if (!is_wanted(units, at.head, at.top)) continue;
        const Matrix<S> given = pass.head.of(at.head);
        const Matrix<W> result = results.of<W>(at.head);
        Row rows[PATCH];
        UNROLL for (int i = 0; i < PATCH; i++) {
            W sum = 0, used = 0;
            ROLLED for (i64 j = threadIdx.x % SIDE; at.query(i) < job.queries && j < job.value_width; j += SIDE) {
                const W g = widen(given(at.query(i), j));
                sum += gated(result(at.query(i), j), g), used += g != 0;
            }
            sum = sum_across<SIDE>(sum), used = sum_across<SIDE>(used);
            rows[i] = row_of(job, pass, at.head, at.query(i), sum, used, !column && !patch_left());
        }
        Patch q_grad = {}, weights, slopes;
        for (at.first = 0; at.look(rows); at.first += TILE) {
            differentiate(weights, slopes, at, tiles, pass, rows, column ? nullptr : &bias);
            mix<false>(q_grad, tiles, slopes, job.k.of(at.head).from(at.first, column), at.columns(),
                       room(job.width, column));
        }
        write(q_grads, q_grad, at.head, job.queries, at.top, job.width, column);
    }
}

BOUNDED_KERNEL(key_grad, THREADS, 1)(IN_PLACE Attention job, Units units, IN_PLACE Backward pass,
                                     IN_PLACE Matrices k_grads, IN_PLACE Matrices v_grads) {
    __shared__ Tiles tiles;
    EACH_BLOCK(unit, units.count) {
        Scores at{job};
        i64 column;
        units.locate(unit, TILE, at.head, at.first, column);
        if (!is_wanted(units, at.head, at.first)) continue;
        Patch k_grad = {}, v_grad = {}, weights, slopes;
        for (at.top = 0; at.top < job.queries; at.top += TILE) {
            Row rows[PATCH];
            UNROLL for (int i = 0; i < PATCH; i++)
                rows[i] = at.query(i) < job.queries ? pass.rows[at.head * job.queries + at.query(i)] : Row{};
            if (!at.look(rows)) continue;
            differentiate(weights, slopes, at, tiles, pass, rows, nullptr);
            if (column < job.value_width)
                mix<true>(v_grad, tiles, weights, pass.head.of(at.head).from(at.top, column), at.rows(),
                          room(job.value_width, column));
            if (column < job.width)
                mix<true>(k_grad, tiles, slopes, job.q.of(at.head).from(at.top, column), at.rows(),
                          room(job.width, column));
        }
        write(k_grads, k_grad, at.head, job.keys, at.first, job.width, column);
        write(v_grads, v_grad, at.head, job.keys, at.first, job.value_width, column);
    }
}
