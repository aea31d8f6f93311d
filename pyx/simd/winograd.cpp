// A 3x3 convolution with stride 1, and the gradient of its input, by Winograd's F(4x4, 3x3): 36 products for 16
// results, not 144.
//
// A 6x6 tile of the image and a filter are each taken to their values at 36 points. At each point, the sum over the
// channels is a matrix product of (tiles, channels) and (channels, filters). The lanes always hold channels or filters.
// Results that may have been rounded too coarsely are summed again directly; see winograd_error.hpp.
#include "winograd_error.hpp"
#include "winograd_plan.hpp"

namespace {

using namespace winograd;

// One tap of each of L kernels that lie one after another in nine vectors. Since 9 and L have no common factor, no two
// are in the same lane: blends collect them, and one shuffle puts them in order.
template <int Tap, int From = 0, int... I>
INLINE V tap_of_each(const V* vectors, std::integer_sequence<int, I...> lanes) {
    if constexpr (From == 8) {
        return vectors[From];
    } else {
        const V later = tap_of_each<Tap, From + 1>(vectors, lanes);
        const V blended = shuffle<((From * L + I) % 9 == Tap ? I : L + I)...>(vectors[From], later);
        return From ? blended : shuffle<((9 * I + Tap) % L)...>(blended, blended);
    }
}

template <int... Tap> INLINE void put_taps(V* taps, const V* vectors, std::integer_sequence<int, Tap...>) {
    ((taps[Tap] = tap_of_each<Tap>(vectors, LanesOf<V>{})), ...);
}

// As `into_lanes`, for L adjacent kernels, with half the loads.
INLINE void kernels_into_lanes(V* taps, const float* kernels, i64 ahead) {
    V vectors[9];
    UNROLL for (int i = 0; i < 9; i++) vectors[i] = load(kernels + i * L), lines::prefetch(kernels, i * L + ahead);
    put_taps(taps, vectors, std::make_integer_sequence<int, 9>{});
}

template <class, Pass pass> struct Correlation : Plan {
    explicit Correlation(ConvJob& job) : Plan(job, pass) {}

    struct Scratch : Buffers {  // the filters and the sums are in panels, as `outer` reads them
        V *taps, *pixels;       // untransformed; like the peaks, they are read only for unproven results
        FilterSizes* filter_sizes;
        i64* taps_read;  // for each vector of a chunk's filters, how many channels are in `taps`
        float* pixel_sums;
        TileSizes* tile_sizes;
        Peak* peaks;
    };

    template <class Space> Scratch carve(Space& space) const {
        return {Plan::carve(space, POINTS, OUTER_VECTORS),
                space.template take<V>(CHUNK / L * 9 * reads),
                space.template take<V>(tile_pitch * patch_size),
                space.template take<FilterSizes>(ceil_div(writes, L)),
                space.template take<i64>(CHUNK / L),
                space.template take<float>(PixelSums::room(patch_size)),
                space.template take<TileSizes>(round_up(tiles, 2)),
                space.template take<Peak>(round_up(ceil_div(reads, GROUP) * patch_size, 2))};
    }

    // The points and the sizes of a box's tiles.
    NOINLINE void read_tiles(const Box& box, const Scratch& scratch) const {
        const Patch patch = source_patch(box, scratch);
        const TileOrder order(box, target);
        PixelSums sums(patch, scratch.pixel_sums);
        std::memset(scratch.patch, 0, patch.size * sizeof(V));
        for (i64 n = 0; n < box.slices.count; n++) {
            for (i64 c = 0; c < reads; c += L) {
                patch.fill(scratch.patch, source_plane(box.slices.first + n, c), source[0] * source[1],
                           least(L, reads - c),
                           [=](i64 at, auto part, const V* rows) LAMBDA { sums.add(at, part, rows, c > 0); });
                if (c + L >= reads) sums.spread();
                for (i64 i = 0; i < box.rows.count; i++)
                    for (i64 j = 0; j < box.cols.count; j++)
                        transform<OfImage>(scratch.image.at(order(n, i, j), c / L), patch.tile(scratch.patch, i, j));
            }
            sums.measure(scratch.tile_sizes + n * box.rows.count * box.cols.count, box, target);
        }
    }

    // Nine vectors for each channel, with up to L filters in the lanes. The weights `ahead` are wanted next.
    void read_taps(V* taps, Range channels, Range filters, i64 ahead) const {
        const float* weights = static_cast<const float*>(job.second);
        if (pass == FORWARD)
            into_lanes(taps, Even{1}, weights + (filters.first * reads + channels.first) * 9, reads * 9, filters.count,
                       channels.count * 9, ahead);
        else
            for (i64 c = 0; c < channels.count; c++) {
                const float* kernels = weights + ((channels.first + c) * writes + filters.first) * 9;
                if (filters.count == L) kernels_into_lanes(taps + 9 * c, kernels, ahead);
                else into_lanes(taps + 9 * c, Even{1}, kernels, 9, filters.count, 9, ahead);
            }
    }
    static Grid kernel_of(V* taps) { return pass == FORWARD ? Grid{taps, 3, 1} : Grid{taps + 8, -3, -1}; }

    NOINLINE void read_filters(Range channels, Range filters, bool measured, const Scratch& scratch) const {
        const i64 per_filter = pass == FORWARD ? reads * 9 : 9, per_channel = pass == FORWARD ? 9 : writes * 9;
        for (i64 k = 0; k < filters.count; k += L) {
            read_taps(scratch.patch, channels, {filters.first + k, least(L, filters.count - k)},
                      k + L < filters.count ? L * per_filter : depth * per_channel - k * per_filter);
            if (!measured) {
                FilterSizes& sizes = scratch.filter_sizes[(filters.first + k) / L];
                sizes.add(scratch.patch, channels, reads);
                // A tile's margin of zeros is no part of the input's gradient, so it must not meet an infinite tap.
                if (pass == INPUT_GRAD && !all_finite(sizes.energy)) fall_back();
            }
            const i64 col = k / PANEL<float> * depth * OUTER_VECTORS + k % PANEL<float> / L;
            for (i64 c = 0; c < channels.count; c++)
                transform<OfFilter>(scratch.filters.at(c, col), kernel_of(scratch.patch + 9 * c));
        }
    }

    // Settles a box's unproven results for a chunk of filters. It reads operands only as far as it needs them.
    struct ErrorCheck {
        const Correlation& plan;
        const Box& box;
        Range filters;
        const Scratch& scratch;
        Patch patch;
        i64 image = -1, peaks_read = 0, pixels_read = 0;  // the last two count channels

        // The taps of the filters from k on, for the group of channels from c on.
        V* taps_of(i64 k, i64 c) {
            V* taps = scratch.taps + 9 * (k / L * plan.reads + c);
            if (i64& taps_read = scratch.taps_read[k / L]; c == taps_read) {
                plan.read_taps(taps, {c, least(GROUP, plan.reads - c)},
                               {filters.first + k, least(L, filters.count - k)}, 0);
                taps_read += GROUP;
            }
            return taps;
        }

        const Peak* peaks_of(i64 c) {
            Peak* peaks = scratch.peaks + c / GROUP * patch.size;
            if (c == peaks_read) {
                find_peaks(peaks, patch, plan.source_plane(image, c), plan.source[0] * plan.source[1],
                           least(GROUP, plan.reads - c), scratch.pixel_sums);
                peaks_read += GROUP;
            }
            return peaks;
        }

        V* pixels_of(i64 c) {
            V* pixels = scratch.pixels + c / L * patch.size;
            if (c == pixels_read) {
                std::memset(pixels, 0, patch.size * sizeof(V));
                patch.fill(pixels, plan.source_plane(image, c), plan.source[0] * plan.source[1],
                           least(L, plan.reads - c));
                pixels_read += L;
            }
            return pixels;
        }

        // Adds the product of each pixel's peak with the taps of its channel.
        NOINLINE void add_peaks(Margins<4>& margins, const Peak* peaks, V* taps) const {
            constexpr int ROWS = VECTOR_BYTES == 64 ? 4 : 2;  // of results, whose sums stay in registers
            UNROLL for (int top = 0; top < 4; top += ROWS) {
                V sums[ROWS][4];
                std::memcpy(sums, margins.of[top], sizeof sums);
                UNROLL for (int i = 0; i < ROWS + 2; i++) UNROLL for (int j = 0; j < 6; j++) {
                    const Peak peak = peaks[(top + i) * patch.width + j];
                    const Grid kernel = kernel_of(taps + 9 * peak.place());
                    UNROLL for (int a = 0; a < 3; a++) UNROLL for (int b = 0; b < 3; b++)
                        if (i >= a && i - a < ROWS && j >= b && j - b < 4)
                            sums[i - a][j - b] += peak.size() * absolute(kernel(a, b));
                }
                std::memcpy(margins.of[top], sums, sizeof sums);
            }
        }

        // One tile's results, summed directly. Blank channels are left out, unless a tap is not finite.
        NOINLINE void sum_directly(V (&sums)[4][4], i64 row, i64 col, i64 k) {
            const bool finite = all_finite(scratch.filter_sizes[(filters.first + k) / L].energy);
            for (i64 c = 0; c < plan.reads; c += L) {
                const Grid tile = patch.tile(pixels_of(c), row, col);
                V* taps = taps_of(k, c - c % GROUP) + 9 * (c % GROUP);
                const Mask live = nonzero<6>(tile);
                for (i64 lane = 0; lane < least(L, plan.reads - c); lane++)
                    if (live[lane] || !finite) add_channel<1>(sums, tile, lane, kernel_of(taps + 9 * lane));
            }
        }

        // Corrects the `results` of a tile of image n, for the filters from k on.
        NOINLINE void settle(Grid results, V need, i64 n, i64 row, i64 col, i64 k) {
            if (image != box.slices.first + n) image = box.slices.first + n, peaks_read = pixels_read = 0;
            Margins<4> margins(results, need, plan.target[0] - 4 * (box.rows.first + row),
                               plan.target[1] - 4 * (box.cols.first + col));
            for (i64 c = 0; c < plan.reads && !margins.settled(); c += GROUP)
                add_peaks(margins, peaks_of(c) + 4 * (row * patch.width + col), taps_of(k, c));
            if (margins.settled()) return;
            V sums[4][4] = {};
            sum_directly(sums, row, col, k);
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) results(i, j) = margins.of[i][j] >= 0 ? results(i, j) : sums[i][j];
        }
    };

