// The exponential of softmax and attention.
#pragma once
#include "lines.hpp"

namespace lines {

// Taking the terms in pairs halves the chain of dependent operations, which is what limits short rows.
template <int Power, class T> INLINE Vector<T> exp_series(Vector<T> r) {
    constexpr T coefficient = T(1 / maths::factorial(Power));
    const Vector<T> pair = coefficient + r * T(1 / maths::factorial(Power + 1));
    if constexpr (Power == (maths::SINGLE<T> ? 6 : 12)) return pair;
    else return pair + r * r * exp_series<Power + 2, T>(r);
}

// e^x for x <= 0, with zero in place of the subnormals, which are slow.
template <class T> INLINE Vector<T> exp_negative(Vector<T> x) {
    using namespace maths;
    const Vector<T> biased = x * T(1 / LN2) + BIASED<T>, k = biased - BIASED<T>;
    const Vector<T> r = (x - k * T(LN2_HIGH)) - k * T(LN2_LOW);
    const Vector<T> power = Vector<T>(Mask<T>(biased) << FRACTION_BITS<T>);
    return x < T(SINGLE<T> ? -87 : -708) ? Vector<T>{} : exp_series<0, T>(r) * power;
}

}  // namespace lines
