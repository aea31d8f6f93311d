// A convolution of any shape, as a product of pixels and packed filters.
//
// A register tile points at its pixels' windows, so nothing is unfolded. A pointwise layer reads the image where it
// lies. Any other first gathers a box of it between margins, which also joins, enlarges and transposes its parts.
#include "nhwc.hpp"

namespace {

using namespace nhwc;

constexpr i64 MOST_PIXELS = 16 * OUTER_ROWS;  // that pass one panel before the next is taken
constexpr i64 BOX_BYTES = 160 << 10;          // of the image, which stay in the level 2 cache for all the panels

// Terms of a sum that lie side by side in the image.
struct Run {
    i64 offset, length;
    bool ends_piece;  // see LONGEST_SUM
};

// What the tiles of one panel share.
struct Panel {
    Finish finish;
    const Run *runs, *end;
    const float* weights;
    i64 filter, count, pitch;  // the first filter, their number, and that of all filters
    bool has_pieces;
};

template <int R, int Vectors>
INLINE void direct_tile(const Panel& panel, const float* const* pixels, float* out, i64 place, Ahead& ahead) {
    V sums[Vectors][R] = {}, earlier[Vectors][R];
    if (panel.has_pieces) std::memset(earlier, 0, sizeof earlier);
    UNROLL for (int r = 0; r < R; r++) {
        lines::prefetch(out, r * panel.pitch + WIDTH);
        if (panel.finish.residual) lines::prefetch(panel.finish.residual, place + r * panel.pitch + WIDTH);
    }
    const float* weights = panel.weights;
    for (const Run* run = panel.runs; run < panel.end; run++) {
        const float* windows[R];
        UNROLL for (int r = 0; r < R; r++) windows[r] = pixels[r];
        _Pragma("GCC unroll 2") for (i64 k = run->offset, end = k + run->length; k < end; k++, weights += WIDTH) {
            V taps[Vectors];
            ahead();
            UNROLL for (int v = 0; v < Vectors; v++) taps[v] = load(weights + v * L);
            UNROLL for (int r = 0; r < R; r++) {
                UNROLL for (int v = 0; v < Vectors; v++) sums[v][r] += windows[r][k] * taps[v];
            }
        }
        if (run->ends_piece) {
            UNROLL for (int v = 0; v < Vectors; v++) UNROLL for (int r = 0; r < R; r++) {
                store(reinterpret_cast<float*>(&earlier[v][r]), earlier[v][r] + sums[v][r]), sums[v][r] = V{};
            }
            asm("" : : "r"(earlier) : "memory");  // or the compiler would keep these in registers, and spill the sums
        }
    }
    const i64 pitch = panel.pitch;
    UNROLL for (int v = 0; v < Vectors; v++) {
        if (panel.has_pieces) {
            UNROLL for (int r = 0; r < R; r++) sums[v][r] += earlier[v][r];
        }
        with_lanes(v < Vectors - 1 ? L : panel.count - v * L, [&](auto part) LAMBDA {
            const auto place_of = [=](int r) LAMBDA { return place + r * pitch + v * L; };
            finish_sums(sums[v], panel.finish, panel.filter + v * L, place_of, part);
            UNROLL for (int r = 0; r < R; r++) part.put(out + r * pitch + v * L, sums[v][r]);
        });
    }
}

// `count` tiles, one after another. Returns how far it has fetched.
template <int R, int Vectors>
NOINLINE Ahead direct_tiles(const Panel& given, const float* const* pixels, float* out, i64 place, i64 count,
                            Ahead ahead) {
    const Panel panel = given;  // a copy, which the stores cannot change
    for (i64 i = 0; i < count * R; i += R)
        direct_tile<R, Vectors>(panel, pixels + i, out + i * panel.pitch, place + i * panel.pitch, ahead);
    return ahead;
}

template <int... I> INLINE auto tiles_for(i64 rows, i64 filters, std::integer_sequence<int, I...>) {
    static constexpr decltype(&direct_tiles<1, 1>) TILES[] = {
        direct_tiles<I / OUTER_VECTORS + 1, I % OUTER_VECTORS + 1>...};
    return TILES[(rows - 1) * OUTER_VECTORS + (filters - 1) / L];
}

INLINE i64 reach(const ConvAxis& axis, i64 results) {
    return (results - 1) * axis.stride + (axis.taps - 1) * axis.dilate + 1;
}

template <class> struct Direct {
    const LayerJob& job;
    i64 depth, panels, pitch;    // terms in a sum; panels in a group; filters in all groups
    bool in_place;
    i64 down, across, bands;     // boxes along each axis of an image, and runs of the panels of all groups
    i64 box_rows, box_cols;      // of sums, at most
    i64 gathered_cols, units, parts = 1;

    explicit Direct(const LayerJob& job) : job(job) {
        depth = job.channels * job.rows.taps * job.cols.taps;
        panels = ceil_div(job.filters, WIDTH), pitch = job.groups * job.filters;
        const ImagePart& first = job.parts[0];
        in_place = depth == job.channels && job.rows.pad + job.cols.pad == 0 && job.part_count == 1 &&
                   first.repeat == 1 && first.channel_step == 1;
        cut();
        gathered_cols = reach(job.cols, box_cols);
        units = bands * job.images * down * across;
    }

    i64 stored_rows() const { return job.pools ? job.pool_rows.count : job.rows.output; }

    // A box has whole rows, or part of one. Threads share out the pixels, unless the filters are the larger operand.
    void cut() {
        const i64 team = job.schedule.threads, width = job.cols.output, room = BOX_BYTES / sizeof(float);
        const i64 per_pixel = job.channels * (in_place ? 1 : job.rows.stride * job.cols.stride);
        const i64 pixels = most(OUTER_ROWS, least(room / most(per_pixel, job.pools ? pitch / 2 : 1), 4 * MOST_PIXELS));
        const i64 pooled = job.pools ? job.pool_rows.stride : 1;
        across = job.pools ? 1 : ceil_div(width, pixels);
        down = ceil_div(stored_rows(), most(1, pixels / width / pooled));
        const bool has_bands = !job.pools || job.next;
        const bool by_filters = has_bands && pitch * depth > 2 * job.images * job.rows.output * width * (pitch + depth);
        bands = by_filters ? least(team, job.groups * panels) : 1;
        while (is_unbalanced(bands * job.images * down * across, team)) {
            if (down < stored_rows()) down++;
            else if (!job.pools && stored_rows() == 1 && width / across > 2 * OUTER_ROWS) across++;
            else if (has_bands && bands < job.groups * panels) bands++;
            else break;
        }
        box_cols = cols_of(0).count + OUTER_ROWS * (across > 1), box_rows = ceil_div(stored_rows(), down);
        if (job.pools) box_rows = (box_rows - 1) * job.pool_rows.stride + job.pool_rows.kernel;
    }

    Range cols_of(i64 at) const { return share_of(job.cols.output, across, at, OUTER_ROWS); }

    struct Scratch {
        float *gathered, *unpooled;
        Run* runs;
    };

    template <class Space> Scratch carve(Space& space) const {
        const i64 gathered = in_place ? 0 : reach(job.rows, box_rows) * gathered_cols * job.channels;
        return {space.template take<float>(round_up(gathered, L)),
                space.template take<float>(job.pools ? round_up(box_rows * box_cols * pitch, L) : 0),
                space.template take<Run>(job.rows.taps * job.cols.taps + 2 * ceil_div(depth, LONGEST_SUM))};
    }

    // Returns the end of the list. The taps of a row are one run if nothing lies between them.
    const Run* list_runs(Run* runs) const {
        const i64 joined = job.cols.dilate == 1 ? job.cols.taps : 1;
        i64 summed = 0;
        for (i64 i = 0; i < job.rows.taps; i++)
            for (i64 j = 0; j < job.cols.taps; j += joined) {
                i64 offset = (i * job.rows.dilate * gathered_cols + j * job.cols.dilate) * job.channels;
                for (i64 left = joined * job.channels, length; left; left -= length, offset += length) {
                    length = least(left, LONGEST_SUM - summed % LONGEST_SUM), summed += length;
                    *runs++ = {offset, length, summed % LONGEST_SUM == 0 && summed < depth};
                }
            }
        return runs;
    }

    // Copies `count` channels of the columns from `left` on into a row of the box.
    INLINE void gather_part(float* to, const float* row, const ImagePart& part, i64 left, i64 width, i64 count) const {
        const i64 begin = most(-left, 0), end = least(width, job.cols.image - left), channels = job.channels;
        if (part.channel_step != 1 && part.repeat == 1) {
            for (i64 c = 0; c < count; c++) {
                const float* from = row + c * part.channel_step + (left + begin) * part.col_step;
                for (i64 j = begin; j < end; j++, from += part.col_step) to[j * channels + c] = *from;
            }
        } else if (count == channels && part.col_step == channels && part.repeat == 1) {
            if (begin < end)
                std::memcpy(to + begin * channels, row + (left + begin) * channels,
                            (end - begin) * count * sizeof(float));
        } else {
            for (i64 j = begin; j < end; j++) {
                const float* from = row + offset_of(job, part, left + j);
                float* pixel = to + j * channels;
                if (part.channel_step == 1)
                    lines::along<float>(count,
                                        [=](i64 c, auto lanes) LAMBDA { lanes.put(pixel + c, lanes.get(from + c)); });
                else
                    for (i64 c = 0; c < count; c++) pixel[c] = from[c * part.channel_step];
            }
        }
    }

    NOINLINE void gather(float* to, i64 image, Range rows, Range cols, i64 group) const {
        const i64 top = rows.first * job.rows.stride - job.rows.pad, left = cols.first * job.cols.stride - job.cols.pad;
        const i64 width = reach(job.cols, cols.count), pixel_bytes = job.channels * sizeof(float);
        const i64 before = least(width, most(-left, 0)), after = most(before, least(width, job.cols.image - left));
        for (i64 y = top; y < top + reach(job.rows, rows.count); y++, to += gathered_cols * job.channels) {
            if (y < 0 || y >= job.rows.image) {
                std::memset(to, 0, width * pixel_bytes);
                continue;
            }
            std::memset(to, 0, before * pixel_bytes);
            std::memset(to + after * job.channels, 0, (width - after) * pixel_bytes);
            // Counted from the group's first channel.
            for (i64 at = 0, start = -group * job.channels; at < job.part_count; start += job.parts[at++].channels) {
                const ImagePart& part = job.parts[at];
                const i64 first = most(start, 0), count = least(start + part.channels, job.channels) - first;
                if (count <= 0) continue;
                const float* row = row_of(job, part, image, y) + (first - start) * part.channel_step;
                gather_part(to + first, row, part, left, width, count);
            }
        }
    }

    // Where the windows of a box's results start.
    struct Windows {
        const float* first;
        i64 row_step, col_step;
    };

    Windows windows_of(i64 image, Range rows, Range cols, i64 group, const Scratch& scratch) const {
        const i64 row_stride = job.rows.stride, col_stride = job.cols.stride;
        if (!in_place) {
            gather(scratch.gathered, image, rows, cols, group);
            return {scratch.gathered, row_stride * gathered_cols * job.channels, col_stride * job.channels};
        }
        const ImagePart& part = job.parts[0];
        const float* row = row_of(job, part, image, rows.first * row_stride) + group * job.channels;
        return {row + cols.first * col_stride * part.col_step, row_stride * part.row_step, col_stride * part.col_step};
    }

    // Some pixels that follow each other, for some panels. The first is stored at `out`, and has the number `pixel`.
    INLINE void multiply(const float* const* windows, i64 count, Range some, const Run* runs, const Run* end,
                         float* out, i64 pixel) const {
        const float* weights = reinterpret_cast<const float*>(job.weights) + some.first * depth * WIDTH;
        const i64 steps = ceil_div(count, OUTER_ROWS) * depth, left = some.first % panels * WIDTH;
        const i64 first = some.first / panels * job.filters + left;
        Ahead ahead = Ahead::over(nullptr, depth * WIDTH * sizeof(float), steps);
        for (i64 at = 0; at < some.count; at++, weights += depth * WIDTH) {
            const i64 filter = first + at * WIDTH, filters = least(WIDTH, job.filters - left - at * WIDTH);
            const Panel panel = {job.finish, runs, end, weights, filter, filters, pitch, depth > LONGEST_SUM};
            ahead.at = reinterpret_cast<uintptr_t>(weights + depth * WIDTH);
            for (i64 i = 0, rows, tiles; i < count; i += rows * tiles) {
                rows = tile_rows(count - i), tiles = (count - i) / rows;
                if ((count - i) % rows && tiles > 1) tiles--;  // which leaves two short tiles, and no sliver
                ahead = tiles_for(rows, filters, std::make_integer_sequence<int, OUTER_ROWS * OUTER_VECTORS>{})(
                    panel, windows + i, out + i * pitch + filter, (pixel + i) * pitch + filter, tiles, ahead);
            }
        }
        if (!job.pools) run_epilogue(job.schedule, pixel, count, first, least(some.count * WIDTH, job.filters - left));
    }

    // The results of a box, for a band of the panels. `out` is its first pixel's.
    void convolve(float* out, i64 image, Range rows, Range cols, Range band, const Scratch& scratch) const {
        const Run* end = list_runs(scratch.runs);
        const i64 area = rows.count * cols.count, block = round_up(even_piece(area, MOST_PIXELS), OUTER_ROWS);
        const i64 first_pixel = (image * job.rows.output + rows.first) * job.cols.output + cols.first;
        for (Range some = {band.first, 0}; (some.first += some.count) < band.first + band.count;) {
            some.count = least(band.first + band.count - some.first, panels - some.first % panels);
            const Windows windows = windows_of(image, rows, cols, some.first / panels, scratch);
            const float* starts[MOST_PIXELS];
            for (i64 done = 0, i = 0, j = 0; done < area; done += block) {
                const i64 count = least(block, area - done);
                for (i64 at = 0; at < count; at++) {
                    starts[at] = windows.first + i * windows.row_step + j * windows.col_step;
                    if (++j == cols.count) j = 0, i++;
                }
                multiply(starts, count, some, scratch.runs, end, out + done * pitch, first_pixel + done);
            }
        }
    }

    // The rows of sums under some rows of a pooling's windows.
    Range under(Range windows) const {
        const i64 first = begin_of(job.pool_rows, windows.first);
        return {first, end_of(job.pool_rows, windows.first + windows.count - 1) - first};
    }

    // Where windows overlap, the unit before has left the rows that both need.
    void convolve_and_pool(float* out, i64 image, i64 box, Range band, bool follows, const Scratch& scratch) const {
        const Range windows = share_of(stored_rows(), down, box), rows = under(windows), cols = {0, job.cols.output};
        const i64 row_size = cols.count * pitch;
        i64 kept = 0;
        if (follows && box) {
            const Range before = under(share_of(stored_rows(), down, box - 1));
            kept = most(before.first + before.count - rows.first, 0);
            std::memmove(scratch.unpooled, scratch.unpooled + (before.count - kept) * row_size,
                         kept * row_size * sizeof(float));
        }
        if (kept < rows.count)
            convolve(scratch.unpooled + kept * row_size, image, {rows.first + kept, rows.count - kept}, cols, band,
                     scratch);
        const Range channels = {band.first * WIDTH, least(band.count * WIDTH, pitch - band.first * WIDTH)};
        for (i64 row = windows.first; row < windows.first + windows.count; row++) {
            const i64 top = begin_of(job.pool_rows, row), pixel = (image * stored_rows() + row) * job.pool_cols.count;
            const float* first = scratch.unpooled + (top - rows.first) * row_size;
            if (job.next) depthwise_row_for(job.next->cols)(*job.next, out, first, top, image, row, channels);
            else pool_row<POOL_MAX>(out + pixel * pitch, first, job.pool_rows, row, job.pool_cols, pitch);
            run_epilogue(job.schedule, pixel, job.pool_cols.count, channels.first, channels.count);
        }
    }

    void run(i64 unit, bool follows, const Scratch& scratch) const {
        float* out = static_cast<float*>(job.schedule.out);
        const i64 boxes = down * across, box = unit % boxes, image = unit / boxes % job.images;
        const Range rows = share_of(job.rows.output, down, box / across), cols = cols_of(box % across);
        const Range band = share_of(job.groups * panels, bands, unit / boxes / job.images);
        if (job.pools) return convolve_and_pool(out, image, box, band, follows, scratch);
        out += ((image * job.rows.output + rows.first) * job.cols.output + cols.first) * pitch;
        if (cols.count) convolve(out, image, rows, cols, band, scratch);
    }
};

}  // namespace

PROVIDE_AS(PlanLoop, plan_nhwc_direct, Singles, plan_layer<Direct<T>>);
PROVIDE(nhwc_direct, Singles, run_layer<Direct<T>>);
