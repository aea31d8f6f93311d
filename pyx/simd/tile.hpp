// Maps a scalar function over a 2-d tile. Operand 0 is the output; an input's step is 1 or 0.
#pragma once
#include <utility>

#include "common.hpp"

struct Storing {
    template <class In, class Out, class Value> static INLINE void fill(Out* out, i64 count, Value value) {
        // With fewer lanes than a vector of the narrower type has, GCC takes short vectors or none.
        constexpr int NARROWEST = sizeof(In) < sizeof(Out) ? sizeof(In) : sizeof(Out);
#pragma omp simd simdlen(VECTOR_BYTES / NARROWEST)
        for (i64 at = 0; at < count; at++) out[at] = value(at);
    }
};

template <class Formula, class Out, class In, class Writer, unsigned Repeated, size_t... K>
INLINE void map_rows(i64 rows, i64 cols, const Operand* operands, std::index_sequence<K...>) {
    const Operand target = operands[0], sources[] = {operands[K + 1]...};
    for (i64 row = 0; row < rows; row++) {
        Out* out = static_cast<Out*>(target.data) + row * target.row;
        const In* in[] = {static_cast<const In*>(sources[K].data) + row * sources[K].row...};
        const In first[] = {*in[K]...};
        Writer::template fill<In>(out, cols, [&](i64 at) LAMBDA {
            return Formula::of((Repeated >> K & 1 ? first[K] : in[K][at])...);
        });
    }
}

// Picks the loop compiled for the set of inputs that repeat along a row.
template <class Formula, class Out, class In, int Arity, class Writer = Storing, int Known = 0, unsigned Repeated = 0>
void pick_rows(i64 rows, i64 cols, const Operand* operands) {
    if constexpr (Known == Arity)
        map_rows<Formula, Out, In, Writer, Repeated>(rows, cols, operands, std::make_index_sequence<Arity>{});
    else if (operands[Known + 1].step == 0)
        pick_rows<Formula, Out, In, Arity, Writer, Known + 1, Repeated | 1u << Known>(rows, cols, operands);
    else
        pick_rows<Formula, Out, In, Arity, Writer, Known + 1, Repeated>(rows, cols, operands);
}

using TileLoop = void (*)(i64 rows, i64 cols, const Operand* operands);

// Short rows would leave the vectors empty, so a broadcast input is spelled out, and many rows are done as one.
template <class In, int Arity>
NOINLINE void map_joined(TileLoop loop, i64 out_size, i64 rows, i64 cols, const Operand* operands) {
    constexpr i64 AREA = 1024, RUN = 8;
    alignas(VECTOR_BYTES) In spelled[Arity][AREA + 2 * RUN];
    const i64 height = least<i64>(AREA / cols / 16 * 16, 64);
    Operand joined[Arity + 1];
    for (i64 top = 0; top < rows; top += height) {
        const i64 count = least(height, rows - top);
        joined[0] = {static_cast<char*>(operands[0].data) + top * cols * out_size, 0, 1};
        for (int k = 0; k < Arity; k++) {
            const Operand given = operands[k + 1];
            In *from = static_cast<In*>(given.data) + top * given.row, *to = spelled[k];
            const bool flat = given.row == cols * given.step;
            joined[k + 1] = {flat ? from : to, 0, flat ? given.step : 1};
            if (flat || (top && !given.row)) continue;
            if (given.step) {
                std::memcpy(to, from, cols * sizeof(In));
                for (i64 done = cols; done < count * cols; done *= 2)
                    std::memcpy(to + done, to, least(done, count * cols - done) * sizeof(In));
                continue;
            }
            for (i64 i = 0; i < count; i++, from += given.row, to += cols) {
                const Vector<In, RUN> repeated = *from - Vector<In, RUN>{};
                for (i64 at = 0; at < cols; at += RUN) std::memcpy(to + at, &repeated, sizeof repeated);
            }
        }
        loop(1, count * cols, joined);
    }
}

template <TileLoop Loop, class Out, class In, int Arity>
void joining_tile(i64 rows, i64 cols, const Operand* operands) {
    bool joins = rows >= 64 && 0 < cols && cols < 32 && operands[0].row == cols;
    for (int k = 1; k <= Arity && joins; k++)
        joins = !operands[k].row || (operands[k].step ? operands[k].row == cols : cols < 16);
    if (joins) map_joined<In, Arity>(Loop, sizeof(Out), rows, cols, operands);
    else Loop(rows, cols, operands);
}

template <class Formula, class Out, class In, int Arity> void map_tile(i64 rows, i64 cols, const Operand* operands) {
    joining_tile<pick_rows<Formula, Out, In, Arity>, Out, In, Arity>(rows, cols, operands);
}
