// Finds the results of Winograd's method that may err by more than 1e-4 of the sum of their absolute products.
//
// The method's error follows the largest values in a tile and a filter, whether or not a result reads them. So the
// error is estimated for each pair of the two, and 1e4 times that is the `need`: a result is kept only if its absolute
// products are shown to sum to that much. Three lower bounds on that sum are tried, the cheapest first:
//
// 1. `least_products`, from norms alone. It settles whole tiles of dense data, and is not used for a weight's gradient.
// 2. The size of the result itself.
// 3. The products of a few large pixels, its `peaks`.
//
// A result is `settled` by one of these, or else by a direct sum. Until then it is `unproven`.
//
// The lower bounds are strict. The estimate is not, as the worst case would refuse all data: it takes roundings to be
// independent and allows several deviations. tests/core/test_conv_accuracy.py holds it to hostile data.
#pragma once
#include "winograd_transforms.hpp"

namespace winograd {

using Mask = lines::Mask<float>;

template <class Floats> INLINE Floats absolute(Floats x) { return Floats(decltype(x < x)(x) & 0x7fffffff); }
constexpr auto larger = lines::greatest;
constexpr auto smaller = [](auto a, auto b) LAMBDA { return a < b ? a : b; };
INLINE V root(V x) {
    SIMD for (int lane = 0; lane < L; lane++) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
}
// Bit i is set if lane i is.
INLINE unsigned lanes_of(Mask mask) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask(__m512i(mask));
#elif defined(__AVX2__)
    return _mm256_movemask_ps(__m256(mask));
#else
    return lines::across_lanes<int32_t>(mask & Mask{1, 2, 4, 8}, lines::plus);
#endif
}
INLINE bool all(Mask mask) { return lanes_of(mask) == (1u << L) - 1; }
INLINE bool all_finite(V x) { return all(x - x == 0); }

// The lanes in which some vector is not zero.
template <int Side> INLINE Mask nonzero(Grid square) {
    Mask bits = {};
    UNROLL for (int i = 0; i < Side; i++) UNROLL for (int j = 0; j < Side; j++) bits |= Mask(square(i, j));
    return V(bits) != 0;
}

// An energy is a sum of squares. That of anything but zeros counts as at least this, since squares underflow.
constexpr float LEAST_ENERGY = 1e-32;

// The transforms amplify the square of a product by at most the gains of the rows and columns of its two factors:
// those in an image's 6x6 tile, and those in a filter or in a 4x4 tile of the result's gradient.
template <int Side> constexpr float gain(int at) {
    const int inward = at < Side / 2 ? at : Side - 1 - at;
    if (Side == 6) return inward == 0 ? 1 : inward == 1 ? 2.3f : 13;
    return inward == 0 ? 1 : 1 / 3.f;
}
// The error of a tile's inner rows or columns of results, as a share of that of the outer ones.
constexpr float INNER = 0.625;

// What the estimate needs to know of a method whose tiles have 4x4 results. This one is F(4x4, 3x3).
struct UnitStride {
    static constexpr int STRIDE = 1, SPAN = 6;  // the second is a tile's side, in pixels and in points
    static constexpr float INNER_SHARE = INNER;
    static constexpr float pixel_gain(int at) { return gain<6>(at); }
};

// The energy of a square, with each element weighted by its gains.
template <int Side> INLINE V energy_of(Grid square) {
    constexpr int RINGS = (Side + 1) / 2;
    V rings[RINGS][RINGS] = {}, energy = {};  // elements as far from the edges have the same gains
    UNROLL for (int i = 0; i < Side; i++) UNROLL for (int j = 0; j < Side; j++) {
        const int a = least(i, Side - 1 - i), b = least(j, Side - 1 - j);
        rings[least(a, b)][most(a, b)] += square(i, j) * square(i, j);
    }
    UNROLL for (int a = 0; a < RINGS; a++) UNROLL for (int b = a; b < RINGS; b++)
        energy += gain<Side>(a) * gain<Side>(b) * rings[a][b];
    return energy;
}

// Estimates the error of sums over channels or tiles. The factors are fitted to hostile data.
struct Rounding {
    static constexpr float UNIT = 0x1p-24f / 1e-4f;
    static constexpr float OF_SUMS = 3 * UNIT;
    float of_norms, of_equals;  // the second is for sums of equal terms, which all round the same way