    NOINLINE void write_tiles(Range filters, const Box& box, const Scratch& scratch) const {
        const Patch patch = target_patch(box, scratch);
        const i64 area = target[0] * target[1];
        const TileOrder order(box, target);
        const Rounding rounding = Rounding::of_channels(least(depth, reads), reads);
        ErrorCheck check = {*this, box, filters, scratch, source_patch(box, scratch)};
        for (i64 n = 0; n < box.slices.count; n++)
            for (i64 k = 0; k < filters.count; k += L) {
                const FilterSizes& filter = scratch.filter_sizes[(filters.first + k) / L];
                i64 tile = n * box.rows.count * box.cols.count;
                for (i64 i = 0; i < box.rows.count; i++)
                    for (i64 j = 0; j < box.cols.count; j++, tile++) {
                        const Grid results = patch.tile(scratch.patch, i, j);
                        const Grid sums = scratch.sums.at(order(n, i, j), k / L);
                        const TileSizes& sizes = scratch.tile_sizes[tile];
                        const V need = rounding.need<ToResult>(sums, sizes.norm * filter.norm);
                        transform<ToResult>(results, sums);
                        if (!all(least_products(sizes, filter) - need >= 0)) check.settle(results, need, n, i, j, k);
                    }
                const i64 plane = (box.slices.first + n) * writes + filters.first + k,
                    lanes = least(L, filters.count - k);
                for (i64 run = 0, at = patch.first; run < patch.runs; run++, at += patch.down) {
                    out_of_lanes(scratch.patch + run * patch.width, patch.places,
                                 static_cast<float*>(job.schedule.out) + plane * area + at, area, lanes, patch.length,
                                     L * area);
                    run_epilogue(job.schedule, plane, lanes, at, patch.length);
                }
            }
    }

