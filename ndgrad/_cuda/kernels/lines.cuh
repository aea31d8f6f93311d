// Work on the lines along the middle axis of (outer, length, inner). A team of threads takes each line, or each
// segment of a long one. Neighbouring threads take neighbouring lines if `inner` allows, and so read together.
#pragma once
#include "common.cuh"

// lines.py fills this in.
struct Lines {
    i64 count, length, segment;   // `count` is that of all the segments, which lie as (outer, segments, inner)
    Divider inner, segments;
    i64 column_bits, member_bits;  // of a thread's number: the lowest choose its line, and the next its place in a team
};

struct Line {
    i64 number, whole;    // of this segment among all segments, and of its line among all lines
    i64 first_of_block;   // the least number among the segments that this block has now
    i64 start;            // where on its line the segment begins
    i64 first, step;      // its offset in the array, and that from one element to the next
    int count;            // its elements
    bool real;            // the last block may have spare teams, which still take part in every exchange
    int member, member_bits, column_bits;

    INLINE int members() const { return 1 << member_bits; }
    INLINE bool leads() const { return real && member == 0; }

    // The value of the member whose number differs from ours in one bit. All threads of a block call this together.
    template <class V> INLINE V exchange(V value, int bit) const {
        constexpr int WORDS = (sizeof(V) + 3) / 4;
        __shared__ u32 board[WORDS][THREADS];
        const int distance = 1 << (bit + column_bits);
        u32 words[WORDS] = {};
        std::memcpy(words, &value, sizeof value);
        if (distance < 32) {
            UNROLL for (int k = 0; k < WORDS; k++) words[k] = __shfl_xor_sync(0xffffffff, words[k], distance);
        } else {
            UNROLL for (int k = 0; k < WORDS; k++) board[k][threadIdx.x] = words[k];
            __syncthreads();
            UNROLL for (int k = 0; k < WORDS; k++) words[k] = board[k][threadIdx.x ^ distance];
            __syncthreads();
        }
        std::memcpy(&value, words, sizeof value);
        return value;
    }

    // Every member gets the same bits, since each joins the lower half with the upper one.
    template <class R> INLINE typename R::Total across_team(typename R::Total total) const {
        for (int bit = 0; bit < member_bits; bit++) {
            const auto other = exchange(total, bit);
            const bool upper = member >> bit & 1;
            total = R::join(upper ? other : total, upper ? total : other);
        }
        return total;
    }

    // Calls visit(k, offset, packs...) for this member's share, with a pack from position k on of each array.
    // `out` has only to be aligned as they are.
    template <class Visit, class... E> INLINE void walk(const S* out, Visit visit, const E*... arrays) const {
        constexpr int N = PACKED<S>;
        int done = 0;
        if (step == 1 && is_aligned<N>(out) && (is_aligned<N>(arrays) && ...)) {
            const int head = least<int>(-first & (N - 1), count), packs = (count - head) / N;
            ROLLED for (int k = member; k < head; k += members())
                visit(k, first + k, load<1>(arrays + first + k)...);
            const int turns = (packs - member + members() - 1) >> member_bits;
            _Pragma("unroll 4") for (int turn = 0; turn < turns; turn++) {
                const int k = head + (member + (turn << member_bits)) * N;
                visit(k, first + k, load<N>(arrays + first + k)...);
            }
            done = head + packs * N;
        }
        const int turns = (count - done - member + members() - 1) >> member_bits;
        _Pragma("unroll 4") for (int turn = 0; turn < turns; turn++) {
            const int k = done + member + (turn << member_bits);
            visit(k, first + k * step, load<1>(arrays + first + k * step)...);
        }
    }

    // The join of term(position, values...) over the segment.
    template <class R, class Term, class... E> INLINE typename R::Total fold(Term term, const E*... arrays) const {
        typename R::Total total = R::start();
        walk(nullptr, [&](int k, i64, auto pack, auto... more) {
            auto part = term(start + k, widen(pack.at[0]), widen(more.at[0])...);
            UNROLL for (int j = 1; j < int(sizeof pack / sizeof(S)); j++)
                part = R::join(part, term(start + k + j, widen(pack.at[j]), widen(more.at[j])...));
            total = R::join(total, part);
        }, arrays...);
        return across_team<R>(total);
    }

