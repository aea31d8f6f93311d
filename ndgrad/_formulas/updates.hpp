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

// The arrays of a step. The states are float32 beside a master copy, which is too, and beside float16 weights.
template <class Element, bool Master> struct Descent {
    using Real = std::conditional_t<!Master && std::is_same_v<Element, double>, double, float>;
    using Weight = typename Stored<Element>::type;
    using Widen = Convert<Real, Element>;
    using Narrow = Convert<Element, Real>;

    // A master copy that `follows` gives way to a weight that it does not round to, as after a write to the weight.
    // Only the first `States` states are touched.
    template <int States>
    static INLINE Weight step(Weight weight, Real& master, Weight grad, Real& first, Real& second,
                              const Rates<Real>& rates, bool follows) {
        Real start = Widen::of(weight);
        if constexpr (Master) start = follows & (Narrow::of(master) != weight) ? start : master;
        const Real moved = descended<States>(start, Widen::of(grad), first, second, rates);
        if constexpr (Master) master = moved;
        return Narrow::of(moved);
    }
};

// Mirrors _cpu/updates.pyx and _cuda/updates.py. Absent arrays are null.
struct DescentJob {
    i64 size;
    void *weight, *master, *first, *second;
    const void* grad;
    Rates<double> rates;
    i64 follows;
};
