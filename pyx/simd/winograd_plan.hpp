// How a pass of Winograd's method is cut into units of work.
#pragma once
#include "winograd_transforms.hpp"

namespace winograd {

constexpr i64 CHUNK = 64;        // filters whose sums are held at once
constexpr i64 MOST_BOXES = 128;  // in one running sum of the weight's gradient

struct Plan {
    ConvJob& job;
    i64 reads, writes, source[2], target[2], pad[2], extent[2];
    i64 cuts[3], boxes, tiles, depth, blocks, chunks, bands = 1, parts = 1, units;
    i64 held, pixel_room;  // vectors: in a row of the image's points, and in a patch

    Plan(ConvJob& job, Pass pass) : job(job) {
        reads = pass == INPUT_GRAD ? job.filters : job.channels, writes = job.filters + job.channels - reads;
        for (int i = 0; i < 2; i++) {
            const ConvAxis& axis = job.axes[i + 1];
            source[i] = pass == INPUT_GRAD ? axis.output : axis.image, target[i] = axis.image + axis.output - source[i];
            pad[i] = pass == INPUT_GRAD ? 2 - axis.pad : axis.pad, extent[i] = ceil_div(target[i], 4);
        }
        // Tiles, sums and filters share the level 2 cache. Filters that all fit are transformed once, not for each box.
        const bool fits = pass != WEIGHT_GRAD && reads <= CHUNK && writes <= CHUNK;
        const i64 goal = pass == WEIGHT_GRAD ? 32 : !fits ? 49 : 2 * reads * writes > CHUNK * CHUNK ? 18 : 32;
        cuts[2] = ceil_div(extent[1], goal);
        const i64 cols = ceil_div(extent[1], cuts[2]);
        cuts[1] = ceil_div(extent[0], goal / cols);
        const i64 rows = ceil_div(extent[0], cuts[1]);
        cuts[0] = ceil_div(job.images, goal / (rows * cols));
        boxes = cuts[0] * cuts[1] * cuts[2], tiles = ceil_div(job.images, cuts[0]) * rows * cols;
        depth = round_up(even_piece(reads, fits || pass == WEIGHT_GRAD ? CHUNK : 32), 16);
        blocks = ceil_div(reads, depth), chunks = ceil_div(writes, CHUNK);
        if (pass == WEIGHT_GRAD) {
            while (2 * parts * parts <= boxes && parts * blocks * chunks < 4) parts *= 2;
            while (16 * parts <= boxes && parts * blocks * chunks < 32) parts *= 2;
            parts = most(parts, ceil_div(boxes, MOST_BOXES));
            units = parts * blocks * chunks;
        } else {
            const i64 team = job.schedule.threads;
            while (round_up(boxes * bands, team) * 10 > boxes * bands * 11 && bands < chunks) bands++;
            units = boxes * bands;
        }
        held = ceil_div(pass == WEIGHT_GRAD ? depth : reads, L) | 1, pixel_room = (4 * rows + 2) * (4 * cols + 2);
    }

    // The scratch space that every pass has.
    struct Buffers {
        Points image, filters, sums;
        V* patch;
        i64 *source_places, *target_places;
    };

    template <class Space> Buffers carve(Space& space, i64 matrices, i64 filter_pitch) const {
        const auto points = [&](i64 rows, i64 cols, i64 pitch) {
            const i64 apart = Points::apart_for(rows, cols);
            return Points{space.template take<V>(matrices * apart), pitch, apart};
        };
        const i64 places = round_up(pixel_room, L);  // keeps what follows aligned
        return {points(tiles, held, held),           points(depth, CHUNK / L, filter_pitch),
                points(tiles, CHUNK / L, CHUNK / L), space.template take<V>(most(pixel_room, 9 * depth)),
                space.template take<i64>(places),    space.template take<i64>(places)};
    }

    Box box_at(i64 at) const {
        return {piece(job.images, cuts[0], at / cuts[2] / cuts[1]), piece(extent[0], cuts[1], at / cuts[2] % cuts[1]),
                piece(extent[1], cuts[2], at % cuts[2])};
    }

    Patch source_patch(const Box& box, const Buffers& scratch) const {
        return {box, source[0], source[1], pad[0], pad[1], 2, scratch.source_places};
    }
    Patch target_patch(const Box& box, const Buffers& scratch) const {
        return {box, target[0], target[1], 0, 0, 0, scratch.target_places};
    }
    const float* source_plane(i64 image, i64 channel) const {
        return static_cast<const float*>(job.first) + (image * reads + channel) * source[0] * source[1];
    }

    // Has the whole call done again by a direct method.
    void give_up() const { __atomic_store_n(&job.needs_direct, 1, __ATOMIC_RELAXED); }
    bool given_up() const { return __atomic_load_n(&job.needs_direct, __ATOMIC_RELAXED); }
};

// Counts what an Arena would hand out.
struct Tally {
    i64 bytes = 0;
    template <class T> T* take(i64 count) { return bytes += count * sizeof(T) + FENCE, nullptr; }
};

template <class Work> void plan_pass(ConvJob* job) {
    const Work work(*job);
    Tally space;
    work.carve(space);
    job->schedule.units = work.units, job->schedule.parts = work.parts;
    job->schedule.scratch_bytes = round_up(space.bytes, 64);
}

template <class Work> void run_pass(ConvJob* job, i64 begin, i64 end, int thread) {
    const Work work(*job);
    Arena space = arena_of(job->schedule, thread);
    const auto scratch = work.carve(space);
    for (i64 unit = begin; unit < end && !work.given_up(); unit++) work.run(unit, unit > begin, scratch);
}

}  // namespace winograd
