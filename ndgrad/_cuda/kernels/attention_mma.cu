// Attention on the tensor cores, for 16-bit heads that are at most WIDTH wide. Their rows are dense and aligned.
//
// A block owns MMA_ROWS queries, or keys in the pass for those, and each warp holds 16 of them in its registers. The
// others stream through shared memory, a tile at a time. Here a zero does not cancel a NaN, so a block whose result is
// not finite says that it is spoilt, and attention.cu does its rows again.
//
// Steps and dropout take many registers, so a call with neither has a module without HAS_STEPS.
#include "attention.cuh"
#include "mma.cuh"

static_assert(MMA_ROWS == THREADS / WARP * FRAGMENT);
constexpr float LOG2_E = 1.44269504f;

// Keys and values; or queries, the gradients of their results, and their rows.
template <int Tile> struct alignas(16) Streamed {
    Shared<Tile, WIDTH> scored, mixed;
    Row rows[Tile];
};

// The rows of a matrix, with zeros beyond their `count` and `width`.
struct Source {
    Matrix<S> matrix;
    int count, width;

    template <int Tile> INLINE void fetch(Shared<Tile, WIDTH>& tile, int first) const {
        constexpr int PACKS = WIDTH / PACKED<S>;
        const int column = threadIdx.x % PACKS * PACKED<S>;
        UNROLL for (int k = 0; k < Tile; k += THREADS / PACKS) {
            const int row = k + threadIdx.x / PACKS;
            const bool there = first + row < count && column < width;
            copy_later(&tile[row][column], matrix.data + (there ? (first + row) * matrix.row + column : 0), there);
        }
    }

    INLINE void read(Factor<WIDTH>& own, int top) const {
        EACH_OF(2, WIDTH / 8, i, j) {
            const int row = top + lane_row() + 8 * i, column = 8 * j + lane_column();
            const bool there = row < count && column < width;
            own[i][j] = there ? *reinterpret_cast<const u32*>(matrix.data + row * matrix.row + column) : 0;
        }
    }
};

// One is used while the other arrives. All the passes of a kernel share them.
template <int Tile> INLINE Streamed<Tile>* two_tiles() {
    __shared__ Streamed<Tile> tiles[2];
    return tiles;
}

// Calls use(tile, first) for the tiles from `first` on, for as long as a thread `needs` them.
template <int Tile, class Needs, class Use>
INLINE void each_tile(const Source& scored, const Source& mixed, const Row* rows, int first, Needs needs, Use use) {
    Streamed<Tile>* tiles = two_tiles<Tile>();
    const auto fetch = [&](Streamed<Tile>& tile, int from) {
        scored.fetch<Tile>(tile.scored, from), mixed.fetch<Tile>(tile.mixed, from);
        const int row = from + threadIdx.x;
        if (rows && threadIdx.x < Tile)
            copy_later(tile.rows + threadIdx.x, rows + (row < scored.count ? row : 0), row < scored.count);
    };
    fetch(tiles[0], first);
    for (int side = 0; wait_for_copies(), __syncthreads_or(needs(first)); first += Tile, side ^= 1) {
        fetch(tiles[side ^ 1], first + Tile);
        use(tiles[side], first);
    }
}

