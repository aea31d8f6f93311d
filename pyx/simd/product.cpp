// One level of a product tree. Inner nodes keep a mantissa and an exponent apart, so no partial product
// overflows or underflows; only a final result can.
#include "jobs/product.h"
#include "lanes.hpp"

namespace {

constexpr int GROUP = 6;  // six float32 factors cannot leave the range of float64

// x as a mantissa in [1, 2) and an exponent. Zero, infinity and NaN stay as they are. Only factors of
// type T = double can be subnormal. Masks stand in for selects, which GCC would turn into branches.
template <class T> INLINE double normalize(double x, double& exponent) {
    using maths::bits, maths::reinterpret;
    constexpr uint64_t FIELD = uint64_t(0x7ff) << 52;
    const uint64_t tiny = maths::SINGLE<T> ? 0 : -uint64_t((bits(x) & FIELD) == 0);
    const uint64_t word = bits(x * reinterpret<double>(bits(1.0) + (tiny & uint64_t(60) << 52))), field = word & FIELD;
    const uint64_t ordinary = -uint64_t((field != 0) & (field != FIELD));
    const uint64_t shift = ordinary & ((field >> 52) - 1023 - (tiny & 60));
    exponent = reinterpret<double>(bits(maths::ROUNDER<double>) + shift) - maths::ROUNDER<double>;
    return reinterpret<double>(word ^ (ordinary & (field ^ bits(1.0))));
}

// A whole number held to [-1000, 1000].
INLINE double limited(double exponent) { return (std::abs(exponent + 1000) - std::abs(exponent - 1000)) / 2; }

// x * 2^exponent, for an x within 2^750 of 1.
template <class T> INLINE T rescale(double x, double exponent) {
    const double first = limited(exponent);
    if constexpr (maths::SINGLE<T>) return x * maths::power_of_two(first);
    else return x * maths::power_of_two(limited(exponent - first)) * maths::power_of_two(first);
}

template <class T> struct Filler {
    T values[TILE];
    constexpr Filler(T value) : values() {
        for (T& each : values) each = value;
    }
};
template <class T> constexpr Filler<T> ONES(1);
template <class T> constexpr Filler<T> ZEROS(0);

#define EACH_CHILD _Pragma("GCC unroll 6") for (int k = 0; k < GROUP; k++)
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// Apart from Group, whose pointers then stay in registers while the rows are written.
template <class T> struct Scratch {
    T spare[TILE], ragged[TILE];
};

// One group of children for each of `count` parents, as rows. Only a level's last row can be ragged.
template <class T> struct Group {
    T* rows[GROUP];
    T *ragged, *ragged_source = nullptr;
    i64 ragged_count = 0;

    // Children past the end read as `missing`; without it they are to be written, and go nowhere.
    INLINE Group(void* data, const Level& level, i64 group, i64 count, const T* missing, Scratch<T>& scratch)
        : ragged(scratch.ragged) {
        if (data && (group * GROUP + GROUP - 1) * level.spacing + count <= level.length) {
            EACH_CHILD rows[k] = static_cast<T*>(data) + (group * GROUP + k) * level.spacing;
            return;
        }
        EACH_CHILD {
            const i64 start = (group * GROUP + k) * level.spacing, present = data ? level.length - start : 0;
            rows[k] = present > 0 ? static_cast<T*>(data) + start : missing ? const_cast<T*>(missing) : scratch.spare;
            if (present <= 0 || present >= count) continue;
            ragged_source = rows[k], ragged_count = present, rows[k] = ragged;
            const T* from = ragged_source;
            T* to = ragged;
            if (missing) SIMD for (i64 j = 0; j < count; j++) to[j] = j < present ? from[j] : missing[j];
        }
    }
    INLINE void write_back() const {
        if (ragged_count) std::memcpy(ragged_source, ragged, ragged_count * sizeof(T));
    }
};

template <class T> struct Factors {
    Group<T> values;
    Group<double> exponents;

    INLINE Factors(const Level& level, i64 group, i64 count, Scratch<T>& first, Scratch<double>& second)
        : values(level.values, level, group, count, ONES<T>.values, first),
          exponents(maths::SINGLE<T> ? nullptr : level.exponents, level, group, count, ZEROS<double>.values, second) {}

    INLINE double get(int k, i64 j, double& exponent) const {
        exponent = 0;
        if constexpr (maths::SINGLE<T>) return values.rows[k][j];
        const double mantissa = normalize<T>(values.rows[k][j], exponent);
        exponent += exponents.rows[k][j];
        return mantissa;
    }
};

INLINE i64 groups_in(const Level& level) { return (level.length - 1) / (GROUP * level.spacing) + 1; }

// A group of narrow rows is one short run, read out of order, which the processor's prefetcher does not follow.
// So fetch the same run of the next slab, or in a long slab one a few groups on in the `direction` of travel.
template <class T> INLINE void fetch_ahead(const Level& level, i64 group, i64 count, int direction) {
    if (count != level.spacing) return;
    const i64 run = GROUP * count, start = group * run;
    const i64 ahead = level.length <= 8192 ? level.length : 4 * run * direction;
    const uintptr_t from = reinterpret_cast<uintptr_t>(level.values) + (start + ahead) * sizeof(T);
    for (i64 at = 0; at < least(run, level.length - start) * i64(sizeof(T)); at += 64)
        __builtin_prefetch(reinterpret_cast<const void*>(from + at));
}

// Until a group's results are known, their first three rows note the product up to the group's end: its
// mantissa, and its exponent in two parts. The last group may lack the room, and needs no note.
template <class T> INLINE T* note(const Level& results, i64 group) {
    return static_cast<T*>(results.values) + group * GROUP * results.spacing;
}

// Each parent becomes the product of its children. With `results`, notes are left there for spread.
template <class T>
INLINE void fold(i64 count, const Level* children, double* mantissas, double* exponents, const Level* results) {
    const i64 groups = groups_in(*children), row = children->spacing;
    SIMD for (i64 j = 0; j < count; j++) mantissas[j] = 1, exponents[j] = 0;
    for (i64 group = 0; group < groups; group++) {
        Scratch<T> values;
        Scratch<double> scales;
        const Factors<T> factors(*children, group, count, values, scales);
        fetch_ahead<T>(*children, group, count, 1);
        INDEPENDENT for (i64 j = 0; j < count; j++) {
            double product = 1, total = exponents[j], exponent;
            EACH_CHILD {
                product *= factors.get(k, j, exponent);
                if constexpr (!maths::SINGLE<T>) total += exponent;
            }
            mantissas[j] = normalize<T>(product * mantissas[j], exponent);
            exponents[j] = total + exponent;
        }
        if (!results || group == groups - 1) continue;
        T* noted = note<T>(*results, group);
        SIMD for (i64 j = 0; j < count; j++)
            noted[j] = mantissas[j], noted[row + j] = exponents[j], noted[2 * row + j] = exponents[j] - T(exponents[j]);
    }
}

// Each child's result becomes what lies outside its parent, times its siblings. The parents are used up.
template <class T, bool Leaves>
INLINE void spread_level(i64 count, const Level& children, double* mantissas, double* exponents, const Level& results) {
    for (i64 group = groups_in(children) - 1; group >= 0; group--) {
        Scratch<T> values[2];
        Scratch<double> scales[2];
        const Factors<T> factors(children, group, count, values[0], scales[0]);
        const Group<T> out(results.values, results, group, count, nullptr, values[1]);
        const Group<double> out_exponents(Leaves ? nullptr : results.exponents, results, group, count, nullptr,
                                          scales[1]);
        fetch_ahead<T>(results, group, count, -1);
        const T* earlier = group ? note<T>(results, group - 1) : ONES<T>.values;
        const T* high = group ? earlier + results.spacing : ZEROS<T>.values;
        const T* low = group ? high + results.spacing : high;
        INDEPENDENT for (i64 j = 0; j < count; j++) {
            double value[GROUP], exponent[GROUP], before[GROUP], later, running = earlier[j];
            const double outside = normalize<T>(mantissas[j], later);
            later += exponents[j];
            EACH_CHILD {
                value[k] = factors.get(k, j, exponent[k]);
                before[k] = running;
                running *= value[k];
                if constexpr (!maths::SINGLE<T>) later += exponent[k];
            }
            const double total = later + high[j] + low[j];
            running = outside;
            EACH_CHILD {
                const int at = GROUP - 1 - k;
                const double others = before[at] * running, scale = total - exponent[at];
                running *= value[at];
                out.rows[at][j] = Leaves ? rescale<T>(others, scale) : others;
                if constexpr (!Leaves) out_exponents.rows[at][j] = scale;
            }
            mantissas[j] = running, exponents[j] = later;
        }
        out.write_back(), out_exponents.write_back();
    }
}

template <class T>
void spread(i64 count, const Level* children, double* mantissas, double* exponents, const Level* results) {
    if (!results->exponents) spread_level<T, true>(count, *children, mantissas, exponents, *results);
    else if constexpr (!maths::SINGLE<T>) spread_level<T, false>(count, *children, mantissas, exponents, *results);
}

template <class T> void finish(i64 count, const double* mantissas, const double* exponents, T* out) {
    SIMD for (i64 j = 0; j < count; j++) out[j] = rescale<T>(mantissas[j], exponents[j]);
}

// The whole tree over one row while it is in the cache: its product or, given a `head`, its gradient.
template <class T> void whole_row(T* out, T* x, i64 length, const T* head) {
    constexpr int N = 16;
    const Level children = {x, nullptr, length, N}, results = {out, nullptr, length, N};
    double mantissas[N], exponents[N], outside[N], product = 1, total = 0;
    fold<T>(N, &children, mantissas, exponents, head ? &results : nullptr);
    for (int j = 0; j < N; j++) outside[j] = product, product *= mantissas[j], total += exponents[j];
    if (!head) return void(*out = rescale<T>(product, total));
    double scale;
    product = normalize<double>(*head, scale);
    for (int j = N - 1; j >= 0; j--) outside[j] *= product, product *= mantissas[j];
    SIMD for (int j = 0; j < N; j++) exponents[j] = total + scale - exponents[j];
    spread_level<T, true>(N, children, outside, exponents, results);
}

// The same for a few short rows, side by side.
template <class T> void transposed_rows(T* out, T* x, i64 count, i64 length, const T* head) {
    Transposed<T, SHORT> factors, gradient;
    const Level children = {factors.read(x, count, length), nullptr, length * STRIP_ROWS, STRIP_ROWS};
    const Level results = {gradient.values, nullptr, length * STRIP_ROWS, STRIP_ROWS};
    const i64 lanes = whole_vectors<T>(count);
    double mantissas[STRIP_ROWS], exponents[STRIP_ROWS];
    if (!head || length > GROUP) fold<T>(lanes, &children, mantissas, exponents, head ? &results : nullptr);
    if (!head) return finish(count, mantissas, exponents, out);
    SIMD for (i64 j = 0; j < lanes; j++) mantissas[j] = 1, exponents[j] = 0;
    SIMD for (i64 j = 0; j < count; j++) mantissas[j] = head[j];
    spread_level<T, true>(lanes, children, mantissas, exponents, results);
    gradient.write(out, count, length);
}

// A product whose head is zero gives zeros, also where a factor is infinite or NaN. `out` is (outer, n, inner).
template <class T> void clear_unused(T* out, const T* head, i64 outer, i64 n, i64 inner) {
    int any = 0;
    for (i64 j = 0; j < outer * inner; j++) any |= head[j] == 0;
    if (!any) return;
    for (i64 slab = 0; slab < outer; slab++, head += inner)
        for (i64 k = 0; k < n; k++, out += inner)
            for (i64 j = 0; j < inner; j++) out[j] = head[j] == 0 ? 0 : out[j];
}

template <class T> void whole_rows(const ProductRowsJob<T>* job, i64 begin, i64 end, int) {
    const i64 length = job->length;
    for (i64 row = begin; row < end; row += length < SHORT ? STRIP_ROWS : 1) {
        const T* head = job->head ? job->head + row : nullptr;
        T *out = job->out + row * (head ? length : 1), *x = job->x + row * length;
        const i64 count = length < SHORT ? least(STRIP_ROWS, end - row) : 1;
        if (length < SHORT) transposed_rows(out, x, count, length, head);
        else whole_row(out, x, length, head);
        if (head) clear_unused(out, head, count, length, 1);
    }
}

}  // namespace

PROVIDE_AS(LevelLoop, product_fold, Floats, fold<T>);
PROVIDE_AS(LevelLoop, product_spread, Floats, spread<T>);
PROVIDE_AS(RootLoop, product_finish, Floats, finish<T>);
PROVIDE_AS(ClearLoop, product_clear_unused, Floats, clear_unused<T>);
PROVIDE(product_rows, Floats, whole_rows<T>);