    // Channels are added `run` at a time.
    static Rounding of_channels(i64 run, i64 channels) {
        return {UNIT * (1 + 0.8f * __builtin_sqrtf(run) + 0.44f * __builtin_sqrtf(channels)),
                UNIT * (3 + run / 5.f + channels / 128.f)};
    }
    static Rounding of_tiles(i64 tiles) {
        return {UNIT * (4 + __builtin_sqrtf(tiles) / 4), UNIT * (7 + tiles / 256.f)};
    }

    // The `sums` at the points show what added up. `norm`, the root of the summed products of the two operands'
    // energies, also shows what cancelled. The result is not finite if an operand or a sum is not.
    template <class Step> INLINE V need(Grid sums, V norm) const {
        V half[2][Step::IN], in[Step::IN], first[2], last[2];
        UNROLL for (int j = 0; j < Step::IN; j++) {
            UNROLL for (int i = 0; i < Step::IN; i++) in[i] = absolute(sums(i, j));
            Step::terms(in, first);
            half[0][j] = first[0], half[1][j] = first[1];
        }
        Step::terms(half[0], first), Step::terms(half[1], last);
        const V terms = larger(larger(first[0], first[1]), larger(last[0], last[1]));
        const V need = larger(of_equals * terms, OF_SUMS * terms + of_norms * norm);
        return need + 0 * (first[0] + first[1] + last[0] + last[1] + norm);  // `larger` may drop a NaN
    }
};

// As shares of a filter's mean absolute weight. Any is valid: the low one suits sparse images, the high one dense.
constexpr float LEVELS[] = {0.12, 0.5};

// The sizes of L filters, gathered over their channels.
struct FilterSizes {
    V energy, largest;         // of the whole filter, and the most of one channel
    V level[2], shortfall[2];  // sizes that most weights exceed, and the energy of what the others lack
    Mask bits;
    V norm, lack[2];  // the roots of `largest` and `shortfall`, once all channels are in

    // Takes in nine taps for each of some of the `depth` channels, which come in order.
    INLINE void add(V* taps, Range channels, i64 depth) {
        FilterSizes sizes = channels.first ? *this : FilterSizes{};
        if (channels.first == 0) {
            constexpr int SAMPLE = 16 * 9;
            V sum = {};
            for (int at = 0; at < SAMPLE; at++) sum += absolute(taps[at]);
            UNROLL for (int i = 0; i < 2; i++) sizes.level[i] = sum * (LEVELS[i] / SAMPLE);
        }
        for (i64 c = 0; c < channels.count; c++, taps += 9) {
            const V squares = energy_of<3>({taps, 3, 1});
            sizes.energy += squares, sizes.largest = larger(sizes.largest, squares);
            UNROLL for (int tap = 0; tap < 9; tap++) sizes.bits |= Mask(taps[tap]);
            UNROLL for (int i = 0; i < 2; i++) {
                V lacks = {};
                UNROLL for (int tap = 0; tap < 9; tap++) {
                    const V lack = larger(sizes.level[i] - absolute(taps[tap]), V{});
                    lacks += lack * lack;
                }
                sizes.shortfall[i] += lacks;
            }
        }
        if (channels.first + channels.count == depth) {
            sizes.norm = V(sizes.bits) != 0 ? root(sizes.largest + LEAST_ENERGY) : V{};
            UNROLL for (int i = 0; i < 2; i++) sizes.lack[i] = root(sizes.shortfall[i] + LEAST_ENERGY);
        }
        *this = sizes;
    }
};

// The sizes of one tile of an image, over all its channels. A window is the 3x3 pixels that one result reads.
struct TileSizes {
    float norm;    // with each pixel weighted by its gain
    float mass;    // the least 1-norm of a window, over that result's share of the error
    float spikes;  // the greatest ratio of a window's 2-norm to its 1-norm
};

// The sum of |w| |x| over a window is at least level * (1-norm of x) - lack * (2-norm of x), by Cauchy-Schwarz.
INLINE V least_products(const TileSizes& tile, const FilterSizes& filter) {
    const V low = filter.level[0] - filter.lack[0] * tile.spikes, high = filter.level[1] - filter.lack[1] * tile.spikes;
    return larger(larger(low, high), V{}) * tile.mass;
}

