// For conv.cpp: how a pass is cut into units of work.
//
// The positions are cut into boxes, the channels that are summed over into blocks, and the other channels into bands.
// All that orders a sum (boxes, blocks and parts) ignores the number of threads; only the bands follow it.
// The constants are round figures that meet the needs stated here. No recorded measurement fixes their values.
#pragma once
#include "conv_unfold.hpp"

namespace {

// The most positions in a box. A large box spreads the cost of listing its lines and taps, but in the weight's gradient
// its positions are the terms of one running sum.
constexpr i64 MOST_BOX_POSITIONS = LONGEST_SUM;
// The fewest that a box is given room for, in register tiles, so that a row of weights serves more than one.
constexpr i64 LEAST_BOX_PANELS = 2;
// From this many positions, a slice is worth a box of its own, whose results need no staging copy.
constexpr i64 LEAST_LONE_SLICE = MOST_BOX_POSITIONS / 4;

// The planes of one block, which every register tile of a band reads again. They leave over a third of a level 2 cache
// of 512 KiB to the weights and the results.
constexpr i64 PLANE_BYTES = 320 << 10;
// The most terms (channels times taps) that a block adds to a result. A deep block loads and stores the results less
// often, but rounds more; this is half of LONGEST_SUM.
constexpr i64 DEEP_BLOCK_TERMS = 512;
// With vectors under 64 bytes, neighbouring register tiles share cache lines. A tile reads up to two for each term, and
// the 20 KiB of so shallow a block are still in the level 1 cache for the next tile.
constexpr i64 SHALLOW_BLOCK_TERMS = 160;

// The most channels in a band. Each band unfolds its box again, so few are better, but a band's staged results or heads
// take a box's positions for each channel: at most about 1 MiB of float32, and half that for the weight's gradient.
constexpr i64 MOST_BAND_CHANNELS = 256, MOST_WEIGHT_GRAD_BAND_CHANNELS = 128;
// Bands are not made thinner than this to balance the threads: it is little over one register tile's rows.
constexpr i64 LEAST_BAND_CHANNELS = 8;

// Each part of the weight's gradient fills a copy of it, and the copies are then added up. Their number is doubled only
// while they hold at most this many elements, so that they end within 1 MiB of float32.
constexpr i64 MOST_PART_ELEMENTS = 1 << 17;

struct Plan {
    const ConvJob& job;
    const ConvAxis* axes;
    i64 reads, writes;  // channels in a group: of the unfolded array, and of the other
    i64 taps;           // of one channel of one filter

    // For each axis. The input's gradient is computed as `stride` interleaved phases, and the other passes as one.
    i64 target[3], phases[3], extent[3];  // positions in all phases; phases; positions in a phase

    i64 cuts[3], boxes;  // pieces of the slices, the rows and the columns; and their product
    i64 block, blocks;   // channels in a block, and blocks in `reads`
    i64 parts = 1;       // of the sum over the boxes, in the weight's gradient
    i64 bands, units;

    i64 plane_size, result_size, line_count, tap_count;  // elements in a thread's buffers

    // It is inlined so that the last two arguments are constants.
    INLINE Plan(const ConvJob& job, Pass pass, i64 itemsize) : job(job), axes(job.axes), itemsize(itemsize) {
        measure_pass(pass);
        cut_boxes(pass);
        cut_blocks(pass);
        if (pass == WEIGHT_GRAD) cut_parts();
        cut_bands(pass);
        size_buffers();
    }

    i64 scratch_bytes() const {
        const i64 lists = 2 * (line_count + tap_count), buffers = 6;
        return round_up((plane_size + result_size) * itemsize + lists * sizeof(i64) + buffers * FENCE, CACHE_LINE);
    }

    Box box_at(i64 at) const {
        return {piece(job.images * extent[0], cuts[0], at / cuts[2] / cuts[1]),
                piece(extent[1], cuts[1], at / cuts[2] % cuts[1]), piece(extent[2], cuts[2], at % cuts[2])};
    }

private:
    const i64 itemsize;
    Walk widest[3];        // along each axis, the walk of the phase with the most taps
    i64 planes, terms;     // for one channel: its unfolded planes, and what it adds to a result
    i64 deep, rows, cols;  // the slices, rows and columns of the largest box

    INLINE i64 lanes() const { return VECTOR_BYTES / itemsize; }
    INLINE i64 plane_budget() const { return PLANE_BYTES / itemsize; }
    INLINE i64 lines_in_plane() const { return TapGroups(widest[1], rows).total() * deep; }
    INLINE i64 pitch() const { return plane_pitch(lines_in_plane() * cols, lanes()); }

