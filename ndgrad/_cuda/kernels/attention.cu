// Attention in memory that is linear in the length. _primitives/attention.py describes the arrays and the steps.
//
// A block works on a tile of scores at a time, and each thread on a patch of it. It makes one tile of a result, so heads
// that are wider than a tile make their scores more than once. Backward makes the weights again, in one pass for the
// queries and one for the keys, since adding across blocks would not repeat to the bit.
#include "draws.cuh"
#include "view.cuh"

constexpr int SIDE = 16, PATCH = PACKED<W>, TILE = SIDE * PATCH;
static_assert(SIDE * SIDE == THREADS && TILE * sizeof(W) == TILE_BYTES);

#define EACH_IN_PATCH(i, j) UNROLL for (int i = 0; i < PATCH; i++) UNROLL for (int j = 0; j < PATCH; j++)

using Patch = W[PATCH][PATCH];
using Tile = W[TILE][TILE + PATCH];  // a factor, with the summed axis first

struct Tiles {
    alignas(16) Tile left;
    alignas(16) Tile right;
};

// Where a thread's patch lies in the tile, and how much of a tile lies within a length.
INLINE int down() { return threadIdx.x / SIDE * PATCH; }
INLINE int along() { return threadIdx.x % SIDE * PATCH; }
INLINE int room(i64 length, i64 first) { return least<i64>(length - first, TILE); }

template <class E> struct Matrix {
    const E* data;
    i64 row, step;

    INLINE E operator()(i64 i, i64 j) const { return data[i * row + j * step]; }
    INLINE Matrix from(i64 i, i64 j) const { return {data + i * row + j * step, row, step}; }
    INLINE Matrix turned() const { return {data, step, row}; }
};

// A matrix for each head.
struct Matrices {
    View heads;
    i64 row, step;

    template <class E = S> INLINE Matrix<E> of(i64 head) const {
        return {heads.rank ? find<E>(heads, head) : reinterpret_cast<const E*>(&heads.data), row, step};
    }
};

struct Step { i64 kind, operand; };

struct Attention {
    Matrices q, k, v, ends, operands[MOST_OPERANDS];
    Step steps[MOST_OPERANDS];
    i64 score_steps, all_steps, queries, keys, width, value_width, has_ends, zero_if_blind;
    double scale, dropout;
    Draws draws;
};

// A block's work: a tile of the rows and the columns of one head's result.
struct Units {
    i64 count;
    Divider columns, rows;

    INLINE void locate(i64 unit, i64& head, i64& row, i64& column) const {
        column = split(columns, unit) * TILE, row = split(rows, unit) * TILE, head = unit;
    }
};

// Products

// Returns whether this thread met an element that is not finite.
INLINE bool fetch(Tile& tile, Matrix<S> matrix, int depth, int count) {
    const bool deep = matrix.row == 1 && matrix.step != 1;  // neighbouring threads go along the dense axis
    const int near = threadIdx.x % TILE;
    bool spoilt = false;
    _Pragma("unroll 4") for (int far = threadIdx.x / TILE; far < TILE; far += THREADS / TILE) {
        const int slice = deep ? near : far, place = deep ? far : near;
        const W value = slice < depth && place < count ? matrix(slice, place) : 0;
        tile[slice][place] = value, spoilt |= !std::isfinite(value);
    }
    return spoilt;
}

