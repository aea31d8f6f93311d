// What attention's two passes share. Each works on tiles of scores: some queries of one head, against some of its keys.
#pragma once
#include "exponential.hpp"
#include "jobs/attention.h"
#include "pack.hpp"

namespace attention {

using namespace gemm;
using lines::along;

constexpr i64 MOST_KEYS = 256;  // in a tile; a DrawLoop takes as many, and a few before them
constexpr i64 FEW_QUERIES = 4;  // too few to repay packing the keys

INLINE bool scales(StepKind kind) { return kind == MULTIPLY || kind == DIVIDE; }
INLINE bool selects(StepKind kind) { return kind == KEEP_IF || kind == KEEP_UNLESS; }

template <class T> Matrix<T> matrix_of(const Matrices& all, i64 head) {
    const T* data = static_cast<const T*>(all.first.data);
    for (i64 axis = all.rank - 1; axis >= 0; head /= all.shape[axis--])
        data += head % all.shape[axis] * all.strides[axis];
    return {data, all.first.row, all.first.step};
}

// A matrix in panels, whose rows can be taken from any one on.
template <class T> struct Packed {
    const T* data;
    i64 row, panel;

    static i64 room(i64 rows, i64 cols) { return rows * round_up(cols, PANEL<T>); }
    static Packed of(T* space, Matrix<T> from, i64 rows, i64 cols) {
        pack(space, from, rows, cols, PANEL<T>);
        return {space, PANEL<T>, rows * PANEL<T>};
    }
    Packed from(i64 i, i64 j) const { return {data + i * row + j / PANEL<T> * panel, row, panel}; }
};

// c = a b, or with `add` c += a b, for a dense c whose rows lie `pitch` apart.
template <class T> void multiply(T* c, i64 pitch, Matrix<T> a, Packed<T> b, i64 rows, i64 cols, i64 depth, bool add) {
    outer(Block<T>{a.data, b.data, c, a.row, pitch, rows, cols, depth, add}, Even{a.step}, Even{b.row}, b.panel);
}

// c += a b. With `sparse`, which is slow, a zero in `a` is a term that is not there, and cancels even a NaN.
template <class T>
void accumulate(T* c, i64 pitch, Matrix<T> a, Packed<T> b, i64 rows, i64 cols, i64 depth, bool sparse) {
    if (!sparse) return multiply(c, pitch, a, b, rows, cols, depth, true);
    for (i64 i = 0; i < rows; i++)
        for (i64 j = 0; j < cols; j += PANEL<T>) {
            T sums[PANEL<T>] = {};
            const i64 count = least(PANEL<T>, cols - j);
            for (i64 k = 0; k < depth; k++) {
                const T factor = *a.from(i, k).data, *row = b.from(k, j).data;
                for (i64 s = 0; factor != 0 && s < count; s++) sums[s] += factor * row[s];
            }
            for (i64 s = 0; s < count; s++) c[i * pitch + j + s] += sums[s];
        }
}

template <class T> bool all_finite(const T* values, i64 count) {
    const auto zero_or_nan = [=](i64 at, auto part) LAMBDA { return part.get(values + at) * 0; };
    return lines::fold_run(count, T(0), lines::plus, zero_or_nan) == 0;
}

// One head of a job. Rows of scores may be read and written up to a whole vector.
template <class T> struct Head {
    using V = Vector<T>;
    const AttentionJob& job;
    i64 number;
    Matrix<T> q, k, v, operands[MOST_OPERANDS];
    Matrix<i64> ends;
    Range score_steps;  // and the softmax's scale, which takes over the last of them if that is a plain factor
    T scale;

    Head(const AttentionJob& job, i64 number)
        : job(job), number(number), q(matrix_of<T>(job.q, number)), ends(matrix_of<i64>(job.ends, number)) {
        if (!job.widen) k = matrix_of<T>(job.k, number), v = matrix_of<T>(job.v, number);
        for (int at = 0; at < MOST_OPERANDS; at++) operands[at] = matrix_of<T>(job.operands[at], number);
        score_steps = {0, job.score_steps}, scale = job.scale;
        score_steps.count -= job.skips_mask;
        if (!job.score_steps || !scales(job.steps[job.score_steps - 1])) return;
        const Matrix<T> last = operands[first_operand(job.score_steps - 1)];
        const double joined =
            job.steps[job.score_steps - 1] == MULTIPLY ? job.scale * *last.data : job.scale / *last.data;
        if (!last.row && !last.step && 1e-15 < joined && joined < 1e15) score_steps.count--, scale = joined;
    }

    i64 first_operand(i64 step) const {
        return step ? first_operand(step - 1) + 1 + selects(job.steps[step - 1]) : 0;
    }

    // How many keys a query sees, or the most that any of some queries does.
    i64 end_of(i64 query) const { return ends.data ? least(most(ends.data[query * ends.row], 0), job.keys) : job.keys; }
    i64 end_of(Range queries) const {
        i64 end = 0;
        for (i64 i = 0; i < queries.count; i++) end = most(end, end_of(queries.first + i));
        return end;
    }

    bool takes_dots() const { return job.queries <= FEW_QUERIES && q.step == 1 && k.step == 1; }

    // The products of some queries and some keys, which are `turned` unless it `takes_dots`.
    void multiply_keys(T* scores, i64 pitch, Range queries, Range keys, Packed<T> turned) const {
        const Matrix<T> some = q.from(queries.first, 0);
        if (!takes_dots()) return multiply(scores, pitch, some, turned, queries.count, keys.count, job.width, false);
        const T* first_key = k.from(keys.first, 0).data;
        inner(Block<T>{some.data, first_key, scores, q.row, pitch, queries.count, keys.count, job.width}, Even{k.row});
    }

    // Changes each vector of a row by `change(vector, operand's vector)`.
    template <class Change> static INLINE void combine(T* row, Matrix<T> operand, i64 count, Change change) {
        const T* from = operand.data;
        if (operand.step == 0) {
            const V value = lines::splat(*from);
            for (i64 at = 0; at < count; at += LANES<T>) store(row + at, change(load(row + at), value, at));
            return;
        }
        T gathered[MOST_KEYS];
        if (operand.step != 1) {
            for (i64 at = 0; at < count; at++) gathered[at] = from[at * operand.step];
            from = gathered;
        }
        along<T>(count,
                 [&](i64 at, auto part) LAMBDA { store(row + at, change(load(row + at), part.get(from + at), at)); });
    }

    // Takes a row of one query through some of the steps. `Backward` takes a gradient through them instead, for which
    // their order does not matter.
    template <bool Backward> NOINLINE void take_steps(T* row, i64 query, Range keys, Range steps) const {
        for (i64 step = steps.first; step < steps.first + steps.count; step++) {
            const i64 at = first_operand(step);
            const auto apply = [&](auto change)
                                   LAMBDA { combine(row, operands[at].from(query, keys.first), keys.count, change); };
            const StepKind kind = job.steps[step];
            if constexpr (Backward) {
                if (kind == MULTIPLY) apply([](V g, V y, i64) LAMBDA { return (g == 0) | (y == 0) ? V{} : g * y; });
                if (kind == DIVIDE) apply([](V g, V y, i64) LAMBDA { return g == 0 ? V{} : g / y; });
                if (kind == KEEP_IF) apply([](V g, V mask, i64) LAMBDA { return mask != 0 ? g : V{}; });
                if (kind == KEEP_UNLESS) apply([](V g, V mask, i64) LAMBDA { return mask != 0 ? V{} : g; });
                continue;
            }
            T others[MOST_KEYS];
            if (selects(kind)) {
                std::memset(others, 0, round_up(keys.count, LANES<T>) * sizeof(T));
                combine(others, operands[at + 1].from(query, keys.first), keys.count, [](V, V y, i64) { return y; });
            }
            if (kind == MULTIPLY) apply([](V x, V y, i64) LAMBDA { return x * y; });
            if (kind == DIVIDE) apply([](V x, V y, i64) LAMBDA { return x / y; });
            if (kind == ADD) apply([](V x, V y, i64) LAMBDA { return x + y; });
            if (kind == SUBTRACT) apply([](V x, V y, i64) LAMBDA { return x - y; });
            if (kind == KEEP_IF) apply([&](V x, V mask, i64 j) LAMBDA { return mask != 0 ? x : load(others + j); });
            if (kind == KEEP_UNLESS) apply([&](V x, V mask, i64 j) LAMBDA { return mask != 0 ? load(others + j) : x; });
        }
    }

    bool has_gate() const { return job.gate_steps || job.dropout; }

    // What the steps after the softmax, and dropout, make of a weight of 1.
    NOINLINE void find_gate(T* factors, i64 query, Range keys) const {
        constexpr i64 WORDS = 4;  // that one counter of the generator gives
        const i64 element = (number * job.queries + query) * job.keys + keys.first, before = element % WORDS;
        const i64 count = round_up(keys.count, LANES<T>);
        T space[WORDS + MOST_KEYS];
        for (i64 at = 0; at < before + count; at++) space[at] = 1;
        take_steps<false>(space + before, query, keys, {job.score_steps, job.gate_steps});
        if (job.dropout) {
            // The loop counts from the first of all the scores.
            const uintptr_t origin = reinterpret_cast<uintptr_t>(space) - (element - before) * sizeof(T);
            DrawJob draw = job.draw;
            draw.input = draw.out = reinterpret_cast<void*>(origin);
            job.dropout(&draw, element - before, before + keys.count);
        }
        std::memcpy(factors, space + before, count * sizeof(T));
    }
};

template <class T> INLINE Vector<T> gated(Vector<T> x, Vector<T> factor) {
    return factor == 0 ? Vector<T>{} : x * factor;
}

}  // namespace attention
