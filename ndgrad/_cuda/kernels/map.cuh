// Elementwise kernels. layout.pyx fills in the jobs. A thread reads before it writes, so `out` may be an input.
#pragma once
#include "view.cuh"

template <class Out> constexpr int MAPPED = PACKED<Out> < PACKED<S> ? PACKED<Out> : PACKED<S>;

// A function of elements, as one of packs.
template <class Function> struct Packwise {
    template <int N, int Inputs> INLINE auto operator()(const Pack<S, N> (&x)[Inputs]) const {
        const auto of = [&](int k) {
            if constexpr (Inputs == 1) return Function::of(x[0].at[k]);
            else if constexpr (Inputs == 2) return Function::of(x[0].at[k], x[1].at[k]);
            else if constexpr (Inputs == 3) return Function::of(x[0].at[k], x[1].at[k], x[2].at[k]);
            else if constexpr (Inputs == 4) return Function::of(x[0].at[k], x[1].at[k], x[2].at[k], x[3].at[k]);
            else return Function::of(x[0].at[k], x[1].at[k], x[2].at[k], x[3].at[k], x[4].at[k]);
        };
        Pack<decltype(of(0)), N> y;
        UNROLL for (int k = 0; k < N; k++) y.at[k] = of(k);
        return y;
    }
};

template <int Inputs> struct Flat : FlatJob<Inputs> {
    INLINE i64 packs(int length) const { return this->size / length; }
    template <int N> INLINE Pack<S, N> read(int input, i64 at) const {
        const S* in = static_cast<const S*>(this->operands[1 + input]);
        return this->constants >> input & 1 ? repeated<S, N>(in) : load<N>(in + at);
    }
    template <class Out> INLINE Out* target(i64 at) const { return static_cast<Out*>(this->operands[0]) + at; }
};

template <int Inputs> struct Strided : StridedJob<Inputs> {
    INLINE i64 packs(int length) const { return this->packable ? this->size / length : 0; }
    template <int N> INLINE Pack<S, N> read(int input, i64 at) const {
        return read_pack<S, N>(this->operands[1 + input], at);
    }
    template <class Out> INLINE Out* target(i64 at) const { return find<Out>(this->operands[0], at); }
};

template <class Out, int N, template <int> class Job, int Inputs, class Function>
INLINE void map_pack(const Job<Inputs>& job, i64 at, Function function) {
    Pack<S, N> x[Inputs];
    UNROLL for (int input = 0; input < Inputs; input++) x[input] = job.template read<N>(input, at);
    store(job.template target<Out>(at), function(x));
}

template <class Out, class Job, class Function> INLINE void map(const Job& job, Function function) {
    constexpr int N = MAPPED<Out>;
    const i64 packs = job.packs(N);
    ROLLED EACH_THREAD(pack, packs) map_pack<Out, N>(job, pack * N, function);
    ROLLED EACH_THREAD(rest, job.size - packs * N) map_pack<Out, 1>(job, packs * N + rest, function);
}
