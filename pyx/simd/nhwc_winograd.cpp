// A 3x3 convolution with stride 1 or 2, by Winograd's methods, on images whose channels come last.
//
// winograd.cpp explains the method, and winograd_error.hpp the check of each result. Here nothing is transposed: a tile
// points at its pixels, and the filters were packed and measured beforehand. Each part of the image has whole vectors.
#include "nhwc.hpp"
#include "winograd_methods.hpp"

namespace {

using namespace winograd;
using nhwc::WIDTH;

constexpr i64 LINE = CACHE_LINE / VECTOR_BYTES;  // vectors
constexpr i64 BLOCK = 64;  // the most channels that are summed at once; their filters' points take 144 KiB with AVX2
// Tiles in a box. Filters that are not kept transformed are transformed again for each box, so a larger one pays.
constexpr i64 TILES_BESIDE_KEPT = 24, TILES_BESIDE_FRESH = 96;
constexpr i64 MOST_POINT_BYTES = 8 << 20;  // of a box's tiles

INLINE i64 block_depth(const LayerJob& job) { return round_up(even_piece(job.channels, BLOCK), L); }

// What a layer's `weights` hold.
struct Filters {
    i64 channels, depth, blocks, panels;
    V* taps;             // (panels, channels, 9, a panel's vectors)
    FilterSizes* sizes;  // for each vector of filters
    V* points;           // for each panel and block, if they are kept

    explicit Filters(const LayerJob& job)
        : channels(job.channels), depth(block_depth(job)), blocks(ceil_div(channels, depth)),
          panels(ceil_div(job.filters, WIDTH)) {
        const auto after = [](const void* start, i64 bytes) { return reinterpret_cast<uintptr_t>(start) + bytes; };
        taps = reinterpret_cast<V*>(job.weights);
        sizes = reinterpret_cast<FilterSizes*>(after(taps, panels * channels * 9 * WIDTH * sizeof(float)));
        points = reinterpret_cast<V*>(after(sizes, panels * OUTER_VECTORS * sizeof(FilterSizes)));
    }

    // Vectors from one point's matrix to the next's. The extra line keeps them off each other's cache sets.
    i64 apart() const { return depth * OUTER_VECTORS + LINE; }
    i64 bytes(bool with_points) const {
        const i64 measured = reinterpret_cast<uintptr_t>(points) - reinterpret_cast<uintptr_t>(taps);
        return measured + with_points * panels * blocks * POINTS * apart() * VECTOR_BYTES;
    }
    V* kept_points(i64 panel, i64 block) const { return points + (panel * blocks + block) * POINTS * apart(); }
    Range channels_of(i64 block) const { return {block * depth, least(depth, channels - block * depth)}; }

    // Of one channel, for the `vector`th L filters.
    INLINE Grid kernel(i64 vector, i64 channel) const {
        V* first = taps + (vector / OUTER_VECTORS * channels + channel) * 9 * OUTER_VECTORS + vector % OUTER_VECTORS;
        return {first, 3 * OUTER_VECTORS, OUTER_VECTORS};
    }

    template <class Method> NOINLINE void transform_block(V* to, i64 panel, i64 block) const {
        const Range some = channels_of(block);
        const i64 gap = apart();
        for (i64 c = 0; c < some.count; c++)
            for (i64 v = 0; v < OUTER_VECTORS; v++)
                transform<typename Method::Filter>(Grid{to + c * OUTER_VECTORS + v, 6 * gap, gap},
                                                   kernel(panel * OUTER_VECTORS + v, some.first + c));
    }

