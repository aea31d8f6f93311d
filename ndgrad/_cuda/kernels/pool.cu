// Pooling over planes of three dimensions. Each spread gathers from the windows over an element, so none collide.
#include "common.cuh"
#include "pool.hpp"

struct Axis {
    Windows windows;
    Divider length, count, stride;

    // The windows [begin, end) lie over a position.
    INLINE void cover(i64 at, i64& begin, i64& end) const {
        begin = most<i64>(at + windows.pad - windows.kernel + windows.stride, 0);
        end = at + windows.pad + windows.stride;
        split(stride, begin), split(stride, end);
        end = least(end, windows.count);
    }
};

struct Pooling {
    Axis depth, height, width;

    // Calls visit(offset) for the elements of a window, in the order of memory. Returns how many a mean counts.
    template <class Visit> INLINE W each_element(i64 window, Visit visit) const {
        const i64 w = split(width.count, window), h = split(height.count, window), d = split(depth.count, window);
        const i64 left = begin_of(width.windows, w), right = end_of(width.windows, w);
        for (i64 z = begin_of(depth.windows, d); z < end_of(depth.windows, d); z++)
            for (i64 y = begin_of(height.windows, h); y < end_of(height.windows, h); y++) {
                const i64 row = ((window * depth.length.by + z) * height.length.by + y) * width.length.by;
                for (i64 x = left; x < right; x++) visit(row + x);
            }
        return counted(d, h, w);
    }

    // Calls visit(window, d, h, w) for the windows over an element.
    template <class Visit> INLINE void each_window(i64 element, Visit visit) const {
        i64 front, back, top, bottom, left, right;
        width.cover(split(width.length, element), left, right);
        height.cover(split(height.length, element), top, bottom);
        depth.cover(split(depth.length, element), front, back);
        for (i64 d = front; d < back; d++)
            for (i64 h = top; h < bottom; h++)
                for (i64 w = left; w < right; w++)
                    visit(((element * depth.count.by + d) * height.count.by + h) * width.count.by + w, d, h, w);
    }

    INLINE W counted(i64 d, i64 h, i64 w) const {
        return W(divisor_of(depth.windows, d)) * W(divisor_of(height.windows, h)) * W(divisor_of(width.windows, w));
    }

    // The first of the greatest elements, or else the last NaN; -1 if the window holds only padding.
    INLINE i64 winner(i64 window, const S* x) const {
        i64 found = -1;
        W best = 0;
        each_element(window, [&](i64 at) {
            const W value = widen(x[at]);
            if (found < 0 || value > best || value != value) found = at, best = value;
        });
        return found;
    }
};

KERNEL(sum_pool)(i64 count, IN_PLACE Pooling pooling, S* out, const S* x, i64 average) {
    EACH_THREAD(window, count) {
        W total = 0;
        const W counted = pooling.each_element(window, [&](i64 at) { total += widen(x[at]); });
        out[window] = narrow(average ? total / counted : total);
    }
}

KERNEL(sum_spread)(i64 count, IN_PLACE Pooling pooling, S* out, const S* values, i64 average) {
    EACH_THREAD(element, count) {
        W total = 0;
        pooling.each_window(element, [&](i64 window, i64 d, i64 h, i64 w) {
            total += average ? widen(values[window]) / pooling.counted(d, h, w) : widen(values[window]);
        });
        out[element] = narrow(total);
    }
}

// Reads `values` at the winners of `x`. A window without one gives `none`.
KERNEL(max_pick)(i64 count, IN_PLACE Pooling pooling, S* out, const S* values, const S* x, double none) {
    EACH_THREAD(window, count) {
        const i64 at = pooling.winner(window, x);
        out[window] = at < 0 ? narrow(none) : values[at];
    }
}

KERNEL(winners)(i64 count, IN_PLACE Pooling pooling, i64* out, const S* x) {
    EACH_THREAD(window, count) out[window] = pooling.winner(window, x);
}

KERNEL(max_spread)(i64 count, IN_PLACE Pooling pooling, S* out, const S* values, const i64* winners) {
    EACH_THREAD(element, count) {
        W total = 0;
        pooling.each_window(element, [&](i64 window, i64, i64, i64) {
            if (winners[window] == element) total += widen(values[window]);
        });
        out[element] = narrow(total);
    }
}
