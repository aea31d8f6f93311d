// The links of a generated chain. chain.py writes the calls.
#pragma once
#include "common.cuh"
#include "formulas.cuh"

template <class E> using Kept = typename Stored<E>::type;

template <class To, class From> INLINE Kept<To> converted(Kept<From> x) {
    if constexpr (std::is_same_v<To, From>) return x;
    else return Convert<To, From>::of(x);
}

// The compiler cannot know that `zero` is 0, so it cannot fuse the next step's addition with this one's product.
// Each step then rounds as its own kernel does.
template <class Formula, class Computed, class In, class Out, class... X> INLINE Kept<Out> applied(u64 zero, X... x) {
    using Bits = typename Raw<sizeof(Kept<Out>)>::type;
    const Kept<Out> y = Convert<Out, Computed>::of(Formula::template of<Computed>(Convert<Computed, In>::of(x)...));
    return maths::reinterpret<Kept<Out>>(Bits(maths::reinterpret<Bits>(y) ^ Bits(zero)));
}
