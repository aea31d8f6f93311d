// An int8 convolution of any shape, or a dense layer, as a product of unfolded windows and packed filters.
#include "int8.hpp"

namespace {

using namespace int8;

constexpr i64 BLOCK_BYTES = 192 << 10;  // of unfolded windows, which stay in the level 2 cache for all the panels
constexpr i64 MOST_PIXELS = 32 * OUTER_ROWS;
constexpr i64 STREAM_AHEAD = 2048;  // bytes, for weights that are used once

// The packed weights are panels of int8, whose terms come as (taps, channels), and then the sum of each filter's.
template <class Dot> struct Direct {
    using Term = typename Dot::Term;
    static constexpr i64 RUN = LANES<Term>;

    struct Layout {
        i64 depth, words, chunks, panel_bytes, panels;  // the chunks of one group; the panels of all

        explicit Layout(const Int8Job& job) : depth(job.channels * job.rows.taps * job.cols.taps) {
            words = ceil_div(depth, Dot::TERMS), chunks = ceil_div(job.filters, CHUNK);
            panel_bytes = words * Dot::TERMS * WIDTH, panels = job.groups * ceil_div(job.filters, WIDTH);
        }
    };

    static PackedSize packed_size(const Int8Job* job) {
        const Layout layout(*job);
        return {layout.panels * (layout.panel_bytes + WIDTH * i64(sizeof(i32))), layout.panels};
    }

    static void pack(const Int8Job* job, i64 begin, i64 end, int) {
        const Layout layout(*job);
        const i64 taps = job->rows.taps * job->cols.taps, count = layout.panels / job->groups;
        for (i64 unit = begin; unit < end; unit++) {
            int8_t* panel = reinterpret_cast<int8_t*>(job->packed) + unit * layout.panel_bytes;
            i32* sums = reinterpret_cast<i32*>(job->packed + layout.panels * layout.panel_bytes) + unit * WIDTH;
            std::memset(panel, 0, layout.panel_bytes), std::memset(sums, 0, WIDTH * sizeof(i32));
            const i64 left = unit % count * WIDTH;
            for (i64 f = 0; f < least(WIDTH, job->filters - left); f++) {
                const int8_t* from = job->weight + (unit / count * job->filters + left + f) * layout.depth;
                i32 sum = 0;
                for (i64 k = 0; k < layout.depth; k++) sum += from[k];
                sums[f] = sum;
                for (u64 tap = 0, k = 0; tap < u64(taps); tap++)
                    for (i64 c = 0; c < job->channels; c++, k++)
                        panel[(k / Dot::TERMS * WIDTH + f) * Dot::TERMS + k % Dot::TERMS] = from[c * taps + tap];
            }
        }
    }

    const Int8Job& job;
    Layout layout;
    i64 pixels, pitch;  // the terms from one unfolded window to the next
    Cut cut;
    i64 units, parts = 1;

    // Rows that lie a multiple of a page apart would fall in one set of the cache.
    static i64 pitch_for(i64 terms) { return terms + (terms * sizeof(Term) % 1024 ? 0 : CACHE_LINE / sizeof(Term)); }

    explicit Direct(const Int8Job& job)
        : job(job), layout(job), pixels(job.images * job.rows.output * job.cols.output),
          pitch(pitch_for(layout.words * Dot::TERMS)),
          cut(pixels, least<i64>(MOST_PIXELS, BLOCK_BYTES / sizeof(Term) / pitch), layout.chunks,
              job.schedule.threads),
          units(cut.bands * job.groups * cut.blocks) {}

    struct Scratch {
        Term *windows, *panel;
        i32* sums;
    };

    template <class Space> Scratch carve(Space& space) const {
        return {space.template take<Term>(round_up(cut.rows * pitch + RUN, CACHE_LINE)),
                space.template take<Term>(sizeof(Term) > 1 ? round_up(layout.panel_bytes, CACHE_LINE) : 0),
                space.template take<i32>(cut.rows * CHUNK)};
    }

    // Each may write up to a vector too far, which the next overwrites.
    INLINE void copy(Term* to, const int8_t* from, i64 count, int zero) const {
        if (job.x_end - from >= count + RUN)
            for (i64 at = 0; at < count; at += RUN) store(to + at, Dot::terms(from + at, zero));
        else
            for (i64 at = 0; at < count; at++) to[at] = Dot::term(from[at], zero);
    }
    static INLINE void pad(Term* to, i64 count, int zero) {
        for (i64 at = 0; at < count; at += RUN) store(to + at, Vector<Term>{} + Dot::term(zero, zero));
    }

    NOINLINE void unfold(Term* to, Range some, i64 group) const {
        const ConvAxis rows = job.rows, cols = job.cols;
        const i64 channels = job.channels, step = job.groups * channels, run = cols.taps * channels;
        const bool joins = job.groups == 1 && cols.dilate == 1;  // the taps of a row lie side by side
        i64 col = some.first % cols.output, row = some.first / cols.output % rows.output;
        i64 image = some.first / cols.output / rows.output;
        for (i64 at = 0; at < some.count; at++) {
            const int zero = zero_of(job, image);
            const i64 left = col * cols.stride - cols.pad;
            const bool is_whole = joins && left >= 0 && left + cols.taps <= cols.image;
            Term* window = to + at * pitch;
            for (i64 i = 0, y = row * rows.stride - rows.pad; i < rows.taps; i++, y += rows.dilate, window += run) {
                if (u64(y) >= u64(rows.image)) {
                    pad(window, run, zero);
                    continue;
                }
                const int8_t* line = job.x + (image * rows.image + y) * cols.image * step + group * channels;
                if (is_whole) copy(window, line + left * step, run, zero);
                else
                    for (i64 j = 0, x = left; j < cols.taps; j++, x += cols.dilate)
                        if (u64(x) < u64(cols.image)) copy(window + j * channels, line + x * step, channels, zero);
                        else pad(window + j * channels, channels, zero);
            }
            if (++col < cols.output) continue;
            col = 0;
            if (++row == rows.output) row = 0, image++;
        }
    }

    void multiply_panel(const Product& product, const int8_t* panel, const Scratch& scratch) const {
        const i64 bytes = layout.panel_bytes;
        if (product.rows <= OUTER_ROWS) return multiply<Dot>(product, panel, panel + least(bytes, STREAM_AHEAD), bytes);
        if constexpr (sizeof(Term) == 1) {
            multiply<Dot>(product, panel, panel + bytes, bytes);
        } else {
            for (i64 at = 0; at < bytes; at += RUN) store(scratch.panel + at, load_shorts(panel + at));
            multiply<Dot>(product, scratch.panel, panel + bytes, bytes);
        }
    }

    void run(i64 unit, const Scratch& scratch) const {
        const Range some = share_of(pixels, cut.blocks, unit % cut.blocks, OUTER_ROWS);
        const Range band = share_of(job.filters, cut.bands, unit / cut.blocks / job.groups, CHUNK);
        const i64 group = unit / cut.blocks % job.groups, first_panel = group * (layout.panels / job.groups);
        const i64 before = group * job.filters;
        const int8_t* panels = reinterpret_cast<const int8_t*>(job.packed);
        const i32* weight_sums = reinterpret_cast<const i32*>(panels + layout.panels * layout.panel_bytes);
        unfold(scratch.windows, some, group);
        Product product = {reinterpret_cast<const i32*>(scratch.windows), nullptr, some.count, layout.words,
                           pitch / Dot::TERMS, CHUNK};
        for (i64 left = band.first, reported = left, end = left + band.count; left < end; left += CHUNK) {
            const i64 count = least(CHUNK, end - left), panel = first_panel + left / WIDTH;
            for (i64 at = 0; at * WIDTH < count; at++) {
                product.sums = scratch.sums + at * WIDTH;
                multiply_panel(product, panels + (panel + at) * layout.panel_bytes, scratch);
            }
            finish<Dot, i32>(job, {scratch.sums, CHUNK, some, {before + left, count}, weight_sums + panel * WIDTH});
            // An epilogue wants long rows, and its results in the cache.
            if (left + count == end || (left + count - reported) * some.count >= 1 << 14) {
                run_epilogue(job.schedule, some.first, some.count, before + reported, left + count - reported);
                reported = left + count;
            }
        }
    }
};

// Whether no two weights that BoundedQuads adds could saturate, whatever the data.
template <class> int has_bounded_pairs(const Int8Job* job) {
    const i64 taps = job->rows.taps * job->cols.taps, depth = job->channels * taps;
    const int8_t* end = job->weight + job->groups * job->filters * depth;
    for (const int8_t* filter = job->weight; filter < end; filter += depth) {
        int most_in_pair = 0;
        if (taps == 1) {
            for (i64 k = 0; k < depth / 2; k++)
                most_in_pair = ::most(most_in_pair, std::abs(filter[2 * k] + filter[2 * k + 1]));
        } else {
            int pair = 0;
            for (i64 tap = 0, k = 0; tap < taps; tap++)
                for (i64 c = 0; c < job->channels; c++, k++) {
                    pair = (k & 1 ? pair : 0) + filter[c * taps + tap];
                    most_in_pair = ::most(most_in_pair, std::abs(pair));
                }
        }
        if (most_in_pair > 128) return false;
    }
    return true;
}

}  // namespace

PROVIDE_INT8_METHOD(int8_pairs, Direct<Pairs>);
#ifdef HAS_INT8_DOTS
PROVIDE_INT8_METHOD(int8_quads, Direct<Quads>);
#endif
#ifdef HAS_BOUNDED_QUADS
PROVIDE_INT8_METHOD(int8_bounded_quads, Direct<BoundedQuads>);
PROVIDE_AS(WeightTest, test_int8_bounded_quads, Results, has_bounded_pairs<T>);
#endif