// A thread's patch of a warp's scores. Its rows are queries, or if `Turned` keys.
template <int Tile, bool Turned> struct Scores {
    static constexpr int ROWS = 2, COLUMNS = Tile / QUAD;
    using Patch = Sums<Tile>;
    const Attention& job;
    i64 head;
    int top, first;
    const Row* rows;  // the thread's two, or if `Turned` the tile's

    static INLINE int down(int i) { return 8 * i; }
    static INLINE int along(int j) { return j / 2 * 8 + j % 2; }
    // These two count from the warp's corner.
    static INLINE int query(int i, int j) { return Turned ? lane_column() + along(j) : lane_row() + down(i); }
    static INLINE int key(int i, int j) { return Turned ? lane_row() + down(i) : lane_column() + along(j); }
    INLINE int first_query() const { return Turned ? first : top; }
    INLINE int first_key() const { return Turned ? top : first; }
    INLINE const Row& row(int i, int j) const { return rows[Turned ? query(i, j) : i]; }
    INLINE bool sees(int i, int j) const { return first_key() + key(i, j) < row(i, j).end; }
    INLINE Matrix<W> corner(const Matrices& each) const {
        const Matrix<W> matrix = each.of<W>(head).from(first_query() + query(0, 0), first_key() + key(0, 0));
        return Turned ? matrix.turned() : matrix;
    }

    INLINE void find(Patch& scores, const Factor<WIDTH>& own, const Streamed<Tile>& tile) const {
        EACH_OF(ROWS, COLUMNS, i, j) scores[i][j] = 0;
        add_product<WIDTH, Tile, true>(scores, own, tile.scored);
        if (HAS_STEPS) take_steps(*this, scores, 0, job.score_steps);
    }

    // A bit for each weight of the patch. The lanes share out the draws, in runs of 16 keys.
    INLINE u32 draw() const {
        if (!HAS_STEPS || job.dropout == 0) return 0;
        constexpr int RUNS = Turned ? 1 : Tile / FRAGMENT;  // of a query
        __shared__ uint16_t boards[THREADS / WARP][Tile];
        uint16_t* runs = boards[threadIdx.x / WARP];
        ROLLED for (int run = threadIdx.x % WARP; run < Tile; run += WARP) {
            const int key = first_key() + run % RUNS * FRAGMENT;
            runs[run] = kept_by_dropout(job, head, first_query() + run / RUNS, key, FRAGMENT);
        }
        __syncwarp();
        u32 kept = 0;
        EACH_OF(ROWS, COLUMNS, i, j) {
            const int run = query(i, j) * RUNS + (Turned ? 0 : along(j) / FRAGMENT);
            kept |= (runs[run] >> key(i, j) % FRAGMENT & 1u) << (i * COLUMNS + j);
        }
        __syncwarp();
        return kept;
    }

    // The steps after the softmax, and dropout.
    INLINE void gate(Patch& x, u32 kept) const {
        if (!HAS_STEPS) return;
        take_steps(*this, x, job.score_steps, job.all_steps);
        if (job.dropout == 0) return;
        const W scale = samplers::Dropout<W>(job.dropout).scale;
        EACH_OF(ROWS, COLUMNS, i, j) x[i][j] = kept >> (i * COLUMNS + j) & 1 ? x[i][j] * scale : 0;
    }

    // From the scores to the weights, once each query's peak and total are known.
    INLINE void normalize(Patch& x) const {
        const W steepness = W(job.scale) * LOG2_E;
        EACH_OF(ROWS, COLUMNS, i, j) {
            const W weight = exp2f((x[i][j] - row(i, j).peak) * steepness) * row(i, j).inverse;
            x[i][j] = sees(i, j) ? weight : 0;
        }
    }

    // The gradients of the products, but for the softmax's scale, which would only bring them nearer to underflow.
    INLINE void differentiate(Patch& slopes, const Patch& weights, const Factor<WIDTH>& own, const Streamed<Tile>& tile,
                              u32 kept, const BiasGrad* bias) const {
        EACH_OF(ROWS, COLUMNS, i, j) slopes[i][j] = 0;
        add_product<WIDTH, Tile, true>(slopes, own, tile.mixed);
        gate(slopes, kept);
        EACH_OF(ROWS, COLUMNS, i, j) slopes[i][j] = gated(slopes[i][j] - row(i, j).expected, weights[i][j]);
        if (HAS_STEPS) undo_steps(*this, slopes, bias, job.scale);
    }
};

// sums += weights * tile
template <int Tile> INLINE void mix(Sums<WIDTH>& sums, const Sums<Tile>& weights, const Shared<Tile, WIDTH>& tile) {
    Factor<Tile> rounded;
    EACH_OF(2, Tile / 8, i, j) rounded[i][j] = pair_of(weights[i][2 * j], weights[i][2 * j + 1]);
    add_product<Tile, WIDTH, false>(sums, rounded, tile);
}

// A warp's share of a unit.
struct Share {
    const Attention& job;
    i64 head;
    int block_top, top;

    INLINE Share(const Attention& job, const Units& units, i64 unit) : job(job) {
        i64 row, column;
        units.locate(unit, MMA_ROWS, head, row, column);
        block_top = row, top = row + threadIdx.x / WARP * FRAGMENT;
    }
    INLINE int row(int i) const { return top + lane_row() + 8 * i; }
    INLINE Source queries() const { return {job.q.of(head), int(job.queries), int(job.width)}; }
    INLINE Source keys() const { return {job.k.of(head), int(job.keys), int(job.width)}; }
    INLINE Source values() const { return {job.v.of(head), int(job.keys), int(job.value_width)}; }
    INLINE Source given(const Backward& pass) const {
        return {pass.head.of(head), int(job.queries), int(job.value_width)};
    }

