// Depthwise convolution of (images, channels, *space), and its gradients.
#include "common.cuh"

struct Axis {
    Divider length, positions, taps, stride;
    i64 pad, dilate;

    // Where a tap falls; it may be in the padding.
    INLINE i64 reach(i64 position, i64 tap) const { return position * stride.by + tap * dilate - pad; }
    INLINE bool holds(i64 at) const { return u64(at) < u64(length.by); }
    // The position from which a tap falls on `at`, or -1.
    INLINE i64 origin(i64 at, i64 tap) const {
        i64 position = at + pad - tap * dilate;
        return position >= 0 && split(stride, position) == 0 && position < positions.by ? position : -1;
    }
};

struct Space {
    Axis depth, height, width;
    Divider channels;

    INLINE i64 plane() const { return depth.length.by * height.length.by * width.length.by; }
    INLINE i64 positions() const { return depth.positions.by * height.positions.by * width.positions.by; }
    INLINE i64 taps() const { return depth.taps.by * height.taps.by * width.taps.by; }

    // Calls `visit(tap, place)` for each tap at one position, where the place is in a plane, or -1 in the padding.
    template <class Visit> INLINE void each_tap(i64 d, i64 h, i64 w, Visit visit) const {
        for (i64 i = 0, tap = 0; i < depth.taps.by; i++)
            for (i64 j = 0; j < height.taps.by; j++) {
                const i64 z = depth.reach(d, i), y = height.reach(h, j);
                const i64 line = (z * height.length.by + y) * width.length.by;
                for (i64 k = 0; k < width.taps.by; k++, tap++) {
                    const i64 across = width.reach(w, k);
                    visit(tap, depth.holds(z) && height.holds(y) && width.holds(across) ? line + across : -1);
                }
            }
    }

    // Calls `visit(tap, position)` for each tap that falls on one element of a plane.
    template <class Visit> INLINE void each_origin(i64 z, i64 y, i64 across, Visit visit) const {
        for (i64 i = 0; i < depth.taps.by; i++)
            for (i64 j = 0; j < height.taps.by; j++) {
                const i64 d = depth.origin(z, i), h = height.origin(y, j);
                if (d < 0 || h < 0) continue;
                const i64 first_tap = (i * height.taps.by + j) * width.taps.by;
                const i64 line = (d * height.positions.by + h) * width.positions.by;
                for (i64 k = 0; k < width.taps.by; k++)
                    if (const i64 w = width.origin(across, k); w >= 0) visit(first_tap + k, line + w);
            }
    }
};

// Each channel has `multiplier` filters of its own. As in the products, the padding is multiplied too.
struct Depthwise {
    Space space;
    Divider multiplier;
    S *x, *w, *y;
};

KERNEL(depthwise)(i64 count, IN_PLACE Depthwise job) {
    const Space& space = job.space;
    EACH_THREAD(at, count) {
        i64 plane = at;
        const i64 w = split(space.width.positions, plane), h = split(space.height.positions, plane);
        const i64 d = split(space.depth.positions, plane), copy = split(job.multiplier, plane);
        const S* from = job.x + plane * space.plane();
        const S* weights = job.w + (split(space.channels, plane) * job.multiplier.by + copy) * space.taps();
        W total = 0;
        space.each_tap(d, h, w, [&](i64 tap, i64 place) {
            total += widen(weights[tap]) * (place < 0 ? W(0) : widen(from[place]));
        });
        job.y[at] = narrow(total);
    }
}

KERNEL(depthwise_input_grad)(i64 count, IN_PLACE Depthwise job) {
    const Space& space = job.space;
    EACH_THREAD(at, count) {
        i64 plane = at;
        const i64 across = split(space.width.length, plane), y = split(space.height.length, plane);
        const i64 z = split(space.depth.length, plane);
        const S* from = job.y + plane * job.multiplier.by * space.positions();
        const S* weights = job.w + split(space.channels, plane) * job.multiplier.by * space.taps();
        W total = 0;
        for (i64 copy = 0; copy < job.multiplier.by; copy++, from += space.positions(), weights += space.taps())
            space.each_origin(z, y, across, [&](i64 tap, i64 position) {
                total += widen(weights[tap]) * widen(from[position]);
            });
        job.x[at] = narrow(total);
    }
}

// A warp takes one segment of one filter's plane, a tap at a time. `terms` is (images, segments, filters, taps).
KERNEL(depthwise_weight_grad)(i64 warps, IN_PLACE Depthwise job, Divider segments, W* terms) {
    constexpr int WARP = 32;
    const Space& space = job.space;
    EACH_THREAD(thread, warps * WARP) {
        i64 image = thread / WARP;
        const i64 copy = split(job.multiplier, image), channel = split(space.channels, image);
        const i64 first = split(segments, image) * SEGMENT, end = least<i64>(first + SEGMENT, space.positions());
        const i64 plane = image * space.channels.by + channel;
        const S* from = job.x + plane * space.plane();
        const S* heads = job.y + (plane * job.multiplier.by + copy) * space.positions();
        for (i64 tap = 0; tap < space.taps(); tap++) {
            i64 i = tap;
            const i64 k = split(space.width.taps, i), j = split(space.height.taps, i);
            W total = 0;
            for (i64 position = first + thread % WARP; position < end; position += WARP) {
                i64 d = position;
                const i64 across = space.width.reach(split(space.width.positions, d), k);
                const i64 y = space.height.reach(split(space.height.positions, d), j), z = space.depth.reach(d, i);
                const bool is_inside = space.depth.holds(z) && space.height.holds(y) && space.width.holds(across);
                const i64 place = (z * space.height.length.by + y) * space.width.length.by + across;
                total += widen(heads[position]) * (is_inside ? widen(from[place]) : W(0));
            }
            UNROLL for (int distance = WARP / 2; distance; distance /= 2)
                total += __shfl_xor_sync(0xffffffff, total, distance);
            if (thread % WARP == 0) terms[thread / WARP * space.taps() + tap] = total;
        }
    }
}