    // At one point, adds some channels to the sums of each tile and filter.
    INLINE void sum_channels(i64 point, const TileOrder& order, Range channels, Range filters,
                             const Scratch& scratch) const {
        const Range some = order.needing(point);
        float* sums = scratch.sums.matrix(point);
        if (channels.first == 0 && some.count < order.end) std::memset(sums, 0, order.end * CHUNK * sizeof(float));
        multiply({scratch.image.matrix(point, some.first * tile_pitch * L + channels.first),
                  scratch.filters.matrix(point), sums + some.first * CHUNK, tile_pitch * L, CHUNK, some.count,
                  round_up(filters.count, L), channels.count, channels.first > 0},
                 Even{1}, Even{PANEL<float>}, depth * PANEL<float>);
    }

    // A band of the chunks, for one box. If it `follows` the unit before, that may have left the filters ready.
    void run(i64 unit, bool follows, const Scratch& scratch) const {
        const Box box = box_at(unit % boxes);
        const Range band = piece(chunks, bands, unit / boxes);
        const bool measured = follows && unit % boxes, same_chunk = measured && band.count == 1;
        const TileOrder order(box, target);
        read_tiles(box, scratch);
        for (i64 k = band.first * CHUNK; k < (band.first + band.count) * CHUNK; k += CHUNK) {
            const Range filters = {k, least(CHUNK, writes - k)};
            for (i64 c = 0; c < reads; c += depth) {
                const Range channels = {c, least(depth, reads - c)};
                if (!same_chunk || blocks > 1) read_filters(channels, filters, measured, scratch);
                for (i64 point = 0; point < POINTS; point++) sum_channels(point, order, channels, filters, scratch);
            }
            if (fell_back()) return;
            if (!same_chunk) std::memset(scratch.taps_read, 0, CHUNK / L * sizeof(i64));
            write_tiles(filters, box, scratch);
        }
    }
};

}  // namespace

PROVIDE_AS(PlanLoop, plan_winograd, Singles, plan_pass<Correlation<T, FORWARD>>);
PROVIDE_AS(PlanLoop, plan_winograd_input_grad, Singles, plan_pass<Correlation<T, INPUT_GRAD>>);
PROVIDE(winograd, Singles, run_pass<Correlation<T, FORWARD>>);
PROVIDE(winograd_input_grad, Singles, run_pass<Correlation<T, INPUT_GRAD>>);
