// One element's step of SGD, of SGD with momentum, and of Adam.
#pragma once
#include "convert.hpp"

// The number of states picks the rule: none is SGD, one is momentum, which `beta1` holds, and two are Adam.
template <class Real> struct Rates { Real lr, wd, rescale, clip, beta1, beta2, epsilon; };

template <class Real> INLINE Rates<Real> rounded(const Rates<double>& r) {
    const Real clip = r.clip < 0 ? std::numeric_limits<Real>::infinity() : Real(r.clip);
    return {Real(r.lr), Real(r.wd), Real(r.rescale), clip, Real(r.beta1), Real(r.beta2), Real(r.epsilon)};
}

// NaN passes through.
template <class Real> INLINE Real clipped(Real x, Real bound) { return most(least(x, bound), -bound); }

// The state of an idle weight decays to a subnormal number and stays there, where each step takes a hundred cycles.
template <class Real> INLINE Real flushed(Real x) { return std::abs(x) < std::numeric_limits<Real>::min() ? 0 : x; }

template <int States, class Real>
INLINE Real descended(Real weight, Real grad, Real& first, Real& second, const Rates<Real>& r) {
    if constexpr (States == 2) {
        const Real slope = clipped(grad * r.rescale + r.wd * weight, r.clip);
        first = flushed(r.beta1 * first + (1 - r.beta1) * slope);
        second = flushed(r.beta2 * second + (1 - r.beta2) * slope * slope);
        return weight - r.lr * first / (std::sqrt(second) + r.epsilon);
    } else {
        const Real change = r.lr * (clipped(grad * r.rescale, r.clip) + r.wd * weight);
        if constexpr (States == 0) return weight - change;
        first = flushed(r.beta1 * first - change);
        return weight + first;
    }
}

// The arrays of a step. With a master copy, that and the states are float32, and the weight is only written.
template <class Element, bool Master> struct Descent {
    using Kept = std::conditional_t<Master, float, Element>;
    using Real = std::conditional_t<std::is_same_v<Kept, double>, double, float>;
    using Weight = typename Stored<Element>::type;
    using State = typename Stored<Kept>::type;

    // `exact` is the master copy, or else the weight itself. Only the first `States` states are touched.
    template <int States>
    static INLINE Weight step(State& exact, Weight grad, State& first, State& second, const Rates<Real>& rates) {
        using Widen = Convert<Real, Kept>;
        using Narrow = Convert<Kept, Real>;
        Real a = 0, b = 0;
        if constexpr (States > 0) a = Widen::of(first);
        if constexpr (States > 1) b = Widen::of(second);
        const Real moved = descended<States>(Widen::of(exact), Convert<Real, Element>::of(grad), a, b, rates);
        if constexpr (States > 0) first = Narrow::of(a);
        if constexpr (States > 1) second = Narrow::of(b);
        exact = Narrow::of(moved);
        return Convert<Element, Real>::of(moved);
    }
};

// Mirrors _cpu/updates.pyx and _cuda/updates.py. Absent arrays are null.
struct DescentJob {
    i64 size;
    void *weight, *master, *first, *second;
    const void* grad;
    Rates<double> rates;
};
