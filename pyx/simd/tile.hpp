// Maps a scalar function over a 2-d tile. Operand 0 is the output; an input's step is 1 or 0.
// A BRIEF formula waits only for memory, which streams faster in 32-byte pieces than in 64-byte ones.
#pragma once
#include <utility>

#include "common.hpp"

template <class Formula, class Out, class In, unsigned Repeated, size_t... K>
INLINE void map_rows(i64 rows, i64 cols, const Operand* operands, std::index_sequence<K...>) {
    const Operand target = operands[0], sources[] = {operands[K + 1]...};
    for (i64 row = 0; row < rows; row++) {
        Out* out = static_cast<Out*>(target.data) + row * target.row;
        const In* in[] = {static_cast<const In*>(sources[K].data) + row * sources[K].row...};
        const In first[] = {*in[K]...};
        constexpr int WIDTH = (Formula::BRIEF && VECTOR_BYTES > 32 ? 32 : VECTOR_BYTES) / sizeof(Out);
#pragma omp simd simdlen(WIDTH)
        for (i64 i = 0; i < cols; i++) out[i] = Formula::of((Repeated >> K & 1 ? first[K] : in[K][i])...);
    }
}

// Picks the loop compiled for the set of inputs that repeat along a row.
template <class Formula, class Out, class In, int Arity, int Known = 0, unsigned Repeated = 0>
void map_tile(i64 rows, i64 cols, const Operand* operands) {
    if constexpr (Known == Arity)
        map_rows<Formula, Out, In, Repeated>(rows, cols, operands, std::make_index_sequence<Arity>{});
    else if (operands[Known + 1].step == 0)
        map_tile<Formula, Out, In, Arity, Known + 1, Repeated | 1u << Known>(rows, cols, operands);
    else
        map_tile<Formula, Out, In, Arity, Known + 1, Repeated>(rows, cols, operands);
}
