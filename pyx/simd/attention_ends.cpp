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

template <class T, class Test> INLINE bool holds_for_any(const T* mask, i64 count, Test test) {
    int found = 0;
#pragma omp simd reduction(| : found)
    for (i64 j = 0; j < count; j++) found |= test(mask[j]);
    return found;
}

// A query that keeps no key, or whose last one is far down itself, sees them all. If the mask changes a score before
// the end, this sets `matters`.
template <class T> i64 end_for(const Head<T>& head, i64 query, T depth, bool& matters) {
    const i64 keys = head.job.keys, step = head.score_steps.count - 1;
    const StepKind kind = head.job.steps[step];
    const T* mask = head.operands[step].from(query, 0).data;
    if (selects(kind)) {
        const Matrix<T> others = head.operands[step + 1];
        const auto drops = [=](T flag) { return (flag != 0) == (kind == KEEP_UNLESS); };
        const bool vanishes = !others.step && *others.from(query, 0).data <= -depth;
        const i64 kept = vanishes ? after_last_kept(mask, keys, drops) : 0, end = kept ? kept : keys;
        matters = matters || holds_for_any(mask, end, drops);
        return end;
    }
    const T sign = kind == ADD ? 1 : -1;
    const i64 kept = after_last_kept(mask, keys, [=](T term) { return sign * term <= -depth; });
    const i64 end = kept && sign * mask[kept - 1] >= -SHALLOW ? kept : keys;
    matters = matters || holds_for_any(mask, end, [](T term) { return term != 0; });
    return end;
}

// A unit is a head. `out` gets the depth that each needs, as a double.
template <class T> void find_depths(const AttentionJob* job, i64 begin, i64 end, int) {
    for (i64 number = begin; number < end; number++) {
        const Head<T> head(*job, number);
        const i64 step = job->score_steps - 1;
        const bool ends_in_mask = !scales(job->steps[step]) && head.operands[step].step == 1;
        static_cast<double*>(job->schedule.out)[number] = ends_in_mask ? depth_needed(head) : maths::NOT_A_NUMBER<T>;
    }
}

// A unit is a query of a head, and `out` gets its end.
template <class T> void find_ends(AttentionJob* job, i64 begin, i64 end, int) {
    i64* ends = static_cast<i64*>(job->schedule.out);
    bool matters = false;
    for (i64 number = begin / job->queries; number * job->queries < end; number++) {
        const Head<T> head(*job, number);
        const i64 first = number * job->queries, step = job->score_steps - 1;
        const bool rows_differ = head.operands[step].row || (selects(job->steps[step]) && head.operands[step + 1].row);
        for (i64 start = most(begin, first), at = start; at < least(end, first + job->queries); at++)
            ends[at] = at > start && !rows_differ ? ends[start]
                                                  : end_for<T>(head, at - first, job->mask_depth, matters);
    }
    if (matters) __atomic_store_n(&job->mask_matters, 1, __ATOMIC_RELAXED);
}

}  // namespace

PROVIDE(attention_depths, Floats, find_depths<T>);
PROVIDE(attention_ends, Floats, find_ends<T>);