    void measure(i64 vector) const {
        V group[GROUP * 9];
        for (i64 first = 0; first < channels; first += GROUP) {
            const Range some = {first, least(GROUP, channels - first)};
            for (i64 c = 0; c < some.count; c++)
                for (int tap = 0; tap < 9; tap++) group[9 * c + tap] = kernel(vector, first + c)(tap / 3, tap % 3);
            sizes[vector].add(group, some, channels);
        }
    }
};

template <class T> i64 weight_room(const LayerJob* job) { return Filters(*job).bytes(job->keeps_points); }

// Follows the packing of the taps. A unit is a panel.
template <class Method, class T> void prepare_filters(const LayerJob* job, i64 begin, i64 end, int) {
    const Filters filters(*job);
    for (i64 panel = begin; panel < end; panel++) {
        for (i64 v = 0; v < OUTER_VECTORS; v++) filters.measure(panel * OUTER_VECTORS + v);
        for (i64 block = 0; job->keeps_points && block < filters.blocks; block++)
            filters.transform_block<Method>(filters.kept_points(panel, block), panel, block);
    }
}

// The pixels of one tile, in one part of the image.
template <class Method> struct TilePixels {
    static constexpr int SPAN = Method::SPAN;
    const float* at[SPAN][SPAN];

    INLINE TilePixels(const LayerJob& job, const ImagePart& part, i64 image, i64 row, i64 col) {
        i64 offsets[SPAN];
        UNROLL for (int j = 0; j < SPAN; j++)
            offsets[j] = nhwc::offset_of(job, part, 4 * Method::STRIDE * col - job.cols.pad + j);
        for (int i = 0; i < SPAN; i++) {
            const float* line = nhwc::row_of(job, part, image, 4 * Method::STRIDE * row - job.rows.pad + i);
            UNROLL for (int j = 0; j < SPAN; j++) at[i][j] = line && offsets[j] >= 0 ? line + offsets[j] : job.zeros;
        }
    }
};

// Calls `visit(pixels, c, channel)` for each vector of a tile's channels: `c` counts within its part.
template <class Method, class Visit>
INLINE void each_vector(const LayerJob& job, i64 image, i64 row, i64 col, Visit visit) {
    for (i64 at = 0, first = 0; at < job.part_count; first += job.parts[at++].channels) {
        const TilePixels<Method> pixels(job, job.parts[at], image, row, col);
        for (i64 c = 0; c < job.parts[at].channels; c += L) visit(pixels, c, first + c);
    }
}

// One tile of a box.
struct Tile {
    i64 image, row, col;  // in the whole batch, counted in tiles
    i64 rows, cols;       // of results that lie inside the image
    TileSizes sizes;
    bool has_peaks;
};

// Settles a tile's unproven results for one vector of filters.
template <class Method> struct ErrorCheck {
    static constexpr int S = Method::STRIDE, SPAN = Method::SPAN;
    static constexpr int FEW_RESULTS = 7;  // which are summed sooner one by one than with the whole tile
    const LayerJob& job;
    const Filters& filters;
    Tile& tile;
    V* peaks;  // for each pixel; a lane has the greatest of the channels that lie in that lane
    i64 vector;

    NOINLINE void find_peaks() const {
        std::memset(peaks, 0, SPAN * SPAN * sizeof(V));
        each_vector<Method>(job, tile.image, tile.row, tile.col, [&](const auto& pixels, i64 c, i64 channel) LAMBDA {
            for (int i = 0; i < SPAN; i++) UNROLL for (int j = 0; j < SPAN; j++) {
                const Mask peak = Peak::of(load(pixels.at[i][j] + c), channel / L);
                peaks[i * SPAN + j] = V(larger(Mask(peaks[i * SPAN + j]), peak));
            }
        });
        tile.has_peaks = true;
    }

    NOINLINE void add_peaks(Margins<4>& margins, i64 lane) const {
        const Peak* in_lane = reinterpret_cast<const Peak*>(peaks) + lane;
        V* const first = filters.kernel(vector, lane).data;
        UNROLL for (int top = 0; top < 4; top += 2) {
            V sums[2][4];
            std::memcpy(sums, margins.of[top], sizeof sums);
            Mask signs = {};
            UNROLL for (int at = 0; at < 8; at++) signs |= Mask(sums[at / 4][at % 4]);
            if (all(signs >= 0)) continue;
            UNROLL for (int i = 0; i < S + 3; i++) UNROLL for (int j = 0; j < SPAN; j++) {
                const Peak peak = in_lane[((S * top + i) * SPAN + j) * L];
                const Grid kernel = {first + peak.place() * L * 9 * OUTER_VECTORS, 3 * OUTER_VECTORS, OUTER_VECTORS};
                UNROLL for (int r = 0; r < 2; r++) UNROLL for (int s = 0; s < 4; s++)
                    if (const int a = i - S * r, b = j - S * s; 0 <= a && a < 3 && 0 <= b && b < 3)
                        sums[r][s] += peak.size() * absolute(kernel(a, b));
            }
            std::memcpy(margins.of[top], sums, sizeof sums);
        }
    }

    // Blank channels are left out, unless a tap is not finite.
    NOINLINE void sum_directly(V (&sums)[4][4]) const {
        const bool finite = all_finite(filters.sizes[vector].energy);
        each_vector<Method>(job, tile.image, tile.row, tile.col, [&](const auto& pixels, i64 c, i64 channel) LAMBDA {
            V square[SPAN][SPAN];
            for (int i = 0; i < SPAN; i++)
                for (int j = 0; j < SPAN; j++) square[i][j] = load(pixels.at[i][j] + c);
            const Mask live = nonzero<SPAN>({square[0], SPAN, 1});
            for (i64 lane = 0; lane < L; lane++)
                if (live[lane] || !finite)
                    add_channel<S>(sums, {square[0], SPAN, 1}, lane, filters.kernel(vector, channel + lane));
        });
    }

    NOINLINE V sum_one(i64 i, i64 j) const {
        V sums[3][3] = {};
        each_vector<Method>(job, tile.image, tile.row, tile.col, [&](const auto& pixels, i64 c, i64 channel) LAMBDA {
            for (i64 lane = 0; lane < L; lane++) {
                const Grid kernel = filters.kernel(vector, channel + lane);
                UNROLL for (int a = 0; a < 3; a++) UNROLL for (int b = 0; b < 3; b++)
                    sums[a][b] += pixels.at[S * i + a][S * j + b][c + lane] * kernel(a, b);
            }
        });
        V total = {};
        UNROLL for (int a = 0; a < 3; a++) total += sums[a][0] + sums[a][1] + sums[a][2];
        return total;
    }

    NOINLINE void settle(V (&results)[4][4], V need) const {
        Margins<4> margins({results[0], 4, 1}, need, tile.rows, tile.cols, Method::INNER_SHARE);
        for (i64 lane = 0; lane < L && !margins.settled(); lane++) {
            if (!tile.has_peaks) find_peaks();
            add_peaks(margins, lane);
        }
        if (margins.settled()) return;
        // With trained weights, what is left is most often one or two results.
        V sums[4][4] = {};
        int unproven = 0;
        for (int at = 0; at < 16; at++) unproven += !all(margins.of[at / 4][at % 4] >= 0);
        if (unproven > FEW_RESULTS) sum_directly(sums);
        for (int at = 0; at < 16 && unproven <= FEW_RESULTS; at++)
            if (!all(margins.of[at / 4][at % 4] >= 0)) sums[at / 4][at % 4] = sum_one(at / 4, at % 4);
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) results[i][j] = margins.of[i][j] >= 0 ? results[i][j] : sums[i][j];
    }
};

