// Stable ordering: a bitonic network orders tiles in shared memory, and rounds of merging join them.
#include "common.cuh"
#include "index.hpp"

using K = Key<T>;

// Ordered runs, as (rows, count, width). A run stands for `span` elements of its row, and keeps the first `width`.
struct Runs {
    K* keys;  // null once nothing will read them
    i64* places;
    i64 span, width;
    Divider count;

    INLINE i64 held(i64 run, i64 length) const { return maths::clamp<i64>(length - run * span, 0, width); }
};

// A tile holds one run or several short ones, whose span is a power of two. Positions break ties, so none are left.
KERNEL(order_tiles)(i64 total, Runs runs, const S* x, i64 length, i64 descending) {
    __shared__ K keys[TILE];
    __shared__ int places[TILE];
    const int span = runs.span, span_bits = __popc(span - 1), together = TILE >> span_bits;
    EACH_BLOCK(tile, (total + together - 1) / together) {
        const auto each_item = [&](auto visit) {
            for (int item = threadIdx.x; item < TILE; item += THREADS) {
                const i64 run = tile * together + (item >> span_bits);
                i64 row = run;
                const i64 start = split(runs.count, row) * span;
                const int place = item & (span - 1);
                visit(item, run, row, start, place, run < total && start + place < length);
            }
        };
        each_item([&](int item, i64, i64 row, i64 start, int place, bool real) {
            keys[item] = real ? key_of<T>(x[row * length + start + place]) ^ -K(descending) : ~K(0);
            places[item] = place;
        });
        for (int size = 2; size <= span; size *= 2)
            for (int gap = size / 2; gap > 0; gap /= 2) {
                __syncthreads();
                for (int pair = threadIdx.x; pair < TILE / 2; pair += THREADS) {
                    // The first round compares mirror images, which lets every comparison point the same way.
                    const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
                    const K first = keys[low], second = keys[high];
                    const int here = places[low], there = places[high];
                    if (first > second || (first == second && here > there))
                        keys[low] = second, keys[high] = first, places[low] = there, places[high] = here;
                }
            }
        __syncthreads();
        each_item([&](int item, i64 run, i64, i64 start, int place, bool real) {
            if (!real || place >= runs.width) return;
            runs.places[run * runs.width + place] = start + places[item];
            if (runs.keys) runs.keys[run * runs.width + place] = keys[item];
        });
        __syncthreads();
    }
}

// Each thread finds by bisection where its SHARE of a merged run begins in the two halves.
KERNEL(merge_runs)(i64 count, Runs merged, Runs halves, i64 length, Divider shares) {
    EACH_THREAD(share, count) {
        i64 number = share;
        const i64 begin = split(shares, number) * SHARE;
        i64 row = number;
        const i64 run = split(merged.count, row), end = least(begin + SHARE, merged.held(run, length));
        if (begin >= end) continue;
        const i64 left = (row * halves.count.by + 2 * run) * halves.width, right = left + halves.width;
        const i64 left_count = halves.held(2 * run, length), right_count = halves.held(2 * run + 1, length);
        i64 low = most<i64>(begin - right_count, 0), high = least(begin, left_count);
        while (low < high) {
            const i64 middle = (low + high) / 2;
            if (halves.keys[left + middle] <= halves.keys[right + begin - 1 - middle]) low = middle + 1;
            else high = middle;
        }
        for (i64 at = begin, a = low, b = begin - low; at < end; at++) {
            const bool from_left =
                b == right_count || (a < left_count && halves.keys[left + a] <= halves.keys[right + b]);
            const i64 source = from_left ? left + a++ : right + b++;
            merged.places[number * merged.width + at] = halves.places[source];
            if (merged.keys) merged.keys[number * merged.width + at] = halves.keys[source];
        }
    }
}

// For each value, how many entries of its row of the ascending table do not exceed it, or are less; 0 for NaN.
KERNEL(search)(i64 count, i64* out, const S* table, const S* values, i64 length, Divider row_values, i64 left) {
    EACH_THREAD(at, count) {
        i64 row = at, low = 0, high = length;
        split(row_values, row);
        const W value = widen(values[at]);
        while (low < high) {
            const i64 middle = (low + high) / 2;
            const W entry = widen(table[row * length + middle]);
            if (left ? entry < value : entry <= value) low = middle + 1;
            else high = middle;
        }
        out[at] = low;
    }
}
