// Softmax, its logarithm and their gradients. A line is read from memory once, and again from the cache.
#include "folds.hpp"
#include "lines.cuh"

// The size of the scale, held to the range of W.
INLINE W steepness(double scale) {
    return maths::clamp<double>(std::abs(scale), std::numeric_limits<W>::min(), std::numeric_limits<W>::max());
}

struct Softmax {
    static constexpr bool REDUCES = false;
    struct Total { W peak, sum, steepness; };  // the sum is of e^((logit - peak) * steepness)
    S* out;
    const S* x;
    double scale;
    i64 log;

    // A finite peak lets a segment hold nothing but -inf.
    static INLINE Total start() { return {std::numeric_limits<W>::lowest(), 0, 0}; }
    static INLINE Total join(Total a, Total b) {
        const W peak = most(a.peak, b.peak), steepness = most(a.steepness, b.steepness);
        const auto share = [=](Total each) {
            return each.sum == 0 ? 0 : each.sum * std::exp((each.peak - peak) * steepness);
        };
        return {peak, share(a) + share(b), steepness};
    }
    INLINE Total summarise(const Line& line) const {
        const W sign = scale < 0 ? -1 : 1, steep = steepness(scale);
        const W peak = most(start().peak, line.fold<Started<Max<W>>>([=](i64, W value) { return value * sign; }, x));
        const auto term = [=](i64, W value) { return std::exp((value * sign - peak) * steep); };
        return {peak, line.fold<Started<Sum<W>>>(term, x), steep};
    }
    INLINE void finish(const Line& line, Total total) const {
        const bool logarithm = log;
        const W sign = scale < 0 ? -1 : 1, finisher = logarithm ? -std::log(total.sum) : 1 / total.sum;
        line.map(out, [=](i64, W value) {
            const W shifted = (value * sign - total.peak) * total.steepness;
            return logarithm ? shifted + finisher : std::exp(shifted) * finisher;
        }, x);
    }
};

struct SoftmaxGrad {
    static constexpr bool REDUCES = false;
    struct Total { W sum; bool used; };  // a line whose head is all zeros gets zeros, even if it is NaN
    S* out;
    const S *head, *y;
    double scale;
    i64 log;

    static INLINE Total start() { return {0, false}; }
    static INLINE Total join(Total a, Total b) { return {a.sum + b.sum, a.used || b.used}; }
    INLINE Total summarise(const Line& line) const {
        const bool logarithm = log;
        return line.fold<SoftmaxGrad>([=](i64, W g, W result) {
            return Total{logarithm ? g : g * result, g != 0};
        }, head, y);
    }
    INLINE void finish(const Line& line, Total total) const {
        const bool logarithm = log;
        const W factor = scale < 0 ? -steepness(scale) : steepness(scale);
        line.map(out, [=](i64, W g, W result) {
            return total.used ? (logarithm ? g - std::exp(result) * total.sum : result * (g - total.sum)) * factor : 0;
        }, head, y);
    }
};

LINE_KERNELS(softmax, Softmax)
LINE_KERNELS(softmax_grad, SoftmaxGrad)
