// The two methods of nhwc_winograd.cpp, along one axis. Each gives four results from three taps.
#pragma once
#include "winograd_error.hpp"

namespace winograd {

// Six products, and at an image's edge two more than there are results.
struct Unstrided : UnitStride {
    using Image = OfImage;
    using Filter = OfFilter;
    using Result = ToResult;
    static constexpr int filter_point(int point) { return point; }

    // No wanted result reads the last pixels of a short tile. These values for them make its spare points zero.
    static INLINE void extend(V* pixels, i64 results) {
        if (results == 2) pixels[4] = (AA + BB) * pixels[2] - AA * BB * pixels[0];
        if (results == 1) pixels[3] = AA * pixels[1], pixels[4] = AA * pixels[2];
    }
    static constexpr bool is_spare(int point, i64 results) {
        return point == 5 ? results < 4 : point == 0 ? results == 2 : point >= 3 && results == 1;
    }
    // The pixels that `extend` makes have errors of their own, which raise the gain of the first pixel to 1.72.
    static constexpr float norm_factor(i64 results) { return results <= 2 ? 1.35f : 1; }
};

// Nine products in place of twelve. The outer taps meet only the even pixels, by F(4, 2) at the points ±A, ±B and
// infinity. The middle tap meets each odd pixel once, and those four count as points too.
struct Strided {
    static constexpr int STRIDE = 2, SPAN = 9;
    static constexpr float INNER_SHARE = 1;
    static constexpr float pixel_gain(int at) { return at % 2 ? 3 : at == 4 ? 11 : 1.9f; }

    struct Image {
        static constexpr int IN = 9, OUT = 9;
        static INLINE void apply(const V* d, V* t) {
            const V high_a = d[6] - BB * d[2], low_a = d[4] - BB * d[0], high_b = d[6] - AA * d[2],
                low_b = d[4] - AA * d[0];
            t[0] = high_a + A * low_a, t[1] = high_a - A * low_a, t[2] = high_b + B * low_b, t[3] = high_b - B * low_b;
            t[4] = AA * BB * d[0] + (d[8] - (AA + BB) * d[4]);
            UNROLL for (int i = 0; i < 4; i++) t[5 + i] = d[2 * i + 1];
        }
    };
    struct Filter {
        static constexpr int IN = 3, OUT = 6;
        static INLINE void apply(const V* g, V* t) {
            const V first_a = BY_A * A * g[0], first_b = BY_B * B * g[0];
            t[0] = BY_A * AA * g[2] + first_a, t[1] = BY_A * AA * g[2] - first_a;
            t[2] = BY_B * BB * g[2] + first_b, t[3] = BY_B * BB * g[2] - first_b;
            t[4] = g[2], t[5] = g[1];
        }
    };
    struct Result {
        static constexpr int IN = 9, OUT = 4;
        static INLINE void apply(const V* m, V* y) {
            const V even_a = m[0] + m[1], odd_a = m[0] - m[1], even_b = m[2] + m[3], odd_b = m[2] - m[3];
            y[0] = even_a + (even_b + m[5]), y[1] = A * odd_a + (B * odd_b + m[6]);
            y[2] = AA * even_a + (BB * even_b + m[7]), y[3] = AA * A * odd_a + (BB * B * odd_b + (m[4] + m[8]));
        }
        // Bounds on the absolute terms of the first three results, and of the last.
        static INLINE void terms(const V* m, V* y) {
            const V at_a = m[0] + m[1], at_b = m[2] + m[3];
            y[0] = at_a + (BB * at_b + (m[5] + m[6] + m[7])), y[1] = AA * A * at_a + (BB * B * at_b + (m[4] + m[8]));
        }
    };
    static constexpr int filter_point(int point) { return point < 5 ? point : 5; }

    static INLINE void extend(V*, i64) {}
    static constexpr bool is_spare(int point, i64 results) { return point == 4 ? results < 4 : point >= 5 + results; }
    static constexpr float norm_factor(i64) { return 1; }
};

}  // namespace winograd
