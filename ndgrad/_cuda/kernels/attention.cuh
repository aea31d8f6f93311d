// What the kernels of attention share. _primitives/attention.py describes the arrays and the steps.
//
// Each thread works on a patch of the scores. Its `Scores` has ROWS and COLUMNS, and says which of them it `sees`. It
// also gives a matrix of (queries, keys) from the patch's `corner` on, and how far `down` and `along` an element lies.
#pragma once
#include "draws.cuh"
#include "view.cuh"

#define EACH_OF(rows, columns, i, j) UNROLL for (int i = 0; i < (rows); i++) UNROLL for (int j = 0; j < (columns); j++)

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
    uint8_t* spoilt;  // for each unit of attention_mma.cu, whether its result is not finite; or null

    INLINE void locate(i64 unit, int tile, i64& head, i64& row, i64& column) const {
        column = split(columns, unit) * tile, row = split(rows, unit) * tile, head = unit;
    }
};

// What forward leaves for backward, if there is to be one. Both are contiguous.
struct Saved {
    W* statistics;  // each query's peak and inverse
    W* unrounded;   // the result, if that is narrow
};

// What backward knows of a query. The pass for the queries leaves it for that of the keys.
struct alignas(16) Row {
    W peak, inverse;  // its greatest score, and 1 over its total
    W expected;       // the mean of the gradients of its weights, under those weights
    int end;          // 0 if its own gradient is zero, since it then counts for nothing
};
static_assert(sizeof(Row) == ROW_ELEMENTS * sizeof(W));

struct Backward {
    Matrices head, statistics;
    Row* rows;
};

struct BiasGrad {
    Matrices zeros;
    i64 step;  // -1 if there is none
};

INLINE W gated(W x, W factor) { return factor == 0 ? 0 : x * factor; }

// Over each run of so many lanes.
template <int Lanes, class Join> INLINE W across(W value, Join join) {
    UNROLL for (int distance = 1; distance < Lanes; distance *= 2)
        value = join(value, __shfl_xor_sync(0xffffffff, value, distance));
    return value;
}
template <int Lanes> INLINE W sum_across(W value) { return across<Lanes>(value, [](W a, W b) { return a + b; }); }

INLINE int end_of(const Attention& job, i64 head, i64 query) {
    if (query >= job.queries) return 0;
    return job.has_ends ? least(most<i64>(job.ends.of<i64>(head)(query, 0), 0), job.keys) : job.keys;
}

// Returns 1 over the query's total. Only a thread that `leads` saves.
INLINE W finish_query(const Attention& job, i64 head, i64 query, const Row& row, W total, Saved saved, bool leads) {
    const W inverse = !row.end || (job.zero_if_blind && total == 0) ? 0 : 1 / total;
    if (saved.statistics && leads && query < job.queries) {
        W* pair = saved.statistics + 2 * (head * job.queries + query);
        pair[0] = row.peak, pair[1] = inverse;
    }
    return inverse;
}

// `expected` and `used` are the sums of the result times its gradient, and of the gradient's elements that are not 0.
INLINE Row row_of(const Attention& job, const Backward& pass, i64 head, i64 query, W expected, W used, bool leads) {
    if (query >= job.queries) return {};
    const Matrix<W> statistics = pass.statistics.of<W>(head);
    const Row row{statistics(query, 0), statistics(query, 1), expected, used ? end_of(job, head, query) : 0};
    if (leads) pass.rows[head * job.queries + query] = row;
    return row;
}

// With `Back`, `x` is a gradient.
template <bool Back, class Scores, class Patch> INLINE void take_step(const Scores& at, Patch& x, int number) {
    const int kind = at.job.steps[number].kind, first = at.job.steps[number].operand;
    const bool selects = kind == KEEP_IF || kind == KEEP_UNLESS;
    if (Back && (kind == ADD || kind == SUBTRACT)) return;
    const Matrix<W> operand = at.corner(at.job.operands[first]), others = at.corner(at.job.operands[first + selects]);
    const auto each = [&](auto step) {
        EACH_OF(Scores::ROWS, Scores::COLUMNS, i, j) {
            const int down = Scores::down(i), along = Scores::along(j);
            if (at.sees(i, j)) x[i][j] = step(x[i][j], operand(down, along), [&] { return others(down, along); });
        }
    };
    if (selects)
        each([&](W value, W y, auto other) { return (y != 0) == (kind == KEEP_IF) ? value : Back ? 0 : other(); });
    else if (kind == MULTIPLY) each([](W value, W y, auto) { return Back && (value == 0 || y == 0) ? 0 : value * y; });
    else if (kind == DIVIDE) each([](W value, W y, auto) { return Back && value == 0 ? 0 : value / y; });
    else each([&](W value, W y, auto) { return kind == ADD ? value + y : value - y; });
}

template <class Scores, class Patch> INLINE void take_steps(const Scores& at, Patch& x, int begin, int end) {
    ROLLED for (int step = begin; step < end; step++) take_step<false>(at, x, step);
}

// From the gradients of the scores to those of the products. The bias gets `factor` times those at its step.
template <class Scores, class Patch>
INLINE void undo_steps(const Scores& at, Patch& x, const BiasGrad* bias, W factor) {
    ROLLED for (int step = at.job.score_steps - 1; step >= 0; step--) {
        if (bias && step == bias->step) {
            const Matrix<W> out = at.corner(bias->zeros);
            EACH_OF(Scores::ROWS, Scores::COLUMNS, i, j)
                if (at.sees(i, j)) *const_cast<W*>(out.from(Scores::down(i), Scores::along(j)).data) = x[i][j] * factor;
        }
        take_step<true>(at, x, step);
    }
}

// A bit for each of `count` keys from `key` on, which says whether dropout keeps the query's weight of it.
INLINE u32 kept_by_dropout(const Attention& job, i64 head, i64 query, i64 key, int count) {
    const samplers::Dropout<W> dropped(job.dropout);
    const Stream stream = job.draws.stream();
    const u64 first = (head * job.queries + query) * job.keys + key;
    u32 kept = 0;
    ROLLED for (int bit = 0; bit < int(first % 4) + count; bit += 4) {
        u64 halves[2];
        samplers::philox(stream, (first + bit) / 4, halves[0], halves[1]);
        UNROLL for (int k = 0; k < 4; k++) kept |= u32(dropped(1, halves[k / 2] >> k % 2 * 32) != 0) << (bit + k);
    }
    return kept >> first % 4 & ((1 << count) - 1);
}
