// Products along an axis, and their gradient by a tree that never divides.
#include "folds.hpp"
#include "lines.cuh"

// A mantissa and an exponent apart, so that only a final result can overflow or underflow.
struct Scaled {
    using Total = Scaled;
    double mantissa;  // of a size in [0.5, 1], or zero, infinite or NaN
    i64 exponent;

    // The exponent of a head that is zero. No factors can make up for it, so the result is 0 even beside a NaN.
    static constexpr i64 UNUSED = -(i64(1) << 62);

    static INLINE Scaled start() { return {1, 0}; }
    static INLINE Scaled of_head(double x) { return x == 0 ? Scaled{0, UNUSED} : lift(x); }
    static INLINE Scaled lift(double x) {
        int exponent;
        const double mantissa = std::frexp(x, &exponent);
        return {mantissa, exponent};
    }
    static INLINE Scaled join(Scaled a, Scaled b) {
        const double product = a.mantissa * b.mantissa;
        const bool low = std::abs(product) < 0.5;
        return {low ? 2 * product : product, a.exponent + b.exponent - low};
    }
    static INLINE double finish(Scaled total) {
        if (total.exponent < UNUSED / 2) return 0;
        return std::ldexp(total.mantissa, int(maths::clamp<i64>(total.exponent, -4096, 4096)));
    }
};

LINE_KERNELS(prod, Reduction<std::conditional_t<std::is_integral_v<W>, Started<Product<W>>, Scaled>>)

// One level of the tree, over (outer, length, inner). Parent j has the children j, j + parents, ... on its line.
struct Level {
    i64 size, leaves;  // of a slab of children, and whether they are the elements themselves
    Divider parents;   // in a slab

    // Fills `children`, with ones past the end, and returns the offset of the first.
    INLINE i64 read(const void* data, i64 parent, Scaled* children, int& count) const {
        const i64 within = split(parents, parent), first = parent * size + within;
        count = 0;
        UNROLL for (int k = 0; k < GROUP; k++) {
            const i64 at = first + k * parents.by;
            children[k] = Scaled::start();
            if (within + k * parents.by >= size) continue;
            children[k] = leaves ? Scaled::lift(widen(static_cast<const S*>(data)[at]))
                                 : static_cast<const Scaled*>(data)[at];
            count++;
        }
        return first;
    }
};

KERNEL(climb)(i64 count, Level level, Scaled* parents, const void* data) {
    EACH_THREAD(parent, count) {
        Scaled children[GROUP], total = Scaled::start();
        int present;
        level.read(data, parent, children, present);
        UNROLL for (int k = 0; k < GROUP; k++) total = Scaled::join(total, children[k]);
        parents[parent] = total;
    }
}

// Gives each child the product of everything outside it. `out` may be `data`. The root has `head` outside it.
KERNEL(descend)(i64 count, Level level, void* out, const void* data, const Scaled* outside, const S* head) {
    EACH_THREAD(parent, count) {
        Scaled children[GROUP], after[GROUP];
        int present;
        const i64 first = level.read(data, parent, children, present);
        Scaled before = outside ? outside[parent] : Scaled::of_head(widen(head[parent]));
        after[GROUP - 1] = Scaled::start();
        UNROLL for (int k = GROUP - 1; k > 0; k--) after[k - 1] = Scaled::join(after[k], children[k]);
        UNROLL for (int k = 0; k < GROUP; k++) {
            const Scaled others = Scaled::join(before, after[k]);
            const i64 at = first + k * level.parents.by;
            if (k < present && level.leaves) static_cast<S*>(out)[at] = narrow(Scaled::finish(others));
            else if (k < present) static_cast<Scaled*>(out)[at] = others;
            before = Scaled::join(before, children[k]);
        }
    }
}
