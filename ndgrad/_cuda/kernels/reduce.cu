// Reductions and running sums.
#include "folds.hpp"
#include "lines.cuh"

// A wider type holds the squares of numbers near either end of the range.
template <class Wider> struct WideNorm : Started<Sum<Wider>> {
    static INLINE Wider lift(W x) { return Wider(x) * x; }
    static INLINE Wider finish(Wider total) { return std::sqrt(total); }
};

// float64 has no wider type, so very small and very large numbers are scaled and summed apart.
struct ScaledNorm {
    struct Total { double small, middling, large; };

    static INLINE Total start() { return {}; }
    static INLINE Total lift(double x) {
        const bool small = std::abs(x) < 0x1p-400, large = !(std::abs(x) < 0x1p400);
        const double scaled = x * (small ? 0x1p600 : large ? 0x1p-600 : 1), square = scaled * scaled;
        return {small ? square : 0, small || large ? 0 : square, large ? square : 0};
    }
    static INLINE Total join(Total a, Total b) {
        return {a.small + b.small, a.middling + b.middling, a.large + b.large};
    }
    static INLINE double finish(Total total) {
        const double rest = std::hypot(std::sqrt(total.small) * 0x1p-600, std::sqrt(total.middling));
        return std::hypot(std::sqrt(total.large) * 0x1p600, rest);
    }
};

using Norm = std::conditional_t<sizeof(S) == 8, ScaledNorm,
                                WideNorm<std::conditional_t<sizeof(S) == 4, double, float>>>;

// The first position of the extreme, with NaN counting as most extreme.
template <class R> struct Locate {
    static constexpr bool REDUCES = true;
    struct Total { W value; i64 at; };
    i64* out;
    const S* x;

    static INLINE Total start() { return {R::START, HIGHEST<i64>}; }
    static INLINE Total join(Total a, Total b) {
        const W best = R::join(a.value, b.value);
        const auto place = [=](Total each) {
            return each.value == best || each.value != each.value ? each.at : HIGHEST<i64>;
        };
        return {best, least(place(a), place(b))};
    }
    INLINE Total summarise(const Line& line) const {
        return line.fold<Locate>([](i64 at, W value) { return Total{value, at}; }, x);
    }
    INLINE void finish(const Line& line, Total total) const {
        if (line.leads()) out[line.whole] = total.at;
    }
};

// A reduction down aligned columns, a pack of them to each line.
template <class R> struct Columns {
    static constexpr bool REDUCES = true;
    static constexpr int N = PACKED<S>;
    struct Total { W at[N]; };
    S* out;
    const S* x;

    template <class Make> static INLINE Total each(Make make) {
        Total total;
        UNROLL for (int j = 0; j < N; j++) total.at[j] = make(j);
        return total;
    }
    static INLINE Total start() { return each([](int) { return R::START; }); }
    static INLINE Total join(Total a, Total b) { return each([&](int j) { return R::join(a.at[j], b.at[j]); }); }
    INLINE Total summarise(const Line& line) const {
        Total total = start();
        const int turns = (line.count - line.member + line.members() - 1) >> line.member_bits;
        _Pragma("unroll 4") for (int turn = 0; turn < turns; turn++) {
            const auto pack = load<N>(x + (line.first + (line.member + (turn << line.member_bits)) * line.step) * N);
            total = join(total, each([&](int j) { return widen(pack.at[j]); }));
        }
        return line.across_team<Columns>(total);
    }
    INLINE void finish(const Line& line, Total total) const {
        UNROLL for (int j = 0; j < N; j++)
            if (line.leads()) out[line.whole * N + j] = narrow(total.at[j]);
    }
};

#define PLAIN(name, ...) \
    LINE_KERNELS(name, Reduction<Started<__VA_ARGS__>>) LINE_KERNELS(name##_columns, Columns<__VA_ARGS__>)
PLAIN(sum, std::conditional_t<std::is_same_v<T, Bool>, Max<W>, Sum<W>>)  // a sum of bool is true if any element is
PLAIN(max, Max<W>)
PLAIN(min, Min<W>)
LINE_KERNELS(norm, Reduction<Norm>)
LINE_KERNELS(argmax, Locate<Max<W>>)
LINE_KERNELS(argmin, Locate<Min<W>>)

// Floats keep their running totals in float64, so that long ones do not drift.
using Running = std::conditional_t<std::is_integral_v<W>, W, double>;

// Without `out`, writes each segment's sum to `totals`. With it, `totals` is null or holds their running sums.
KERNEL(cumsum)(Lines lines, S* out, const S* x, Running* totals, i64 reverse) {
    constexpr int N = FEW;  // a segment is a whole number of turns, so no thread misses an exchange
    each_line(lines, [&](const Line& line) {
        const i64 step = reverse ? -line.step : line.step;
        const i64 first = line.first + (reverse ? lines.length - 1 - 2 * line.start : 0) * line.step;
        Running carried = out && line.start ? totals[line.number - line.step] : 0;
        for (int k = line.member * N; k < lines.segment; k += line.members() * N) {
            Running sums[N], total = 0, before = carried;
            UNROLL for (int j = 0; j < N; j++)
                sums[j] = total += k + j < line.count ? widen(x[first + (k + j) * step]) : 0;
            for (int bit = 0; bit < line.member_bits; bit++) {
                const Running other = line.exchange(total, bit);
                if (line.member >> bit & 1) before += other;
                total += other;
            }
            UNROLL for (int j = 0; j < N; j++)
                if (out && k + j < line.count) out[first + (k + j) * step] = narrow(Running(before + sums[j]));
            carried += total;
        }
        if (!out && line.leads()) totals[line.number] = carried;
    });
}
