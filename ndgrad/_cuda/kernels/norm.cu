// Normalisation along lines and over channels. Every sum is of distances from a value near the mean,
// so a large mean cancels nothing.
#include "folds.hpp"
#include "layers.hpp"
#include "lines.cuh"

struct Pair { W a, b; };

// Two sums that are taken in one pass.
struct SumsPairs {
    using Total = Pair;

    static INLINE Pair start() { return {0, 0}; }
    static INLINE Pair join(Pair left, Pair right) { return {left.a + right.a, left.b + right.b}; }
};

// A bias that is still to be added to the elements. It rounds as a kernel of its own would.
struct Bias {
    W value = -0.0;

    INLINE W operator()(W x) const { return widen(narrow(x + value)); }
};

// One for each channel, or null.
struct Biases {
    const S* values;

    INLINE Bias operator[](i64 channel) const { return values ? Bias{widen(values[channel])} : Bias{}; }
};

// What takes an element to zero mean and unit variance.
struct Standard {
    W centre, rest, inverse;
    Bias bias = {};

    INLINE W operator()(W x) const { return (bias(x) - centre - rest) * inverse; }
};

// The sum of some distances, and the greatest of their sizes.
struct SumsAndReaches {
    using Total = Pair;

    static INLINE Pair start() { return {0, std::numeric_limits<W>::min()}; }
    static INLINE Pair join(Pair left, Pair right) { return {left.a + right.a, most(left.b, right.b)}; }
};

// The mean is `centre + rest`, and `sigma` is the root of the variance. Distances are scaled down or up to about 1
// before they are squared, so no square overflows or underflows.
struct Moments {
    W count, centre, rest, sigma;

    static INLINE Moments of(const Line& line, const S* x, Bias bias = {}) {
        const W first = line.count ? bias(widen(x[line.first])) : 0, count = line.count, share = 1 / most<W>(count, 1);
        const Pair rough = line.fold<SumsAndReaches>([=](i64, W value) {
            return Pair{(bias(value) - first) * share, std::abs(bias(value) - first)};
        }, x);
        const W centre = first + rough.a, reach = rough.b, scale = 1 / reach;
        const Pair sums = line.fold<SumsPairs>([=](i64, W value) {
            const W distance = (bias(value) - centre) * scale;
            return Pair{distance, distance * distance};
        }, x);
        const W rest = sums.a * share;
        return {count, centre, rest * reach, std::sqrt(most<W>(sums.b * share - rest * rest, 0)) * reach};
    }
    INLINE W deviation(double eps) const { return std::hypot(sigma, std::sqrt(W(eps))); }
    INLINE Standard standard(double eps) const { return {centre, rest, 1 / deviation(eps)}; }
};

struct FindsMoments {
    using Total = Moments;

    static INLINE Moments start() { return {}; }
    static INLINE Moments join(Moments a, Moments b) {
        if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
        const W count = a.count + b.count, own = a.count / count, share = b.count / count;
        const W gap = (b.centre - a.centre) + (b.rest - a.rest), rest = a.rest + gap * share, centre = a.centre + rest;
        const W reach = most(most(a.sigma, b.sigma), most(std::abs(gap), std::numeric_limits<W>::min()));
        const auto square = [scale = 1 / reach](W x) { return (x * scale) * (x * scale); };
        const W variance = own * square(a.sigma) + share * (square(b.sigma) + own * square(gap));
        return {count, centre, (a.centre - centre) + rest, std::sqrt(variance) * reach};
    }
};

// Vectors with an entry for each line, or for each channel. `deviation_from` describes the last three fields.
struct Statistics {
    Biases biases;
    W *mean, *rest, *spread;
    double eps;
    i64 own;

    INLINE W deviation(i64 at) const { return deviation_from<W>(spread[at], eps, own); }
    INLINE Standard operator[](i64 at) const { return {mean[at], rest[at], 1 / deviation(at), biases[at]}; }
};

// The lines of (outer, channels, inner) run along `inner`, or along `outer` if that is 1.
INLINE i64 channel_of(const Line& line, const Divider& channels, i64& slab) {
    return split(channels, slab = line.whole);
}

struct WriteMoments : FindsMoments {
    static constexpr bool REDUCES = true;
    W *means, *rests, *variances, *deviations;  // the variances are optional
    const S* x;
    double eps;
    Biases biases;
    Divider channels;

    INLINE Moments summarise(const Line& line) const {
        i64 slab;
        return Moments::of(line, x, biases[channel_of(line, channels, slab)]);
    }
    INLINE void finish(const Line& line, Moments total) const {
        if (!line.leads()) return;
        if (total.count == 0) total.centre = total.sigma = maths::NOT_A_NUMBER<W>;
        const W mean = total.centre + total.rest;
        means[line.whole] = mean, rests[line.whole] = (total.centre - mean) + total.rest;
        deviations[line.whole] = total.deviation(eps);
        if (variances) variances[line.whole] = total.sigma * total.sigma;
    }
};

struct LayerNorm : FindsMoments {
    static constexpr bool REDUCES = false;
    S* out;
    const S* x;
    const W *gamma, *beta;
    double eps;

