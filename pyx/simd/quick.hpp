// A formula's quick form has no branch or call, so its loop vectorises. It gives NaN for the rare arguments that it
// cannot do, which go to a second form if there is one, and then one at a time to the formula itself.
// So an element's result does not depend on its neighbours.
#pragma once
#include <algorithm>

#include "tile.hpp"

constexpr i64 QUICK_BLOCK = 256;
constexpr i64 QUICK_GROUP = LANES<float>;  // a block is padded to whole groups, which leaves the loop no scalar end

// Returns whether any result is NaN.
template <auto Form, class T, class... In> NOINLINE bool run_form(i64 groups, T* out, const In*... in) {
    int missed = 0;
#pragma omp simd reduction(| : missed)
    for (i64 at = 0; at < groups * QUICK_GROUP; at++) {
        const T result = Form(in[at]...);
        out[at] = result;
        missed |= result != result;
    }
    return missed;
}

template <auto First, auto... Second> struct Forms {
    static constexpr bool EXIST = true;

    // `out` must not be an input.
    template <class Formula, class T, class... In> static INLINE void block(i64 groups, T* out, const In*... in) {
        if (!run_form<First>(groups, out, in...)) return;
        const i64 count = groups * QUICK_GROUP;
        if constexpr (sizeof...(Second)) {
            T others[QUICK_BLOCK];
            run_form<Second...>(groups, others, in...);
            SIMD for (i64 at = 0; at < count; at++) {
                const T first = out[at], second = others[at];
                out[at] = first == first ? first : second;
            }
        }
        for (i64 group = 0; group < count; group += QUICK_GROUP) {
            int missed = 0;
#pragma omp simd reduction(| : missed)
            for (i64 at = 0; at < QUICK_GROUP; at++) missed |= out[group + at] != out[group + at];
            for (i64 at = group; missed && at < group + QUICK_GROUP; at++)
                if (out[at] != out[at]) out[at] = Formula::of(in[at]...);
        }
    }
};

// Specialised, as `Forms`, for each formula and type that has them.
template <class Formula, class T> struct Quick { static constexpr bool EXIST = false; };

template <class Formula, class T, size_t... K>
INLINE void quick_row(T* out, i64 cols, const T* const* row, const Operand* sources, std::index_sequence<K...>) {
    alignas(VECTOR_BYTES) T spelled[sizeof...(K)][QUICK_BLOCK], results[QUICK_BLOCK];
    for (i64 left = 0; left < cols; left += QUICK_BLOCK) {
        const i64 count = least(QUICK_BLOCK, cols - left), groups = (count + QUICK_GROUP - 1) / QUICK_GROUP;
        const i64 padded = groups * QUICK_GROUP;
        const auto input = [&](int k) LAMBDA -> const T* {
            if (!sources[k].step) {
                if (left == 0) std::fill_n(spelled[k], padded, *row[k]);
            } else if (count < padded) {
                std::fill_n(spelled[k] + padded - QUICK_GROUP, QUICK_GROUP, row[k][left]);
                std::memcpy(spelled[k], row[k] + left, count * sizeof(T));
            } else {
                return row[k] + left;
            }
            return spelled[k];
        };
        const bool direct = count == padded && ((out != row[K]) && ...);
        Quick<Formula, T>::template block<Formula>(groups, direct ? out + left : results, input(K)...);
        if (!direct) std::memcpy(out + left, results, count * sizeof(T));
    }
}

template <class Formula, class T, int Arity> void quick_rows(i64 rows, i64 cols, const Operand* operands) {
    for (i64 row = 0; row < rows; row++) {
        const T* in[Arity];
        for (int k = 0; k < Arity; k++)
            in[k] = static_cast<const T*>(operands[k + 1].data) + row * operands[k + 1].row;
        T* out = static_cast<T*>(operands[0].data) + row * operands[0].row;
        quick_row<Formula>(out, cols, in, operands + 1, std::make_index_sequence<Arity>{});
    }
}

template <class Formula, class T, int Arity> constexpr TileLoop formula_tile() {
    if constexpr (Quick<Formula, T>::EXIST) return joining_tile<quick_rows<Formula, T, Arity>, T, T, Arity>;
    else return map_tile<Formula, T, T, Arity>;
}