    INLINE void measure_pass(Pass pass) {
        reads = pass == INPUT_GRAD ? job.filters : job.channels;
        writes = pass == INPUT_GRAD ? job.channels : job.filters;
        taps = axes[0].taps * axes[1].taps * axes[2].taps;
        for (int i = 0; i < 3; i++) {
            const ConvAxis& axis = axes[i];
            target[i] = pass == INPUT_GRAD ? axis.image : axis.output;
            phases[i] = pass == INPUT_GRAD ? axis.stride : 1;
            extent[i] = ceil_div(target[i], phases[i]);
            widest[i] = pass == INPUT_GRAD ? widest_backward_walk(axis) : forward_walk(axis);
        }
        planes = widest[0].taps * widest[2].taps;
        terms = planes * widest[1].taps;
    }

    // How many positions a box may have, for its planes to fit PLANE_BYTES.
    INLINE i64 box_limit() const {
        // Where a row has many more phases than taps, neighbouring phases read the same planes. They are then unfolded
        // only once, if those of all the channels fit. A quarter is added for their extra rows and padding.
        const bool phases_share_planes = phases[2] > widest[2].taps + 1;
        const i64 resident_planes = phases_share_planes ? reads * planes * 5 / 4 : planes;
        const i64 panel = OUTER_VECTORS * lanes();
        return most(LEAST_BOX_PANELS * panel, least(MOST_BOX_POSITIONS, plane_budget() / resident_planes));
    }

    // A box takes as many columns as fit, then rows, and then slices.
    INLINE void cut_boxes(Pass pass) {
        const i64 limit = box_limit(), slices = job.images * extent[0];
        cuts[2] = ceil_div(extent[2], limit);
        cols = ceil_div(extent[2], cuts[2]);
        cuts[1] = ceil_div(extent[1], limit / cols);
        rows = ceil_div(extent[1], cuts[1]);

        const i64 area = rows * cols;
        const bool slice_is_cut = cuts[1] * cuts[2] > 1;
        const bool writes_directly = pass != WEIGHT_GRAD && area >= LEAST_LONE_SLICE && area % lanes() == 0;
        cuts[0] = slice_is_cut || writes_directly ? slices : ceil_div(slices, limit / area);
        if (cuts[0] > 1) cuts[0] = least(slices, round_up(cuts[0], 2));  // so that two threads get equal shares
        deep = ceil_div(slices, cuts[0]);
        boxes = cuts[0] * cuts[1] * cuts[2];
    }

    INLINE void cut_blocks(Pass pass) {
        const bool tiles_share_lines = pass != WEIGHT_GRAD && VECTOR_BYTES < CACHE_LINE;
        const i64 most_terms = tiles_share_lines ? SHALLOW_BLOCK_TERMS : DEEP_BLOCK_TERMS;
        const i64 fitting_cache = plane_budget() / (planes * pitch()), fitting_depth = most_terms / terms;
        block = even_piece(reads, most(1, least(fitting_cache, fitting_depth)));
        blocks = ceil_div(reads, block);
    }

    INLINE void cut_parts() {
        const i64 elements = job.groups * reads * writes * taps, units_each = job.groups * blocks;
        while (2 * parts <= boxes && parts * units_each < WEIGHT_GRAD_UNITS && parts * elements <= MOST_PART_ELEMENTS)
            parts *= 2;
        parts = most(parts, ceil_div(boxes, LONGEST_SUM));
    }

    INLINE void cut_bands(Pass pass) {
        const i64 units_in_band = job.groups * (pass == WEIGHT_GRAD ? blocks * parts : boxes);
        bands = ceil_div(writes, pass == WEIGHT_GRAD ? MOST_WEIGHT_GRAD_BAND_CHANNELS : MOST_BAND_CHANNELS);
        const i64 threads = job.schedule.threads;
        while (is_unbalanced(units_in_band * bands, threads) && writes / (bands + 1) >= LEAST_BAND_CHANNELS) bands++;
        units = units_in_band * bands;
    }

    INLINE void size_buffers() {
        plane_size = block * planes * pitch();
        result_size = ceil_div(writes, bands) * plane_pitch(deep * rows * cols, lanes());
        line_count = lines_in_plane() * widest[0].taps;
        tap_count = block * terms;
    }
};

}  // namespace