    INLINE Moments summarise(const Line& line) const { return Moments::of(line, x); }
    INLINE void finish(const Line& line, Moments total) const {
        const Standard unit = total.standard(eps);
        line.map(out, [&](i64 at, W value) { return unit(value) * gamma[at] + beta[at]; }, x);
    }
};

struct LayerNormGrad : SumsPairs {
    static constexpr bool REDUCES = false;
    S* out;
    const S *head, *x;
    const W* gamma;
    Statistics statistics;
    i64 length;

    INLINE Pair summarise(const Line& line) const { return summarise(line, statistics[line.whole]); }
    INLINE void finish(const Line& line, Pair sums) const { finish(line, sums, statistics[line.whole]); }

    INLINE Pair summarise(const Line& line, Standard unit) const {
        return line.fold<SumsPairs>([&](i64 at, W g, W value) {
            const W weighted = times_slope<W>(g, gamma[at]);
            return Pair{weighted, times_slope(weighted, unit(value))};
        }, head, x);
    }
    INLINE void finish(const Line& line, Pair sums, Standard unit) const {
        const W mean = sums.a / length, slope = sums.b / length;
        const W gain = length > 1 ? unit.inverse : 0;  // a lone element's terms cancel only up to rounding
        line.map(out, [&](i64 at, W g, W value) {
            return times_slope(times_slope<W>(g, gamma[at]) - mean - times_slope(slope, unit(value)), gain);
        }, head, x);
    }
};

// The gradients of gamma and beta. In a layer norm the statistics lie as (outer, inner), and `inner` is not 0.
struct ParameterGrads : SumsPairs {
    static constexpr bool REDUCES = true;
    W *gamma_grad, *beta_grad;
    const S *head, *x;
    Statistics statistics;
    Divider channels;
    i64 inner;

    INLINE Pair summarise(const Line& line) const {
        i64 slab;
        const i64 channel = channel_of(line, channels, slab);
        const Standard shared = inner ? Standard{} : statistics[channel];
        return line.fold<SumsPairs>([&](i64 at, W g, W value) {
            return Pair{times_slope(g, (inner ? statistics[slab * inner + at] : shared)(value)), g};
        }, head, x);
    }
    INLINE void finish(const Line& line, Pair sums) const {
        if (line.leads()) gamma_grad[line.whole] = sums.a, beta_grad[line.whole] = sums.b;
    }
};

LINE_KERNELS(moments, WriteMoments)
LINE_KERNELS(layer_norm, LayerNorm)
LINE_KERNELS(layer_norm_grad, LayerNormGrad)
LINE_KERNELS(parameter_grads, ParameterGrads)

// For lines of one segment. It finds the statistics itself, and leaves them for `parameter_grads`. With `summaries`,
// the lines are rows, and it does that kernel's first stage while a block's rows are in the cache.
KERNEL(short_layer_norm_grad)(Lines lines, LayerNormGrad job, Pair* summaries) {
    const Statistics& saved = job.statistics;
    const WriteMoments moments{{}, saved.mean, saved.rest, nullptr, saved.spread, job.x, saved.eps, {}, lines.inner};
    each_line(lines, [&](const Line& line) {
        const Moments total = moments.summarise(line);
        const Standard unit = total.standard(saved.eps);
        moments.finish(line, total);
        job.finish(line, job.summarise(line, unit), unit);
        if (!summaries) return;
        __syncthreads();
        const i64 teams = THREADS >> line.member_bits, end = least(line.first_of_block + teams, lines.count);
        for (i64 column = threadIdx.x; column < job.length; column += THREADS) {
            Pair sums = SumsPairs::start();
            for (i64 row = line.first_of_block; row < end; row++) {
                const W g = widen(job.head[row * job.length + column]), x = widen(job.x[row * job.length + column]);
                sums = SumsPairs::join(sums, {times_slope(g, saved[row](x)), g});
            }
            summaries[line.first_of_block / teams * job.length + column] = sums;
        }
    });
}

KERNEL(batch_norm)(Lines lines, Divider channels, S* out, const S* x, const W* gamma, const W* beta,
                   Statistics statistics) {
    each_line(lines, [&](const Line& line) {
        i64 slab;
        const i64 channel = channel_of(line, channels, slab);
        const W mean = statistics.mean[channel];
        const W scale = gamma[channel] / statistics.deviation(channel);
        const W shift = -statistics.rest[channel] * scale + beta[channel];
        line.map(out, [=](i64, W value) { return (value - mean) * scale + shift; }, x);
    });
}

// `count` elements made each channel's statistics; it is 0 if they are constants.
KERNEL(batch_norm_grad)(Lines lines, Divider channels, S* out, const S* head, const S* x, const W* gamma,
                        Statistics statistics, const W* gamma_grad, const W* beta_grad, i64 count) {
    each_line(lines, [&](const Line& line) {
        i64 slab;
        const i64 channel = channel_of(line, channels, slab);
        const Standard unit = statistics[channel];
        const W gain = count == 1 ? 0 : gamma[channel] * unit.inverse;  // as in LayerNormGrad
        if (count == 0) return line.map(out, [=](i64, W g) { return times_slope(g, gain); }, head);
        const W mean = beta_grad[channel] / count, slope = gamma_grad[channel] / count;
        line.map(out, [=](i64, W g, W value) {
            return times_slope(g - mean - times_slope(slope, unit(value)), gain);
        }, head, x);
    });
}
