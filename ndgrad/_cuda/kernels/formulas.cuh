// A struct for each formula.
#pragma once
#include "scalar.hpp"

#define FORMULA(name, Types, parameters, ...) \
    struct name##_of_##Types { \
        template <class T> static INLINE T of parameters { return __VA_ARGS__; } \
    };
#define UNARY(name, Types, ...) FORMULA(name, Types, (T a), __VA_ARGS__)
#define BINARY(name, Types, ...) FORMULA(name, Types, (T a, T b), __VA_ARGS__)
#define TERNARY(name, Types, ...) FORMULA(name, Types, (T a, T b, T c), __VA_ARGS__)
#define QUATERNARY(name, Types, ...) FORMULA(name, Types, (T a, T b, T c, T d), __VA_ARGS__)
#define QUINARY(name, Types, ...) FORMULA(name, Types, (T a, T b, T c, T d, T e), __VA_ARGS__)

#include "formulas.hpp"
