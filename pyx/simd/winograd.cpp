// A 3x3 convolution with stride 1, and its gradients, by Winograd's F(4x4, 3x3): 36 products for 16 results, not 144.
//
// A 6x6 tile of the image and a filter are each taken to their values at 36 points. At each point, the sum over the
// channels is a matrix product of (tiles, channels) and (channels, filters). The lanes always hold channels or filters.
#include "conv.hpp"
#include "lanes.hpp"

namespace {

using namespace gemm;
using V = Vector<float>;
constexpr i64 L = LANES<float>, POINTS = 36;
constexpr i64 CHUNK = 64;  // filters whose sums are held at once

// The points are 0, ±A, ±B and infinity. These give under half the error of the usual 1 and 2.
constexpr float A = 0.625, B = 1.5, AA = A * A, BB = B * B;
constexpr float BY_0 = 1 / (AA * BB), BY_A = 1 / (2 * AA * (AA - BB)), BY_B = 1 / (2 * BB * (BB - AA));

// Each step maps In vectors to Out, along one axis.
struct OfImage {
    static constexpr int IN = 6, OUT = 6;
    static INLINE void apply(const V* d, V* t) {
        const V even_a = d[4] - BB * d[2], odd_a = d[3] - BB * d[1], even_b = d[4] - AA * d[2],
            odd_b = d[3] - AA * d[1];
        t[0] = AA * BB * d[0] + (d[4] - (AA + BB) * d[2]), t[5] = AA * BB * d[1] + (d[5] - (AA + BB) * d[3]);
        t[1] = even_a + A * odd_a, t[2] = even_a - A * odd_a, t[3] = even_b + B * odd_b, t[4] = even_b - B * odd_b;
    }
};
struct OfFilter {
    static constexpr int IN = 3, OUT = 6;
    static INLINE void apply(const V* g, V* t) {
        const V even_a = BY_A * (g[0] + AA * g[2]), even_b = BY_B * (g[0] + BB * g[2]);
        t[0] = BY_0 * g[0], t[5] = g[2];
        t[1] = even_a + BY_A * A * g[1], t[2] = even_a - BY_A * A * g[1];
        t[3] = even_b + BY_B * B * g[1], t[4] = even_b - BY_B * B * g[1];
    }
};
struct ToResult {
    static constexpr int IN = 6, OUT = 4;
    static INLINE void apply(const V* m, V* y) {
        const V even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
        y[0] = m[0] + even_a + even_b, y[1] = A * odd_a + B * odd_b;
        y[2] = AA * even_a + BB * even_b, y[3] = AA * A * odd_a + (BB * B * odd_b + m[5]);
    }
};
// The weight's gradient goes through the transposes of the last two.
struct OfHead {
    static constexpr int IN = 4, OUT = 6;
    static INLINE void apply(const V* y, V* m) {
        const V even_a = y[0] + AA * y[2], odd_a = y[1] + AA * y[3], even_b = y[0] + BB * y[2],
            odd_b = y[1] + BB * y[3];
        m[0] = y[0], m[5] = y[3];
        m[1] = even_a + A * odd_a, m[2] = even_a - A * odd_a, m[3] = even_b + B * odd_b, m[4] = even_b - B * odd_b;
    }
};
struct ToFilter {
    static constexpr int IN = 6, OUT = 3;
    static INLINE void apply(const V* t, V* g) {
        const V even_a = BY_A * (t[1] + t[2]), even_b = BY_B * (t[3] + t[4]);
        g[0] = BY_0 * t[0] + (even_a + even_b), g[1] = BY_A * A * (t[1] - t[2]) + BY_B * B * (t[3] - t[4]);
        g[2] = AA * even_a + (BB * even_b + t[5]);
    }
};

// A square of vectors.
struct Grid {
    V* data;
    i64 down, across;
};

// The step along both axes. With Checked, the result is zero if all that it wrote is finite, and otherwise NaN.
template <class Step, bool Checked = false> INLINE V transform(Grid to, Grid from) {
    V half[Step::OUT][Step::IN], in[Step::IN], out[Step::OUT], total = {};
    UNROLL for (int j = 0; j < Step::IN; j++) {
        UNROLL for (int i = 0; i < Step::IN; i++) in[i] = from.data[i * from.down + j * from.across];
        Step::apply(in, out);
        UNROLL for (int i = 0; i < Step::OUT; i++) half[i][j] = out[i];
    }
    UNROLL for (int i = 0; i < Step::OUT; i++) {
        Step::apply(half[i], out);
        V sum = {};
        UNROLL for (int j = 0; j < Step::OUT; j++)
            to.data[i * to.down + j * to.across] = out[j], sum = j ? sum + out[j] : out[j];
        if (Checked) total += sum * 0;
    }
    return total;
}

// A matrix of `rows` by `pitch` vectors for each point. An odd distance keeps the points off each other's cache sets.
struct Points {
    V* data;
    i64 pitch, apart;

