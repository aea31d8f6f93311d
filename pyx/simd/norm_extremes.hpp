// The slow and careful normalisation, for the rare line or channel that the vector loops of norm.cpp get wrong:
// its squares overflow or underflow, or it holds an infinity or a NaN.
#pragma once
#include "common.hpp"
#include "layers.hpp"
#include "maths.hpp"

namespace extremes {

// Whether a deviation, or its inverse, leaves room for its square times a gradient. NaN does not.
template <class T> INLINE bool is_ordinary(T deviation) {
    constexpr T MOST = T(maths::SINGLE<T> ? 0x1p32 : 0x1p300);
    return (deviation > 1 / MOST) & (deviation < MOST);
}

template <class T> INLINE bool is_finite(T x) { return std::abs(x) < maths::INF<T>; }

// The elements that share statistics: `runs` runs of `length`, which start `stride` apart.
struct Group {
    i64 first, runs, length, stride;

    double count() const { return double(runs) * length; }
    template <class Visit> void each(Visit visit) const {
        for (i64 run = 0; run < runs; run++)
            for (i64 at = 0; at < length; at++) visit(first + run * stride + at, run);
    }
    template <class Term> double mean(Term term) const {
        double total = 0;
        each([&](i64 at, i64 run) { total += term(at, run); });
        return total / count();
    }
};

// The statistics of `x * scale`, where `scale` is a power of two that brings the group near 1.
struct Statistics {
    double scale, centre, rest, variance, deviation;

    double normalized(double x) const { return (x * scale - centre - rest) / deviation; }
};

template <class T> NOINLINE Statistics measure(const T* x, Group group, double eps) {
    double peak = std::sqrt(eps);
    group.each([&](i64 at, i64) { peak = std::abs(x[at]) > peak ? std::abs(x[at]) : peak; });
    const double scale = std::ldexp(1.0, -maths::clamp(std::ilogb(peak), -1000, 1000));
    const double centre = group.mean([=](i64 at, i64) { return x[at] * scale; });
    const double rest = group.mean([=](i64 at, i64) { return x[at] * scale - centre; });
    const double variance = group.mean([=](i64 at, i64) {
        const double distance = x[at] * scale - centre - rest;
        return distance * distance;
    });
    return {scale, centre, rest, variance, std::hypot(std::sqrt(variance), std::sqrt(eps) * scale)};
}

// Writes the gradient of a group whose statistics are its `own`, or else constants. `gamma(run)` is a run's factor.
// Calls `add(run, gamma's term, beta's term)` for each element.
template <class T, class Gamma, class Add>
NOINLINE void differentiate(T* out, const T* head, const T* x, Group group, Statistics found, bool own, Gamma gamma,
                            Add add) {
    const auto weighted = [=](i64 at, i64 run) { return times_slope<double>(head[at], gamma(run)); };
    const auto moment = [=](i64 at, i64 run) { return times_slope(weighted(at, run), found.normalized(x[at])); };
    const double mean = own ? group.mean(weighted) : 0, slope = own ? group.mean(moment) : 0;
    group.each([&](i64 at, i64 run) {
        const double unit = found.normalized(x[at]), centred = weighted(at, run) - mean - times_slope(slope, unit);
        out[at] = times_slope(centred, 1 / found.deviation) * found.scale;
        add(run, times_slope<double>(head[at], unit), head[at]);
    });
}

}  // namespace extremes
