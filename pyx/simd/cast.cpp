// Casts between dtypes.
#include <algorithm>

#include "convert.hpp"
#include "narrow.hpp"
#include "tile.hpp"

namespace {

// A cast to or from a narrow float passes through float32.
template <class To, class From> void cast_narrow(To* out, const From* in, i64 count) {
    using In = typename Stored<From>::type;
    constexpr i64 PIECE = 512;
    if constexpr (std::is_same_v<To, float>) {
        widen_run(out, in, count);
    } else if constexpr (std::is_same_v<From, float>) {
        narrow_run(out, in, count);
    } else {
        float singles[PIECE];
        for (; count > 0; count -= PIECE, out += PIECE, in += PIECE) {
            const i64 length = least(count, PIECE);
            if constexpr (IS_NARROW<From>) widen_run(singles, in, length);
            else
                Storing::fill<In>(singles, length, [from = reinterpret_cast<const In*>(in)](i64 at) LAMBDA {
                    return before_narrowing<To>(Convert<In, From>::of(from[at]));
                });
            if constexpr (IS_NARROW<To>) narrow_run(out, singles, length);
            else
                Storing::fill<float>(reinterpret_cast<typename Stored<To>::type*>(out), length,
                                     [&](i64 at) LAMBDA { return Convert<To, float>::of(singles[at]); });
        }
    }
}

template <class To, class From> void narrow_rows(i64 rows, i64 cols, const Operand* operands) {
    for (i64 row = 0; row < rows; row++) {
        To* out = static_cast<To*>(operands[0].data) + row * operands[0].row;
        const From* in = static_cast<const From*>(operands[1].data) + row * operands[1].row;
        cast_narrow(out, in, operands[1].step ? cols : least<i64>(cols, 1));
        if (!operands[1].step && cols) std::fill_n(out, cols, To(*out));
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
    if constexpr (IS_NARROW<To> || IS_NARROW<From>)
        joining_tile<narrow_rows<To, From>, Out, In, 1>(rows, cols, operands);
    else if constexpr (std::is_same_v<To, int64_t> && std::is_floating_point_v<From>)
        joining_tile<to_int64_rows<From>, Out, In, 1>(rows, cols, operands);
    else map_tile<Convert<To, From>, Out, In, 1>(rows, cols, operands);
}

}  // namespace

#define CAST(CODE, name, kind, To, ...) PROVIDE(to_##name, Everything, cast_tile<To, T>);
FOR_EACH_DTYPE(CAST)
