// Finds the keys at the end of each query's row that a mask leaves with a weight of exactly zero, as a causal mask or
// one for padding does. Both passes of attention then skip them, and give what they would have given anyway.
#include "attention.hpp"

namespace {

using namespace attention;

// A mask leaves a score that it keeps within SHALLOW. Any e^x below VANISHES is zero.
constexpr double SHALLOW = 100, VANISHES = -750;

// The greatest absolute value, or NaN if an element is not finite or the rows are not dense.
template <class T> double magnitude(Matrix<T> matrix, i64 rows, i64 cols) {
    if (matrix.step != 1) return maths::NOT_A_NUMBER<double>;
    Vector<T> top{}, spoilt{};
    for (i64 i = 0; i < rows; i++)
        along<T>(cols, [&](i64 at, auto part) LAMBDA {
            const Vector<T> x = part.get(matrix.from(i, at).data);
            top = lines::greatest(top, lines::greatest(x, -x)), spoilt += x * 0;
        });
    return lines::across_lanes<T>(top, lines::greatest) + lines::across_lanes<T>(spoilt, lines::plus);
}

// How far the mask, which is the last step, must lower a score for its weight to vanish. NaN if that is not known.
template <class T> T depth_needed(const Head<T>& head) {
    const AttentionJob& job = head.job;
    double reach = job.width * magnitude(head.q, job.queries, job.width) * magnitude(head.k, job.keys, job.width);
    for (i64 step = 0; step < head.score_steps.count - 1; step++) {
        const Matrix<T> factor = head.operands[step];
        if (!scales(job.steps[step]) || factor.row || factor.step) return maths::NOT_A_NUMBER<T>;
        reach *= std::abs(job.steps[step] == MULTIPLY ? *factor.data : 1 / *factor.data);
    }
    const double depth = 1.01 * (2 * reach + SHALLOW - VANISHES / head.scale);
    return depth < 1e30 ? depth : maths::NOT_A_NUMBER<T>;
}

template <class T, class Drops> INLINE i64 after_last_kept(const T* mask, i64 keys, Drops drops) {
    constexpr i64 RUN = 64;
    i64 end = keys;
    for (; end >= RUN; end -= RUN) {
        int dropped = 0;
#pragma omp simd reduction(+ : dropped)
        for (i64 j = 0; j < RUN; j++) dropped += drops(mask[end - RUN + j]);
        if (dropped < RUN) break;
    }
    while (end && drops(mask[end - 1])) end--;
    return end;
}

// A query that keeps no key, or whose last one is far down itself, sees them all.
template <class T> i64 end_for(const Head<T>& head, i64 query, T depth) {
    const i64 keys = head.job.keys, step = head.score_steps.count - 1;
    const StepKind kind = head.job.steps[step];
    const T* mask = head.operands[step].from(query, 0).data;
    if (selects(kind)) {
        const Matrix<T> others = head.operands[step + 1];
        if (others.step || !(*others.from(query, 0).data <= -depth)) return keys;
        const i64 end = after_last_kept(mask, keys, [=](T flag) { return (flag != 0) == (kind == KEEP_UNLESS); });
        return end ? end : keys;
    }
    const T sign = kind == ADD ? 1 : -1;
    const i64 end = after_last_kept(mask, keys, [=](T term) { return sign * term <= -depth; });
    return end && sign * mask[end - 1] >= -SHALLOW ? end : keys;
}

// A unit is a head. `out` has a number for each query.
template <class T> void find_ends(const AttentionJob* job, i64 begin, i64 end, int) {
    for (i64 number = begin; number < end; number++) {
        const Head<T> head(*job, number);
        const i64 step = head.score_steps.count - 1;
        const bool ends_in_mask = step >= 0 && !scales(job->steps[step]) && head.operands[step].step == 1;
        const T depth = ends_in_mask ? depth_needed(head) : maths::NOT_A_NUMBER<T>;
        i64* ends = static_cast<i64*>(job->schedule.out) + number * job->queries;
        for (i64 query = 0; query < job->queries; query++)
            ends[query] = depth == depth ? end_for(head, query, depth) : job->keys;
    }
}

}  // namespace

PROVIDE(attention_ends, Floats, find_ends<T>);
