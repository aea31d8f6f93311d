// Convolution and its two gradients, as matrix products over a few hundred positions at a time.
//
// A box of positions is laid out as (row, slice, column), where a slice is one depth of one image. The image
// under it is unfolded into a plane for each channel, depth tap and column tap. Row taps share their plane,
// at a shift of whole rows, so every tap sees a dense run with no position wasted on padding.
#include <numeric>

#include "conv.hpp"

namespace {

using namespace gemm;

constexpr i64 AREA = 1024;               // positions in a box
constexpr i64 PLANE_BYTES = 320 << 10;   // the planes of one block of channels stay in the level 2 cache

// Along one axis, tap t of position p reads the source at `first + p * step + t * gap`, and has the weight at
// `weight + t * weight_step`. The result goes to `phase + p * phases`.
struct Walk {
    i64 length, first, step, gap, taps, weight, weight_step, phase;
};

Walk forward_walk(const ConvAxis& axis) { return {axis.image, -axis.pad, axis.stride, axis.dilate, axis.taps, 0, 1, 0}; }
Walk plain_walk(const ConvAxis& axis) { return {axis.output, 0, 1, 1, 1, 0, 1, 0}; }

// The image positions that are `phase` past a multiple of the stride are all reached by the same taps.
Walk backward_walk(const ConvAxis& axis, i64 phase) {
    const i64 common = std::gcd(axis.stride, axis.dilate), period = axis.stride / common;
    for (i64 tap = axis.taps - 1; tap >= most(0, axis.taps - period); tap--) {
        const i64 reach = phase + axis.pad - tap * axis.dilate;
        if (reach % axis.stride == 0)
            return {axis.output, reach / axis.stride, 1, axis.dilate / common, tap / period + 1, tap, -period, phase};
    }
    return {axis.output, 0, 1, 1, 0, 0, 0, phase};
}

// A plane's rows. Taps that are `period` apart form a chain, in which each reads `shift` rows past the last.
struct Chains {
    i64 period, shift, rows, taps;
    Chains(const Walk& walk, i64 rows) : rows(rows), taps(walk.taps) {
        const i64 common = std::gcd(walk.step, walk.gap);
        shift = walk.gap / common, period = shift < rows ? least(taps, walk.step / common) : taps;
    }
    i64 length(i64 chain) const { return rows + (taps - 1 - chain) / period * shift; }
    i64 total() const { return period * rows + (taps - period) * shift; }
};

// What one plane takes from each line: every `step`th element from `first` on, and zeros outside [low, high).
struct Cut {
    i64 width, first, step, low, high;
    i64 ahead;  // from an element to the one that will be wanted next in its place
};

// A line with a negative offset is all zeros. Step 0 stands for any step, and Short lines fit in N lanes.
template <int Step, int N, bool Short, class T>
NOINLINE void unfold_lines(T* to, const T* source, i64 size, const i64* lines, i64 count, const Cut& given) {
    using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const Cut cut = given;
    const Vector<T, N> zeros = {};
    const i64 width = Short ? 1 : cut.width, last = size - round_up(width, N) * Step;
    Vector<Unsigned, N> start = {};
    UNROLL for (int i = 0; i < N; i++) start[i] = i;
    start -= Unsigned(cut.low);
    // A line's last vector spills into the next line, which is written after it.
    for (i64 line = 0; line < count; line++, to += cut.width) {
        const i64 offset = lines[line], at = offset + cut.first;
        if (__builtin_expect(Step && (offset | at | (last - at)) >= 0, true)) {
            Vector<Unsigned, N> lane = start;
            for (i64 j = 0; j < width; j += N, lane += N) {
                const T* from = source + at + j * Step;
                Vector<T, N> value, next;
                __builtin_prefetch(from + cut.ahead);
                std::memcpy(&value, from, sizeof value);
                if constexpr (Step == 2) {
                    __builtin_prefetch(from + cut.ahead + N);
                    std::memcpy(&next, from + N, sizeof next);
                    value = unzip<0>(value, next);
                }
                value = lane < Unsigned(cut.high - cut.low) ? value : zeros;
                std::memcpy(to + j, &value, sizeof value);
            }
            continue;
        }
        for (i64 j = 0; j < width; j += N) std::memcpy(to + j, &zeros, sizeof zeros);
        if (offset >= 0)
            for (i64 j = cut.low; j < cut.high; j++) to[j] = source[at + j * cut.step];
    }
    store(to, Vector<T>{});
}

// A store that straddles two cache lines is slow, and nearly every 64-byte one would.
template <int Step, class T> auto unfolder(i64 width) {
    constexpr int L = LANES<T>, N = VECTOR_BYTES == 64 ? L / 2 : L;
    if (width <= L) return width <= N ? unfold_lines<Step, N, true, T> : unfold_lines<Step, L, true, T>;
    return width % L == N && width < 8 * L ? unfold_lines<Step, N, false, T> : unfold_lines<Step, L, false, T>;
}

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

// An array of shape (images, channels, *the walks' lengths), seen through the walks from one box.
template <class T> struct Unfolding {
    const Walk* walks;
    Box box;
    i64 volume, image;  // the sizes of a channel and of an image
    i64 count, pitch;   // lines in a plane, and the distance between planes
    i64* lines;

    static i64 pitch_for(i64 elements) { return ((ceil_div(elements, LANES<T>) + 1) | 1) * LANES<T>; }

    Unfolding(const Walk* walks, const Box& box, i64 depths, i64 channels, i64* lines)
        : walks(walks), box(box), lines(lines) {
        const Walk &z = walks[0], &y = walks[1], &x = walks[2];
        const Chains chains(y, box.rows.count);
        volume = z.length * y.length * x.length, image = channels * volume;
        count = chains.total() * box.slices.count, pitch = pitch_for(count * box.cols.count);
        for (i64 tap = 0; tap < z.taps; tap++)
            for (i64 s = 0; s < box.slices.count; s++) {
                const i64 slice = box.slices.first + s, depth = z.first + slice % depths * z.step + tap * z.gap;
                const i64 base = slice / depths * image + depth * y.length * x.length;
                i64* line = lines + tap * count + s;
                const bool inside = depth >= 0 && depth < z.length;
                for (i64 chain = 0; chain < chains.period; chain++)
                    for (i64 r = 0, length = chains.length(chain); r < length; r++, line += box.slices.count) {
                        const i64 row = y.first + (box.rows.first + r) * y.step + chain * y.gap;
                        *line = inside && row >= 0 && row < y.length ? base + row * x.length : -1;
                    }
            }
    }

    // For each tap of `channels` channels, where it starts in the planes and where its weight is.
    void list_taps(i64 channels, const ConvAxis* axes, i64 weight_channel, i64* in_planes, i64* in_weights) const {
        const Walk &z = walks[0], &y = walks[1], &x = walks[2];
        const Chains chains(y, box.rows.count);
        const i64 taps = z.taps * y.taps * x.taps, line = box.slices.count * box.cols.count;
        for (i64 chain = 0, top = 0; chain < chains.period; top += chains.length(chain++))
            for (i64 j = chain, row = top; j < y.taps; j += chains.period, row += chains.shift)
                for (i64 i = 0; i < z.taps; i++)
                    for (i64 k = 0; k < x.taps; k++) {
                        const i64 at = (i * y.taps + j) * x.taps + k;
                        const i64 above = (z.weight + i * z.weight_step) * axes[1].taps + y.weight + j * y.weight_step;
                        in_planes[at] = (i * x.taps + k) * pitch + row * line;
                        in_weights[at] = above * axes[2].taps + x.weight + k * x.weight_step;
                    }
        for (i64 at = taps; at < channels * taps; at++) {
            in_planes[at] = in_planes[at - taps] + z.taps * x.taps * pitch;
            in_weights[at] = in_weights[at - taps] + weight_channel;
        }
    }

    void unfold(T* planes, const T* source, i64 images, Range channels) const {
        const Walk &z = walks[0], &x = walks[2];
        const i64 width = box.cols.count;
        auto fill = unfold_lines<0, LANES<T>, false, T>;
        if (x.step <= 2) fill = x.step == 1 ? unfolder<1, T>(width) : unfolder<2, T>(width);
        for (i64 c = channels.first; c < channels.first + channels.count; c++)
            for (i64 i = 0; i < z.taps; i++)
                for (i64 k = 0; k < x.taps; k++, planes += pitch) {
                    const i64 first = x.first + box.cols.first * x.step + k * x.gap;
                    auto reaching = [&](i64 col) {
                        const i64 distance = most(0, col - first);
                        return least(width, x.step == 1 ? distance : ceil_div(distance, x.step));
                    };
                    fill(planes, source, images * image, lines + i * count, count,
                         {width, c * volume + first, x.step, reaching(0), reaching(x.length), k ? 0 : volume});
                }
    }
};

// How a pass is cut into units. All that orders a sum (the boxes, `block`, `parts`) ignores the threads.
template <class T, Pass pass> struct Plan {
    const ConvJob& job;
    const ConvAxis* axes;
    i64 reads, writes;  // channels in a group: of the unfolded array, and of the other
    i64 extent[3], phases[3], target[3];  // positions in a phase; phases; positions in all phases
    i64 cuts[3], boxes, block, blocks, bands, parts = 1, units, taps;
    i64 plane_room, result_room, line_room, tap_room;

    explicit Plan(const ConvJob& job) : job(job), axes(job.axes) {
        reads = pass == INPUT_GRAD ? job.filters : job.channels, writes = job.filters + job.channels - reads;
        Walk widest[3];
        for (int i = 0; i < 3; i++) {
            const ConvAxis& axis = axes[i];
            target[i] = pass == INPUT_GRAD ? axis.image : axis.output;
            phases[i] = pass == INPUT_GRAD ? axis.stride : 1, extent[i] = ceil_div(target[i], phases[i]);
            widest[i] = forward_walk(axis);
            if (pass == INPUT_GRAD) {
                const i64 common = std::gcd(axis.stride, axis.dilate);
                widest[i] = {0, 0, 1, axis.dilate / common, ceil_div(axis.taps, axis.stride / common)};
            }
        }
        taps = axes[0].taps * axes[1].taps * axes[2].taps;
        const i64 planes = widest[0].taps * widest[2].taps, room = PLANE_BYTES / sizeof(T);
        // Phases can share their planes if all the channels fit at once.
        const i64 held = phases[2] > widest[2].taps + 1 ? reads * planes * 5 / 4 : planes;
        const i64 area = most(2 * PANEL<T>, least(AREA, room / held)), slices = job.images * extent[0];
        cuts[2] = ceil_div(extent[2], area);
        const i64 cols = ceil_div(extent[2], cuts[2]);
        cuts[1] = ceil_div(extent[1], area / cols);
        const i64 rows = ceil_div(extent[1], cuts[1]);
        // A slice that fills its vectors goes straight to the result.
        const bool alone = pass != WEIGHT_GRAD && rows * cols >= AREA / 4 && rows * cols % LANES<T> == 0;
        cuts[0] = alone || cuts[1] * cuts[2] > 1 ? slices : ceil_div(slices, area / (rows * cols));
        if (cuts[0] > 1) cuts[0] = least(slices, round_up(cuts[0], 2));
        boxes = cuts[0] * cuts[1] * cuts[2];
        const i64 deep = ceil_div(slices, cuts[0]), lines = Chains(widest[1], rows).total() * deep;
        const i64 pitch = Unfolding<T>::pitch_for(lines * cols), depth = planes * widest[1].taps;
        // Neighbouring narrow tiles share cache lines, which a shallow block leaves in the level 1 cache.
        const i64 deepest = pass == WEIGHT_GRAD || VECTOR_BYTES == 64 ? 512 : 160;
        block = even_piece(reads, most(1, least(room / (planes * pitch), deepest / depth)));
        blocks = ceil_div(reads, block);

        i64 whole = job.groups * boxes;
        if (pass == WEIGHT_GRAD) {
            // Few channels are too few to share out, so the sum over the boxes is cut as well.
            const i64 size = job.groups * reads * writes * taps;
            while (2 * parts <= boxes && parts * job.groups * blocks < 32 && parts * size <= 1 << 17) parts *= 2;
            parts = most(parts, ceil_div(boxes, LONGEST_SUM));
            whole = job.groups * blocks * parts;
        }
        const i64 team = job.schedule.threads;
        bands = ceil_div(writes, pass == WEIGHT_GRAD ? 128 : 256);
        while (round_up(whole * bands, team) * 10 > whole * bands * 11 && writes / (bands + 1) >= 8) bands++;
        units = whole * bands;
        plane_room = block * planes * pitch;
        result_room = ceil_div(writes, bands) * Unfolding<T>::pitch_for(deep * rows * cols);
        line_room = lines * widest[0].taps, tap_room = block * depth;
    }

    i64 scratch_bytes() const {
        const i64 lists = 2 * (line_room + tap_room);
        return round_up((plane_room + result_room) * sizeof(T) + lists * sizeof(i64) + 6 * FENCE, 64);
    }

    Box box_at(i64 at) const {
        return {piece(job.images * extent[0], cuts[0], at / cuts[2] / cuts[1]),
                piece(extent[1], cuts[1], at / cuts[2] % cuts[1]), piece(extent[2], cuts[2], at % cuts[2])};
    }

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
                    for (i64 j = 0; j < fresh; j += 64 / sizeof(T)) __builtin_prefetch(start + volume + j, 1);
                    put_line(start, from + c * pitch + r * line, cols, step);
                }
        }
    }

    // Reports all the phases of a box.
    void report(const Box& box, i64 group, Range band) const {
        const i64 top = box.rows.first * phases[1], rows = least(box.rows.count * phases[1], target[1] - top);
        const i64 left = box.cols.first * phases[2], cols = least(box.cols.count * phases[2], target[2] - left);
        const i64 joined = cols == target[2] ? rows : 1;
        for (i64 slice = box.slices.first; slice < box.slices.first + box.slices.count; slice++) {
            const i64 channel = (slice / extent[0] * job.groups + group) * writes + band.first;
            for (i64 z = slice % extent[0] * phases[0], end = least(z + phases[0], target[0]); z < end; z++)
                for (i64 y = top; y < top + rows; y += joined)
                    run_epilogue(job.schedule, channel, band.count, (z * target[1] + y) * target[2] + left, joined * cols);
        }
    }

    struct Scratch {
        T *planes, *result;
        i64 *lines, *head_lines, *in_planes, *in_weights;
    };

    Scratch scratch_of(int thread) const {
        Arena space = arena_of(job.schedule, thread);
        return {space.take<T>(plane_room),  space.take<T>(result_room), space.take<i64>(line_room),
                space.take<i64>(line_room), space.take<i64>(tap_room),  space.take<i64>(tap_room)};
    }

    // One phase of a box, for a band of the target's channels. The planes may be `ready` from the phase before.
    void correlate(const Walk* walks, const Box& box, i64 group, Range band, const Scratch& scratch, bool ready) const {
        const i64 volume = target[0] * target[1] * target[2], start = dense_start(box);
        const i64 depth = walks[0].taps * walks[1].taps * walks[2].taps, filter = job.channels * taps;
        const i64 weight_read = pass == FORWARD ? taps : filter, weight_write = pass == FORWARD ? filter : taps;
        const T* weights = static_cast<const T*>(job.second) + group * job.filters * filter + band.first * weight_write;
        T* out = static_cast<T*>(job.schedule.out) + (group * writes + band.first) * volume;
        Block<T> product = {weights, scratch.planes, start < 0 ? scratch.result : out + start, weight_write,
                            start < 0 ? Unfolding<T>::pitch_for(box.area()) : volume, band.count, box.area()};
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
    void weigh(const Walk* walks, i64 part, i64 group, i64 c, Range band, const Scratch& scratch) const {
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
            weigh(walks, unit, group, c, band, scratch);
        } else {
            const i64 inside = take(cuts[1] * cuts[2]), group = take(job.groups);
            const Box box = box_at(unit * cuts[1] * cuts[2] + inside);
            if (pass == FORWARD) return correlate(walks, box, group, band, scratch, false), report(box, group, band);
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
            report(box, group, band);
        }
    }
};

template <class T, Pass pass> void plan_pass(ConvJob* job) {
    const Plan<T, pass> plan(*job);
    job->schedule.units = plan.units, job->schedule.parts = plan.parts;
    job->schedule.scratch_bytes = plan.scratch_bytes();
}

template <class T, Pass pass> void run_pass(const ConvJob* job, i64 begin, i64 end, int thread) {
    const Plan<T, pass> plan(*job);
    for (i64 unit = begin; unit < end; unit++) plan.run(unit, plan.scratch_of(thread));
}

}  // namespace

PROVIDE_AS(PlanLoop, plan_conv, Floats, plan_pass<T, FORWARD>);
PROVIDE_AS(PlanLoop, plan_conv_input_grad, Floats, plan_pass<T, INPUT_GRAD>);
PROVIDE_AS(PlanLoop, plan_conv_weight_grad, Floats, plan_pass<T, WEIGHT_GRAD>);
PROVIDE(conv, Floats, run_pass<T, FORWARD>);
PROVIDE(conv_input_grad, Floats, run_pass<T, INPUT_GRAD>);
PROVIDE(conv_weight_grad, Floats, run_pass<T, WEIGHT_GRAD>);
