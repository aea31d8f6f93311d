// Casts between dtypes.
#include <algorithm>

#include "convert.hpp"
#include "halves.hpp"
#include "tile.hpp"

namespace {

// A cast to or from float16 passes through float32.
template <class To, class From>
void cast_halves(typename Stored<To>::type* out, const typename Stored<From>::type* in, i64 count) {
    using In = typename Stored<From>::type;
    constexpr i64 PIECE = 512;
    if constexpr (std::is_same_v<To, float>) {
        widen_halves(out, in, count);
    } else if constexpr (std::is_same_v<From, float>) {
        narrow_to_halves(out, in, count);
    } else {
        float singles[PIECE];
        for (; count > 0; count -= PIECE, out += PIECE, in += PIECE) {
            const i64 length = least(count, PIECE);
            if constexpr (std::is_same_v<From, Half>) {
                widen_halves(singles, in, length);
                Storing::fill<float>(out, length, [&](i64 at) LAMBDA { return Convert<To, float>::of(singles[at]); });
            } else {
                Storing::fill<In>(singles, length, [=](i64 at) LAMBDA {
                    if constexpr (std::is_same_v<From, double>) return rounded_to_odd(in[at]);
                    else return Convert<float, From>::of(in[at]);
                });
                narrow_to_halves(out, singles, length);
            }
        }
    }
}

template <class To, class From> void halves_rows(i64 rows, i64 cols, const Operand* operands) {
    using Out = typename Stored<To>::type;
    for (i64 row = 0; row < rows; row++) {
        Out* out = static_cast<Out*>(operands[0].data) + row * operands[0].row;
        const auto* in = static_cast<const typename Stored<From>::type*>(operands[1].data) + row * operands[1].row;
        if (operands[1].step) cast_halves<To, From>(out, in, cols);
        else std::fill_n(out, cols, Convert<To, From>::of(*in));
    }
}

// AVX2 converts no vector of floats to int64, but most such numbers are indices, which fit int32.
template <class From> void to_int64_rows(i64 rows, i64 cols, const Operand* operands) {
    for (i64 row = 0; row < rows; row++) {
        int64_t* out = static_cast<int64_t*>(operands[0].data) + row * operands[0].row;
        const From* in = static_cast<const From*>(operands[1].data) + row * operands[1].row;
        const Operand line[] = {{out, 0, 1}, {const_cast<From*>(in), 0, operands[1].step}};
        int is_wide = !operands[1].step;
#pragma omp simd reduction(| : is_wide)
        for (i64 at = 0; at < cols * operands[1].step; at++) is_wide |= !(std::abs(in[at]) < From(1 << 30));
        if (is_wide) pick_rows<Convert<int64_t, From>, int64_t, From, 1>(1, cols, line);
        else Storing::fill<From>(out, cols, [=](i64 at) LAMBDA { return int32_t(in[at]); });
    }
}

template <class To, class From> void cast_tile(i64 rows, i64 cols, const Operand* operands) {
    using Out = typename Stored<To>::type;
    using In = typename Stored<From>::type;
    if constexpr (std::is_same_v<To, Half> != std::is_same_v<From, Half>)
        joining_tile<halves_rows<To, From>, Out, In, 1>(rows, cols, operands);
    else if constexpr (std::is_same_v<To, int64_t> && std::is_floating_point_v<From>)
        joining_tile<to_int64_rows<From>, Out, In, 1>(rows, cols, operands);
    else map_tile<Convert<To, From>, Out, In, 1>(rows, cols, operands);
}

}  // namespace

#define CAST(CODE, name, kind, To, ...) PROVIDE(to_##name, Everything, cast_tile<To, T>);
FOR_EACH_DTYPE(CAST)
