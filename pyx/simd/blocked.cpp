// The products and triangular solves of blocked.hpp.
#include "blocked.hpp"

namespace blocked {
namespace {

constexpr i64 SOLVED_DEPTH = 4 * BAND;  // rows that are solved before the rest are updated with them
constexpr i64 FEW_COLUMNS = 3;          // are solved one by one, with vectors along the triangle
template <class T> constexpr i64 STRIP = STRIP_BYTES / sizeof(T);

// A band of a left operand, packed if its columns lie far apart and `cols` of the result repay that.
template <class T> View<T> staged(T* room, View<T> a, i64 rows, i64 depth, i64 cols) {
    if (std::abs(a.row) != 1 || cols <= PANEL<T> || std::abs(a.step) * depth * sizeof(T) <= 16 << 10) return a;
    const View<T> packed = {room, 1, BAND};
    pack(room, (a.row > 0 ? a : a.reversed(rows, depth)).transposed().operand(), depth, rows, BAND);
    return a.row > 0 ? packed : packed.reversed(rows, depth);
}

// Products.

template <class T> struct Product {
    View<T> c, a, b;
    i64 depth;
    Part part;
    Into into;

    // Those of `cols` that some of `rows` have in the wanted part.
    Range wanted(Range rows, Range cols) const {
        const i64 skipped = part == Part::UPPER ? most(0, rows.first - cols.first) / PANEL<T> * PANEL<T> : 0;
        const i64 end = part == Part::LOWER ? least(cols.count, rows.first + rows.count - cols.first) : cols.count;
        return {cols.first + skipped, end - skipped};
    }

    void add_terms(Range rows, Range cols, Range terms, T* band, const T* strip) const {
        const i64 group = part == Part::WHOLE ? BAND : 2 * OUTER_ROWS;
        for (i64 top = rows.first, end = top + rows.count; top < end; top += BAND) {
            const i64 height = least(BAND, end - top), width = wanted({top, height}, cols).count;
            if (width <= 0) continue;
            const View<T> left = staged(band, a.from(top, terms.first), height, terms.count, width);
            for (i64 i = 0; i < height; i += group) {
                const i64 count = least(group, height - i);
                const Range some = wanted({top + i, count}, cols);
                if (some.count <= 0) continue;
                const Block<T> block = {&left(i, 0), strip + (some.first - cols.first) * terms.count,
                                        &c(top + i, some.first), left.row, c.row, count, some.count, terms.count,
                                        into == Into::SUBTRACT || terms.first > 0};
                outer(block, Even{left.step}, Even{PANEL<T>}, PANEL<T> * terms.count);
            }
        }
    }

    void run(Range rows, Range cols, T* band, T* strip) const {
        cols = wanted(rows, cols);
        if (rows.count <= 0 || cols.count <= 0) return;
        const i64 strips = ceil_div(cols.count, STRIP<T>), piece = even_piece(depth, DEPTH);
        for (i64 at = 0; at < strips; at++) {
            Range some = share_of(cols.count, strips, at, PANEL<T>);
            some.first += cols.first;
            for (i64 k = 0; k < depth; k += piece) {
                const i64 terms = least(piece, depth - k), size = terms * round_up(some.count, PANEL<T>);
                pack(strip, b.from(k, some.first).operand(), terms, some.count, PANEL<T>);
                if (into != Into::ASSIGN) {  // the register tiles only add
                    SIMD for (i64 i = 0; i < size; i++) strip[i] = -strip[i];
                }
                add_terms(rows, some, {k, terms}, band, strip);
            }
        }
    }
};

// A share of `length` that starts at `start(share / shares)` of it, and is cut between runs of `grain`.
template <class Start> Range uneven_share(i64 length, i64 shares, i64 share, i64 grain, Start start) {
    const auto cut = [&](i64 at) {
        const i64 runs = std::lround(start(double(at) / shares) * length / grain);
        return at == shares ? length : least(length, runs * grain);
    };
    return {cut(share), cut(share + 1) - cut(share)};
}

// Solves. These see every triangle as a lower one, by counting the rows of an upper one from its end.

// Subtracts `a x` from R rows of a panel at `c`, and if they lie `on_diagonal`, solves for them. The rows of `x` and
// `c` lie `step` apart, and the columns of `a` after the first `depth` are the diagonal block.
template <int R, int V, class T>
NOINLINE void solve_tile(const View<T>& a, const T* x, T* c, i64 step, i64 depth, bool on_diagonal, bool unit) {
    constexpr int L = LANES<T>;
    const i64 a_row = a.row, a_step = a.step;
    const T* column = a.data;
    Vector<T> sums[R][V] = {};
    UNROLL for (int r = 0; r < R; r++) __builtin_prefetch(c + r * step);
    _Pragma("GCC unroll 2") for (i64 k = 0; k < depth; k++, column += a_step, x += step) {
        Vector<T> right[V];
        UNROLL for (int v = 0; v < V; v++) right[v] = load(x + v * L);
        UNROLL for (int r = 0; r < R; r++) {
            UNROLL for (int v = 0; v < V; v++) sums[r][v] += column[r * a_row] * right[v];
        }
    }
    UNROLL for (int r = 0; r < R; r++) UNROLL for (int v = 0; v < V; v++) {
        Vector<T> rest = load(c + r * step + v * L) - sums[r][v];
        if (on_diagonal) {
            UNROLL for (int s = 0; s < r; s++) rest -= column[r * a_row + s * a_step] * sums[s][v];
            if (!unit) rest /= column[r * (a_row + a_step)];
        }
        store(c + r * step + v * L, sums[r][v] = rest);
    }
}

template <class T, int... I> auto solve_tile_for(i64 rows, i64 vectors, std::integer_sequence<int, I...>) {
    static constexpr decltype(&solve_tile<1, 1, T>) TILES[] = {
        solve_tile<I / OUTER_VECTORS + 1, I % OUTER_VECTORS + 1, T>...};
    return TILES[(rows - 1) * OUTER_VECTORS + vectors - 1];
}

// Some columns of a system. They stay packed while they are solved, in blocks of SOLVED_DEPTH rows.
template <class T> struct Strip {
    const Triangle<T>& triangle;
    Range cols;
    Part part;
    T* packed;

    i64 height(i64 block) const { return least(SOLVED_DEPTH, triangle.n - block); }
    // The first row of a block, as the matrix stores it.
    i64 stored(i64 block) const { return triangle.lower ? block : triangle.n - block - height(block); }
    T* panel(i64 block, i64 j) const { return packed + block * round_up(cols.count, PANEL<T>) + j * height(block); }
    T* row(i64 block, i64 i, i64 j) const {
        return panel(block, j) + (triangle.lower ? i - block : height(block) - 1 - (i - block)) * PANEL<T>;
    }

    // Takes from rows [top, top + count), which `a` holds from column `block` on, the terms of that block.
    void update(View<T> a, i64 block, i64 top, i64 count) const {
        constexpr auto TILES = std::make_integer_sequence<int, OUTER_ROWS * OUTER_VECTORS>{};
        const i64 own = top / SOLVED_DEPTH * SOLVED_DEPTH, end = least(top, block + SOLVED_DEPTH);
        for (i64 j = 0; j < cols.count; j += PANEL<T>) {
            i64 first = block;
            if (part == Part::LOWER) {
                const i64 above = cols.first + j;  // rows of the panel that are zero, or not wanted
                if (above >= (triangle.lower ? least(top + count, block + SOLVED_DEPTH) : triangle.n - top)) break;
                if (triangle.lower) first = most(block, least(above, end));
            }
            const i64 vectors = ceil_div(least(PANEL<T>, cols.count - j), LANES<T>);
            solve_tile_for<T>(count, vectors, TILES)(a.from(0, first - block), row(block, first, j), row(own, top, j),
                                                     triangle.lower ? PANEL<T> : -PANEL<T>, end - first, own == block,
                                                     triangle.unit);
        }
    }

    void solve(View<T> x, View<T> b, T* band) const {
        const i64 n = triangle.n;
        const View<T> a = triangle.lower ? triangle.a : triangle.a.reversed(n, n);
        // The rows that this strip has to work on.
        const i64 first = part == Part::LOWER && triangle.lower ? cols.first / BAND * BAND : 0;
        const i64 end = part == Part::LOWER && !triangle.lower ? least(n, round_up(n - cols.first, BAND)) : n;
        const i64 first_block = first / SOLVED_DEPTH * SOLVED_DEPTH;
        for (i64 block = first_block; block < end; block += SOLVED_DEPTH)
            pack(panel(block, 0), b.from(stored(block), cols.first).operand(), height(block), cols.count, PANEL<T>);
        for (i64 block = first_block; block < end; block += SOLVED_DEPTH) {
            for (i64 top = most(block, first); top < end; top += BAND) {
                const i64 rows = least(BAND, n - top), depth = least(SOLVED_DEPTH, top + rows - block);
                const View<T> left = staged(band, a.from(top, block), rows, depth, cols.count);
                for (i64 i = 0; i < rows; i += OUTER_ROWS)
                    update(left.from(i, 0), block, top + i, least<i64>(OUTER_ROWS, rows - i));
            }
            for (i64 j = 0; j < cols.count; j += PANEL<T>)
                copy(x.from(stored(block), cols.first + j), {panel(block, j), PANEL<T>, 1}, height(block),
                     least(PANEL<T>, cols.count - j));
        }
    }
};

template <class T> void substitute(View<T> a, i64 n, bool lower, bool unit, View<T> x) {
    if (!lower) a = a.reversed(n, n), x = x.reversed(n, 1);
    for (i64 i = 0; i < n; i++) {
        T rest = x(i, 0);
        for (i64 k = 0; k < i; k++) rest -= a(i, k) * x(k, 0);
        x(i, 0) = unit ? rest : rest / a(i, i);
    }
}

// One dense column, in place. The triangle is read once, along whichever axis is dense.
template <class T> void solve_column(const Triangle<T>& triangle, T* x) {
    constexpr i64 RUN = 8;
    const auto [a, n, lower, unit] = triangle;
    for (i64 done = 0; done < n; done += RUN) {
        const i64 count = least(RUN, n - done), top = lower ? done : n - done - count, left = n - done - count;
        if (a.step == 1 && done) {
            const i64 known = lower ? 0 : top + count;
            T sums[RUN];
            inner(Block<T>{x + known, &a(top, known), sums, 0, RUN, 1, count, done, false}, Even{a.row});
            for (i64 i = 0; i < count; i++) x[top + i] -= sums[i];
        }
        substitute(a.from(top, top), count, lower, unit, {x + top, 1, 1});
        if (a.step != 1 && left) {
            const i64 first = lower ? top + RUN : 0, apart = a.step;
            const T* columns = &a(first, top);
            T solved[RUN];
            std::memcpy(solved, x + top, sizeof solved);
            SIMD for (i64 i = 0; i < left; i++) {
                T sum = 0;
                UNROLL for (int k = 0; k < RUN; k++) sum += columns[k * apart + i] * solved[k];
                x[first + i] -= sum;
            }
        }
    }
}

}  // namespace

template <class T>
void multiply(const Team& team, Into into, View<T> c, View<T> a, View<T> b, i64 rows, i64 cols, i64 depth, Part part) {
    const Product<T> product = {c, a, b, depth, part, into};
    const double work = double(rows) * cols * (depth + 4) / PRODUCTS_PER_ADDITION / (part == Part::WHOLE ? 1 : 2);
    team.split(ceil_div(most(rows, cols), PANEL<T>), work, [&](i64 share, i64 shares) {
        Range down = {0, rows}, across = {0, cols};
        const auto equal_areas = [&](double t) { return part == Part::LOWER ? std::sqrt(t) : 1 - std::sqrt(1 - t); };
        if (part != Part::WHOLE) down = uneven_share(rows, shares, share, OUTER_ROWS, equal_areas);
        else if (rows > cols) down = share_of(rows, shares, share, OUTER_ROWS);
        else across = share_of(cols, shares, share, PANEL<T>);
        product.run(down, across, team.band<T>(share), team.strip<T>(share));
    });
}

template <class T>
void solve(const Team& team, const Triangle<T>& triangle, View<T> x, View<T> b, i64 cols, Part part) {
    const i64 n = triangle.n;
    if (cols == 1 || (cols <= FEW_COLUMNS && n > 4 * LEAF)) {
        T* column = team.strip<T>(0);
        for (i64 j = 0; j < cols; j++) {
            for (i64 i = 0; i < n; i++) column[i] = b(i, j);
            solve_column(triangle, column);
            for (i64 i = 0; i < n; i++) x(i, j) = column[i];
        }
        return;
    }
    const double work = double(n) * (n + 32) * cols / PRODUCTS_PER_ADDITION / (part == Part::WHOLE ? 2 : 6);
    team.split(ceil_div(cols, PANEL<T>), work, [&](i64 share, i64 shares) {
        const auto equal_work = [&](double t) { return part == Part::WHOLE ? t : 1 - std::cbrt(1 - t); };
        const Range own = shares == 1 ? Range{0, cols} : uneven_share(cols, shares, share, PANEL<T>, equal_work);
        for (i64 at = 0, strips = ceil_div(own.count, STRIP<T>); at < strips; at++) {
            const auto [first, count] = strips == 1 ? Range{0, own.count} : share_of(own.count, strips, at, PANEL<T>);
            Strip<T>{triangle, {own.first + first, count}, part, team.strip<T>(share)}.solve(x, b, team.band<T>(share));
        }
    });
}

template void multiply(const Team&, Into, View<float>, View<float>, View<float>, i64, i64, i64, Part);
template void multiply(const Team&, Into, View<double>, View<double>, View<double>, i64, i64, i64, Part);
template void solve(const Team&, const Triangle<float>&, View<float>, View<float>, i64, Part);
template void solve(const Team&, const Triangle<double>&, View<double>, View<double>, i64, Part);

}  // namespace blocked
