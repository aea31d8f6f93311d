// Attention in memory that is linear in the length.
//
// Forward keeps each query's greatest score and total so far, and rescales its result when a later tile raises the
// first. Backward makes each tile's weights again from the last of those two. Where the results of a unit are not
// finite, it is done again with sparse products, so that a NaN does not pass through a weight of zero.
#include "attention.hpp"

namespace {

using namespace attention;

// Rows of a tile lie a little more than its length apart, or a column of it would fall in one set of the cache.
constexpr i64 pitch_for(i64 keys) { return keys + 16; }

template <class T> struct Forward {
    static constexpr i64 QUERIES = 16 * OUTER_ROWS, PITCH = pitch_for(MOST_KEYS);
    const AttentionJob& job;
    i64 blocks, units, parts = 1;

    explicit Forward(const AttentionJob& job)
        : job(job), blocks(ceil_div(job.queries, QUERIES)), units(job.heads * blocks) {}

    struct Scratch {
        T *scores, *keys, *values, *wide_keys, *wide_values;
        i64 head = -1;  // whose keys and values these are
        Packed<T> turned_keys, packed_values;
    };

    template <class Space> Scratch carve(Space& space) const {
        return {space.template take<T>(QUERIES * PITCH), space.template take<T>(Packed<T>::room(job.width, job.keys)),
                space.template take<T>(Packed<T>::room(job.keys, job.value_width)),
                space.template take<T>(job.widen ? round_up(job.keys * job.width, LANES<T>) : 0),
                space.template take<T>(job.widen ? round_up(job.keys * job.value_width, LANES<T>) : 0)};
    }

    // One head at a time, so that the wide copy stays in the cache.
    Matrix<T> widened(T* space, const Matrices& all, i64 width, const Head<T>& head, bool is_there) const {
        const Matrix<uint16_t> from = matrix_of<uint16_t>(all, head.number);
        const Operand operands[] = {{space, width, 1}, {const_cast<uint16_t*>(from.data), from.row, 1}};
        const i64 keys = most(head.end_of({0, job.queries}), 1);
        if (!is_there) from.row == width ? job.widen(1, keys * width, operands) : job.widen(keys, width, operands);
        return {space, width, 1};
    }

    void read(const Head<T>& head, Scratch& scratch) const {
        const i64 keys = most(head.end_of({0, job.queries}), 1);
        if (!head.takes_dots()) scratch.turned_keys = Packed<T>::of(scratch.keys, head.k.transposed(), job.width, keys);
        if (head.takes_dots() && head.v.step == 1 && job.value_width % LANES<T> == 0)
            scratch.packed_values = {head.v.data, head.v.row, PANEL<T>};
        else
            scratch.packed_values = Packed<T>::of(scratch.values, head.v, keys, job.value_width);
        scratch.head = head.number;
    }

    // Turns the first `count` scores of a row into weights that are relative to the peak, which it may raise.
    INLINE void weigh(T* row, i64 count, T scale, T& peak, T& total, T* result) const {
        const T old = peak;
        const T top =
            lines::fold_run(count, old, lines::greatest, [=](i64 at, auto part) LAMBDA { return part.get(row + at); });
        if (top > old && total > 0) {
            const T shrink = lines::exp_negative<T>(lines::splat((old - top) * scale))[0];
            total *= shrink;
            for (i64 j = 0; j < job.value_width; j++) result[j] = shrink == 0 ? 0 : result[j] * shrink;
        }
        peak = top;
        total += lines::fold_run(count, T(0), lines::plus, [=](i64 at, auto) LAMBDA {
            const Vector<T> weight = lines::exp_negative<T>((load(row + at) - top) * scale);
            store(row + at, weight);
            return weight;
        });
    }

    void attend(const Head<T>& head, Range queries, T* out, bool sparse, const Scratch& scratch) const {
        const i64 width = job.value_width, end = head.end_of(queries);
        T peaks[QUERIES], totals[QUERIES] = {};
        // A finite peak lets a tile hold nothing but -inf.
        for (T& peak : peaks) peak = std::numeric_limits<T>::lowest();
        std::memset(out, 0, queries.count * width * sizeof(T));
        for (i64 first = 0; first < end; first += MOST_KEYS) {
            const Range keys = {first, least(MOST_KEYS, end - first)};
            head.multiply_keys(scratch.scores, PITCH, queries, keys, scratch.turned_keys.from(0, first));
            for (i64 i = 0; i < queries.count; i++) {
                T* row = scratch.scores + i * PITCH;
                const Range seen = {first, least(most(head.end_of(queries.first + i) - first, 0), keys.count)};
                if (head.score_steps.count)
                    head.template take_steps<false>(row, queries.first + i, seen, head.score_steps);
                weigh(row, seen.count, head.scale, peaks[i], totals[i], out + i * width);
                if (head.has_gate()) {
                    T factors[MOST_KEYS];
                    head.find_gate(factors, queries.first + i, seen);
                    for (i64 j = 0; j < seen.count; j += LANES<T>)
                        store(row + j, gated<T>(load(row + j), load(factors + j)));
                }
                for (i64 j = seen.count; j < keys.count; j++) row[j] = 0;
            }
            accumulate(out, width, Matrix<T>{scratch.scores, PITCH, 1}, scratch.packed_values.from(first, 0),
                       queries.count, width, keys.count, sparse);
        }
        T* statistics = static_cast<T*>(job.statistics);
        for (i64 i = 0, query = head.number * job.queries + queries.first; i < queries.count; i++, query++) {
            const bool is_blind = !head.end_of(queries.first + i) || (job.zero_if_blind && totals[i] == 0);
            const T inverse = is_blind ? 0 : 1 / totals[i];
            for (i64 j = 0; j < width; j++) out[i * width + j] *= inverse;
            if (statistics) statistics[2 * query] = peaks[i], statistics[2 * query + 1] = inverse;
        }
    }

    void run(i64 unit, Scratch& scratch) const {
        Head<T> head(job, unit / blocks);
        if (job.widen) {
            head.k = widened(scratch.wide_keys, job.k, job.width, head, scratch.head == head.number);
            head.v = widened(scratch.wide_values, job.v, job.value_width, head, scratch.head == head.number);
        }
        if (scratch.head != head.number) read(head, scratch);
        // From both ends in turn, so that threads which share a causal head get equal work.
        const i64 turn = unit % blocks, first = (turn % 2 ? blocks - 1 - turn / 2 : turn / 2) * QUERIES;
        const Range queries = {first, least(QUERIES, job.queries - first)};
        T* out = static_cast<T*>(job.schedule.out) + (head.number * job.queries + first) * job.value_width;
        attend(head, queries, out, false, scratch);
        if (!all_finite(out, queries.count * job.value_width)) attend(head, queries, out, true, scratch);
    }
};

// A unit is a head, or where those are few, every so many of its blocks of keys. Each such part has its own copy of the
// queries' gradient.
template <class T> struct Backward {
    static constexpr i64 QUERIES = 16 * OUTER_ROWS, KEYS = 3 * MOST_KEYS / 4, PITCH = pitch_for(KEYS), FEW_UNITS = 8;
    const AttentionJob& job;
    i64 parts, units;

    explicit Backward(const AttentionJob& job) : job(job) {
        parts = least(ceil_div(FEW_UNITS, job.heads), ceil_div(job.keys, 2 * KEYS)), units = job.heads * parts;
    }

    struct Scratch {
        T *weights, *slopes, *queries, *heads, *keys, *turned_keys, *turned_values, *expected;
    };

    template <class Space> Scratch carve(Space& space) const {
        const auto packed = [&](i64 rows, i64 cols) { return space.template take<T>(Packed<T>::room(rows, cols)); };
        return {space.template take<T>(QUERIES * PITCH),
                space.template take<T>(QUERIES * PITCH),
                packed(job.queries, job.width),
                packed(job.queries, job.value_width),
                packed(KEYS, job.width),
                packed(job.width, KEYS),
                packed(job.value_width, KEYS),
                space.template take<T>(job.queries)};
    }

    T* bias_grad_at(const Head<T>& head, i64 query, i64 key) const {
        return static_cast<T*>(job.bias_grad) + (head.number * job.queries + query) * job.keys + key;
    }

    // Turns a row of products into weights, and one of their gradients into those of the products.
    INLINE void differentiate(const Head<T>& head, i64 query, Range seen, T* weights, T* slopes, T expected) const {
        const T* statistics = static_cast<const T*>(job.statistics) + 2 * (head.number * job.queries + query);
        const T scale = head.scale, peak = statistics[0], inverse = statistics[1];
        if (head.score_steps.count) head.template take_steps<false>(weights, query, seen, head.score_steps);
        T factors[MOST_KEYS];
        const auto each_vector = [&](auto gated) LAMBDA {
            for (i64 at = 0; at < seen.count; at += LANES<T>) {
                const Vector<T> weight = lines::exp_negative<T>((load(weights + at) - peak) * scale) * inverse;
                const Vector<T> slope = weight * scale * (gated(load(slopes + at), at) - expected);
                store(weights + at, gated(weight, at)), store(slopes + at, weight == 0 ? Vector<T>{} : slope);
            }
        };
        if (head.has_gate()) {
            head.find_gate(factors, query, seen);
            each_vector([&](Vector<T> x, i64 at) LAMBDA { return gated<T>(x, load(factors + at)); });
        } else {
            each_vector([](Vector<T> x, i64) LAMBDA { return x; });
        }
        Range steps = head.score_steps;
        if (job.bias_grad) {
            head.template take_steps<true>(slopes, query, seen, {job.bias_step, steps.count - job.bias_step});
            std::memcpy(bias_grad_at(head, query, seen.first), slopes, seen.count * sizeof(T));
            steps.count = job.bias_step;
        }
        if (steps.count) head.template take_steps<true>(slopes, query, seen, steps);
    }

    static bool is_blank(const T* row, i64 count) {
        for (i64 j = 0; j < count; j++)
            if (row[j] != 0) return false;
        return true;
    }

    // Returns whether the gradients are finite. With `sparse`, a query whose own gradient is zero counts for nothing.
    bool pull_back(const Head<T>& head, i64 part, bool sparse, const Scratch& scratch) const {
        const i64 width = job.width, value_width = job.value_width, first_query = head.number * job.queries;
        const Matrix<T> given = {static_cast<const T*>(job.head) + first_query * value_width, value_width, 1};
        const Packed<T> all_queries = Packed<T>::of(scratch.queries, head.q, job.queries, width);
        const Packed<T> all_given = Packed<T>::of(scratch.heads, given, job.queries, value_width);
        T* q_grad = static_cast<T*>(job.schedule.out) + (part * job.heads * job.queries + first_query) * width;
        std::memset(q_grad, 0, job.queries * width * sizeof(T));
        bool finite = true;
        for (i64 first = part * KEYS; first < job.keys; first += parts * KEYS) {
            const i64 count = least(KEYS, job.keys - first), first_key = head.number * job.keys + first;
            T* k_grad = static_cast<T*>(job.k_grad) + first_key * width;
            T* v_grad = static_cast<T*>(job.v_grad) + first_key * value_width;
            std::memset(k_grad, 0, count * width * sizeof(T)), std::memset(v_grad, 0, count * value_width * sizeof(T));
            const Matrix<T> k = head.k.from(first, 0), v = head.v.from(first, 0);
            const Packed<T> some_keys = Packed<T>::of(scratch.keys, k, count, width);
            const Packed<T> turned_keys = Packed<T>::of(scratch.turned_keys, k.transposed(), width, count);
            const Packed<T> turned_values = Packed<T>::of(scratch.turned_values, v.transposed(), value_width, count);
            for (i64 top = 0; top < job.queries; top += QUERIES) {
                const Range queries = {top, least(QUERIES, job.queries - top)};
                const Range keys = {first, least(count, head.end_of(queries) - first)};
                if (keys.count <= 0) continue;
                head.multiply_keys(scratch.weights, PITCH, queries, keys, turned_keys);
                const Matrix<T> some = given.from(top, 0);
                if (sparse) {
                    std::memset(scratch.slopes, 0, QUERIES * PITCH * sizeof(T));
                    accumulate(scratch.slopes, PITCH, some, turned_values, queries.count, keys.count, value_width,
                               true);
                } else {
                    multiply(scratch.slopes, PITCH, some, turned_values, queries.count, keys.count, value_width, false);
                }
                for (i64 i = 0; i < queries.count; i++) {
                    T *weights = scratch.weights + i * PITCH, *slopes = scratch.slopes + i * PITCH;
                    Range seen = {first, least(most(head.end_of(top + i) - first, 0), keys.count)};
                    if (sparse && is_blank(given.from(top + i, 0).data, value_width)) seen.count = 0;
                    if (sparse && job.bias_grad) std::memset(bias_grad_at(head, top + i, first), 0, count * sizeof(T));
                    differentiate(head, top + i, seen, weights, slopes, scratch.expected[top + i]);
                    for (i64 j = seen.count; j < keys.count; j++) weights[j] = slopes[j] = 0;
                }
                const Matrix<T> weights = {scratch.weights, PITCH, 1}, slopes = {scratch.slopes, PITCH, 1};
                accumulate(v_grad, value_width, weights.transposed(), all_given.from(top, 0), keys.count, value_width,
                           queries.count, sparse);
                accumulate(k_grad, width, slopes.transposed(), all_queries.from(top, 0), keys.count, width,
                           queries.count, sparse);
                accumulate(q_grad + top * width, width, slopes, some_keys, queries.count, width, keys.count, sparse);
            }
            finite = finite && all_finite(k_grad, count * width) && all_finite(v_grad, count * value_width);
        }
        return finite && all_finite(q_grad, job.queries * width);
    }

    void run(i64 unit, Scratch& scratch) const {
        const Head<T> head(job, unit / parts);
        // The mean of the gradients of a query's weights, under those weights, follows from its result.
        for (i64 i = 0; i < job.queries; i++) {
            const i64 first = (head.number * job.queries + i) * job.value_width;
            const T* result = static_cast<const T*>(job.result) + first;
            const T* given = static_cast<const T*>(job.head) + first;
            scratch.expected[i] = lines::fold_run(job.value_width, T(0), lines::plus, [=](i64 at, auto part) LAMBDA {
                return gated<T>(part.get(result + at), part.get(given + at));
            });
        }
        if (!pull_back(head, unit % parts, false, scratch)) pull_back(head, unit % parts, true, scratch);
    }
};

template <class Pass> void plan_pass(AttentionJob* job) { plan_work(job->schedule, Pass(*job)); }

template <class Pass> void run_pass(const AttentionJob* job, i64 begin, i64 end, int thread) {
    const Pass pass(*job);
    Arena space = arena_of(job->schedule, thread);
    auto scratch = pass.carve(space);
    for (i64 unit = begin; unit < end; unit++) pass.run(unit, scratch);
}

}  // namespace

PROVIDE_AS(PlanLoop, plan_attention, Floats, plan_pass<Forward<T>>);
PROVIDE_AS(PlanLoop, plan_attention_grad, Floats, plan_pass<Backward<T>>);
PROVIDE(attention, Floats, run_pass<Forward<T>>);
PROVIDE(attention_grad, Floats, run_pass<Backward<T>>);
