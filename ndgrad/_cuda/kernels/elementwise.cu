// The formulas. formulas.py appends a MAP line for each one that this dtype has.
#include "scalar.hpp"
#include "view.cuh"

#define FORMULA(name, Types, parameters, ...) \
    struct name##_of_##Types { \
        template <class T> static INLINE T of parameters { return __VA_ARGS__; } \
    };
#define UNARY(name, Types, ...) FORMULA(name, Types, (T a), __VA_ARGS__)
#define BINARY(name, Types, ...) FORMULA(name, Types, (T a, T b), __VA_ARGS__)
#define TERNARY(name, Types, ...) FORMULA(name, Types, (T a, T b, T c), __VA_ARGS__)

#include "formulas.hpp"

template <class Formula, class Computed> struct Applied {
    template <class... E> static INLINE S of(E... x) {
        return narrow(Formula::template of<Computed>(Convert<Computed, T>::of(x)...));
    }
    template <class... E> static OUTLINE S called(E... x) { return of(x...); }

    // A pack of bytes would otherwise hold sixteen copies of a float64 function.
    template <class... E> INLINE S operator()(E... x) const {
        if constexpr (std::is_same_v<Computed, W>) return of(x...);
        else return called(x...);
    }
};

#define MAP(name, Formula, Computed, arity) \
    KERNEL(name)(IN_PLACE Map<arity> job) { map<S>(job, Applied<Formula, Computed>{}); }