// `sizes` and `squares` are the absolute values and the squares at a tile's pixels, summed over the channels, in rows
// that lie `width` apart. Only the first `rows` and `cols` of its results count.
template <class Method>
INLINE TileSizes measure_tile(const float* sizes, const float* squares, i64 width, i64 rows, i64 cols) {
    using Row = Vector<float, 4>;
    constexpr int S = Method::STRIDE, SPAN = Method::SPAN;
    const auto row_at = [](const float* from, int step)
                            LAMBDA { return Row{*from, from[step], from[2 * step], from[3 * step]}; };
    Row size[SPAN], square[SPAN], energy = {}, total = {};
    UNROLL for (int i = 0; i < SPAN; i++) {
        const float *a = sizes + i * width, *b = squares + i * width;
        size[i] = row_at(a, S) + row_at(a + 1, S) + row_at(a + 2, S), total += size[i];
        square[i] = row_at(b, S) + row_at(b + 1, S) + row_at(b + 2, S);
        UNROLL for (int done = 0; done < SPAN; done += 4) {
            const int first = least(done, SPAN - 4);  // the last four overlap those before
            Row gains;
            UNROLL for (int j = 0; j < 4; j++) gains[j] = first + j < done ? 0 : Method::pixel_gain(first + j);
            energy += Method::pixel_gain(i) * gains * row_at(b + first, 1);
        }
    }
    const Row by_share = {1, 1 / Method::INNER_SHARE, 1 / Method::INNER_SHARE, 1};
    const Row none = {}, endless = none + __builtin_inff();
    Row mass = endless, spikes = none;
    UNROLL for (int i = 0; i < 4; i++) {
        if (i >= rows) break;
        const Row one_norm = size[S * i] + size[S * i + 1] + size[S * i + 2];
        const Row squared = square[S * i] + square[S * i + 1] + square[S * i + 2];
        mass = smaller(mass, one_norm * by_share * by_share[i]);
        spikes = larger(spikes, (squared + LEAST_ENERGY) / (one_norm * one_norm));
    }
    const auto inside = Row{0, 1, 2, 3} < float(cols);
    mass = inside ? mass : endless, spikes = inside ? spikes : none;
    const auto fold = [](Row row, auto merge) { return merge(merge(row[0], row[1]), merge(row[2], row[3])); };
    return {fold(total, lines::plus) == 0 ? 0 : __builtin_sqrtf(fold(energy, lines::plus) + LEAST_ENERGY),
            fold(mass, smaller), __builtin_sqrtf(fold(spikes, larger))};
}

// The absolute values and the squares at each pixel of a patch, summed over the channels.
class PixelSums {
    const Patch& patch;
    float *run_sizes, *run_squares;  // in the order of the patch's runs
    float *sizes, *squares;          // padded

public:
    static i64 room(i64 pixels) { return 4 * round_up(pixels + L, L); }

    PixelSums(const Patch& patch, float* space) : patch(patch) {
        const i64 each = room(patch.size) / 4;
        run_sizes = space, run_squares = space + each, sizes = space + 2 * each, squares = space + 3 * each;
        std::memset(sizes, 0, 2 * each * sizeof(float));
    }

    // Takes in L `channels` at some pixels: an image's first ones, or with `more` later ones.
    template <class Part> INLINE void add(i64 at, Part part, const V* channels, bool more) const {
        V size[2] = {}, square[2] = {};
        if (more) size[0] = part.get(run_sizes + at), square[0] = part.get(run_squares + at);
        UNROLL for (int c = 0; c < L; c++)
            size[c % 2] += absolute(channels[c]), square[c % 2] += channels[c] * channels[c];
        part.put(run_sizes + at, size[0] + size[1]), part.put(run_squares + at, square[0] + square[1]);
    }

    // Follows an image's last channels.
    INLINE void spread() const { patch.spread(sizes, run_sizes), patch.spread(squares, run_squares); }