    // out = function(position, values...) over the segment.
    template <class Function, class... E> INLINE void map(S* out, Function function, const E*... arrays) const {
        walk(out, [&](int k, i64 offset, auto pack, auto... more) {
            UNROLL for (int j = 0; j < int(sizeof pack / sizeof(S)); j++)
                pack.at[j] = narrow(function(start + k + j, widen(pack.at[j]), widen(more.at[j])...));
            store(out + offset, pack);
        }, arrays...);
    }
};

template <class Visit> INLINE void each_line(const Lines& lines, Visit visit) {
    Line line;
    line.column_bits = lines.column_bits, line.member_bits = lines.member_bits, line.step = lines.inner.by;
    line.member = threadIdx.x >> line.column_bits & (line.members() - 1);
    const int teams = THREADS >> line.member_bits, column = threadIdx.x & ((1 << line.column_bits) - 1);
    const int team = threadIdx.x >> (line.column_bits + line.member_bits) << line.column_bits | column;
    for (i64 base = i64(blockIdx.x) * teams; base < lines.count; base += i64(gridDim.x) * teams) {
        line.first_of_block = base, line.real = base + team < lines.count;
        i64 slab = line.number = line.real ? base + team : 0;
        const i64 across = split(lines.inner, slab);
        line.start = split(lines.segments, slab) * lines.segment;
        line.whole = slab * line.step + across;
        line.first = (slab * lines.length + line.start) * line.step + across;
        line.count = line.real ? least(lines.segment, lines.length - line.start) : 0;
        visit(line);
    }
}

// A reduction of _formulas/folds.hpp, in the form that `fold` takes.
template <class R> struct Started : R {
    static INLINE typename R::Total start() { return R::START; }
};

// A Job holds a kernel's arguments. It can `summarise` a segment, `join` two summaries, and `finish` with the
// summary of a whole line. Short lines take one pass; lines.py leads longer ones through the stages.
enum Stage { FUSED, SUMMARISE, FINISH };

template <class Job> INLINE void run_lines(const Lines& lines, int stage, void* scratch, const Job& job) {
    using Total = typename Job::Total;
    static_assert(sizeof(Total) <= SUMMARY_BYTES);
    Total* summaries = static_cast<Total*>(scratch);
    each_line(lines, [&](const Line& line) {
        const Total total = stage == FINISH ? summaries[line.whole] : job.summarise(line);
        if (stage != SUMMARISE) job.finish(line, total);
        else if (line.leads()) summaries[line.number] = total;
    });
}

// Joins lines of summaries. Without `merged`, this is the last step of a job that REDUCES.
template <class Job> INLINE void merge_lines(const Lines& lines, void* merged, const void* parts, const Job& job) {
    using Total = typename Job::Total;
    each_line(lines, [&](const Line& line) {
        Total total = Job::start();
        for (int k = line.member; k < line.count; k += line.members())
            total = Job::join(total, static_cast<const Total*>(parts)[line.first + k * line.step]);
        total = line.across_team<Job>(total);
        if constexpr (Job::REDUCES)
            if (!merged) return job.finish(line, total);
        if (line.leads()) static_cast<Total*>(merged)[line.number] = total;
    });
}

#define LINE_KERNELS(name, ...) \
    KERNEL(name)(Lines lines, i64 stage, void* summaries, __VA_ARGS__ job) { \
        run_lines(lines, stage, summaries, job); \
    } \
    KERNEL(name##_merge)(Lines lines, void* merged, const void* parts, __VA_ARGS__ job) { \
        merge_lines(lines, merged, parts, job); \
    }

// The job of a plain reduction.
template <class R> struct Reduction {
    using Total = typename R::Total;
    static constexpr bool REDUCES = true;
    S* out;
    const S* x;

    static INLINE Total start() { return R::start(); }
    static INLINE Total join(Total a, Total b) { return R::join(a, b); }
    INLINE Total summarise(const Line& line) const {
        return line.fold<R>([](i64, W value) { return R::lift(value); }, x);
    }
    INLINE void finish(const Line& line, Total total) const {
        if (line.leads()) out[line.whole] = narrow(R::finish(total));
    }
};
