// Finds the keys at the end of each query's row that a mask leaves with a weight of exactly zero, as a causal mask or
// one for padding does. Both passes of attention then skip them, and give what they would have given anyway.
#include "attention.hpp"

namespace {

using namespace attention;

// A mask drops a score by at least DEEP, and leaves it within SHALLOW. Any e^x below VANISHES is zero.
constexpr double DEEP = 1e4, SHALLOW = 1e2, VANISHES = -750;

// NaN if an element is not finite.
template <class T> double longest_row(Matrix<T> matrix, i64 rows, i64 cols) {
    T longest = 0, spoilt = 0;
    for (i64 i = 0; i < rows; i++) {
        const T* row = matrix.from(i, 0).data;
        T squares = 0;
        _Pragma("omp simd reduction(+ : squares)") for (i64 j = 0; j < cols; j++)
            squares += row[j * matrix.step] * row[j * matrix.step];
        longest = most(longest, squares), spoilt += squares * 0;
    }
    return std::sqrt(longest) + spoilt;
}

// The last of the steps must be the mask, and the others plain factors.
template <class T> bool masked_scores_vanish(const Head<T>& head) {
    const AttentionJob& job = head.job;
    double reach = longest_row(head.q, job.queries, job.width) * longest_row(head.k, job.keys, job.width);
    for (i64 step = 0; step < head.score_steps.count - 1; step++) {
        const Matrix<T> factor = head.operands[step];
        if (!scales(job.steps[step]) || factor.row || factor.step) return false;
        reach *= std::abs(job.steps[step] == MULTIPLY ? *factor.data : 1 / *factor.data);
    }
    return (2.01 * reach + SHALLOW - DEEP) * head.scale < VANISHES;
}

template <class T, class Drops> INLINE i64 after_last_kept(const T* mask, i64 keys, Drops drops) {
    constexpr i64 RUN = 32;
    i64 end = keys;
    for (; end >= RUN; end -= RUN) {
        int dropped = 0;
        for (i64 j = end - RUN; j < end; j++) dropped += drops(mask[j]);
        if (dropped < RUN) break;
    }
    while (end && drops(mask[end - 1])) end--;
    return end;
}

// A query that keeps no key, or whose last one is far down itself, sees them all.
template <class T> i64 end_for(const Head<T>& head, i64 query) {
    const i64 keys = head.job.keys, step = head.score_steps.count - 1;
    const StepKind kind = head.job.steps[step];
    const T* mask = head.operands[step].from(query, 0).data;
    if (selects(kind)) {
        const Matrix<T> others = head.operands[step + 1];
        if (others.step || !(*others.from(query, 0).data <= -DEEP)) return keys;
        const i64 end = after_last_kept(mask, keys, [=](T flag) { return (flag != 0) == (kind == KEEP_UNLESS); });
        return end ? end : keys;
    }
    const T sign = kind == ADD ? 1 : -1;
    const i64 end = after_last_kept(mask, keys, [=](T term) { return sign * term <= T(-DEEP); });
    return end && sign * mask[end - 1] >= -SHALLOW ? end : keys;
}

// A unit is a head. `out` has a number for each query.
template <class T> void find_ends(const AttentionJob* job, i64 begin, i64 end, int) {
    for (i64 number = begin; number < end; number++) {
        const Head<T> head(*job, number);
        const i64 step = head.score_steps.count - 1;
        const bool may_skip = step >= 0 && !scales(job->steps[step]) && head.first_operand(step) == step &&
                              head.operands[step].step == 1 && masked_scores_vanish(head);
        i64* ends = static_cast<i64*>(job->schedule.out) + number * job->queries;
        for (i64 query = 0; query < job->queries; query++) ends[query] = may_skip ? end_for(head, query) : job->keys;
    }
}

}  // namespace

PROVIDE(attention_ends, Floats, find_ends<T>);