template <class Method, class> struct Layer {
    static constexpr int S = Method::STRIDE, SPAN = Method::SPAN;
    const LayerJob& job;
    const Filters filters;
    i64 target[2], extent[2];  // rows and columns: of results, and of tiles
    i64 cuts[3], boxes, tiles;  // pieces of the images, rows and columns; their product; the most tiles in a box
    i64 bands = 1, parts = 1, units, patch_size;

    explicit Layer(const LayerJob& job) : job(job), filters(job), target{job.rows.output, job.cols.output} {
        for (int i = 0; i < 2; i++) extent[i] = ceil_div(target[i], 4);
        const i64 fitting = most(TILES_BESIDE_KEPT, MOST_POINT_BYTES / (SPAN * SPAN * job.channels * sizeof(float)));
        cut_boxes(job.keeps_points ? TILES_BESIDE_KEPT : least(TILES_BESIDE_FRESH, fitting));
        while (is_unbalanced(boxes * bands, job.schedule.threads) && bands < filters.panels) bands++;
        units = boxes * bands;
    }

    // A box takes as many columns as fit, then rows, and then images.
    void cut_boxes(i64 limit) {
        cuts[2] = ceil_div(extent[1], limit);
        const i64 cols = ceil_div(extent[1], cuts[2]);
        cuts[1] = ceil_div(extent[0], (limit + cols / 3) / cols);
        const i64 rows = ceil_div(extent[0], cuts[1]);
        cuts[0] = ceil_div(job.images, most(1, limit / (rows * cols)));
        boxes = cuts[0] * cuts[1] * cuts[2], tiles = ceil_div(job.images, cuts[0]) * rows * cols;
        patch_size = round_up(pixels_under(rows) * pixels_under(cols), L);
    }
    static i64 pixels_under(i64 tiles) { return 4 * S * (tiles - 1) + SPAN; }

    // Vectors from one point's matrix of the tiles to the next's, for `cols` numbers in a row.
    i64 apart(i64 cols) const { return round_up(tiles * cols / L, 2 * LINE) + LINE; }

    struct Scratch {
        V *image, *filters, *sums, *peaks;  // the first is (blocks, points, tiles, a block's channels)
        float *sizes, *squares;
        Tile* tiles;                        // in the order of the matrices
    };

    template <class Space> Scratch carve(Space& space) const {
        return {space.template take<V>(filters.blocks * SPAN * SPAN * apart(filters.depth)),
                space.template take<V>(job.keeps_points ? 0 : POINTS * filters.apart()),
                space.template take<V>(SPAN * SPAN * apart(WIDTH)),
                space.template take<V>(tiles * SPAN * SPAN),
                space.template take<float>(patch_size),
                space.template take<float>(patch_size),
                space.template take<Tile>(tiles)};
    }

    // Sums the absolute values and the squares of each pixel in one row of a patch.
    NOINLINE void measure_row(float* sizes, float* squares, i64 image, i64 y, i64 left, i64 width) const {
        std::memset(sizes, 0, width * sizeof(float)), std::memset(squares, 0, width * sizeof(float));
        for (i64 at = 0; at < job.part_count; at++) {
            const ImagePart& part = job.parts[at];
            const float* row = nhwc::row_of(job, part, image, y);
            for (i64 j = most(-left, 0); row && j < least(width, job.cols.image - left); j++) {
                const float* pixel = row + nhwc::offset_of(job, part, left + j);
                V sums[2] = {};
                for (i64 c = 0; c < part.channels; c += L) {
                    const V x = load(pixel + c);
                    lines::prefetch(pixel, c + part.row_step);
                    sums[0] += absolute(x), sums[1] += x * x;
                }
                const V both = sum_each<float, 0, L>(sums);
                sizes[j] += both[0], squares[j] += both[1];
            }
        }
    }

    // A tile at the image's edge.
    static NOINLINE void transform_short(Grid to, const TilePixels<Method>& pixels, i64 c, const Tile& tile) {
        V square[SPAN][SPAN], line[SPAN];
        for (int j = 0; j < SPAN; j++) {
            UNROLL for (int i = 0; i < SPAN; i++) line[i] = load(pixels.at[i][j] + c);
            Method::extend(line, tile.rows);
            UNROLL for (int i = 0; i < SPAN; i++) square[i][j] = line[i];
        }
        for (int i = 0; i < SPAN; i++) Method::extend(square[i], tile.cols);
        transform<typename Method::Image>(to, Grid{square[0], SPAN, 1});
    }

    NOINLINE void transform_tile(const Tile& tile, i64 place, const Scratch& scratch) const {
        const i64 gap = apart(filters.depth), depth = filters.depth;
        const bool is_extended = S == 1 && least(tile.rows, tile.cols) <= 2;
        V* first = scratch.image + place * depth / L;
        i64 in_block = 0;
        each_vector<Method>(job, tile.image, tile.row, tile.col, [&](const auto& pixels, i64 c, i64) LAMBDA {
            const Grid to = {first + in_block / L, SPAN * gap, gap};
            if (is_extended) transform_short(to, pixels, c, tile);
            else transform<typename Method::Image>(to, [&](int i, int j) LAMBDA { return load(pixels.at[i][j] + c); });
            if ((in_block += L) == depth) in_block = 0, first += SPAN * SPAN * gap;
        });
    }

    // The points and the sizes of a box's tiles.
    void read_tiles(const Box& box, const TileOrder& order, const Scratch& scratch) const {
        const i64 width = pixels_under(box.cols.count);
        const i64 top = 4 * S * box.rows.first - job.rows.pad, left = 4 * S * box.cols.first - job.cols.pad;
        for (i64 n = 0; n < box.slices.count; n++)
            for (i64 i = 0, measured = 0; i < box.rows.count; i++) {
                for (; measured < pixels_under(i + 1); measured++)
                    measure_row(scratch.sizes + measured * width, scratch.squares + measured * width,
                                box.slices.first + n, top + measured, left, width);
                for (i64 j = 0; j < box.cols.count; j++) {
                    const i64 row = box.rows.first + i, col = box.cols.first + j, corner = 4 * S * (i * width + j);
                    Tile& tile = scratch.tiles[order(n, i, j)];
                    tile = {box.slices.first + n, row, col, least<i64>(4, target[0] - 4 * row),
                            least<i64>(4, target[1] - 4 * col)};
                    tile.sizes = measure_tile<Method>(scratch.sizes + corner, scratch.squares + corner, width,
                                                      tile.rows, tile.cols);
                    tile.sizes.norm *= Method::norm_factor(tile.rows) * Method::norm_factor(tile.cols);
                    transform_tile(tile, order(n, i, j), scratch);
                }
            }
    }

    // Adds a block of channels to the sums at each point. Meanwhile it asks for the next point's tiles, and for the
    // filters that follow.
    void sum_block(i64 panel, i64 block, const TileOrder& order, const Scratch& scratch) const {
        const V* points = job.keeps_points ? filters.kept_points(panel, block) : scratch.filters;
        if (!job.keeps_points) filters.transform_block<Method>(scratch.filters, panel, block);
        const Range channels = filters.channels_of(block);
        const i64 depth = filters.depth, gap = apart(depth);
        const i64 width = least(WIDTH, round_up(job.filters - panel * WIDTH, L));
        const i64 share = round_up(ceil_div(9 * depth * WIDTH, SPAN * SPAN), CACHE_LINE / sizeof(float));
        const float* next_taps =
            reinterpret_cast<const float*>(filters.kernel(panel * OUTER_VECTORS, channels.first).data);
        next_taps += channels.count * 9 * WIDTH;
        for (int i = 0, point = 0; i < SPAN; i++)
            for (int j = 0; j < SPAN; j++, point++) {
                const Range some = order.needing(Method::is_spare(i, target[0] - 4 * (extent[0] - 1)),
                                                 Method::is_spare(j, target[1] - 4 * (extent[1] - 1)));
                for (i64 at = 0; !job.keeps_points && at < share; at += CACHE_LINE / sizeof(float))
                    lines::prefetch(next_taps, point * share + at);
                if (!some.count) continue;
                const V* image = scratch.image + (block * SPAN * SPAN + point) * gap;
                const V* matrix = points + (6 * Method::filter_point(i) + Method::filter_point(j)) * filters.apart();
                float* sums = reinterpret_cast<float*>(scratch.sums + point * apart(WIDTH)) + some.first * WIDTH;
                const i64 steps = ceil_div(some.count, OUTER_ROWS) * channels.count;
                multiply({reinterpret_cast<const float*>(image) + some.first * depth,
                          reinterpret_cast<const float*>(matrix), sums, depth, WIDTH, some.count, width, channels.count,
                          block > 0},
                         Even{1}, Even{WIDTH}, 0, Ahead::over(image + gap, gap * VECTOR_BYTES, steps));
            }
    }

    // Stores a tile's results, or with a pooling the greatest of each 2x2.
    template <class Part> INLINE void store_tile(V (&results)[4][4], const Tile& tile, i64 filter, Part part) const {
        float* const out = static_cast<float*>(job.schedule.out);
        const i64 pitch = job.filters;
        const i64 first = ((tile.image * target[0] + 4 * tile.row) * target[1] + 4 * tile.col) * pitch + filter;
        // Past the image's edge, the last column stands in.
        const i64 last = tile.cols - 1;
        const i64 offsets[] = {0, least<i64>(1, last) * pitch, least<i64>(2, last) * pitch, last * pitch};
        for (i64 i = 0; i < tile.rows; i++) {
            const auto place = [&](int j) LAMBDA { return first + i * target[1] * pitch + offsets[j]; };
            V row[4] = {results[i][0], results[i][1], results[i][2], results[i][3]};
            nhwc::finish_sums(row, job.finish, filter, place, part);
            if (job.pools) {
                UNROLL for (int j = 0; j < 4; j++) results[i][j] = row[j];
            } else {
                UNROLL for (int j = 3; j >= 0; j--) part.put(out + place(j), row[j]);
            }
        }
        if (!job.pools) return;
        const i64 rows = job.pool_rows.count, cols = job.pool_cols.count;
        for (i64 i = 0; i < tile.rows / 2; i++)
            for (i64 j = 0; j < tile.cols / 2; j++) {
                const V upper = nhwc::greater(results[2 * i][2 * j], results[2 * i][2 * j + 1]);
                const V lower = nhwc::greater(results[2 * i + 1][2 * j], results[2 * i + 1][2 * j + 1]);
                const i64 pixel = (tile.image * rows + 2 * tile.row + i) * cols + 2 * tile.col + j;
                part.put(out + pixel * pitch + filter, nhwc::greater(upper, lower));
            }
    }

    INLINE void prefetch_results(const Tile& tile, i64 filter) const {
        const i64 first = ((tile.image * target[0] + 4 * tile.row) * target[1] + 4 * tile.col) * job.filters + filter;
        UNROLL for (int i = 0; i < 4; i++) UNROLL for (int j = 0; j < 4; j++) {
            const i64 place = first + (i * target[1] + j) * job.filters;
            lines::prefetch(static_cast<float*>(job.schedule.out), place);
            if (job.finish.residual) lines::prefetch(job.finish.residual, place);
        }
    }

    NOINLINE void write_tiles(i64 panel, i64 count, const Scratch& scratch) const {
        const Rounding rounding = Rounding::of_channels(least(filters.depth, job.channels), job.channels);
        const i64 gap = apart(WIDTH), end = least((panel + 1) * WIDTH, job.filters);
        for (i64 place = 0; place < count; place++) {
            Tile& tile = scratch.tiles[place];
            for (i64 filter = panel * WIDTH; filter < end; filter += L) {
                if (!job.pools && filter * sizeof(float) % CACHE_LINE == 0 && place + 1 < count)
                    prefetch_results(scratch.tiles[place + 1], filter);
                const FilterSizes& sizes = filters.sizes[filter / L];
                const Grid sums = {scratch.sums + place * OUTER_VECTORS + filter % WIDTH / L, SPAN * gap, gap};
                const V need = rounding.need<typename Method::Result>(sums, tile.sizes.norm * sizes.norm);
                V results[4][4];
                transform<typename Method::Result>(Grid{results[0], 4, 1}, sums);
                const ErrorCheck<Method> check = {job, filters, tile, scratch.peaks + place * SPAN * SPAN, filter / L};
                if (!all(least_products(tile.sizes, sizes) - need >= 0)) check.settle(results, need);
                nhwc::with_lanes(end - filter, [&](auto part) LAMBDA { store_tile(results, tile, filter, part); });
            }
        }
    }

    void run_epilogues(const Box& box, Range band) const {
        const i64 filter = band.first * WIDTH, count = least(band.count * WIDTH, job.filters - filter);
        const i64 side = job.pools ? 2 : 4;  // of a tile as it is stored
        const i64 rows = target[0] * side / 4, cols = target[1] * side / 4;
        const i64 left = side * box.cols.first, width = least(side * box.cols.count, cols - left);
        for (i64 image = box.slices.first; width > 0 && image < box.slices.first + box.slices.count; image++)
            for (i64 y = side * box.rows.first; y < least(side * (box.rows.first + box.rows.count), rows); y++)
                run_epilogue(job.schedule, (image * rows + y) * cols + left, width, filter, count);
    }

    // A band of the panels, for one box.
    void run(i64 unit, bool, const Scratch& scratch) const {
        const i64 at = unit % boxes;
        const Box box = {share_of(job.images, cuts[0], at / cuts[2] / cuts[1]),
                         share_of(extent[0], cuts[1], at / cuts[2] % cuts[1]),
                         share_of(extent[1], cuts[2], at % cuts[2])};
        const Range band = share_of(filters.panels, bands, unit / boxes);
        const TileOrder order(box, target);
        read_tiles(box, order, scratch);
        // The sums at a short tile's spare points stay zero.
        if (order.needing(true, true).count < order.end)
            std::memset(scratch.sums, 0, SPAN * SPAN * apart(WIDTH) * sizeof(V));
        for (i64 panel = band.first; panel < band.first + band.count; panel++) {
            for (i64 block = 0; block < filters.blocks; block++) sum_block(panel, block, order, scratch);
            write_tiles(panel, order.end, scratch);
        }
        if (job.schedule.epilogue) run_epilogues(box, band);
    }
};

}  // namespace

PROVIDE_AS(WeightRoom, nhwc_winograd_room, Singles, weight_room<T>);
PROVIDE(prepare_nhwc_winograd, Singles, prepare_filters<Unstrided, T>);
PROVIDE(prepare_nhwc_strided_winograd, Singles, prepare_filters<Strided, T>);
PROVIDE_AS(PlanLoop, plan_nhwc_winograd, Singles, nhwc::plan_layer<Layer<Unstrided, T>>);
PROVIDE_AS(PlanLoop, plan_nhwc_strided_winograd, Singles, nhwc::plan_layer<Layer<Strided, T>>);
PROVIDE(nhwc_winograd, Singles, nhwc::run_layer<Layer<Unstrided, T>>);
PROVIDE(nhwc_strided_winograd, Singles, nhwc::run_layer<Layer<Strided, T>>);
