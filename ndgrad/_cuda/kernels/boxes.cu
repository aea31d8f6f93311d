// Kernels over boxes: greedy suppression, and the greatest element of a region.
#include "common.cuh"
#include "boxes.hpp"

// A block takes a row. Only a box that is kept writes, so only then must its threads meet.
KERNEL(suppress)(i64 rows, i64* out, const S* planes, const i64* given, i64 length, double threshold) {
    EACH_BLOCK(row, rows) {
        const S* boxes = planes + row * 5 * length;
        i64* groups = out + row * length;
        for (i64 at = threadIdx.x; at < length; at += THREADS) groups[at] = given[row * length + at];
        __syncthreads();
        for (i64 at = 0; at < length; at++) {
            const i64 group = groups[at];
            if (group < 0) continue;
            const Box<W> kept = Box<W>::in(boxes, length, at);
            for (i64 later = at + 1 + threadIdx.x; later < length; later += THREADS)
                if (groups[later] == group && kept.overlap(Box<W>::in(boxes, length, later)) >= W(threshold))
                    groups[later] = -1;
            __syncthreads();
        }
    }
}

KERNEL(region_argmax)(i64 count, i64* out, const S* images, const Region* regions, i64 height, i64 width,
                      Divider channels, i64 if_empty) {
    EACH_THREAD(at, count) {
        i64 which = at;
        const i64 channel = split(channels, which);
        const Region region = regions[which];
        i64 winner = if_empty;
        W best = 0;
        for (i64 y = region.top; y < region.bottom; y++)
            for (i64 x = region.left; x < region.right; x++) {
                const i64 place = ((region.image * height + y) * width + x) * channels.by + channel;
                if (winner == if_empty || beats<W>(images[place], best)) best = images[place], winner = place;
            }
        out[at] = winner;
    }
}
