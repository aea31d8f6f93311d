// The fused optimizer steps.
#include "common.cuh"
#include "updates.hpp"

template <bool Master, int States, int N> INLINE void descend_pack(const DescentJob& job, i64 at) {
    using Step = Descent<T, Master>;
    using State = typename Step::Real;
    const auto rates = rounded<State>(job.rates);
    Pack<S, N> grad = load<N>(static_cast<const S*>(job.grad) + at), weight = load<N>(static_cast<S*>(job.weight) + at);
    Pack<State, N> master{}, first{}, second{};
    if constexpr (Master) master = load<N>(static_cast<State*>(job.master) + at);
    if constexpr (States > 0) first = load<N>(static_cast<State*>(job.first) + at);
    if constexpr (States > 1) second = load<N>(static_cast<State*>(job.second) + at);
    UNROLL for (int k = 0; k < N; k++)
        weight.at[k] = Step::template step<States>(weight.at[k], master.at[k], grad.at[k], first.at[k], second.at[k],
                                                   rates, job.follows);
    store(static_cast<S*>(job.weight) + at, weight);
    if constexpr (Master) store(static_cast<State*>(job.master) + at, master);
    if constexpr (States > 0) store(static_cast<State*>(job.first) + at, first);
    if constexpr (States > 1) store(static_cast<State*>(job.second) + at, second);
}

// A pack of the widest array is 16 bytes. A view may start anywhere, and then goes element by element.
template <bool Master, int States> INLINE void descend(const DescentJob& job) {
    constexpr int N = (Master || States > 0) && PACKED<float> < PACKED<S> ? PACKED<float> : PACKED<S>;
    const u64 addresses = u64(job.weight) | u64(job.master) | u64(job.first) | u64(job.second) | u64(job.grad);
    const i64 packs = addresses % 16 ? 0 : job.size / N;
    ROLLED EACH_THREAD(pack, packs) descend_pack<Master, States, N>(job, pack * N);
    ROLLED EACH_THREAD(rest, job.size - packs * N) descend_pack<Master, States, 1>(job, packs * N + rest);
}

#define RULE(name, States) \
    KERNEL(name)(DescentJob job) { descend<false, States>(job); } \
    KERNEL(master_##name)(DescentJob job) { descend<true, States>(job); }
RULE(sgd, 0)
RULE(momentum, 1)
RULE(adam, 2)