    // Writes the sums times a factor. Returns whether any is not finite.
    INLINE bool write(const Matrices& out, const Sums<WIDTH>& sums, W factor, int count, int width) const {
        S* const corner = find<S>(out.heads, head) + lane_column() * out.step;
        const bool in_pairs = out.step == 1 && out.row % 2 == 0 && is_aligned<2>(corner);
        W zero = 0;
        EACH_OF(2, WIDTH / 8, i, j) {
            if (row(i) >= count || 8 * j >= width) continue;
            const W low = sums[i][2 * j] * factor, high = sums[i][2 * j + 1] * factor;
            const u32 pair = pair_of(low, high);
            S* const to = corner + row(i) * out.row + 8 * j * out.step;
            if (in_pairs) *reinterpret_cast<u32*>(to) = pair;
            else to[0] = pair, to[out.step] = pair >> 16;
            zero += 0 * low + 0 * high;
        }
        return zero != 0;
    }
};

INLINE void report(const Units& units, i64 unit, bool spoilt) {
    spoilt = __syncthreads_or(spoilt);
    if (threadIdx.x == 0) units.spoilt[unit] = spoilt;
}

// Calls use(at, tile) for each tile of keys of which one of the warp's queries sees any.
template <int Tile, class Use> INLINE void each_seen_tile(const Share& share, const Row (&rows)[2], Use use) {
    const auto needs = [&](int first) { return first < most(rows[0].end, rows[1].end); };
    each_tile<Tile>(share.keys(), share.values(), nullptr, 0, needs, [&](const Streamed<Tile>& tile, int first) {
        if (__any_sync(0xffffffff, needs(first)))
            use(Scores<Tile, false>{share.job, share.head, share.top, first, rows}, tile);
    });
}

// As in attention.cu, a tile that raises a query's greatest score rescales its result.
BOUNDED_KERNEL(attend, THREADS, FORWARD_BLOCKS)(
    IN_PLACE Attention job, Units units, IN_PLACE Matrices out, Saved saved) {
    constexpr int TILE = FORWARD_TILE;
    const W steepness = W(job.scale) * LOG2_E;
    EACH_BLOCK(unit, units.count) {
        const Share share(job, units, unit);
        Factor<WIDTH> q;
        share.queries().read(q, share.top);
        Row rows[2];
        W totals[2] = {};  // of the thread's own keys
        Sums<WIDTH> result = {};
        UNROLL for (int i = 0; i < 2; i++)
            rows[i].end = end_of(job, share.head, share.row(i)), rows[i].peak = std::numeric_limits<W>::lowest();
        each_seen_tile<TILE>(share, rows, [&](const Scores<TILE, false>& at, const Streamed<TILE>& tile) {
            Sums<TILE> weights;
            at.find(weights, q, tile);
            if (at.first + TILE > least(rows[0].end, rows[1].end))
                EACH_OF(2, TILE / QUAD, i, j) weights[i][j] = at.sees(i, j) ? weights[i][j] : -INFINITY;
            UNROLL for (int i = 0; i < 2; i++) {
                W peak = rows[i].peak, total = 0;
                UNROLL for (int j = 0; j < TILE / QUAD; j++) peak = fmaxf(peak, weights[i][j]);
                peak = across<QUAD>(peak, [](W a, W b) { return fmaxf(a, b); });
                const W shrink = exp2f((rows[i].peak - peak) * steepness);
                // The total is of the rounded weights, so that what all values share comes out exactly.
                UNROLL for (int j = 0; j < TILE / QUAD; j += 2) {
                    W* pair = &weights[i][j];
                    const u32 bits = pair_of(exp2f((pair[0] - peak) * steepness), exp2f((pair[1] - peak) * steepness));
                    pair[0] = widen(bits), pair[1] = widen(bits >> 16), total += pair[0] + pair[1];
                }
                UNROLL for (int j = 0; j < WIDTH / QUAD; j++) result[i][j] *= shrink;
                rows[i].peak = peak, totals[i] = totals[i] * shrink + total;
            }
            at.gate(weights, at.draw());
            mix<TILE>(result, weights, tile.mixed);
        });
        UNROLL for (int i = 0; i < 2; i++) {
            const W total = sum_across<QUAD>(totals[i]);
            const W inverse = finish_query(job, share.head, share.row(i), rows[i], total, saved, !lane_column());
            const i64 first = (share.head * job.queries + share.row(i)) * job.value_width + lane_column();
            UNROLL for (int j = 0; j < WIDTH / 8; j++) {
                const Pack<W, 2> pair{result[i][2 * j] *= inverse, result[i][2 * j + 1] *= inverse};
                if (saved.unrounded && share.row(i) < job.queries && 8 * j < job.value_width)
                    store(saved.unrounded + first + 8 * j, pair);
            }
        }
        report(units, unit, share.write(out, result, 1, job.queries, job.value_width));
    }
}