    // The sizes of each tile of one image in a box. Only results inside the `target` count.
    NOINLINE void measure(TileSizes* tiles, const Box& box, const i64* target) {
        for (i64 i = 0; i < box.rows.count; i++)
            for (i64 j = 0, corner = 4 * i * patch.width; j < box.cols.count; j++, corner += 4)
                *tiles++ = measure_tile<UnitStride>(sizes + corner, squares + corner, patch.width,
                                                    target[0] - 4 * (box.rows.first + i),
                                                    target[1] - 4 * (box.cols.first + j));
    }
};

// The weight's gradient multiplies two energies, so each is scaled and kept from values whose product would underflow.
constexpr float ENERGY_SCALE = 0x1p30f, LEAST_SCALED_ENERGY = 0x1p-63f;

template <int Side> INLINE V scaled_energy(Grid tile) {
    const V energy = energy_of<Side>(tile), scaled = ENERGY_SCALE * energy + LEAST_SCALED_ENERGY;
    if (all(energy != 0)) return scaled;
    return nonzero<Side>(tile) ? scaled : V{};
}

// The results of one tile or filter, for L filters. A result's margin is what is known of its absolute products, less
// its need. It is unproven while that is negative or NaN.
template <int Side> struct Margins {
    V of[Side][Side];
    V unbounded;  // has its sign bit set where the need is not finite

    static constexpr float share(int i, int j, float inner = INNER) {
        return (i % (Side - 1) ? inner : 1) * (j % (Side - 1) ? inner : 1);
    }

    // A result is settled if it is itself large enough, or lies past `rows` or `cols`.
    INLINE Margins(Grid results, V need, i64 rows = Side, i64 cols = Side, float inner = INNER) {
        unbounded = need - need == 0 ? V{} : V{} - 1;
        UNROLL for (int i = 0; i < Side; i++) UNROLL for (int j = 0; j < Side; j++) {
            const V lack = -share(i, j, inner) * need;
            of[i][j] = i >= rows || j >= cols ? V{} : absolute(results(i, j)) + lack >= 0 ? V{} : lack;
        }
    }

    INLINE bool settled() const {
        Mask signs = Mask(unbounded);
        UNROLL for (int i = 0; i < Side; i++) UNROLL for (int j = 0; j < Side; j++) signs |= Mask(of[i][j]);
        return all(signs >= 0);
    }
};

// Adds the direct products of one of a tile's channels, which lies in `lane`.
template <int Stride> INLINE void add_channel(V (&sums)[4][4], Grid tile, i64 lane, Grid kernel) {
    const float* pixels = reinterpret_cast<const float*>(tile.data) + lane;
    UNROLL for (int i = 0; i < 4; i++) {
        V row[4] = {};
        UNROLL for (int a = 0; a < 3; a++) UNROLL for (int b = 0; b < 3; b++) UNROLL for (int j = 0; j < 4; j++)
            row[j] += pixels[((Stride * i + a) * tile.down + Stride * j + b) * L] * kernel(a, b);
        UNROLL for (int j = 0; j < 4; j++) sums[i][j] += row[j];
    }
}

// A peak is an absolute value whose last bits say where it was found. So the greatest of several keeps its place.
struct Peak {
    static constexpr int32_t PLACE = 1023;
    int32_t bits;

    static INLINE Mask of(V values, int32_t place) { return Mask(absolute(values)) & ~PLACE | place; }
    INLINE i64 place() const { return bits & PLACE; }
    INLINE V size() const { return V(Mask{} + bits & ~PLACE); }
};

constexpr i64 GROUP = 16;  // channels among which a pixel has one peak

// Gives each pixel of a patch its peak among `count` channels of a group, of `area` pixels each.
inline void find_peaks(Peak* peaks, const Patch& patch, const float* channels, i64 area, i64 count, float* space) {
    for (i64 run = 0; run < patch.runs; run++)
        lines::along<float>(patch.length, [&](i64 at, auto part) LAMBDA {
            const float* from = channels + patch.first + run * patch.down + at;
            Mask peak = {};
            UNROLL for (int c = 0; c < GROUP; c++)
                if (c < count) peak = larger(peak, Peak::of(part.get(from + c * area), c));
            part.put(space + run * patch.length + at, V(peak));
        });
    std::memset(peaks, 0, patch.size * sizeof(Peak));
    patch.spread(reinterpret_cast<float*>(peaks), space);
}

}  // namespace winograd
