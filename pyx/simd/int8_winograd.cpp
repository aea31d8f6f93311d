// int8 convolution by Winograd's F(2x2, 3x3), for processors that multiply int16: 16 products give 4 results.
//
// With the filters' transform doubled along each axis, every step is in whole numbers. The results come out exact,
// and four times too large.
#include "int8.hpp"

namespace {

using namespace int8;

constexpr i64 POINTS = 16, RUN = LANES<int16_t>;
constexpr i64 MOST_CHANNELS = 1824;  // so that four times any sum fits int32
constexpr i64 LEAST_CHANNELS = 32, LEAST_TILES = 12;
constexpr i64 BLOCK_BYTES = 288 << 10, MOST_TILES = 8 * OUTER_ROWS;

// The packed weights are int16: for each panel, a panel for each point.
struct Winograd {
    static i64 tiles_of(const Int8Job& job) {
        return job.images * ceil_div(job.rows.output, 2) * ceil_div(job.cols.output, 2);
    }

    static bool suits(const Int8Job& job) {
        for (const ConvAxis& axis : {job.rows, job.cols})
            if (axis.taps != 3 || axis.stride != 1 || axis.dilate != 1 || axis.output < 4) return false;
        return job.groups == 1 && job.channels % RUN == 0 && job.channels <= MOST_CHANNELS &&
               least(job.channels, job.filters) >= LEAST_CHANNELS && tiles_of(job) >= LEAST_TILES;
    }

    static PackedSize packed_size(const Int8Job* job) {
        const i64 panels = ceil_div(job->filters, WIDTH);
        return {suits(*job) ? panels * POINTS * job->channels * WIDTH * i64(sizeof(int16_t)) : 0, panels};
    }

    static INLINE void transform_taps(int (&out)[4], int a, int b, int c) {
        out[0] = 2 * a, out[1] = a + b + c, out[2] = a - b + c, out[3] = 2 * c;
    }

    static void pack(const Int8Job* job, i64 begin, i64 end, int) {
        const i64 size = job->channels * WIDTH;
        for (i64 unit = begin; unit < end; unit++) {
            int16_t* panels = reinterpret_cast<int16_t*>(job->packed) + unit * POINTS * size;
            std::memset(panels, 0, POINTS * size * sizeof(int16_t));
            for (i64 c = 0; c < job->channels; c++)
                for (i64 f = 0; f < least(WIDTH, job->filters - unit * WIDTH); f++) {
                    const int8_t* taps = job->weight + ((unit * WIDTH + f) * job->channels + c) * 9;
                    int rows[3][4], points[4];
                    for (int i = 0; i < 3; i++) transform_taps(rows[i], taps[3 * i], taps[3 * i + 1], taps[3 * i + 2]);
                    for (int j = 0; j < 4; j++) {
                        transform_taps(points, rows[0][j], rows[1][j], rows[2][j]);
                        for (int i = 0; i < 4; i++)
                            panels[(4 * i + j) * size + (c / 2 * WIDTH + f) * 2 + c % 2] = points[i];
                    }
                }
        }
    }

    const Int8Job& job;
    i64 down, across, tiles;
    Cut cut;
    i64 terms_step, sums_step;  // from one point to the next; never a multiple of a page, for the cache's sake
    i64 units, parts = 1;

    explicit Winograd(const Int8Job& job)
        : job(job), down(ceil_div(job.rows.output, 2)), across(ceil_div(job.cols.output, 2)), tiles(tiles_of(job)),
          cut(tiles, least(MOST_TILES, BLOCK_BYTES / (2 * POINTS * job.channels)), ceil_div(job.filters, CHUNK),
              job.schedule.threads),
          terms_step(round_up(cut.rows * job.channels, 64) + 32), sums_step(cut.rows * CHUNK + 16),
          units(cut.bands * cut.blocks) {}

    struct Scratch {
        int16_t* terms;
        i32 *sums, *results;
    };

    template <class Space> Scratch carve(Space& space) const {
        return {space.template take<int16_t>(POINTS * terms_step), space.template take<i32>(POINTS * sums_step),
                space.template take<i32>(4 * cut.rows * CHUNK)};
    }

    static INLINE void transform_pixels(Shorts& a, Shorts& b, Shorts& c, Shorts& d) {
        const Shorts first = a - c, second = b + c, third = c - b, fourth = b - d;
        a = first, b = second, c = third, d = fourth;
    }

