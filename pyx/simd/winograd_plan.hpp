// How a pass of Winograd's method is cut into units of work.
//
// The tiles are cut into boxes, the channels that are summed over into blocks, and the filters into chunks. The points
// of a box's tiles, of their sums and of a block of a chunk's filters share the level 2 cache; each takes 144 bytes for
// each channel or filter. The constants are round figures, and only STREAMED_TILES has a recorded measurement.
#pragma once
#include "winograd_transforms.hpp"

namespace winograd {

constexpr i64 TILE_SIDE = 4, HALO = 2, TAPS = 9;  // of F(4x4, 3x3): a tile reads HALO more pixels than it has results

// Filters whose sums are held at once: one register tile's width with AVX-512, and a whole number of them elsewhere.
constexpr i64 CHUNK = 64;
// Channels in a block, if the layer's filters are not resident. Their points, for one chunk, take 288 KiB.
constexpr i64 STREAMED_BLOCK = 32;
// A block starts on a whole vector with every instruction set.
constexpr i64 BLOCK_MULTIPLE = 16;

// The most tiles in a box. If all the filters fit one block of one chunk they are resident: transformed once, and not
// for each box. Then a box need only fill the register tiles, and the 32 tiles' points and sums take up to 576 KiB.
constexpr i64 RESIDENT_TILES = 32;
// The same, where the filters' own points take over 288 KiB: three register tiles' rows.
constexpr i64 CROWDED_TILES = 18;
// Other filters are transformed again for every box, so a larger one pays. It holds a whole image of 28x28, and was
// measured to save 5 to 8% against 32.
constexpr i64 STREAMED_TILES = 49;
// A hard limit: winograd_weight_grad.cpp notes each of a box's images in one bit of 32.
constexpr i64 WEIGHT_GRAD_TILES = 32;

// In one part of the weight's gradient. It bounds the running sum's rounding, and the records of its boxes.
constexpr i64 MOST_BOXES = 128;
// Each part transforms its own sums back and checks them. So short parts are made only to reach a few units; on the way
// to WEIGHT_GRAD_UNITS, each keeps some boxes to spread that cost over.
constexpr i64 FEW_UNITS = 4, LEAST_PART_BOXES = 8;

struct Plan {
    ConvJob& job;
    i64 reads, writes;                    // channels: of the array that is transformed, and of the other
    i64 source[2], target[2], pad[2];     // rows and columns: of those two arrays, and of zeros before the first
    i64 extent[2];                        // of tiles in an image
    i64 cuts[3], boxes, tiles;            // pieces of the images, rows and columns; their product; tiles in a box
    i64 depth, blocks, chunks;            // channels in a block; blocks in `reads`; chunks in `writes`
    i64 bands = 1, parts = 1, units;      // runs of chunks; pieces of the weight gradient's sum over the boxes
    i64 tile_pitch, patch_size;           // vectors: from one tile's channels to the next's, and in a patch

    Plan(ConvJob& job, Pass pass) : job(job) {
        measure_pass(pass);
        cut_boxes(most_tiles(pass));
        const bool streams_filters = pass != WEIGHT_GRAD && !has_resident_filters();
        depth = round_up(even_piece(reads, streams_filters ? STREAMED_BLOCK : CHUNK), BLOCK_MULTIPLE);
        blocks = ceil_div(reads, depth), chunks = ceil_div(writes, CHUNK);
        pass == WEIGHT_GRAD ? cut_parts() : cut_bands();
        // An odd pitch spreads the tiles over the cache's sets.
        tile_pitch = ceil_div(pass == WEIGHT_GRAD ? depth : reads, L) | 1;
    }

    // The input's gradient is a convolution of the result's gradient, padded to undo the forward padding.
    void measure_pass(Pass pass) {
        const bool backward = pass == INPUT_GRAD;
        reads = backward ? job.filters : job.channels, writes = backward ? job.channels : job.filters;
        for (int i = 0; i < 2; i++) {
            const ConvAxis& axis = job.axes[i + 1];
            source[i] = backward ? axis.output : axis.image, target[i] = backward ? axis.image : axis.output;
            pad[i] = backward ? HALO - axis.pad : axis.pad, extent[i] = ceil_div(target[i], TILE_SIDE);
        }
    }

