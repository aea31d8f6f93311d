// Normalisation along lines and over channels. Every sum is of distances from a value near the mean,
// so a large mean cancels nothing.
#include "folds.hpp"
#include "lines.cuh"

struct Pair { W a, b; };

// Two sums that are taken in one pass.
struct SumsPairs {
    using Total = Pair;

    static INLINE Pair start() { return {0, 0}; }
    static INLINE Pair join(Pair left, Pair right) { return {left.a + right.a, left.b + right.b}; }
};

// What takes an element to zero mean and unit variance.
struct Standard {
    W centre, rest, inverse;

    INLINE W operator()(W x) const { return (x - centre - rest) * inverse; }
};

// The mean is `centre + rest`, and `squares` is the sum of squared distances from it.
struct Moments {
    W count, centre, rest, squares;

    static INLINE Moments of(const Line& line, const S* x) {
        const W first = line.count ? widen(x[line.first]) : 0, count = line.count, share = 1 / most<W>(count, 1);
        const W centre = first + share * line.fold<Started<Sum<W>>>([=](i64, W value) { return value - first; }, x);
        const Pair sums = line.fold<SumsPairs>([=](i64, W value) {
            return Pair{value - centre, (value - centre) * (value - centre)};
        }, x);
        return {count, centre, sums.a * share, most<W>(sums.b - sums.a * sums.a * share, 0)};
    }
    INLINE Standard standard(double eps) const { return {centre, rest, 1 / std::sqrt(squares / count + W(eps))}; }
};

struct FindsMoments {
    using Total = Moments;

    static INLINE Moments start() { return {}; }
    static INLINE Moments join(Moments a, Moments b) {
        if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
        const W gap = (b.centre - a.centre) + (b.rest - a.rest), share = b.count / (a.count + b.count);
        const W rest = a.rest + gap * share, centre = a.centre + rest;
        const W squares = a.squares + b.squares + gap * share * gap * a.count;
        return {a.count + b.count, centre, (a.centre - centre) + rest, squares};
    }
};

// Vectors with an entry for each line, or for each channel.
struct Statistics {
    S *mean, *rest, *variance;
    double eps;

    INLINE Standard operator[](i64 at) const { return {mean[at], rest[at], 1 / std::sqrt(variance[at] + W(eps))}; }
};

struct WriteMoments : FindsMoments {
    static constexpr bool REDUCES = true;
    Statistics out;
    const S* x;

    INLINE Moments summarise(const Line& line) const { return Moments::of(line, x); }
    INLINE void finish(const Line& line, Moments total) const {
        if (!line.leads()) return;
        const W mean = total.count ? total.centre + total.rest : maths::NOT_A_NUMBER<W>;
        out.mean[line.whole] = mean, out.rest[line.whole] = (total.centre - mean) + total.rest;
        out.variance[line.whole] = total.squares / total.count;
    }
};

struct LayerNorm : FindsMoments {
    static constexpr bool REDUCES = false;
    S* out;
    const S *x, *gamma, *beta;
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
    const S *head, *x, *gamma;
    Statistics statistics;
    i64 length;

    INLINE Pair summarise(const Line& line) const {
        const Standard unit = statistics[line.whole];
        return line.fold<SumsPairs>([&](i64 at, W g, W value) {
            return Pair{g * gamma[at], g * gamma[at] * unit(value)};
        }, head, x);
    }
    INLINE void finish(const Line& line, Pair sums) const {
        const Standard unit = statistics[line.whole];
        const W mean = sums.a / length, slope = sums.b / length;
        const W gain = length > 1 ? unit.inverse : 0;  // a lone element's terms cancel only up to rounding
        line.map(out, [&](i64 at, W g, W value) {
            return (g * gamma[at] - mean - unit(value) * slope) * gain;
        }, head, x);
    }
};

// The lines of (outer, channels, inner) run along `inner`, or along `outer` if that is 1.
INLINE i64 channel_of(const Line& line, const Divider& channels, i64& slab) {
    return channels.split(slab = line.whole);
}

// The gradients of gamma and beta. In a layer norm the statistics lie as (outer, inner), and `inner` is not 0.
struct ParameterGrads : SumsPairs {
    static constexpr bool REDUCES = true;
    S *gamma_grad, *beta_grad;
    const S *head, *x;
    Statistics statistics;
    Divider channels;
    i64 inner;

    INLINE Pair summarise(const Line& line) const {
        i64 slab;
        const i64 channel = channel_of(line, channels, slab);
        const Standard shared = inner ? Standard{} : statistics[channel];
        return line.fold<SumsPairs>([&](i64 at, W g, W value) {
            return Pair{g * (inner ? statistics[slab * inner + at] : shared)(value), g};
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

KERNEL(batch_norm)(Lines lines, Divider channels, S* out, const S* x, const S* gamma, const S* beta,
                   Statistics statistics) {
    each_line(lines, [&](const Line& line) {
        i64 slab;
        const i64 channel = channel_of(line, channels, slab);
        const W mean = statistics.mean[channel];
        const W scale = gamma[channel] / std::sqrt(statistics.variance[channel] + W(statistics.eps));
        const W shift = -statistics.rest[channel] * scale + beta[channel];
        line.map(out, [=](i64, W value) { return (value - mean) * scale + shift; }, x);
    });
}

// `count` elements made each channel's statistics; it is 0 if they are constants.
KERNEL(batch_norm_grad)(Lines lines, Divider channels, S* out, const S* head, const S* x, const S* gamma,
                        Statistics statistics, const S* gamma_grad, const S* beta_grad, i64 count) {
    each_line(lines, [&](const Line& line) {
        i64 slab;
        const i64 channel = channel_of(line, channels, slab);
        const Standard unit = statistics[channel];
        const W gain = count == 1 ? 0 : gamma[channel] * unit.inverse;  // as in LayerNormGrad
        if (count == 0) return line.map(out, [=](i64, W g) { return g * gain; }, head);
        const W mean = beta_grad[channel] / count, slope = gamma_grad[channel] / count;
        line.map(out, [=](i64, W g, W value) { return (g - mean - unit(value) * slope) * gain; }, head, x);
    });
}
