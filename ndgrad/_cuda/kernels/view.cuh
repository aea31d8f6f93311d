// Broadcast and strided operands, addressed by the flat position in the result. launch.pxd mirrors the structs.
#pragma once
#include "common.cuh"

constexpr int NEAR_AXES = 4;
enum Layout { LITERAL, DENSE, STRIDED };  // DENSE is also aligned for any pack

struct Axis {
    Divider length;
    i64 stride;
};

struct View {
    char* data;  // or the bits of a LITERAL
    i64 layout, rank;
    const Axis* far;       // the axes from the last one back, if they do not fit in `near`
    Axis near[NEAR_AXES];

    // In elements. `column` gets the position on the last axis.
    INLINE i64 offset(i64 at, i64& column) const {
        const Axis* axes = rank > NEAR_AXES ? far : near;
        column = rank == 1 ? at : near[0].length.split(at);
        i64 total = column * near[0].stride;
        for (int axis = 1; axis < int(rank); axis++)
            total += (axis + 1 == int(rank) ? at : axes[axis].length.split(at)) * axes[axis].stride;
        return total;
    }
    template <class E> INLINE E* find(i64 at) const {
        i64 column;
        return reinterpret_cast<E*>(data) + offset(at, column);
    }
    // The address of element `at`, if the next N lie on one row; else null.
    template <class E, int N> INLINE E* find_run(i64 at) const {
        i64 column;
        E* first = reinterpret_cast<E*>(data) + offset(at, column);
        return column + N <= near[0].length.by ? first : nullptr;
    }
};

template <class E, int N> INLINE Pack<E, N> repeated(E value) {
    Pack<E, N> pack;
    UNROLL for (int k = 0; k < N; k++) pack.at[k] = value;
    return pack;
}

// These two are out of line because a module has dozens of kernels. Past `count`, a pack repeats its last element.
template <class E, int N> OUTLINE Pack<E, N> read_strided(const View& view, i64 at, int count) {
    const E* run = view.find_run<E, N>(at);
    const i64 step = view.near[0].stride;
    if (run && step == 0) return repeated<E, N>(*run);
    if (run && step == 1 && is_aligned<N>(run)) return load<N>(run);
    Pack<E, N> pack;
    if (run) UNROLL for (int k = 0; k < N; k++) pack.at[k] = run[k * step];
    else UNROLL for (int k = 0; k < N; k++) pack.at[k] = *view.find<E>(at + least(k, count - 1));
    return pack;
}

template <class E, int N> OUTLINE void write_strided(const View& view, i64 at, int count, Pack<E, N> pack) {
    E* run = view.find_run<E, N>(at);
    const i64 step = view.near[0].stride;
    if (run && step == 1 && is_aligned<N>(run)) return store(run, pack);
    UNROLL for (int k = 0; k < N; k++)
        if (k < count) *(run ? run + k * step : view.find<E>(at + k)) = pack.at[k];
}

template <class E, int N> INLINE Pack<E, N> read(const View& view, i64 at, int count) {
    if (view.layout == DENSE && count == N) return load<N>(reinterpret_cast<const E*>(view.data) + at);
    if (view.layout == LITERAL) return repeated<E, N>(maths::reinterpret<E>(view.data));
    return read_strided<E, N>(view, at, count);
}

template <int Inputs> struct Map {
    i64 size;
    View out, in[Inputs];
};

// out = function(in...). A thread reads its elements before it writes them, so `out` may be an input.
template <class Out, int Inputs, class Function> INLINE void map(const Map<Inputs>& job, Function function) {
    constexpr int N = PACKED<Out> < PACKED<S> ? PACKED<Out> : PACKED<S>;
    EACH_THREAD(pack, (job.size + N - 1) / N) {
        const i64 at = pack * N;
        const int count = least<i64>(N, job.size - at);
        Pack<S, N> in[Inputs];
        Pack<Out, N> out;
        UNROLL for (int input = 0; input < Inputs; input++) in[input] = read<S, N>(job.in[input], at, count);
        UNROLL for (int k = 0; k < N; k++) {
            if constexpr (Inputs == 1) out.at[k] = function(in[0].at[k]);
            else if constexpr (Inputs == 2) out.at[k] = function(in[0].at[k], in[1].at[k]);
            else out.at[k] = function(in[0].at[k], in[1].at[k], in[2].at[k]);
        }
        if (job.out.layout == DENSE && count == N) store(reinterpret_cast<Out*>(job.out.data) + at, out);
        else write_strided(job.out, at, count, out);
    }
}
