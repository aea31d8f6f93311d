// Batches of matrix products on strided operands. Beside float32, `b` may be stored as a narrow float or as int8.
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "pack.hpp"

namespace {

using namespace gemm;

// A packed block of `b` stays in the level 2 cache.
#ifdef _SC_LEVEL2_CACHE_SIZE
const i64 PACKED_BYTES = sysconf(_SC_LEVEL2_CACHE_SIZE) > 1 << 20 ? 768 << 10 : 384 << 10;
#else
const i64 PACKED_BYTES = 384 << 10;
#endif
constexpr i64 STRIP = 8 * OUTER_ROWS;  // rows of `a` that are packed at once
constexpr i64 FEW_ROWS = 16;           // too few to repay packing a `b` that is dense along k
constexpr i64 LEAST_STREAMED = 1 << 16;  // elements of a `b` that is unlikely to wait in the level 2 cache
// Beside panels that are kept, this much of `a` stays in the level 2 cache while they stream past.
constexpr i64 RESIDENT_BYTES = 192 << 10;

// One sum would wait on itself, so four run side by side.
template <class T> T vector_dot(const T* a, const T* b, i64 length) {
    constexpr i64 L = LANES<T>;
    Vector<T> sums[4] = {};
    i64 k = 0;
    for (; k + 4 * L <= length; k += 4 * L) {
        UNROLL for (int i = 0; i < 4; i++) sums[i] += load(a + k + i * L) * load(b + k + i * L);
    }
    for (; k < length; k += L) {
        const i64 count = least(L, length - k);
        sums[0] += load_part(a + k, count) * load_part(b + k, count);
    }
    const Vector<T> total[] = {(sums[0] + sums[1]) + (sums[2] + sums[3])};
    return sum_each<T, 0, L>(total)[0];
}

// How a product is computed. All that orders a sum (`dots`, `flipped`, `parts`, `depth`) ignores the threads.
template <class B> struct Plan {
    using T = Wide<B>;
    static constexpr bool IS_PLAIN = std::is_same_v<B, T>, IN_PAIRS = std::is_same_v<B, BfloatPair>;
    using Packed = std::conditional_t<IN_PAIRS, B, T>;

    Matrix<T> a;
    Matrix<B> b;
    i64 m, n, k;
    bool dots;      // inner products, for a narrow result from operands that are dense along k
    bool flipped;   // the transpose is computed, so that vectors run along a narrow result's long side
    bool streamed;  // `b` is used too few times to repay packing
    i64 parts, span, depth;
    i64 rows, cols, down, across;  // a unit's size, and their number in one product
    i64 a_room, b_room, c_room;

    struct Scratch {
        T *a, *b, *c;
    };

    explicit Plan(const MatmulJob& job) : m(job.m), n(job.n), k(job.k) {
        constexpr i64 L = LANES<T>;
        a = {static_cast<const T*>(job.a.data), job.a.row, k == 1 ? 1 : job.a.step};
        b = {static_cast<const B*>(job.b.data), k == 1 ? 1 : job.b.row, n == 1 ? 1 : job.b.step};
        const bool a_dense = a.step == 1, b_dense = b.row == 1;
        const bool awaits_panels = job.is_served && m > OUTER_ROWS && n * k >= LEAST_STREAMED;
        dots = k >= 2 * L && ((a_dense && (n <= L / 4 || n == 1 || (n < L && k >= 16 * L))) ||
                              (b_dense && (m <= 4 || (m <= FEW_ROWS && k >= 16 * L && !awaits_panels))));
        dots &= !IN_PAIRS;
        flipped = IS_PLAIN && !dots && n <= L / 2 && m >= 4 * n && (a.row == 1 || n == 1);
        if constexpr (IS_PLAIN)
            if (flipped) {
                std::swap(a, b), std::swap(m, n);
                a = a.transposed(), b = b.transposed();
            }
        streamed = !dots && b.step == 1 && m <= 2 * OUTER_ROWS;

        // A small result has too few tiles to share out, so its long sums are cut instead.
        const i64 size = job.batch * m * n;
        parts = 1;
        while (parts < 256 && parts * size <= 1 << 16 && k >= 1024 * parts && k / parts >= (1 << 16) / size) parts *= 2;
        span = round_up(k, L);
        if (parts > 1) span = round_up(ceil_div(k, parts), L), parts = ceil_div(k, span);
        const i64 deepest = dots ? 256 * L : streamed && n > 4 * PANEL<T> ? 16 : 384;
        depth = span <= deepest ? least(k, span) : least(k, round_up(even_piece(span, deepest), L));

        if (job.panels) {
            cut_beside_panels(job.schedule.threads);
            a_room = c_room = 0, b_room = sizeof(B) < sizeof(T) ? depth * PANEL<T> : 0;
            return;
        }
        cut(job.batch * parts, job.schedule.threads);
        a_room = STRIP * round_up(depth, L);
        b_room = dots && b.row == 1 ? 0 : round_up(cols, PANEL<T>) * round_up(depth, L);
        c_room = flipped ? round_up(rows * cols, L) : 0;
    }

    bool would_read_panels() const { return !dots && !flipped && !streamed && a.step == 1; }

    // Threads share out the longer side, so that the larger operand is read once.
    void cut_beside_panels(i64 team) {
        down = ceil_div(m, most(OUTER_ROWS, RESIDENT_BYTES / sizeof(T) / depth));
        if (m > n || down > team) down = round_up(down, team);
        down = least(down, ceil_div(m, OUTER_ROWS)), rows = ceil_div(m, down);
        // A unit's results stay in the cache from one piece of the depth to the next, and for the epilogue.
        cols = most(PANEL<T>, RESIDENT_BYTES / 2 / sizeof(T) / rows);
        across = least(round_up(ceil_div(n, cols), down % team ? team : 1), ceil_div(n, PANEL<T>));
    }

    // Picks the units that finish soonest. Cutting the rows packs `b` again, and cutting the columns reads `a` again.
    void cut(i64 products, i64 team) {
        if (team == 1 && n * depth <= LEAST_STREAMED && n <= 4096) {  // the search would take as long as the product
            rows = m, cols = round_up(n, dots ? 1 : PANEL<T>), across = down = 1;
            return;
        }
        const bool packs_b = !dots || b.row != 1 || m > INNER_ROWS;  // or reads it again, from the cache
        const i64 grain = dots ? INNER_COLS : PANEL<T>;
        const i64 room = packs_b ? least<i64>(PACKED_BYTES / sizeof(T) / depth, 4096) : 4096;
        const i64 packing = dots || streamed ? 16 : 40;  // takes as long as this many rows
        const i64 fewest = ceil_div(n, most(grain, room / grain * grain));
        double best = std::numeric_limits<double>::infinity();
        for (const i64 step : {grain, dots ? grain : LANES<T>})
            for (i64 pieces = fewest; pieces < fewest + team; pieces++) {
                const i64 width = round_up(ceil_div(n, pieces), step), count = products * ceil_div(n, width);
                for (const i64 bands : {i64(1), team / std::gcd(team, count)}) {
                    const i64 height = ceil_div(m, bands), ragged = width < n && width % grain ? 8 : 0;
                    const i64 turns = ceil_div(count * bands, team);
                    // Most other kernels share out rows, so each thread then finds its own in its cache.
                    const double time =
                        (bands > 1 ? 0.9 : 1) * turns * (height + packing) * (least(width, n) + 16 + ragged);
                    if (time < best) best = time, rows = height, cols = width;
                }
            }
        across = ceil_div(n, cols), down = ceil_div(m, rows);
    }

    void by_dots(Block<T> block, Matrix<T> a, Matrix<B> b, Scratch scratch) const {
        const i64 pitch = round_up(block.depth, LANES<T>);
        block.a = a.data, block.a_row = a.row;
        if (a.step != 1) {
            pack(scratch.a, a, block.rows, block.depth, pitch);
            block.a = scratch.a, block.a_row = pitch;
        }
        if (b.row == 1) return take_dots(block.with(b.data), b.step);
        pack(scratch.b, b.transposed(), block.cols, block.depth, pitch);
        take_dots(block.with(scratch.b), pitch);
    }

    template <class C> void take_dots(const Block<T, C>& block, i64 pitch) const {
        static constexpr decltype(&inner_streamed<1, T, C>) STREAMED[] = {
            inner_streamed<1, T, C>, inner_streamed<2, T, C>, inner_streamed<3, T, C>, inner_streamed<4, T, C>};
        if constexpr (std::is_same_v<C, T>)
            if (m * n == 1) {
                *block.c = vector_dot(block.a, block.b, block.depth) + (block.add ? *block.c : 0);
                return;
            }
        if (block.rows <= INNER_ROWS && n * k >= LEAST_STREAMED) STREAMED[block.rows - 1](block, Even{pitch});
        else inner(block, Even{pitch});
    }

    // `panel` is the first, from the block's own depth on. While one is multiplied, the next is fetched; after the
    // last, that is `following`. Panels are kept as narrow as `b` is.
    void by_panels(Block<T> block, Matrix<T> a, const B* panel, const B* following, Scratch scratch) const {
        const i64 width = block.cols, steps = ceil_div(block.rows, OUTER_ROWS) * block.depth;
        block.a = a.data, block.a_row = a.row;
        for (i64 j = 0; j < width; j += PANEL<T>, panel += k * PANEL<T>, block.c += PANEL<T>) {
            const B* next = j + PANEL<T> < width ? panel + k * PANEL<T> : following;
            const Ahead ahead = Ahead::over(next, block.depth * PANEL<T> * sizeof(B), steps);
            block.cols = least(PANEL<T>, width - j);
            if constexpr (sizeof(B) < sizeof(T)) {
                widen_run(scratch.b, panel, block.depth * PANEL<T>);
                outer(block.with(scratch.b), Even{1}, Even{PANEL<T>}, 0, ahead);
            } else {
                outer(block.with(panel), Even{1}, Even{PANEL<T>}, 0, ahead);
            }
        }
    }

    // With a schedule to report to, these are the last terms of the rows from `row` on and the columns from `col` on.
    void by_outer(Block<T> block, Matrix<T> a, Matrix<B> b, const void* b_end, Scratch scratch, const Schedule* report,
                  i64 row, i64 col) const {
        const i64 width = round_up(block.cols, LANES<T>);
        const bool compact = IS_PLAIN && b.row >= 0 && b.row * block.depth * sizeof(T) <= 32 << 10;
        if (b.step == 1 && b.row >= 0 && (streamed || compact) && b.from(block.depth - 1, width).data <= b_end)
            return by_strips(block.with(b.data), a, b.row, PANEL<T>, scratch, report, row, col);
        const i64 pitch = least(width, PANEL<T>);
        pack(scratch.b, b, block.depth, block.cols, pitch);
        by_strips(block.with(reinterpret_cast<const Packed*>(scratch.b)), a, pitch, PANEL<T> * block.depth, scratch,
                  report, row, col);
    }

    template <class C>
    void by_strips(Block<T, C> block, Matrix<T> a, i64 b_row, i64 panel, Scratch scratch, const Schedule* report,
                   i64 row, i64 col) const {
        // Rows that are dense along k are read in place.
        const bool in_place = a.step == 1 || block.cols <= PANEL<T> || a.step * block.depth * sizeof(T) <= 32 << 10;
        const i64 height = block.rows, strip = in_place && !report ? height : STRIP;
        for (i64 i = 0; i < height; i += strip, block.c += strip * block.c_row) {
            Matrix<T> left = a.from(i, 0);
            block.rows = least(strip, height - i);
            if (!in_place) {
                pack(scratch.a, left.transposed(), block.depth, block.rows, STRIP);
                left = {scratch.a, 1, STRIP};
            }
            block.a = left.data, block.a_row = left.row;
            outer(block, Even{left.step}, Even{b_row}, panel);
            if (report) run_epilogue(*report, row + i, block.rows, col, block.cols);
        }
    }

    void run(const MatmulJob& job, i64 unit, Scratch scratch) const {
        // Dividing is slow next to a tiny product.
        auto take = [&unit](i64 count) { return count == 1 ? 0 : std::exchange(unit, unit / count) % count; };
        const auto next = [&](i64 length, i64 count, i64 size, i64 grain) -> Range {
            const i64 at = take(count);
            return job.panels ? share_of(length, count, at, grain) : Range{at * size, least(size, length - at * size)};
        };
        const auto [left, width] = next(n, across, cols, PANEL<T>);
        const auto [top, height] = next(m, down, rows, OUTER_ROWS);
        const i64 part = take(parts);
        T* out = static_cast<T*>(job.schedule.out) + (part * job.batch + unit) * m * n;
        const i64 above = unit * job.m;
        const bool in_strips = job.schedule.epilogue && !dots && !flipped && !job.panels;
        Matrix<T> first = a.from(top, 0);
        Matrix<B> second = b.from(0, left);
        for (i64 axis = job.rank - 1; axis >= 0; axis--) {
            const i64 at = axis ? take(job.shape[axis]) : unit;
            first.data += at * (flipped ? job.b_strides : job.a_strides)[axis];
            second.data += at * (flipped ? job.a_strides : job.b_strides)[axis];
        }
        Block<T> block = {nullptr, nullptr, out + top * n + left, 0, n, height, width};
        const bool staged = flipped && m > 1;
        if (staged) block.c = scratch.c, block.c_row = cols;
        for (i64 at = part * span, end = least(k, at + span); at < end; at += depth, block.add = true) {
            block.depth = least(depth, end - at);
            if (job.panels) {
                const B* panels = static_cast<const B*>(job.panels) + left * k;
                const B* following = panels + (at + depth < end ? (at + depth) * PANEL<T> : block.cols * k);
                by_panels(block, first.from(0, at), panels + at * PANEL<T>, following, scratch);
            } else if (dots) {
                if constexpr (!IN_PAIRS) by_dots(block, first.from(0, at), second.from(at, 0), scratch);
            } else {
                by_outer(block, first.from(0, at), second.from(at, 0), flipped ? job.a_end : job.b_end, scratch,
                         in_strips && at + depth >= end ? &job.schedule : nullptr, above + top, left);
            }
        }
        if (staged)
            for (i64 i = 0; i < block.rows; i++)
                for (i64 j = 0; j < block.cols; j++) out[(left + j) * m + top + i] = block.c[i * cols + j];
        if (flipped) run_epilogue(job.schedule, above + left, block.cols, top, block.rows);
        else if (!in_strips) run_epilogue(job.schedule, above + top, block.rows, left, block.cols);
    }
};

template <class B> void plan_product(MatmulJob* job) {
    const Plan<B> plan(*job);
    job->schedule.units = job->batch * plan.parts * plan.down * plan.across;
    job->schedule.parts = plan.parts;
    job->schedule.scratch_bytes = (plan.a_room + plan.b_room + plan.c_room) * sizeof(Wide<B>) + 3 * FENCE;
}

template <class B> void run_product(const MatmulJob* job, i64 begin, i64 end, int thread) {
    using T = Wide<B>;
    const Plan<B> plan(*job);
    Arena space = arena_of(job->schedule, thread);
    const typename Plan<B>::Scratch scratch = {space.take<T>(plan.a_room), space.take<T>(plan.b_room),
                                               space.take<T>(plan.c_room)};
    for (i64 unit = begin; unit < end; unit++) plan.run(*job, unit, scratch);
}

template <class B> int reads_panels(const MatmulJob* job) { return Plan<B>(*job).would_read_panels(); }

template <class B> i64 panel_width() { return PANEL<Wide<B>>; }

// From a `B` to panels of `Kept`, which is either `B` or as wide as the arithmetic.
template <class B, class Kept> void pack_panels(const PackJob* job, i64 begin, i64 end, int) {
    using T = Wide<B>;
    constexpr i64 ROWS = 64;
    const i64 depth = job->depth, count = ceil_div(job->cols, PANEL<T>), taps = job->taps, channels = depth / taps;
    const Matrix<B> all = {static_cast<const B*>(job->from.data), job->from.row, job->from.step};
    for (i64 unit = begin; unit < end; unit++) {
        const i64 left = unit % count * PANEL<T>, cols = least(PANEL<T>, job->cols - left);
        const Matrix<B> from = all.from(0, unit / count * job->cols + left);
        Kept* panel = static_cast<Kept*>(job->panels) + unit * depth * PANEL<T>;
        if constexpr (std::is_same_v<Kept, T>)
            if (taps == 1) {
                if (cols < PANEL<T>) std::memset(panel, 0, depth * PANEL<T> * sizeof(T));
                pack(panel, from, depth, cols, PANEL<T>);
                continue;
            }
        T staged[ROWS * PANEL<T>] = {};
        for (i64 top = 0, tap = 0, channel = 0; top < depth; top += ROWS) {
            const i64 rows = least(ROWS, depth - top);
            pack(staged, from.from(top, 0), rows, cols, PANEL<T>);
            for (i64 i = 0; i < rows; i++) {
                Kept* to = panel + (tap * channels + channel) * PANEL<T>;
                if constexpr (IS_NARROW<Kept>) narrow_run(to, staged + i * PANEL<T>, PANEL<T>);
                else std::copy_n(staged + i * PANEL<T>, PANEL<T>, to);
                if (++tap == taps) tap = 0, channel++;
            }
        }
    }
}

template <class T> void add_parts(const PartsJob* job, i64 begin, i64 end, int) {
    constexpr i64 WIDTH = 256;
    for (; begin < end; begin += WIDTH) {
        const i64 width = least(WIDTH, end - begin);
        double sums[WIDTH] = {};
        for (i64 part = 0; part < job->count; part++) {
            const T* from = static_cast<const T*>(job->parts) + part * job->size + begin;
            SIMD for (i64 i = 0; i < width; i++) sums[i] += from[i];
        }
        SIMD for (i64 i = 0; i < width; i++) static_cast<T*>(job->out)[begin + i] = sums[i];
    }
}

}  // namespace

// By the dtype of `b`.
using Factors = decltype(Floats{} + Narrows{} + TypeList<int8_t>{});
PROVIDE_AS(PlanLoop, plan_matmul, Factors, plan_product<T>);
PROVIDE(matmul, Factors, run_product<T>);
PROVIDE_AS(PanelTest, reads_panels, Factors, reads_panels<T>);
PROVIDE_AS(PanelWidth, panel_width, Factors, panel_width<T>);
PROVIDE(pack_panels, Factors, pack_panels<T, T>);
PROVIDE(pack_wide_panels, Narrows, pack_panels<T, float>);
PROVIDE(add_parts, Floats, add_parts<T>);
#ifdef HAS_BFLOAT_DOTS
PROVIDE_AS(PlanLoop, plan_matmul_of_pairs, Singles, plan_product<BfloatPair>);
PROVIDE(matmul_of_pairs, Singles, run_product<BfloatPair>);
PROVIDE_AS(PanelTest, pairs_read_panels, Singles, reads_panels<BfloatPair>);
#endif
