// The formulas. formulas.py defines ROWS, which lists those of this module, and their ARITIES.
#include "map.cuh"
#include "formulas.cuh"

template <class Formula, class Computed> struct Applied {
    template <class... E> static INLINE S value(E... x) {
        return narrow(Formula::template of<Computed>(Convert<Computed, T>::of(x)...));
    }
    template <class... E> static OUTLINE S called(E... x) { return value(x...); }

    // A pack of bytes would otherwise hold sixteen copies of a float64 function.
    template <class... E> static INLINE S of(E... x) {
        if constexpr (std::is_same_v<Computed, W>) return value(x...);
        else return called(x...);
    }
};

#define FLAT(number, name, Formula, Computed, arity) \
    KERNEL(name)(Flat<arity> job) { map<S>(job, Packwise<Applied<Formula, Computed>>{}); }
ROWS(FLAT)

// Finding strided elements is most of the code, so all formulas share it. Every thread takes the same case.
struct Chosen {
    int formula;

    template <int N, int Inputs> INLINE Pack<S, N> operator()(const Pack<S, N> (&x)[Inputs]) const {
#define CASE(number, name, Formula, Computed, arity) \
    case number: \
        if constexpr (arity == Inputs) return Packwise<Applied<Formula, Computed>>{}(x); \
        break;
        switch (formula) { ROWS(CASE) }
        return x[0];
    }
};

#define STRIDED(arity) KERNEL(strided_##arity)(IN_PLACE Strided<arity> job) { map<S>(job, Chosen{int(job.formula)}); }
ARITIES(STRIDED)