BOUNDED_KERNEL(query_grad, THREADS, QUERY_BLOCKS)(
    IN_PLACE Attention job, Units units, IN_PLACE Backward pass, IN_PLACE Matrices results, IN_PLACE Matrices q_grads,
    IN_PLACE BiasGrad bias) {
    constexpr int TILE = BACKWARD_TILE;
    EACH_BLOCK(unit, units.count) {
        const Share share(job, units, unit);
        Factor<WIDTH> q, given;
        share.queries().read(q, share.top), share.given(pass).read(given, share.top);
        const Matrix<W> result = results.of<W>(share.head).from(0, lane_column());
        Row rows[2];
        UNROLL for (int i = 0; i < 2; i++) {
            W sum = 0, used = 0;
            EACH_OF(WIDTH / 8, 2, j, half) {
                const W g = widen(given[i][j] >> 16 * half);
                if (g != 0) sum += result(share.row(i), 8 * j + half) * g, used++;  // so it lies within the result
            }
            sum = sum_across<QUAD>(sum), used = sum_across<QUAD>(used);
            rows[i] = row_of(job, pass, share.head, share.row(i), sum, used, !lane_column());
        }
        Sums<WIDTH> q_grad = {};
        each_seen_tile<TILE>(share, rows, [&](const Scores<TILE, false>& at, const Streamed<TILE>& tile) {
            Sums<TILE> weights, slopes;
            at.find(weights, q, tile), at.normalize(weights);
            at.differentiate(slopes, weights, given, tile, at.draw(), &bias);
            mix<TILE>(q_grad, slopes, tile.scored);
        });
        report(units, unit, share.write(q_grads, q_grad, job.scale, job.queries, job.width));
    }
}

// Returns whether a result is spoilt.
template <bool OfKeys, bool OfValues>
INLINE bool key_pass(const Share& share, const Backward& pass, const Matrices& k_grads, const Matrices& v_grads) {
    constexpr int TILE = BACKWARD_TILE;
    const Attention& job = share.job;
    const Row* rows = pass.rows + share.head * job.queries;
    Factor<WIDTH> k, v;
    share.keys().read(k, share.top);
    if (OfKeys) share.values().read(v, share.top);
    int begin = 0;  // under a causal mask, the early queries see none of these keys
    const auto sees_any = [&](int query) { return query >= job.queries || rows[query].end > share.block_top; };
    while (job.has_ends && !__syncthreads_or(sees_any(begin + threadIdx.x))) begin += THREADS;

    Sums<WIDTH> k_grad = {}, v_grad = {};
    const auto needs = [&](int first) { return first < job.queries; };
    each_tile<TILE>(share.queries(), share.given(pass), rows, begin, needs, [&](const auto& tile, int first) {
        bool is_seen = false;
        UNROLL for (int i = 0; i < TILE; i += WARP) is_seen |= tile.rows[i + threadIdx.x % WARP].end > share.top;
        if (!__any_sync(0xffffffff, is_seen)) return;
        const Scores<TILE, true> at{job, share.head, share.top, first, tile.rows};
        Sums<TILE> weights, slopes;
        const u32 kept = at.draw();
        at.find(weights, k, tile), at.normalize(weights);
        if (OfKeys) at.differentiate(slopes, weights, v, tile, kept, nullptr), mix<TILE>(k_grad, slopes, tile.scored);
        if (OfValues) at.gate(weights, kept), mix<TILE>(v_grad, weights, tile.mixed);
    });
    return (OfKeys && share.write(k_grads, k_grad, job.scale, job.keys, job.width)) |
           (OfValues && share.write(v_grads, v_grad, 1, job.keys, job.value_width));
}

BOUNDED_KERNEL(key_grad, THREADS, KEY_BLOCKS)(
    IN_PLACE Attention job, Units units, IN_PLACE Backward pass, IN_PLACE Matrices k_grads, IN_PLACE Matrices v_grads) {
    EACH_BLOCK(unit, units.count) {
        const Share share(job, units, unit);
        constexpr bool BOTH_FIT = WIDTH <= 64;  // in the registers
        bool spoilt = key_pass<true, BOTH_FIT>(share, pass, k_grads, v_grads);
        if constexpr (!BOTH_FIT) spoilt |= key_pass<false, true>(share, pass, k_grads, v_grads);
        report(units, unit, spoilt);
    }
}
