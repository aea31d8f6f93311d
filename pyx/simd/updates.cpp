// The fused optimizer steps. A unit is a run of elements.
#include "updates.hpp"

#include "common.hpp"

namespace {

constexpr i64 UNIT = 4096;  // as in _cpu/updates.pyx

template <class T, bool Master, int States> void descend_run(const DescentJob& job, i64 begin, i64 end) {
    using Step = Descent<T, Master>;
    using Real = typename Step::Real;
    const auto rates = rounded<Real>(job.rates);
    const bool follows = job.follows;
    const auto weight = static_cast<typename Step::Weight*>(job.weight);
    const auto grad = static_cast<const typename Step::Weight*>(job.grad);
    const auto unused = static_cast<Real*>(job.weight);
    const auto master = Master ? static_cast<Real*>(job.master) : unused;
    const auto first = States > 0 ? static_cast<Real*>(job.first) : unused;
    const auto second = States > 1 ? static_cast<Real*>(job.second) : unused;
    SIMD for (i64 at = begin; at < end; at++)
        weight[at] =
            Step::template step<States>(weight[at], master[at], grad[at], first[at], second[at], rates, follows);
}

template <class T, bool Master> void descend_by_rule(const DescentJob& job, i64 begin, i64 end) {
    if (job.second) descend_run<T, Master, 2>(job, begin, end);
    else if (job.first) descend_run<T, Master, 1>(job, begin, end);
    else descend_run<T, Master, 0>(job, begin, end);
}

// Unit by unit, so that which elements fall in a loop's scalar tail does not depend on the threads.
template <class T> void descend(const DescentJob* job, i64 begin, i64 end, int) {
    for (i64 unit = begin; unit < end; unit++) {
        const auto run = job->master ? descend_by_rule<T, true> : descend_by_rule<T, false>;
        run(*job, unit * UNIT, least((unit + 1) * UNIT, job->size));
    }
}

using Weights = TypeList<float, double, Half>;

}  // namespace

PROVIDE(descend, Weights, descend<T>);
