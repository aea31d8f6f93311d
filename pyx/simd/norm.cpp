// Normalisation along lines and over channels. Every sum is of distances from a value near the mean,
// so a large mean cancels nothing. What has no ordinary deviation is done again by norm_extremes.hpp.
#include <array>

#include "jobs/norm.h"
#include "lanes.hpp"
#include "norm_extremes.hpp"

namespace {

using namespace extremes;
using namespace lines;

template <class T, int K> using Terms = std::array<Vector<T>, K>;

// The K sums of `terms(row, at, part)` over a few runs. Long runs are added up in blocks.
template <class T, int K, class Visit> INLINE std::array<double, K> add_up(i64 rows, i64 length, Visit terms) {
    constexpr int L = LANES<T>, BLOCK = 256 * L;
    std::array<double, K> totals{};
    for (i64 begin = 0; begin < length; begin += BLOCK) {
        const i64 end = least(begin + BLOCK, length);
        Terms<T, K> even{}, odd{};
        for (i64 row = 0; row < rows; row++) {
            const auto add = [&](Terms<T, K>& sums, i64 at, auto part) LAMBDA {
                const Terms<T, K> values = terms(row, at, part);
                for (int k = 0; k < K; k++) sums[k] += part.fill(values[k], 0);
            };
            i64 at = begin;
            for (; at + 2 * L <= end; at += 2 * L) add(even, at, Whole<T>{}), add(odd, at + L, Whole<T>{});
            if (at + L <= end) add(even, at, Whole<T>{}), at += L;
            if (at < end) add(odd, at, Part<T>(end - at));
        }
        for (int k = 0; k < K; k++) totals[k] += across_lanes<T>(even[k] + odd[k], plus);
    }
    return totals;
}

// From the mean square and the mean of the distances from a centre.
template <class T> INLINE T inverse_deviation(T square, T mean, T eps) {
    return 1 / std::sqrt(greatest(T(0), square - mean * mean) + eps);
}

template <class T> NOINLINE void normalize_extreme(const LineJob<T> job, i64 first) {
    const Group line{first, job.length, 1, job.inner};
    const Statistics found = measure(job.x, line, job.eps);
    line.each([&](i64 at, i64 k) { job.out[at] = found.normalized(job.x[at]) * job.gamma[k] + job.beta[k]; });
}

template <class T> NOINLINE void extreme_grad(const LineJob<T> job, i64 first, T* gamma_sums, T* beta_sums) {
    const Group line{first, job.length, 1, job.inner};
    const auto gamma = [&](i64 k) { return job.gamma[k]; };
    const auto add = [=](i64 k, T of_gamma, T of_beta) { gamma_sums[k] += of_gamma, beta_sums[k] += of_beta; };
    differentiate(job.out, job.head, job.x, line, measure(job.x, line, job.eps), true, gamma, add);
}

// Rows go through each pass a few at a time, so that one row's sums need not wait for another's.
template <class T> struct Batch {
    static constexpr int MOST = 16;
    // A row's mean is its centre plus its rest. Its normalised values are (x - centre) * scale + shift.
    T centre[MOST] = {}, rest[MOST] = {}, scale[MOST] = {}, shift[MOST];

    static i64 size(i64 length) { return maths::clamp<i64>(1024 / length, 1, MOST); }

    INLINE void find_means(const T* x, i64 rows, i64 length, double share) {
        for (i64 row = 0; row < rows; row++, x += length) {
            const T first = x[0];
            const T distance = share * add_up<T, 1>(1, length, [=](i64, i64 at, auto part) LAMBDA {
                return Terms<T, 1>{part.get(x + at) - first};
            })[0];
            centre[row] = first + distance, rest[row] = (first - centre[row]) + distance;
        }
    }

    // On entry `scale` holds the mean squared distance from the centre.
    INLINE void find_scales(i64 rows, T eps) {
        const auto find = [&](int row) LAMBDA {
            scale[row] = inverse_deviation(scale[row], rest[row], eps);
            shift[row] = -rest[row] * scale[row];
        };
        if (rows == 1) find(0);
        else SIMD for (int row = 0; row < MOST; row++) find(row);
    }
};

template <class T> void normalize_rows(const LineJob<T> job, i64 begin, i64 end) {
    const i64 length = job.length, step = Batch<T>::size(length);
    const double share = 1.0 / length;
    Batch<T> batch;
    for (; begin < end; begin += step) {
        const i64 rows = least(step, end - begin);
        batch.find_means(job.x + begin * length, rows, length, share);
        for (i64 row = 0; row < rows; row++) {
            const T *x = job.x + (begin + row) * length, centre = batch.centre[row];
            batch.scale[row] = share * add_up<T, 1>(1, length, [=](i64, i64 at, auto part) LAMBDA {
                const Vector<T> distance = part.get(x + at) - centre;
                prefetch(job.out, (begin + row) * length + at);
                return Terms<T, 1>{distance * distance};
            })[0];
        }
        batch.find_scales(rows, job.eps);
        for (i64 row = 0; row < rows; row++) {
            const i64 first = (begin + row) * length;
            const T centre = batch.centre[row], scale = batch.scale[row], shift = batch.shift[row];
            along<T>(length, [=](i64 at, auto part) LAMBDA {
                const Vector<T> unit = (part.get(job.x + first + at) - centre) * scale + shift;
                prefetch(job.x, first + at + rows * length);
                part.put(job.out + first + at, unit * part.get(job.gamma + at) + part.get(job.beta + at));
            });
        }
        for (i64 row = 0; row < rows; row++)
            if (!is_ordinary(batch.scale[row])) normalize_extreme(job, (begin + row) * length);
    }
}

// The gradient of rows [begin, end), and their part of the parameters' gradients.
template <class T> void rows_grad(const LineJob<T> job, i64 begin, i64 end, T* gamma_sums, T* beta_sums) {
    const i64 length = job.length, step = Batch<T>::size(length);
    const double share = 1.0 / length;
    Batch<T> batch;
    T means[Batch<T>::MOST], moments[Batch<T>::MOST];
    for (bool fresh = true; begin < end; begin += step) {
        const i64 rows = least(step, end - begin);
        batch.find_means(job.x + begin * length, rows, length, share);
        for (i64 row = 0; row < rows; row++) {
            const i64 first = (begin + row) * length;
            const T centre = batch.centre[row];
            const auto sums = add_up<T, 3>(1, length, [=](i64, i64 at, auto part) LAMBDA {
                const Vector<T> distance = part.get(job.x + first + at) - centre;
                const Vector<T> g = part.get(job.head + first + at) * part.get(job.gamma + at);
                prefetch(job.out, first + at);
                return Terms<T, 3>{distance * distance, g, g * distance};
            });
            batch.scale[row] = sums[0] * share, means[row] = sums[1] * share, moments[row] = sums[2] * share;
        }
        batch.find_scales(rows, job.eps);
        for (i64 row = 0; row < rows; row++, fresh = false) {
            const i64 first = (begin + row) * length;
            const T centre = batch.centre[row], scale = batch.scale[row], shift = batch.shift[row];
            const T mean = means[row], slope = moments[row] * scale + mean * shift;
            if (__builtin_expect(!(is_ordinary(scale) & is_finite(slope)), false)) {
                if (fresh) std::memset(gamma_sums, 0, 2 * job.padded * sizeof(T));
                extreme_grad(job, first, gamma_sums, beta_sums);
                continue;
            }
            const T gain = length > 1 ? scale : 0;  // a lone element's terms cancel only up to rounding
            along<T>(length, [=](i64 at, auto part) LAMBDA {
                const Vector<T> unit = (part.get(job.x + first + at) - centre) * scale + shift;
                const Vector<T> g = part.get(job.head + first + at);
                part.put(job.out + first + at, (g * part.get(job.gamma + at) - mean - unit * slope) * gain);
                prefetch(job.x, first + at + rows * length), prefetch(job.head, first + at + rows * length);
                store(gamma_sums + at, fresh ? g * unit : load(gamma_sums + at) + g * unit);
                store(beta_sums + at, fresh ? g : load(beta_sums + at) + g);
            });
        }
    }
}

// Lines that lie side by side, with the statistics of `Batch`. A unit of a job whose `inner` is not 1.
template <class T> struct Tile {
    using Values = T[MOST_LINES];
    i64 first, width, length, stride;
    alignas(VECTOR_BYTES) Values centre, scale, shift;

    // The means of K terms along each line, added up in blocks.
    template <int K, class Visit> INLINE void average(Values* means, Visit terms) const {
        for (i64 begin = 0; begin < length; begin += 128) {
            const i64 end = least(begin + 128, length);
            along<T>(width, [&](i64 line, auto part) LAMBDA {
                Terms<T, K> sums{};
                for (i64 row = begin; row < end; row++) {
                    const Terms<T, K> values = terms(row, line, first + row * stride + line, part);
                    for (int k = 0; k < K; k++) sums[k] += values[k];
                }
                for (int k = 0; k < K; k++)
                    store(means[k] + line, sums[k] / T(length) + (begin ? load(means[k] + line) : Vector<T>{}));
            });
        }
    }

    INLINE Tile(const LineJob<T>& job, i64 unit) : length(job.length), stride(job.inner) {
        const i64 column = unit % job.tiles * job.tile;
        first = unit / job.tiles * length * stride + column, width = least(job.tile, stride - column);
        const T *x = job.x, eps = job.eps;
        alignas(VECTOR_BYTES) Values means[2];
        along<T>(width, [&](i64 line, auto part) LAMBDA { store(centre + line, part.get(x + first + line)); });
        average<1>(means, [&](i64, i64 line, i64 at, auto part) LAMBDA {
            return Terms<T, 1>{part.get(x + at) - load(centre + line)};
        });
        for (i64 line = 0; line < width; line += LANES<T>)
            store(centre + line, load(centre + line) + load(means[0] + line));
        average<2>(means, [&](i64, i64 line, i64 at, auto part) LAMBDA {
            const Vector<T> distance = part.get(x + at) - load(centre + line);
            prefetch(job.out, at);
            return Terms<T, 2>{distance, distance * distance};
        });
        for (i64 begin = 0; begin < width; begin += LANES<T>)
            SIMD for (i64 line = begin; line < begin + LANES<T>; line++) {
                scale[line] = inverse_deviation(means[1][line], means[0][line], eps);
                shift[line] = -means[0][line] * scale[line];
            }
    }

    INLINE Vector<T> normalized(Vector<T> x, i64 line) const {
        return (x - load(centre + line)) * load(scale + line) + load(shift + line);
    }

    INLINE bool has_extremes() const {
        int count = 0;
        for (i64 line = 0; line < width; line++) count += !is_ordinary(scale[line]);
        return count;
    }
};

template <class T> void normalize_tiles(const LineJob<T> job, i64 begin, i64 end) {
    for (i64 unit = begin; unit < end; unit++) {
        const Tile<T> tile(job, unit);
        for (i64 row = 0, first = tile.first; row < job.length; row++, first += job.inner) {
            const T gamma = job.gamma[row], beta = job.beta[row];
            along<T>(tile.width, [&](i64 line, auto part) LAMBDA {
                prefetch(job.x, first + line + job.tile);
                part.put(job.out + first + line, tile.normalized(part.get(job.x + first + line), line) * gamma + beta);
            });
        }
        if (tile.has_extremes())
            for (i64 line = 0; line < tile.width; line++)
                if (!is_ordinary(tile.scale[line])) normalize_extreme(job, tile.first + line);
    }
}

template <class T> void tiles_grad(const LineJob<T> job, i64 begin, i64 end, T* gamma_sums, T* beta_sums) {
    const T gain = job.length > 1;
    for (i64 unit = begin; unit < end; unit++) {
        Tile<T> tile(job, unit);
        alignas(VECTOR_BYTES) T means[2][MOST_LINES];
        tile.template average<2>(means, [&](i64 row, i64 line, i64 at, auto part) LAMBDA {
            const Vector<T> g = part.get(job.head + at) * job.gamma[row];
            return Terms<T, 2>{g, g * tile.normalized(part.get(job.x + at), line)};
        });
        // A scale of 0 marks the lines that the vector loop leaves out of its sums.
        for (i64 line = 0; line < tile.width; line++)
            tile.scale[line] = is_ordinary(tile.scale[line]) & is_finite(means[1][line]) ? tile.scale[line] : 0;
        const bool has_extremes = tile.has_extremes();
        for (i64 row = 0, first = tile.first; row < job.length; row++, first += job.inner) {
            const T gamma = job.gamma[row];
            Vector<T> gamma_sum{}, beta_sum{};
            along<T>(tile.width, [&](i64 line, auto part) LAMBDA {
                const i64 at = first + line;
                const Vector<T> g = part.get(job.head + at), unit = tile.normalized(part.get(job.x + at), line);
                const Vector<T> centred = g * gamma - load(means[0] + line) - unit * load(means[1] + line);
                prefetch(job.x, at + job.tile), prefetch(job.head, at + job.tile);
                part.put(job.out + at, centred * load(tile.scale + line) * gain);
                if (has_extremes) {
                    const Mask<T> left_out = load(tile.scale + line) == 0;
                    gamma_sum += part.fill((left_out ? Vector<T>{} : g) * (left_out ? Vector<T>{} : unit), 0);
                    beta_sum += left_out ? Vector<T>{} : g;
                } else {
                    gamma_sum += part.fill(g * unit, 0), beta_sum += g;
                }
            });
            gamma_sums[row] += across_lanes<T>(gamma_sum, plus), beta_sums[row] += across_lanes<T>(beta_sum, plus);
        }
        for (i64 line = 0; has_extremes && line < tile.width; line++)
            if (tile.scale[line] == 0) extreme_grad(job, tile.first + line, gamma_sums, beta_sums);
    }
}

template <class T> bool has_short_rows(const LineJob<T>& job) { return job.inner == 1 && job.length <= SHORT_ROW<T>; }

// Calls `visit(transposed)` for rows [begin, end), a few at a time, as a job of one tile.
template <class T, class Visit> INLINE void by_transposing(const LineJob<T>& job, i64 begin, i64 end, Visit visit) {
    Transposed<T> x, head, out;
    LineJob<T> transposed = job;
    transposed.out = out.values, transposed.inner = STRIP_ROWS, transposed.tiles = 1;
    for (; begin < end; begin += STRIP_ROWS) {
        const i64 first = begin * job.length, rows = transposed.tile = least(STRIP_ROWS, end - begin);
        transposed.x = x.read(job.x + first, rows, job.length);
        if (job.head) transposed.head = head.read(job.head + first, rows, job.length);
        visit(transposed);
        out.write(job.out + first, rows, job.length);
    }
}

template <class T> void layer_norm(const LineJob<T>* job, i64 begin, i64 end, int) {
    if (!has_short_rows(*job)) return (job->inner == 1 ? normalize_rows<T> : normalize_tiles<T>)(*job, begin, end);
    by_transposing(*job, begin, end, [](LineJob<T> transposed) {
        // So that no row's bits depend on where a thread's share ends.
        transposed.tile = whole_vectors<T>(transposed.tile);
        normalize_tiles(transposed, 0, 1);
    });
}

template <class T> void layer_norm_grad(const LineJob<T>* job, i64 begin, i64 end, int) {
    const i64 size = job->units / job->chunks, longer = job->units % job->chunks;
    const auto start = [=](i64 chunk) { return size * chunk + least(chunk, longer); };
    for (i64 chunk = begin; chunk < end; chunk++) {
        T *gamma_sums = job->partials + 2 * chunk * job->padded, *beta_sums = gamma_sums + job->padded;
        const i64 first = start(chunk), last = start(chunk + 1);
        if (job->inner == 1 && !has_short_rows(*job)) {
            rows_grad(*job, first, last, gamma_sums, beta_sums);
            continue;
        }
        std::memset(gamma_sums, 0, 2 * job->padded * sizeof(T));
        const auto add = [=](const LineJob<T>& transposed) { tiles_grad(transposed, 0, 1, gamma_sums, beta_sums); };
        if (job->inner == 1) by_transposing(*job, first, last, add);
        else tiles_grad(*job, first, last, gamma_sums, beta_sums);
    }
}

// Adds up the chunks' sums, for columns [begin, end).
template <class T> void parameter_grads(const LineJob<T>* job, i64 begin, i64 end, int) {
    constexpr i64 WIDTH = 512;
    for (; begin < end; begin += WIDTH)
        for (int which = 0; which < 2; which++) {
            const i64 width = least(WIDTH, end - begin);
            double totals[WIDTH];
            std::memset(totals, 0, width * sizeof(double));
            for (i64 chunk = 0; chunk < job->chunks; chunk++) {
                const T* sums = job->partials + (2 * chunk + which) * job->padded + begin;
                SIMD for (i64 at = 0; at < width; at++) totals[at] += sums[at];
            }
            T* out = (which ? job->beta_grad : job->gamma_grad) + begin;
            SIMD for (i64 at = 0; at < width; at++) out[at] = totals[at];
        }
}

template <class T> Group group_of(const ChannelJob<T>& job, i64 channel) {
    return {channel * job.inner, job.outer, job.inner, job.channels * job.inner};
}

// With d = x - centre, the sums of `head` and `head * d`; without a head, of d and its square.
template <bool Head, class T> void sum_units(const ChannelJob<T> job, i64 begin, i64 end) {
    const i64 stride = job.channels * job.inner;
    const auto terms = [=](i64 at, auto part, Vector<T> centre) LAMBDA {
        const Vector<T> distance = part.get(job.x + at) - centre, factor = Head ? part.get(job.head + at) : distance;
        return Terms<T, 2>{factor, factor * distance};
    };
    for (i64 unit = begin; unit < end; unit++) {
        const i64 chunk = unit / job.tiles, channel = unit % job.tiles * job.tile;
        const i64 rows = least(job.chunk, job.outer - chunk * job.chunk);
        const i64 first = chunk * job.chunk * stride + channel * job.inner;
        double* totals = job.partials + 2 * (chunk * job.channels + channel);
        if (job.inner > 1) {
            const Vector<T> centre = splat(job.centre[channel]);
            const auto sums = add_up<T, 2>(rows, job.inner, [=](i64 row, i64 at, auto part) LAMBDA {
                return terms(first + row * stride + at, part, centre);
            });
            totals[0] = sums[0], totals[1] = sums[1];
            continue;
        }
        const i64 width = least(job.tile, job.channels - channel);
        T sums[2][MOST_LINES] = {};
        for (i64 row = 0; row < rows; row++)
            along<T>(width, [&](i64 at, auto part) LAMBDA {
                const auto values = terms(first + row * stride + at, part, part.get(job.centre + channel + at));
                for (int k = 0; k < 2; k++) store(sums[k] + at, load(sums[k] + at) + values[k]);
            });
        for (i64 at = 0; at < width; at++) totals[2 * at] = sums[0][at], totals[2 * at + 1] = sums[1][at];
    }
}

template <class T> void channel_sums(const ChannelJob<T>* job, i64 begin, i64 end, int) {
    (job->head ? sum_units<true, T> : sum_units<false, T>)(*job, begin, end);
}

// (x - centre) * scale + shift, plus head * weight. A unit is a run of `inner`, or of the channels if that is 1.
template <bool Head, bool X, class T> void map_units(const ChannelJob<T> job, i64 begin, i64 end) {
    const auto map = [=](i64 at, auto part, auto of) LAMBDA {
        Vector<T> result{};
        if (X) {
            // A sanitizer's check of a load between the product and the sum would keep the two from fusing.
            const Vector<T> shift = of(job.shift);
            result = (part.get(job.x + at) - of(job.centre)) * of(job.scale) + shift;
        }
        part.put(job.out + at, Head ? part.get(job.head + at) * of(job.weight) + result : result);
    };
    if (job.inner == 1) {
        for (i64 unit = begin; unit < end; unit++)
            along<T>(job.channels, [&](i64 at, auto part) LAMBDA {
                map(unit * job.channels + at, part, [=](const T* values) LAMBDA { return part.get(values + at); });
            });
        return;
    }
    for (i64 unit = begin, channel = begin % job.channels; unit < end; unit++) {
        const auto of = [=](const T* values) LAMBDA { return splat(values[channel]); };
        along<T>(job.inner, [&](i64 at, auto part) LAMBDA { map(unit * job.inner + at, part, of); });
        channel = channel + 1 < job.channels ? channel + 1 : 0;
    }
}

template <class T> void channel_map(const ChannelJob<T>* job, i64 begin, i64 end, int) {
    const auto with_head = job->x ? map_units<true, true, T> : map_units<true, false, T>;
    (job->head ? with_head : map_units<false, true, T>)(*job, begin, end);
}

// Adds the deviations to the channels' other statistics, and measures the extreme channels again.
template <class T>
void finish_moments(const ChannelJob<T>* job, T* mean, T* rest, T* variance, T* deviation, double eps) {
    SIMD for (i64 at = 0; at < job->channels; at++) deviation[at] = std::sqrt(variance[at] + T(eps));
    for (i64 at = 0; at < job->channels; at++) {
        if (is_ordinary(deviation[at])) continue;
        const Statistics found = measure(job->x, group_of(*job, at), eps);
        mean[at] = (found.centre + found.rest) / found.scale;
        rest[at] = (found.centre - mean[at] * found.scale + found.rest) / found.scale;
        variance[at] = found.variance / found.scale / found.scale, deviation[at] = found.deviation / found.scale;
    }
}

// Replaces all three gradients of the extreme channels.
template <class T>
void redo_extreme_grads(const ChannelJob<T>* job, T* gamma_grad, T* beta_grad, const T* gamma, const T* spread,
                        double eps, int own) {
    for (i64 at = 0; at < job->channels; at++) {
        const T deviation = deviation_from(spread[at], T(eps), own);
        if (is_ordinary(deviation) & is_finite(gamma_grad[at]) & is_finite(job->weight[at])) continue;
        const Group channel = group_of(*job, at);
        const Statistics found = own ? measure(job->x, channel, eps) : Statistics{1, job->centre[at], 0, 0, deviation};
        double gamma_sum = 0, beta_sum = 0;
        const auto add = [&](i64, double of_gamma, double of_beta) { gamma_sum += of_gamma, beta_sum += of_beta; };
        differentiate(job->out, job->head, job->x, channel, found, own, [=](i64) { return gamma[at]; }, add);
        gamma_grad[at] = gamma_sum, beta_grad[at] = beta_sum;
    }
}

// The rows of `factors` get the scale and the shift. `batch_norm_steps` in _primitives/norm.py gives the same bits.
template <class T>
void channel_factors(T* factors, const T* gamma, const T* beta, const T* rest, const T* spread, i64 count,
                     double eps, int own) {
    SIMD for (i64 at = 0; at < count; at++) {
        const T scale = gamma[at] / deviation_from(spread[at], T(eps), own);
        const T offset = beta[at], shift = -rest[at] * scale + offset;
        factors[at] = scale, factors[count + at] = shift;
    }
}

// For a chain: `batch_norm_steps`, and perhaps relu, in one pass. The last three operands repeat along a row.
template <bool Relu, class T> void normalize_tile(i64 rows, i64 cols, const Operand* operands) {
    for (i64 row = 0; row < rows; row++) {
        const auto of = [=](int k) LAMBDA { return static_cast<T*>(operands[k].data) + row * operands[k].row; };
        T *out = of(0), *x = of(1);
        const Vector<T> centre = splat(*of(2)), scale = splat(*of(3)), shift = splat(*of(4));
        along<T>(cols, [&](i64 at, auto part) LAMBDA {
            const Vector<T> y = (part.get(x + at) - centre) * scale + shift;
            part.put(out + at, Relu ? y <= 0 ? Vector<T>{} : y : y);
        });
    }
}

}  // namespace

PROVIDE(normalize, Floats, normalize_tile<false, T>);
PROVIDE(normalize_relu, Floats, normalize_tile<true, T>);
PROVIDE_AS(FactorsLoop, channel_factors, Floats, channel_factors<T>);
PROVIDE_AS(FinishMomentsLoop, finish_moments, Floats, finish_moments<T>);
PROVIDE_AS(RedoGradsLoop, redo_extreme_grads, Floats, redo_extreme_grads<T>);
PROVIDE(layer_norm, Floats, layer_norm<T>);
PROVIDE(layer_norm_grad, Floats, layer_norm_grad<T>);
PROVIDE(parameter_grads, Floats, parameter_grads<T>);
PROVIDE(channel_sums, Floats, channel_sums<T>);
PROVIDE(channel_map, Floats, channel_map<T>);