    static i64 apart_for(i64 rows, i64 pitch) { return rows * pitch | 1; }
    Grid at(i64 row, i64 col) const { return {data + row * pitch + col, 6 * apart, apart}; }
    float* matrix(i64 point, i64 col = 0) const { return reinterpret_cast<float*>(data + point * apart) + col; }
};

// The pixels that a box of tiles covers in one image, as runs in a channel and as places in a padded patch of vectors.
struct Patch {
    i64 width, size, first, runs, length, down, start;
    const i64* places;

    Patch(const Box& box, i64 height, i64 breadth, i64 top, i64 left, i64 halo, i64* list) : places(list) {
        const i64 y = 4 * box.rows.first - top, x = 4 * box.cols.first - left, rows = 4 * box.rows.count + halo;
        width = 4 * box.cols.count + halo, size = rows * width, down = breadth;
        first = most(y, 0) * breadth + most(x, 0), start = most(-y, 0) * width + most(-x, 0);
        runs = most(least(y + rows, height) - most(y, 0), 0), length = most(least(x + width, breadth) - most(x, 0), 0);
        const i64 joined = length == breadth ? runs : 1;
        for (i64 i = 0; i < joined; i++)
            for (i64 j = 0; j < length; j++) *list++ = start + i * width + j;
        if (length == breadth) length *= runs, runs = 1;
    }
};

template <Pass pass> struct Plan {
    Convolution& job;
    i64 reads, writes, source[2], target[2], pad[2], extent[2];
    i64 cuts[3], boxes, tiles, depth, blocks, chunks, bands = 1, parts = 1, units;
    i64 held, patch_room, image_room, filter_room, sum_room;

    explicit Plan(Convolution& job) : job(job) {
        reads = pass == INPUT_GRAD ? job.filters : job.channels, writes = job.filters + job.channels - reads;
        for (int i = 0; i < 2; i++) {
            const Axis& axis = job.axes[i + 1];
            source[i] = pass == INPUT_GRAD ? axis.output : axis.image, target[i] = axis.image + axis.output - source[i];
            pad[i] = pass == INPUT_GRAD ? 2 - axis.pad : axis.pad, extent[i] = ceil_div(target[i], 4);
        }
        // Tiles, sums and filters share the level 2 cache. Filters that all fit are transformed once, not for each box.
        const bool fits = pass != WEIGHT_GRAD && reads <= CHUNK && writes <= CHUNK;
        const i64 goal = fits ? 18 : 32;
        cuts[2] = ceil_div(extent[1], goal);
        const i64 cols = ceil_div(extent[1], cuts[2]);
        cuts[1] = ceil_div(extent[0], goal / cols);
        const i64 rows = ceil_div(extent[0], cuts[1]);
        cuts[0] = ceil_div(job.images, goal / (rows * cols));
        boxes = cuts[0] * cuts[1] * cuts[2], tiles = ceil_div(job.images, cuts[0]) * rows * cols;
        depth = round_up(even_piece(reads, fits || pass == WEIGHT_GRAD ? CHUNK : 32), 16);
        blocks = ceil_div(reads, depth), chunks = ceil_div(writes, CHUNK);
        if (pass == WEIGHT_GRAD) {
            while (2 * parts <= boxes && parts * blocks * chunks < 4) parts *= 2;
            while (16 * parts <= boxes && parts * blocks * chunks < 32) parts *= 2;
            units = parts * blocks * chunks;
        } else {
            const i64 team = job.schedule.threads;
            while (round_up(boxes * bands, team) * 10 > boxes * bands * 11 && bands < chunks) bands++;
            units = boxes * bands;
        }
        held = ceil_div(pass == WEIGHT_GRAD ? depth : reads, L) | 1;
        patch_room = most((4 * rows + 2) * (4 * cols + 2), 9 * depth);
        image_room = Points::apart_for(tiles, held);
        filter_room = Points::apart_for(depth, CHUNK / L), sum_room = Points::apart_for(tiles, CHUNK / L);
    }

    i64 scratch_bytes() const {
        const i64 vectors = POINTS * (image_room + filter_room + sum_room) + patch_room;
        return round_up(vectors * sizeof(V) + patch_room * sizeof(i64) + 5 * FENCE, 64);
    }

    struct Scratch {
        Points image, filters, sums;  // the last two are in panels, as `outer` reads them
        V* patch;
        i64* places;
    };

    Scratch scratch_of(int thread) const {
        Carver space = job.schedule.carver(thread);
        V *image = space.take<V>(POINTS * image_room), *filters = space.take<V>(POINTS * filter_room),
          *sums = space.take<V>(POINTS * sum_room), *patch = space.take<V>(patch_room);
        const i64 pitch = pass == WEIGHT_GRAD ? CHUNK / L : OUTER_VECTORS;
        return {{image, held, image_room}, {filters, pitch, filter_room}, {sums, CHUNK / L, sum_room}, patch,
                space.take<i64>(patch_room)};
    }

    Box box_at(i64 at) const {
        return {piece(job.images, cuts[0], at / cuts[2] / cuts[1]), piece(extent[0], cuts[1], at / cuts[2] % cuts[1]),
                piece(extent[1], cuts[2], at % cuts[2])};
    }

    // The tiles of a box, from some of the `count` channels of the image or of the result's gradient.
    template <class Step>
    NOINLINE void read_tiles(Points to, const float* array, i64 count, Range channels, const Box& box,
                             const Scratch& scratch) const {
        constexpr bool HALO = Step::IN == 6;
        const i64 *sides = HALO ? source : target, area = sides[0] * sides[1];
        const Patch patch(box, sides[0], sides[1], HALO * pad[0], HALO * pad[1], 2 * HALO, scratch.places);
        std::memset(scratch.patch, 0, patch.size * sizeof(V));
        for (i64 n = 0; n < box.slices.count; n++)
            for (i64 c = 0; c < channels.count; c += L) {
                const float* from = array + ((box.slices.first + n) * count + channels.first + c) * area + patch.first;
                for (i64 run = 0; run < patch.runs; run++)
                    into_lanes(scratch.patch + run * patch.width, patch.places, from + run * patch.down, area,
                               least(L, channels.count - c), patch.length, L * area);
                i64 tile = n * box.rows.count * box.cols.count;
                for (i64 i = 0; i < box.rows.count; i++)
                    for (i64 j = 0; j < box.cols.count; j++)
                        transform<Step>(to.at(tile++, c / L), {scratch.patch + 4 * (i * patch.width + j), patch.width,
                            1});
            }
    }

    NOINLINE void read_filters(Range channels, Range filters, const Scratch& scratch) const {
        const float* weights = static_cast<const float*>(job.second);
        for (i64 k = 0; k < filters.count; k += L) {
            const i64 lanes = least(L, filters.count - k), first = filters.first + k;
            if (pass == FORWARD)
                into_lanes(scratch.patch, Even{1}, weights + (first * reads + channels.first) * 9, reads * 9, lanes,
                           channels.count * 9, k + L < filters.count ? L * reads * 9 : (depth - k * reads) * 9);
            else
                for (i64 c = 0; c < channels.count; c++)
                    into_lanes(scratch.patch + 9 * c, Even{1}, weights + ((channels.first + c) * writes + first) * 9, 9,
                               lanes, 9, k + L < filters.count ? L * 9 : (depth * writes - k) * 9);
            const i64 col = k / PANEL<float> * depth * OUTER_VECTORS + k % PANEL<float> / L;
            for (i64 c = 0; c < channels.count; c++) {
                V* taps = scratch.patch + 9 * c;
                transform<OfFilter>(scratch.filters.at(c, col),
                    pass == FORWARD ? Grid{taps, 3, 1} : Grid{taps + 8, -3, -1});
            }
        }
    }

    void check(V total) const {
        if (lines::across_lanes<float>(total, lines::plus) != 0) __atomic_store_n(&job.spoiled, 1, __ATOMIC_RELAXED);
    }

    NOINLINE void write_tiles(Range filters, const Box& box, const Scratch& scratch) const {
        const Patch patch(box, target[0], target[1], 0, 0, 0, scratch.places);
        const i64 area = target[0] * target[1];
        V total = {};
        for (i64 n = 0; n < box.slices.count; n++)
            for (i64 k = 0; k < filters.count; k += L) {
                i64 tile = n * box.rows.count * box.cols.count;
                for (i64 i = 0; i < box.rows.count; i++)
                    for (i64 j = 0; j < box.cols.count; j++)
                        total += transform<ToResult, true>({scratch.patch + 4 * (i * patch.width + j), patch.width, 1},
                                                           scratch.sums.at(tile++, k / L));
                const i64 plane = (box.slices.first + n) * writes + filters.first + k,
                    lanes = least(L, filters.count - k);
                for (i64 run = 0, at = patch.first; run < patch.runs; run++, at += patch.down) {
                    out_of_lanes(scratch.patch + run * patch.width, patch.places,
                                 static_cast<float*>(job.schedule.out) + plane * area + at, area, lanes, patch.length,
                                     L * area);
                    job.schedule.done(plane, lanes, at, patch.length);
                }
            }
        check(total);
    }

    // A band of the chunks, for one box. The filters may be `ready` from the unit before.
    void correlate(i64 unit, bool ready, const Scratch& scratch) const {
        const Box box = box_at(unit % boxes);
        const Range band = piece(chunks, bands, unit / boxes);
        ready = ready && unit % boxes && blocks == 1 && band.count == 1;
        read_tiles<OfImage>(scratch.image, static_cast<const float*>(job.first), reads, {0, reads}, box, scratch);
        for (i64 k = band.first * CHUNK; k < (band.first + band.count) * CHUNK; k += CHUNK) {
            const Range filters = {k, least(CHUNK, writes - k)};
            for (i64 c = 0; c < reads; c += depth) {
                const Range channels = {c, least(depth, reads - c)};
                if (!ready) read_filters(channels, filters, scratch);
                for (i64 point = 0; point < POINTS; point++)
                    outer(Block<float>{scratch.image.matrix(point, c), scratch.filters.matrix(point),
                        scratch.sums.matrix(point),
                                       held * L, CHUNK, box.area(), round_up(filters.count, L), channels.count, c > 0},
                          Even{1}, Even{PANEL<float>}, depth * PANEL<float>);
            }
            write_tiles(filters, box, scratch);
        }
    }

    // One part of the sum over the boxes, for a block of channels and a chunk of filters.
    void weigh(i64 unit, const Scratch& scratch) const {
        const i64 k = unit % chunks * CHUNK, c = unit / chunks % blocks * depth, part = unit / chunks / blocks;
        const Range channels = {c, least(depth, reads - c)}, filters = {k, least(CHUNK, writes - k)};
        const Range share = piece(boxes, parts, part);
        for (i64 at = 0; at < share.count; at++) {
            const Box box = box_at(share.first + at);
            read_tiles<OfImage>(scratch.image, static_cast<const float*>(job.first), reads, channels, box, scratch);
            read_tiles<OfHead>(scratch.sums, static_cast<const float*>(job.second), writes, filters, box, scratch);
            for (i64 point = 0; point < POINTS; point++)
                outer(Block<float>{scratch.image.matrix(point), scratch.sums.matrix(point),
                    scratch.filters.matrix(point), 1,
                                   CHUNK, channels.count, round_up(filters.count, L), box.area(), at > 0},
                      Even{held * L}, Even{CHUNK}, PANEL<float>);
        }
        V total = {};
        for (i64 j = 0; j < filters.count; j += L) {
            for (i64 i = 0; i < channels.count; i++)
                total += transform<ToFilter, true>({scratch.patch + 9 * i, 3, 1}, scratch.filters.at(i, j / L));
            float* out = static_cast<float*>(job.schedule.out) + ((part * writes + k + j) * reads + c) * 9;
            out_of_lanes(scratch.patch, Even{1}, out, reads * 9, least(L, filters.count - j), channels.count * 9,
                L * reads * 9);
        }
        check(total);
    }
};

template <class, Pass pass> void plan_pass(Convolution* job) {
    const Plan<pass> plan(*job);
    job->schedule.units = plan.units, job->schedule.parts = plan.parts;
    job->schedule.scratch_bytes = plan.scratch_bytes();
}

template <class, Pass pass> void run_pass(Convolution* job, i64 begin, i64 end, int thread) {
    const Plan<pass> plan(*job);
    for (i64 unit = begin; unit < end; unit++)
        if constexpr (pass == WEIGHT_GRAD) plan.weigh(unit, plan.scratch_of(thread));
        else plan.correlate(unit, unit > begin, plan.scratch_of(thread));
}

}  // namespace

PROVIDE(plan_winograd, Singles, plan_pass<T, FORWARD>);
PROVIDE(plan_winograd_input_grad, Singles, plan_pass<T, INPUT_GRAD>);
PROVIDE(plan_winograd_weight_grad, Singles, plan_pass<T, WEIGHT_GRAD>);
PROVIDE(winograd, Singles, run_pass<T, FORWARD>);
PROVIDE(winograd_input_grad, Singles, run_pass<T, INPUT_GRAD>);
PROVIDE(winograd_weight_grad, Singles, run_pass<T, WEIGHT_GRAD>);
