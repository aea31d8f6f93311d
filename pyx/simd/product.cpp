// One level of a product tree. Inner nodes keep a mantissa and an exponent apart, so no partial product
// overflows or underflows; only a final result can.
#include "maths.hpp"

namespace {

constexpr int FAN = 6;      // six float32 factors cannot leave the range of float64
constexpr i64 TILE = 256;   // these two, and Level, are mirrored in _cpu/product.pyx

// Parent j has the children j, j + spacing, ... below `length`. The leaves have no exponents.
struct Level {
    void* values;
    double* exponents;
    i64 length, spacing;
};

// Zero, infinity and NaN stay as they are.
INLINE double normalize(double x, double& exponent) {
    const double size = std::abs(x);
    double found;
    const double mantissa = std::copysign(maths::split(size, found), x);
    const bool ordinary = (size > 0) & (size < maths::INF<double>);
    exponent = ordinary ? found : 0;
    return ordinary ? mantissa : x;
}

// x * 2^exponent, for an x within 2^750 of 1.
template <class T> INLINE T rescale(double x, double exponent) {
    const double first = maths::clamp(exponent, -1000.0, 1000.0);
    if constexpr (maths::SINGLE<T>) return x * maths::power_of_two(first);
    else return x * maths::power_of_two(maths::clamp(exponent - first, -1000.0, 1000.0)) * maths::power_of_two(first);
}

// The rows of children of `count` parents. A row that runs past the end is read from a padded copy.
template <class T> struct Children {
    T* rows[FAN];
    T padded[FAN][TILE];
    i64 present[FAN];

    Children(void* data, const Level& level, i64 count, bool read, T missing) {
        for (int k = 0; k < FAN; k++) {
            present[k] = data ? maths::clamp<i64>(level.length - k * level.spacing, 0, count) : 0;
            rows[k] = present[k] ? static_cast<T*>(data) + k * level.spacing : nullptr;
            if (present[k] == count) continue;
            for (i64 j = 0; read && j < count; j++) padded[k][j] = j < present[k] ? rows[k][j] : missing;
            rows[k] = padded[k];
        }
    }

    void write_back(void* data, const Level& level) {
        for (int k = 0; k < FAN; k++)
            if (rows[k] == padded[k] && present[k])
                std::memcpy(static_cast<T*>(data) + k * level.spacing, padded[k], present[k] * sizeof(T));
    }
};

#define EACH_CHILD _Pragma("GCC unroll 6") for (int k = 0; k < FAN; k++)
#define INDEPENDENT _Pragma("GCC ivdep")

template <class T> struct Factors {
    Children<T> values;
    Children<double> exponents;

    Factors(const Level& level, i64 count)
        : values(level.values, level, count, true, 1), exponents(level.exponents, level, count, !maths::SINGLE<T>, 0) {}

    INLINE double get(int k, i64 j, double& exponent) const {
        exponent = 0;
        if constexpr (maths::SINGLE<T>) return values.rows[k][j];
        const double mantissa = normalize(values.rows[k][j], exponent);
        exponent += exponents.rows[k][j];
        return mantissa;
    }
};

// Each parent becomes the product of its children.
template <class T> void fold(i64 count, const Level* children, double* mantissas, double* exponents) {
    const Factors<T> factors(*children, count);
    INDEPENDENT for (i64 j = 0; j < count; j++) {
        double product = 1, total = 0, exponent;
        EACH_CHILD product *= factors.get(k, j, exponent), total += exponent;
        mantissas[j] = normalize(product, exponent);
        exponents[j] = total + exponent;
    }
}

// Each child's result becomes its parent's outside factor times its siblings.
template <class T, bool Leaves>
INLINE void spread_level(i64 count, const Level& children, const double* mantissas, const double* exponents,
                         const Level& results) {
    const Factors<T> factors(children, count);
    Children<T> out(results.values, results, count, false, 0);
    Children<double> out_exponents(results.exponents, results, count, false, 0);
    INDEPENDENT for (i64 j = 0; j < count; j++) {
        double value[FAN], exponent[FAN], before[FAN], total, running = normalize(mantissas[j], total);
        total += exponents[j];
        EACH_CHILD {
            value[k] = factors.get(k, j, exponent[k]);
            before[k] = running;
            running *= value[k];
            if constexpr (!maths::SINGLE<T>) total += exponent[k];
        }
        running = 1;
        EACH_CHILD {
            const int at = FAN - 1 - k;
            const double others = before[at] * running, scale = total - exponent[at];
            running *= value[at];
            out.rows[at][j] = Leaves ? rescale<T>(others, scale) : others;
            if constexpr (!Leaves) out_exponents.rows[at][j] = scale;
        }
    }
    out.write_back(results.values, results);
    out_exponents.write_back(results.exponents, results);
}

template <class T>
void spread(i64 count, const Level* children, const double* mantissas, const double* exponents, const Level* results) {
    if (!results->exponents) spread_level<T, true>(count, *children, mantissas, exponents, *results);
    else if constexpr (!maths::SINGLE<T>) spread_level<T, false>(count, *children, mantissas, exponents, *results);
}

template <class T> void finish(i64 count, const double* mantissas, const double* exponents, T* out) {
    SIMD for (i64 j = 0; j < count; j++) out[j] = rescale<T>(mantissas[j], exponents[j]);
}

}  // namespace

PROVIDE(product_fold, Floats, fold<T>);
PROVIDE(product_spread, Floats, spread<T>);
PROVIDE(product_finish, Floats, finish<T>);
