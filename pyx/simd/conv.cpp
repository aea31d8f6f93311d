// Convolution and its two gradients, as matrix products over a few hundred positions at a time.
#include "conv_plan.hpp"

namespace {

template <class T> INLINE void put_line(T* to, const T* from, i64 count, i64 step) {
    constexpr i64 L = LANES<T>;
    i64 j = 0;
    if (step == 1) {
        for (; j + L < count; j += L) store(to + j, load(from + j));
        return store_part(to + j, load(from + j), count - j);
    }
    if (step == 2)  // the elements between belong to the same box
        for (; j + L / 2 < count; j += L / 2) {
            const Vector<T> old = load(to + 2 * j);
            store(to + 2 * j, zip<0>(load(from + j), unzip<1>(old, old)));
        }
    for (; j < count; j++) to[j * step] = from[j];
}

// Runs the units of a plan.
template <class T, Pass pass> struct Direct : Plan {
    explicit Direct(const ConvJob& job) : Plan(job, pass, sizeof(T)) {}

    // Where a box starts in channel 0 of the target, if it is one dense run there; or else -1.
    i64 dense_start(const Box& box) const {
        if (phases[0] * phases[1] * phases[2] > 1 || box.slices.count > 1) return -1;
        const i64 image = box.slices.first / target[0], depth = box.slices.first % target[0];
        const i64 row = (image * job.groups * writes * target[0] + depth) * target[1] + box.rows.first;
        return row * target[2] + box.cols.first;
    }

    void put_box(T* out, const T* result, i64 pitch, i64 channels, const Box& box, const Walk* walks) const {
        const i64 volume = target[0] * target[1] * target[2], line = box.slices.count * box.cols.count;
        const i64 top = walks[1].phase + box.rows.first * phases[1], left = walks[2].phase + box.cols.first * phases[2];
        const i64 rows = least(box.rows.count, ceil_div(target[1] - top, phases[1]));
        const i64 cols = least(box.cols.count, ceil_div(target[2] - left, phases[2]));
        const i64 down = phases[1] * target[2], step = phases[2], image = job.groups * writes * volume;
        const i64 fresh = walks[2].phase ? 0 : least(cols * step, target[2] - left);  // not yet in the cache
        for (i64 s = 0; s < box.slices.count; s++) {
            const i64 slice = box.slices.first + s, depth = walks[0].phase + slice % extent[0] * phases[0];
            if (depth >= target[0]) continue;
            const T* from = result + s * box.cols.count;
            T* to = out + slice / extent[0] * image + (depth * target[1] + top) * target[2] + left;
            for (i64 c = 0; c < channels; c++)
                for (i64 r = 0; r < rows; r++) {
                    T* start = to + c * volume + r * down;
                    for (i64 j = 0; j < fresh; j += CACHE_LINE / sizeof(T))
                        __builtin_prefetch(start + volume + j, 1);
                    put_line(start, from + c * pitch + r * line, cols, step);
                }
        }
    }

    // Runs the epilogue on all the phases of a box.
    void finish_box(const Box& box, i64 group, Range band) const {
        const i64 top = box.rows.first * phases[1], rows = least(box.rows.count * phases[1], target[1] - top);
        const i64 left = box.cols.first * phases[2], cols = least(box.cols.count * phases[2], target[2] - left);
        const i64 joined = cols == target[2] ? rows : 1;
        for (i64 slice = box.slices.first; slice < box.slices.first + box.slices.count; slice++) {
            const i64 channel = (slice / extent[0] * job.groups + group) * writes + band.first;
            for (i64 z = slice % extent[0] * phases[0], end = least(z + phases[0], target[0]); z < end; z++)
                for (i64 y = top; y < top + rows; y += joined)
                    run_epilogue(job.schedule, channel, band.count, (z * target[1] + y) * target[2] + left,
                                 joined * cols);
        }
    }

    struct Scratch {
        T *planes, *result;
        i64 *lines, *head_lines, *in_planes, *in_weights;
    };

    Scratch scratch_of(int thread) const {
        Arena space = arena_of(job.schedule, thread);
        return {space.take<T>(plane_size),   space.take<T>(result_size), space.take<i64>(line_count),
                space.take<i64>(line_count), space.take<i64>(tap_count), space.take<i64>(tap_count)};
    }

    // One phase of a box, for a band of the target's channels. The planes may be `ready` from the phase before.
    void correlate(const Walk* walks, const Box& box, i64 group, Range band, const Scratch& scratch, bool ready) const {
        const i64 volume = target[0] * target[1] * target[2], start = dense_start(box);
        const i64 depth = walks[0].taps * walks[1].taps * walks[2].taps, filter = job.channels * taps;
        const i64 weight_read = pass == FORWARD ? taps : filter, weight_write = pass == FORWARD ? filter : taps;
        const T* weights = static_cast<const T*>(job.second) + group * job.filters * filter + band.first * weight_write;
        T* out = static_cast<T*>(job.schedule.out) + (group * writes + band.first) * volume;
        Block<T> product = {weights, scratch.planes, start < 0 ? scratch.result : out + start, weight_write,
                            start < 0 ? plane_pitch(box.area(), LANES<T>) : volume, band.count, box.area()};
        if (depth == 0) {
            outer<T, Listed>(product, nullptr, nullptr, 0);
        } else {
            const Unfolding<T> source(walks, box, extent[0], job.groups * reads, scratch.lines);
            source.list_taps(block, axes, weight_read, scratch.in_planes, scratch.in_weights);
            for (i64 c = 0; c < reads; c += block) {
                const Range channels = {group * reads + c, least(block, reads - c)};
                if (!ready) source.unfold(scratch.planes, static_cast<const T*>(job.first), job.images, channels);
                product.a = weights + c * weight_read;
                for (i64 tap = 0; tap < channels.count * depth; tap += LONGEST_SUM, product.add = true) {
                    product.depth = least(LONGEST_SUM, channels.count * depth - tap);
                    outer<T, Listed>(product, scratch.in_weights + tap, scratch.in_planes + tap, PANEL<T>);
                }
            }
        }
        if (start < 0) put_box(out, scratch.result, product.c_row, band.count, box, walks);
    }

    // One part of the sum over the boxes, for a block of channels and a band of filters.
    void sum_weight_grad(const Walk* walks, i64 part, i64 group, i64 c, Range band, const Scratch& scratch) const {
        const Walk plain[] = {plain_walk(axes[0]), plain_walk(axes[1]), plain_walk(axes[2])};
        const i64 volume = target[0] * target[1] * target[2], filters = job.groups * writes;
        const Range channels = {group * reads + c, least(block, reads - c)}, share = piece(boxes, parts, part);
        const T* head = static_cast<const T*>(job.second);
        band.first += group * writes;
        T* out = static_cast<T*>(job.schedule.out) + ((part * filters + band.first) * reads + c) * taps;
        Block<T> product = {nullptr, scratch.planes, out, 0, reads * taps, band.count, channels.count * taps};
        for (i64 at = share.first; at < share.first + share.count; at++, product.add = true) {
            const Box box = box_at(at);
            const Unfolding<T> source(walks, box, extent[0], job.groups * reads, scratch.lines);
            source.list_taps(channels.count, axes, 0, scratch.in_planes, scratch.in_weights);
            source.unfold(scratch.planes, static_cast<const T*>(job.first), job.images, channels);
            if (const i64 start = dense_start(box); start >= 0) {
                product.a = head + band.first * volume + start, product.a_row = volume;
            } else {
                const Unfolding<T> gathered(plain, box, extent[0], filters, scratch.head_lines);
                gathered.unfold(scratch.result, head, job.images, band);
                product.a = scratch.result, product.a_row = gathered.pitch;
            }
            product.depth = box.area();
            inner<T, Listed>(product, scratch.in_planes);
        }
    }

    void run(i64 unit, const Scratch& scratch) const {
        auto take = [&unit](i64 count) { return std::exchange(unit, unit / count) % count; };
        const Range band = piece(writes, bands, take(bands));
        Walk walks[] = {forward_walk(axes[0]), forward_walk(axes[1]), forward_walk(axes[2])};
        if constexpr (pass == WEIGHT_GRAD) {
            const i64 c = take(blocks) * block, group = take(job.groups);
            sum_weight_grad(walks, unit, group, c, band, scratch);
        } else {
            const i64 inside = take(cuts[1] * cuts[2]), group = take(job.groups);
            const Box box = box_at(unit * cuts[1] * cuts[2] + inside);
            if (pass == FORWARD) {
                correlate(walks, box, group, band, scratch, false);
                return finish_box(box, group, band);
            }
            bool ready = false;
            auto enter = [&](int axis, i64 phase) {
                const Walk walk = backward_walk(axes[axis], phase);
                ready = ready && walk.first == walks[axis].first && walk.taps == walks[axis].taps;
                walks[axis] = walk;
            };
            for (i64 z = 0; z < least(phases[0], target[0]); z++)
                for (i64 y = 0; y < least(phases[1], target[1]); y++)
                    for (i64 x = 0; x < least(phases[2], target[2]); x++, ready = blocks == 1) {
                        enter(0, z), enter(1, y), enter(2, x);
                        correlate(walks, box, group, band, scratch, ready);
                    }
            finish_box(box, group, band);
        }
    }
};

template <class T, Pass pass> void plan_pass(ConvJob* job) {
    const Direct<T, pass> plan(*job);
    job->schedule.units = plan.units, job->schedule.parts = plan.parts;
    job->schedule.scratch_bytes = plan.scratch_bytes();
}

template <class T, Pass pass> void run_pass(const ConvJob* job, i64 begin, i64 end, int thread) {
    const Direct<T, pass> work(*job);
    for (i64 unit = begin; unit < end; unit++) work.run(unit, work.scratch_of(thread));
}

}  // namespace

PROVIDE_AS(PlanLoop, plan_conv, Floats, plan_pass<T, FORWARD>);
PROVIDE_AS(PlanLoop, plan_conv_input_grad, Floats, plan_pass<T, INPUT_GRAD>);
PROVIDE_AS(PlanLoop, plan_conv_weight_grad, Floats, plan_pass<T, WEIGHT_GRAD>);
PROVIDE(conv, Floats, run_pass<T, FORWARD>);
PROVIDE(conv_input_grad, Floats, run_pass<T, INPUT_GRAD>);
PROVIDE(conv_weight_grad, Floats, run_pass<T, WEIGHT_GRAD>);