    NOINLINE void transform_tiles(int16_t* to, Range some) const {
        const i64 channels = job.channels, step = terms_step;
        int8_t padding[MOST_CHANNELS];
        for (i64 tile = some.first, padded = -1; tile < some.first + some.count; tile++, to += channels) {
            const i64 image = tile / across / down, top = tile / across % down * 2 - job.rows.pad;
            const i64 left = tile % across * 2 - job.cols.pad;
            const int zero = zero_of(job, image);
            if (padded != image) std::memset(padding, zero, channels), padded = image;
            const int8_t* pixels[4][4];
            UNROLL for (int i = 0; i < 4; i++) UNROLL for (int j = 0; j < 4; j++) {
                const bool is_inside = u64(top + i) < u64(job.rows.image) && u64(left + j) < u64(job.cols.image);
                const i64 pixel = (image * job.rows.image + top + i) * job.cols.image + left + j;
                pixels[i][j] = is_inside ? job.x + pixel * channels : padding;
            }
            for (i64 c = 0; c < channels; c += RUN) {
                Shorts d[4][4];
                UNROLL for (int i = 0; i < 4; i++) {
                    UNROLL for (int j = 0; j < 4; j++) d[i][j] = load_shorts(pixels[i][j] + c);
                    transform_pixels(d[i][0], d[i][1], d[i][2], d[i][3]);
                }
                UNROLL for (int j = 0; j < 4; j++) {
                    transform_pixels(d[0][j], d[1][j], d[2][j], d[3][j]);
                    if (j == 1) d[1][j] -= int16_t(4 * zero);  // in the differences at the other points, it cancels
                    UNROLL for (int i = 0; i < 4; i++) store(to + (4 * i + j) * step + c, d[i][j]);
                }
            }
        }
    }

    // For tiles that lie side by side: their upper results, and after those their lower ones.
    INLINE void transform_sums(i32* results, const i32* sums, i64 count, i64 filters) const {
        using Wrapping = Vector<u32>;
        const i64 step = sums_step;
        for (i64 tile = 0; tile < count; tile++)
            for (i64 f = 0; f < filters; f += L) {
                Wrapping rows[4][2];
                UNROLL for (int i = 0; i < 4; i++) {
                    Wrapping m[4];
                    UNROLL for (int j = 0; j < 4; j++)
                        m[j] = Wrapping(load(sums + (4 * i + j) * step + tile * CHUNK + f));
                    rows[i][0] = m[0] + m[1] + m[2], rows[i][1] = m[1] - m[2] - m[3];
                }
                UNROLL for (int j = 0; j < 2; j++) {
                    i32* upper = results + (2 * tile + j) * CHUNK + f;
                    store(upper, Words(rows[0][j] + rows[1][j] + rows[2][j]) >> 2);
                    store(upper + 2 * count * CHUNK, Words(rows[1][j] - rows[2][j] - rows[3][j]) >> 2);
                }
            }
    }

    NOINLINE void finish_tiles(Range some, Range filters, const Scratch& scratch) const {
        for (i64 done = 0, count; done < some.count; done += count) {
            const i64 tile = some.first + done, image = tile / across / down, top = tile / across % down * 2;
            const i64 left = tile % across * 2;
            count = least(some.count - done, across - left / 2);
            transform_sums(scratch.results, scratch.sums + done * CHUNK, count, filters.count);
            for (i64 i = 0; i < 2 && top + i < job.rows.output; i++) {
                const Range pixels = {(image * job.rows.output + top + i) * job.cols.output + left,
                                      least(2 * count, job.cols.output - left)};
                finish<Pairs, i32>(job, {scratch.results + i * 2 * count * CHUNK, CHUNK, pixels, filters});
                run_epilogue(job.schedule, pixels.first, pixels.count, filters.first, filters.count);
            }
        }
    }

    void run(i64 unit, const Scratch& scratch) const {
        const Range some = share_of(tiles, cut.blocks, unit % cut.blocks, OUTER_ROWS);
        const Range band = share_of(job.filters, cut.bands, unit / cut.blocks, CHUNK);
        const i64 size = job.channels * WIDTH, words = job.channels / 2;
        transform_tiles(scratch.terms, some);
        for (i64 left = band.first, end = left + band.count; left < end; left += CHUNK) {
            const i64 count = least(CHUNK, end - left);
            const int16_t* panel = reinterpret_cast<const int16_t*>(job.packed) + left / WIDTH * POINTS * size;
            for (i64 at = 0; at < count; at += WIDTH)
                for (i64 point = 0; point < POINTS; point++, panel += size) {
                    const Product product = {reinterpret_cast<const i32*>(scratch.terms + point * terms_step),
                                             scratch.sums + point * sums_step + at, some.count, words, words, CHUNK};
                    multiply<Pairs>(product, panel, panel + size, size * sizeof(int16_t));
                }
            finish_tiles(some, {left, count}, scratch);
        }
    }
};

}  // namespace

PROVIDE_INT8_METHOD(int8_winograd, Winograd);