// With `sparse`, a zero on the left is a term that is not there, and cancels even a NaN. The multiply-adds are spelled
// out, so that every pass gets the same scores to the bit.
template <bool Sparse> INLINE void add_products(Patch& sums, const Tiles& tiles, int depth) {
    Patch round = {};
    _Pragma("unroll 4") for (int slice = 0; slice < depth; slice++) {
        const auto a = load<PATCH>(&tiles.left[slice][down()]), b = load<PATCH>(&tiles.right[slice][along()]);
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
    EACH_IN_PATCH(i, j)
        (Turned ? tiles.left[down() + i][along() + j] : tiles.left[along() + j][down() + i]) = weights[i][j];
    multiply_by(sums, tiles, right, depth, columns, true);
}

// Each matrix of `out` has these rows and columns.
INLINE void write(const Matrices& out, const Patch& patch, i64 head, i64 rows, i64 row, i64 columns, i64 column) {
    S* corner = find<S>(out.heads, head) + (row + down()) * out.row + (column + along()) * out.step;
    EACH_IN_PATCH(i, j)
        if (row + down() + i < rows && column + along() + j < columns) corner[i * out.row + j * out.step] = patch[i][j];
}

template <class Join> INLINE W across_row(W value, Join join) {
    UNROLL for (int distance = 1; distance < SIDE; distance *= 2)
        value = join(value, __shfl_xor_sync(0xffffffff, value, distance));
    return value;
}

INLINE W row_sum(W value) { return across_row(value, [](W a, W b) { return a + b; }); }
INLINE W gated(W x, W factor) { return factor == 0 ? 0 : x * factor; }

// Scores

INLINE i64 end_of(const Attention& job, i64 head, i64 query) {
    if (query >= job.queries) return 0;
    return job.has_ends ? least(most<i64>(job.ends.of<i64>(head)(query, 0), 0), job.keys) : job.keys;
}

// A thread's patch of the tile of scores whose corner is at `top` and `first`.
struct Scores {
    const Attention& job;
    i64 head, top, first;
    int seen[PATCH];  // how many of the patch's keys each of its queries sees

    INLINE i64 query(int i) const { return top + down() + i; }
    INLINE i64 key(int j) const { return first + along() + j; }
    INLINE int rows() const { return room(job.queries, top); }
    INLINE int columns() const { return room(job.keys, first); }

    // Whether any query of the tile sees any key. `end(i)` is how many keys a row sees.
    template <class End> INLINE bool look(End end) {
        bool any = false;
        UNROLL for (int i = 0; i < PATCH; i++) any |= (seen[i] = least<i64>(most<i64>(end(i) - key(0), 0), PATCH)) > 0;
        return __syncthreads_or(any);
    }

    // With `Backward`, `x` is a gradient.
    template <bool Backward> INLINE void take_step(Patch& x, int number) const {
        const int kind = job.steps[number].kind, at = job.steps[number].operand;
        const bool selects = kind == KEEP_IF || kind == KEEP_UNLESS;
        if (Backward && (kind == ADD || kind == SUBTRACT)) return;
        const Matrix<S> operand = job.operands[at].of(head).from(query(0), key(0));
        const Matrix<S> others = job.operands[at + selects].of(head).from(query(0), key(0));
        EACH_IN_PATCH(i, j) {
            if (j >= seen[i]) continue;
            const W value = x[i][j], y = operand(i, j);
            if (selects) x[i][j] = (y != 0) == (kind == KEEP_IF) ? value : Backward ? 0 : others(i, j);
            else if (Backward && (value == 0 || (kind == MULTIPLY && y == 0))) x[i][j] = 0;
            else if (kind == DIVIDE) x[i][j] = value / y;
            else x[i][j] = kind == MULTIPLY ? value * y : kind == ADD ? value + y : value - y;
        }
    }

    INLINE void find(Patch& scores, Tiles& tiles) const {
        dots(scores, tiles, job.q.of(head).from(top, 0), rows(), job.k.of(head).from(first, 0), columns(), job.width,
             false);
        ROLLED for (int step = 0; step < job.score_steps; step++) take_step<false>(scores, step);
    }

    // What the steps after the softmax, and dropout, make of a weight of 1.
    INLINE void find_gate(Patch& factors) const {
        EACH_IN_PATCH(i, j) factors[i][j] = 1;
        ROLLED for (int step = job.score_steps; step < job.all_steps; step++) take_step<false>(factors, step);
        if (job.dropout == 0) return;
        const samplers::Dropout<W> dropped(job.dropout);
        const Stream stream = job.draws.stream();
        u32 kept = 0;
        u64 low = 0, high = 0;
        ROLLED for (int bit = 0; bit < PATCH * PATCH; bit++) {
            const u64 element = (head * job.queries + query(bit / PATCH)) * job.keys + key(bit % PATCH);
            if (bit % PATCH == 0 || element % 4 == 0) samplers::philox(stream, element / 4, low, high);
            kept |= u32(dropped(1, (element & 2 ? high : low) >> 32 * (element & 1)) != 0) << bit;
        }
        EACH_IN_PATCH(i, j) factors[i][j] = kept >> (i * PATCH + j) & 1 ? factors[i][j] * dropped.scale : 0;
    }
};

// Keeps each query's greatest score and total so far, and rescales its result when a later tile raises the first.
BOUNDED_KERNEL(attend, THREADS, 1)(IN_PLACE Attention job, Units units, IN_PLACE Matrices out, S* statistics) {
    __shared__ Tiles tiles;
    const W scale = job.scale;
    EACH_BLOCK(unit, units.count) {
        Scores at{job};
        i64 column, ends[PATCH];
        units.locate(unit, at.head, at.top, column);
        W peaks[PATCH], totals[PATCH] = {};  // a thread's totals are those of its own keys
        Patch result = {}, weights, factors;
        UNROLL for (int i = 0; i < PATCH; i++)  // a finite peak lets a tile hold nothing but -inf
            ends[i] = end_of(job, at.head, at.query(i)), peaks[i] = std::numeric_limits<W>::lowest();
        for (at.first = 0; at.look([&](int i) { return ends[i]; }); at.first += TILE) {
            at.find(weights, tiles), at.find_gate(factors);
            UNROLL for (int i = 0; i < PATCH; i++) {
                W peak = peaks[i], total = 0;
                UNROLL for (int j = 0; j < PATCH; j++) peak = j < at.seen[i] ? most(peak, weights[i][j]) : peak;
                peak = across_row(peak, [](W a, W b) { return most(a, b); });
                const W shrink = std::exp((peaks[i] - peak) * scale);
                UNROLL for (int j = 0; j < PATCH; j++) {
                    const W weight = j < at.seen[i] ? std::exp((weights[i][j] - peak) * scale) : 0;
                    total += weight, result[i][j] = gated(result[i][j], shrink);
                    weights[i][j] = j < at.seen[i] ? gated(weight, factors[i][j]) : 0;
                }
                peaks[i] = peak, totals[i] = totals[i] * shrink + total;
            }
            mix<false>(result, tiles, weights, job.v.of(at.head).from(at.first, column), at.columns(),
                       room(job.value_width, column));
        }
        UNROLL for (int i = 0; i < PATCH; i++) {
            const W total = row_sum(totals[i]);
            const W inverse = !ends[i] || (job.zero_if_blind && total == 0) ? 0 : 1 / total;
            UNROLL for (int j = 0; j < PATCH; j++) result[i][j] *= inverse;
            if (!statistics || column || along() || at.query(i) >= job.queries) continue;
            S* saved = statistics + 2 * (at.head * job.queries + at.query(i));
            saved[0] = peaks[i], saved[1] = inverse;
        }
        write(out, result, at.head, job.queries, at.top, job.value_width, column);
    }
}

// Backward

// What the pass for the queries leaves for the other.
struct Row {
    W expected;  // the mean of the gradients of a query's weights, under those weights
    i64 end;     // 0 if the query's own gradient is zero, since it then counts for nothing
};
static_assert(sizeof(Row) == ROW_BYTES);

struct Backward {
    Matrices head, statistics;
    Row* rows;
};

struct BiasGrad {
    Matrices zeros;
    i64 step;  // -1 if there is none
};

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
    const Matrix<S> statistics = pass.statistics.of(at.head).from(at.query(0), 0);
    UNROLL for (int i = 0; i < PATCH; i++) {
        const W peak = at.seen[i] ? statistics(i, 0) : 0, inverse = at.seen[i] ? statistics(i, 1) : 0;
        UNROLL for (int j = 0; j < PATCH; j++) {
            const W weight = j < at.seen[i] ? std::exp((weights[i][j] - peak) * scale) * inverse : 0;
            slopes[i][j] = weight == 0 ? 0 : weight * scale * (gated(slopes[i][j], factors[i][j]) - rows[i].expected);
            weights[i][j] = j < at.seen[i] ? gated(weight, factors[i][j]) : 0;
        }
    }
    ROLLED for (int step = job.score_steps - 1; step >= 0; step--) {
        if (bias && step == bias->step) write(bias->zeros, slopes, at.head, job.queries, at.top, job.keys, at.first);
        at.take_step<true>(slopes, step);
    }
}

