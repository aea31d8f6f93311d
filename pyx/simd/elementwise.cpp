// One loop for each formula and type.
#include "scalar.hpp"
#include "tile.hpp"

#define FORMULA(name, Types, arity, parameters, ...) \
    namespace { \
    struct name##_of_##Types { \
        static constexpr bool BRIEF = !std::is_same_v<Types, Floats>; \
        template <class T> static INLINE T of parameters { return __VA_ARGS__; } \
    }; \
    } \
    PROVIDE(name, Types, map_tile<name##_of_##Types, T, T, arity>);
#define UNARY(name, Types, ...) FORMULA(name, Types, 1, (T a), __VA_ARGS__)
#define BINARY(name, Types, ...) FORMULA(name, Types, 2, (T a, T b), __VA_ARGS__)
#define TERNARY(name, Types, ...) FORMULA(name, Types, 3, (T a, T b, T c), __VA_ARGS__)

#include "formulas.hpp"

// The comparisons again, giving bools.
#define PREDICATE(name) PROVIDE(is_##name, Numbers, map_tile<name##_of_Numbers, uint8_t, T, 2>)
PREDICATE(equal);
PREDICATE(not_equal);
PREDICATE(less);
PREDICATE(less_equal);
