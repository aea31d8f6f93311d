// One level of a product tree. Inner nodes keep a mantissa and an exponent apart, so no partial product
// overflows or underflows; only a final result can.
#include <cfenv>

#include "independent.hpp"
#include "jobs/product.h"
#include "lanes.hpp"

namespace {

constexpr int GROUP = 6;  // six float32 factors cannot leave the range of float64
constexpr i64 STRETCH = 16;  // groups of ordinary factors seldom do
constexpr i64 PLAIN_ROW = 640;  // nor does a whole row of this many
constexpr int ROW_LANES = 16;  // the parents of a whole row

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

// Multiplies each parent by groups [begin, end) of its children. With `results`, notes are left there for spread.
template <class T>
INLINE void fold_groups(i64 count, const Level* children, i64 begin, i64 end, double* mantissas, double* exponents,
                        const Level* results) {
    const i64 groups = groups_in(*children), row = children->spacing;
    for (i64 group = begin; group < end; group++) {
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

// One instruction, where the vectoriser would load twice as many floats and then take them apart.
template <class T, int... I> INLINE Vector<double> widened(const T* from, std::integer_sequence<int, I...>) {
    return Vector<double>{from[I]...};
}

// The multiplications of fold_groups in the same order, on leaves as they are. So unless one of them overflows or
// underflows, the digits are the same. As a call, it has ended by the time that the processor's flags are read.
template <class T, int Count>
NOINLINE void multiply_plainly(i64 count, const Level& leaves, i64 begin, i64 end, const double* mantissas,
                               double* __restrict products) {
    count = Count ? Count : count;
    const i64 row = Count ? Count : leaves.spacing;
    SIMD for (i64 j = 0; j < count; j++) products[j] = mantissas[j];
    for (i64 start = begin * GROUP * row; start < end * GROUP * row; start += GROUP * row) {
        const T* x = static_cast<const T*>(leaves.values) + start;
        const i64 left = leaves.length - start;
        if ((GROUP - 1) * row + count <= left) {
            i64 j = 0;
            for (; j + LANES<double> <= count; j += LANES<double>) {
                Vector<double> product = lines::splat(1.0);
                EACH_CHILD product *= widened(x + k * row + j, LanesOf<Vector<double>>{});
                store(products + j, load(products + j) * product);
            }
            for (; j < count; j++) {
                double product = 1;
                EACH_CHILD product *= x[k * row + j];
                products[j] *= product;
            }
            continue;
        }
        double last[Count ? Count : TILE];
        i64 at = 0;
        SIMD for (i64 j = 0; j < count; j++) last[j] = 1;
        for (; at + count <= left; at += row) SIMD for (i64 j = 0; j < count; j++) last[j] *= x[at + j];
        for (i64 j = 0; j < least(count, left - at); j++) last[j] *= x[at + j];
        SIMD for (i64 j = 0; j < count; j++) products[j] *= last[j];
    }
}

// Whether a result on this thread has overflowed or underflowed since the last call.
INLINE bool left_the_range() {
    const int raised = std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW);
    if (raised) std::feclearexcept(raised);
    return raised;
}

// Each parent becomes the product of its children. Without `results`, stretches of leaves are first tried plainly.
template <class T>
INLINE void fold(i64 count, const Level* children, double* mantissas, double* exponents, const Level* results) {
    const i64 groups = groups_in(*children);
    SIMD for (i64 j = 0; j < count; j++) mantissas[j] = 1, exponents[j] = 0;
    if (results || children->exponents)
        return fold_groups<T>(count, children, 0, groups, mantissas, exponents, results);
    const bool is_row = count == ROW_LANES && children->spacing == ROW_LANES;
    const auto multiply = is_row ? multiply_plainly<T, ROW_LANES> : multiply_plainly<T, 0>;
    for (i64 begin = 0; begin < groups; begin += STRETCH) {
        const i64 end = least(begin + STRETCH, groups);
        double products[TILE];
        multiply(count, *children, begin, end, mantissas, products);
        if (left_the_range()) {
            fold_groups<T>(count, children, begin, end, mantissas, exponents, nullptr);
            continue;
        }
        INDEPENDENT for (i64 j = 0; j < count; j++) {
            double exponent;
            mantissas[j] = normalize<double>(products[j], exponent), exponents[j] += exponent;
        }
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

template <class Join> INLINE double joined_by_halves(double* lanes, Join join) {
    UNROLL for (int half = ROW_LANES / 2; half; half /= 2)
        for (int j = 0; j < half; j++) lanes[j] = join(lanes[j], lanes[half + j]);
    return lanes[0];
}
constexpr auto times = [](double a, double b) LAMBDA { return a * b; };

template <class T> NOINLINE void multiply_rows_plainly(double* products, T* x, i64 count, i64 length) {
    for (i64 row = 0; row < count; row++) {
        const Level leaves = {x + row * length, nullptr, length, ROW_LANES};
        double lanes[ROW_LANES];
        multiply_plainly<T, ROW_LANES>(ROW_LANES, leaves, 0, groups_in(leaves), ONES<double>.values, lanes);
        products[row] = joined_by_halves(lanes, times);
    }
}

// The products of a few rows. They are rounded together, since an underflow there would make the next row start again.
template <class T> void row_products(T* out, T* x, i64 count, i64 length) {
    double products[STRIP_ROWS], totals[STRIP_ROWS], mantissas[ROW_LANES], exponents[ROW_LANES];
    if (length <= PLAIN_ROW) {
        left_the_range();
        multiply_rows_plainly(products, x, count, length);
        if (!left_the_range()) return finish(count, products, ZEROS<double>.values, out);
    }
    for (i64 row = 0; row < count; row++) {
        const Level children = {x + row * length, nullptr, length, ROW_LANES};
        fold<T>(ROW_LANES, &children, mantissas, exponents, nullptr);
        products[row] = joined_by_halves(mantissas, times), totals[row] = joined_by_halves(exponents, lines::plus);
    }
    finish(count, products, totals, out);
}

// The whole tree over one row while it is in the cache, for its gradient.
template <class T> void row_gradient(T* out, T* x, i64 length, const T* head) {
    constexpr int N = ROW_LANES;
    const Level children = {x, nullptr, length, N}, results = {out, nullptr, length, N};
    double mantissas[N], exponents[N], outside[N], product = 1, total = 0;
    fold<T>(N, &children, mantissas, exponents, &results);
    for (int j = 0; j < N; j++) outside[j] = product, product *= mantissas[j], total += exponents[j];
    double scale;
    product = normalize<double>(*head, scale);
    for (int j = N - 1; j >= 0; j--) outside[j] *= product, product *= mantissas[j];
    SIMD for (int j = 0; j < N; j++) exponents[j] = total + scale - exponents[j];
    spread_level<T, true>(N, children, outside, exponents, results);
}

// A few short rows, side by side: their products or, given a `head`, their gradient.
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
    const i64 together = length < SHORT || !job->head ? STRIP_ROWS : 1;
    for (i64 row = begin; row < end; row += together) {
        const T* head = job->head ? job->head + row : nullptr;
        T *out = job->out + row * (head ? length : 1), *x = job->x + row * length;
        const i64 count = least(together, end - row);
        if (length < SHORT) transposed_rows(out, x, count, length, head);
        else if (head) row_gradient(out, x, length, head);
        else row_products(out, x, count, length);
        if (head) clear_unused(out, head, count, length, 1);
    }
}

}  // namespace

PROVIDE_AS(LevelLoop, product_fold, Floats, fold<T>);
PROVIDE_AS(LevelLoop, product_spread, Floats, spread<T>);
PROVIDE_AS(RootLoop, product_finish, Floats, finish<T>);
PROVIDE_AS(ClearLoop, product_clear_unused, Floats, clear_unused<T>);
PROVIDE(product_rows, Floats, whole_rows<T>);