INLINE Row row_of(const Attention& job, const Backward& pass, const Matrices& results, i64 head, i64 query) {
    const Matrix<S> given = pass.head.of(head), result = results.of(head);
    W sum = 0, used = 0;
    ROLLED for (i64 j = threadIdx.x % SIDE; query < job.queries && j < job.value_width; j += SIDE)
        sum += gated(result(query, j), given(query, j)), used += given(query, j) != 0;
    sum = row_sum(sum), used = row_sum(used);
    return {sum, used ? end_of(job, head, query) : 0};
}

BOUNDED_KERNEL(query_grad, THREADS, 1)(IN_PLACE Attention job, Units units, IN_PLACE Backward pass,
                                       IN_PLACE Matrices results, IN_PLACE Matrices q_grads, IN_PLACE BiasGrad bias) {
    __shared__ Tiles tiles;
    EACH_BLOCK(unit, units.count) {
        Scores at{job};
        i64 column;
        units.locate(unit, at.head, at.top, column);
        Row rows[PATCH];
        UNROLL for (int i = 0; i < PATCH; i++) {
            rows[i] = row_of(job, pass, results, at.head, at.query(i));
            if (!column && !along() && at.query(i) < job.queries)
                pass.rows[at.head * job.queries + at.query(i)] = rows[i];
        }
        Patch q_grad = {}, weights, slopes;
        for (at.first = 0; at.look([&](int i) { return rows[i].end; }); at.first += TILE) {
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
        units.locate(unit, at.head, at.first, column);
        Patch k_grad = {}, v_grad = {}, weights, slopes;
        for (at.top = 0; at.top < job.queries; at.top += TILE) {
            Row rows[PATCH];
            UNROLL for (int i = 0; i < PATCH; i++)
                rows[i] = at.query(i) < job.queries ? pass.rows[at.head * job.queries + at.query(i)] : Row{};
            if (!at.look([&](int i) { return rows[i].end; })) continue;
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
