// Between images of (images, channels, *space) and their columns, (channels, *taps, images, *positions).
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

struct Unfolding {
    Axis depth, height, width;
    Divider images, channels;
    i64 row;  // the length of a row of the columns
};

// A thread writes all the taps of one channel at one position.
KERNEL(unfold)(i64 count, IN_PLACE Unfolding job, S* columns, const S* x) {
    const Axis &depth = job.depth, &height = job.height, &width = job.width;
    EACH_THREAD(at, count) {
        i64 channel = at;
        const i64 w = split(width.positions, channel), h = split(height.positions, channel);
        const i64 d = split(depth.positions, channel), image = split(job.images, channel);
        const S* plane = x + (image * job.channels.by + channel) * depth.length.by * height.length.by * width.length.by;
        S* to = columns + at + channel * (depth.taps.by * height.taps.by * width.taps.by - 1) * job.row;
        for (i64 i = 0; i < depth.taps.by; i++)
            for (i64 j = 0; j < height.taps.by; j++) {
                const i64 z = depth.reach(d, i), y = height.reach(h, j);
                const i64 line = (z * height.length.by + y) * width.length.by;
                for (i64 k = 0; k < width.taps.by; k++, to += job.row) {
                    const i64 across = width.reach(w, k);
                    *to = depth.holds(z) && height.holds(y) && width.holds(across) ? plane[line + across] : 0;
                }
            }
    }
}

// The transpose of `unfold`. Each element gathers its own sum, so none collide.
KERNEL(fold)(i64 count, IN_PLACE Unfolding job, S* x, const S* columns) {
    const Axis &depth = job.depth, &height = job.height, &width = job.width;
    EACH_THREAD(at, count) {
        i64 image = at;
        const i64 across = split(width.length, image), y = split(height.length, image), z = split(depth.length, image);
        const i64 channel = split(job.channels, image);
        W total = 0;
        for (i64 i = 0; i < depth.taps.by; i++)
            for (i64 j = 0; j < height.taps.by; j++) {
                const i64 d = depth.origin(z, i), h = height.origin(y, j);
                if (d < 0 || h < 0) continue;
                const i64 first_tap = ((channel * depth.taps.by + i) * height.taps.by + j) * width.taps.by;
                const i64 line = ((image * depth.positions.by + d) * height.positions.by + h) * width.positions.by;
                for (i64 k = 0; k < width.taps.by; k++)
                    if (const i64 w = width.origin(across, k); w >= 0)
                        total += columns[(first_tap + k) * job.row + line + w];
            }
        x[at] = total;
    }
}