    bool has_resident_filters() const { return reads <= CHUNK && writes <= CHUNK; }

    i64 most_tiles(Pass pass) const {
        if (pass == WEIGHT_GRAD) return WEIGHT_GRAD_TILES;
        if (!has_resident_filters()) return STREAMED_TILES;
        return reads * writes > STREAMED_BLOCK * CHUNK ? CROWDED_TILES : RESIDENT_TILES;
    }

    // A box takes as many columns as fit, then rows, and then images.
    void cut_boxes(i64 limit) {
        cuts[2] = ceil_div(extent[1], limit);
        const i64 cols = ceil_div(extent[1], cuts[2]);
        cuts[1] = ceil_div(extent[0], limit / cols);
        const i64 rows = ceil_div(extent[0], cuts[1]);
        cuts[0] = ceil_div(job.images, limit / (rows * cols));
        boxes = cuts[0] * cuts[1] * cuts[2], tiles = ceil_div(job.images, cuts[0]) * rows * cols;
        patch_size = (TILE_SIDE * rows + HALO) * (TILE_SIDE * cols + HALO);
    }

    void cut_parts() {
        const i64 units_each = blocks * chunks;
        // While a part has at least twice as many boxes as there are parts.
        while (boxes / parts >= 2 * parts && parts * units_each < FEW_UNITS) parts *= 2;
        while (boxes / (2 * parts) >= LEAST_PART_BOXES && parts * units_each < WEIGHT_GRAD_UNITS) parts *= 2;
        parts = most(parts, ceil_div(boxes, MOST_BOXES));
        units = parts * units_each;
    }

    // Each band transforms its box's tiles again, so there are only as many as balance the threads.
    void cut_bands() {
        while (is_unbalanced(boxes * bands, job.schedule.threads) && bands < chunks) bands++;
        units = boxes * bands;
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
        const i64 places = round_up(patch_size, L);  // keeps what follows aligned
        return {points(tiles, tile_pitch, tile_pitch),
                points(depth, CHUNK / L, filter_pitch),
                points(tiles, CHUNK / L, CHUNK / L),
                space.template take<V>(most(patch_size, TAPS * depth)),
                space.template take<i64>(places),
                space.template take<i64>(places)};
    }

    Box box_at(i64 at) const {
        return {piece(job.images, cuts[0], at / cuts[2] / cuts[1]), piece(extent[0], cuts[1], at / cuts[2] % cuts[1]),
                piece(extent[1], cuts[2], at % cuts[2])};
    }

    Patch source_patch(const Box& box, const Buffers& scratch) const {
        return {box, source[0], source[1], pad[0], pad[1], HALO, scratch.source_places};
    }
    Patch target_patch(const Box& box, const Buffers& scratch) const {
        return {box, target[0], target[1], 0, 0, 0, scratch.target_places};
    }
    const float* source_plane(i64 image, i64 channel) const {
        return static_cast<const float*>(job.first) + (image * reads + channel) * source[0] * source[1];
    }

    // Has the whole call done again by a direct method.
    void fall_back() const { __atomic_store_n(&job.needs_direct, 1, __ATOMIC_RELAXED); }
    bool fell_back() const { return __atomic_load_n(&job.needs_direct, __ATOMIC_RELAXED); }
};

template <class Work> void plan_pass(ConvJob* job) { plan_work(job->schedule, Work(*job)); }

template <class Work> void run_pass(ConvJob* job, i64 begin, i64 end, int thread) {
    const Work work(*job);
    Arena space = arena_of(job->schedule, thread);
    const auto scratch = work.carve(space);
    for (i64 unit = begin; unit < end && !work.fell_back(); unit++) work.run(unit, unit > begin, scratch);
}

}  // namespace winograd
