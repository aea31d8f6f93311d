// Bilinear samples at given points, and their gradients. A pixel of weight zero does not count, even if it is NaN.
#include "jobs/sample.h"
#include "lines.hpp"

namespace {

using lines::splat;

template <class T> using Places = Vector<int32_t, LANES<T>>;

template <class T> INLINE Vector<T> times(Vector<T> weight, Vector<T> value) {
    return weight == 0 ? Vector<T>{} : weight * value;
}

// Along one axis, two neighbouring pixels for each point. At an edge they are moved inside, and their weights follow.
template <class T> struct Side {
    Places<T> first;
    Vector<T> weights[2], slopes[2];

    INLINE Side(Vector<T> at, i64 length, int reading) {
        const Vector<T> zero{}, one = splat<T>(1), outside = splat<T>(-2), last = splat<T>(length - 1);
        Vector<T> rate = one;
        if (reading == GRID) rate = splat<T>((length - 1) / 2.0), at = (at + 1) * rate;
        if (reading == CUT) {
            rate = at < last ? one : zero;
            at = (at >= 0) & (at < last + 1) ? (at < last ? at : last) : outside;
        }
        at = (at > outside) & (at < last + 1) ? at : outside;
        const Vector<T> cut = __builtin_convertvector(__builtin_convertvector(at, Places<T>), Vector<T>);
        const Vector<T> low = cut > at ? cut - 1 : cut, share = at - low;
        const Vector<T> capped = low < last ? low : last - 1, start = capped > 0 ? capped : zero;
        first = __builtin_convertvector(start, Places<T>);
        UNROLL for (int k = 0; k < 2; k++) {
            const Vector<T> past = k < length ? start + T(k) - low : outside;
            weights[k] = past == 0 ? 1 - share : past == 1 ? share : zero;
            slopes[k] = past == 0 ? -rate : past == 1 ? rate : zero;
        }
    }
};

// A run of points in one set of one image.
template <class T> struct Run {
    const SampleJob<T>& job;
    i64 image, set, start, count;

    // The runs are numbered through each set, and then through the sets.
    static INLINE i64 in_set(const SampleJob<T>& job) { return (job.count - 1) / POINTS_TOGETHER + 1; }
    INLINE Run(const SampleJob<T>& job, i64 image, i64 number)
        : job(job), image(image), set(number / in_set(job)), start(number % in_set(job) * POINTS_TOGETHER),
          count(least<i64>(POINTS_TOGETHER, job.count - start)) {}

    INLINE i64 coordinates(int axis) const {
        return ((image * job.sets + set) * 2 + (job.reading == GRID ? 1 - axis : axis)) * job.count + start;
    }
    INLINE T* plane(i64 channel) const {
        return job.planes + (image * job.channels + channel) * job.height * job.width;
    }
    INLINE T* samples(i64 channel) const {
        return job.samples + ((image * job.channels + channel) * job.sets + set) * job.count + start;
    }
    INLINE i64 next_row() const { return job.height > 1 ? job.width : 0; }

    // Calls `visit(at, part, down, across, is_nan)` for each vector of points. A NaN lies outside.
    template <class Visit> INLINE void each(Visit visit) const {
        const T *ys = job.points + coordinates(0), *xs = job.points + coordinates(1);
        const i64 height = job.height, width = job.width;
        const int reading = job.reading;
        lines::along<T>(count, [&](i64 at, auto part) LAMBDA {
            const Vector<T> y = part.get(ys + at), x = part.get(xs + at);
            visit(at, part, Side<T>(y, height, reading), Side<T>(x, width, reading), (y != y) | (x != x));
        });
    }
};

// For each point of a run, where the top left of its four pixels is, and their weights row by row.
template <class T> struct Taps {
    alignas(VECTOR_BYTES) int32_t places[POINTS_TOGETHER];
    alignas(VECTOR_BYTES) T weights[4][POINTS_TOGETHER];

    // A point that is NaN gets `nan_weight` for its first pixel.
    NOINLINE Taps(const Run<T>& run, T nan_weight) {
        const int32_t width = run.job.width;
        run.each([&](i64 at, auto, const Side<T>& down, const Side<T>& across, auto is_nan) LAMBDA {
            const Places<T> place = down.first * width + across.first;
            std::memcpy(places + at, &place, sizeof place);
            UNROLL for (int k = 0; k < 4; k++) {
                const Vector<T> weight = down.weights[k / 2] * across.weights[k % 2];
                store(weights[k] + at, k ? weight : is_nan ? splat(nan_weight) : weight);
            }
        });
    }
};

// The lane to which `unmix` takes a pair of neighbours.
template <class T> constexpr int lane_of(int pair) {
    int lane = 0;
    while (unmixed_pair<Vector<T>>(lane) != pair) lane++;
    return lane;
}

// Word `Word` of all the pairs in that order. A word is a pair of floats, or half a pair of doubles.
template <class T, int Word> INLINE double word_of_pairs(const T* plane, const int32_t* places) {
    constexpr int WORDS = 2 * sizeof(T) / sizeof(double), LANE = lane_of<T>(Word / WORDS);
    double word;
    std::memcpy(&word, plane + places[LANE] + Word % WORDS, sizeof word);
    return word;
}

template <class T, int... I>
INLINE void read_pairs(Vector<T>* pixels, const T* plane, const int32_t* places, std::integer_sequence<int, I...>) {
    const Vector<T> a = Vector<T>(Vector<double>{word_of_pairs<T, I>(plane, places)...});
    const Vector<T> b = Vector<T>(Vector<double>{word_of_pairs<T, LANES<double> + I>(plane, places)...});
    pixels[0] = unmix<0>(a, b, LanesOf<Vector<T>>{}), pixels[1] = unmix<1>(a, b, LanesOf<Vector<T>>{});
}

// For each lane, the pixel at its place and the next one. Loading them as pairs is faster than a gather.
template <class T> INLINE void read_pairs(Vector<T>* pixels, const T* plane, const int32_t* places) {
    read_pairs(pixels, plane, places, LanesOf<Vector<double>>{});
}

template <class T> INLINE i64 groups_in(const SampleJob<T>& job) { return (job.channels - 1) / job.group + 1; }

// A unit is a run of points in a group of channels.
template <class T> void sample(const SampleJob<T>* job, i64 begin, i64 end, int) {
    const i64 runs = job->sets * Run<T>::in_set(*job), groups = groups_in(*job);
    for (i64 unit = begin; unit < end; unit++) {
        const Run<T> run(*job, unit / runs / groups, unit % runs);
        const Taps<T> taps(run, maths::NOT_A_NUMBER<T>);
        const i64 first = unit / runs % groups * job->group;
        for (i64 channel = first; channel < least(first + job->group, job->channels); channel++) {
            const T *upper = run.plane(channel), *lower = upper + run.next_row();
            T* out = run.samples(channel);
            lines::along<T>(run.count, [&](i64 at, auto part) LAMBDA {
                Vector<T> terms[4];
                read_pairs(terms, upper, taps.places + at), read_pairs(terms + 2, lower, taps.places + at);
                UNROLL for (int k = 0; k < 4; k++) terms[k] = times<T>(load(taps.weights[k] + at), terms[k]);
                part.put(out + at, (terms[0] + terms[1]) + (terms[2] + terms[3]));
            });
        }
    }
}

// The transpose, which writes the planes. A unit is a group of them.
template <class T> void spread(const SampleJob<T>* job, i64 begin, i64 end, int) {
    const i64 runs = job->sets * Run<T>::in_set(*job), groups = groups_in(*job), pixels = job->height * job->width;
    for (i64 unit = begin; unit < end; unit++) {
        const i64 image = unit / groups, first = unit % groups * job->group;
        const i64 stop = least(first + job->group, job->channels);
        std::memset(job->planes + (image * job->channels + first) * pixels, 0, (stop - first) * pixels * sizeof(T));
        for (i64 number = 0; job->count && number < runs; number++) {
            const Run<T> run(*job, image, number);
            const Taps<T> taps(run, 0);
            for (i64 channel = first; channel < stop; channel++) {
                const T* head = run.samples(channel);
                alignas(VECTOR_BYTES) T terms[4][POINTS_TOGETHER];
                lines::along<T>(run.count, [&](i64 at, auto part) LAMBDA {
                    const Vector<T> value = part.get(head + at);
                    UNROLL for (int k = 0; k < 4; k++)
                        store(terms[k] + at, times<T>(load(taps.weights[k] + at), value));
                });
                T *upper = run.plane(channel), *lower = upper + run.next_row();
                // In this order they stay scalars. A pair's load would wait for the store of a pair that overlaps it.
                for (i64 at = 0, count = run.count; at < count; at++) {
                    const i64 place = taps.places[at];
                    upper[place] += terms[0][at], lower[place] += terms[2][at];
                    upper[place + 1] += terms[1][at], lower[place + 1] += terms[3][at];
                }
            }
        }
    }
}

// The gradient of the points, from that of the samples. A unit is a run of points.
template <class T> void points_grad(const SampleJob<T>* job, i64 begin, i64 end, int) {
    const i64 runs = job->sets * Run<T>::in_set(*job);
    for (i64 unit = begin; unit < end; unit++) {
        const Run<T> run(*job, unit / runs, unit % runs);
        const Taps<T> taps(run, 0);
        alignas(VECTOR_BYTES) T sums[4][POINTS_TOGETHER] = {};  // the gradients of the weights
        for (i64 channel = 0; channel < job->channels; channel++) {
            const T *upper = run.plane(channel), *lower = upper + run.next_row(), *head = run.samples(channel);
            lines::along<T>(run.count, [&](i64 at, auto part) LAMBDA {
                Vector<T> pixels[4];
                read_pairs(pixels, upper, taps.places + at), read_pairs(pixels + 2, lower, taps.places + at);
                const Vector<T> value = part.get(head + at);
                UNROLL for (int k = 0; k < 4; k++) store(sums[k] + at, load(sums[k] + at) + times<T>(value, pixels[k]));
            });
        }
        T *ys = job->points_gradient + run.coordinates(0), *xs = job->points_gradient + run.coordinates(1);
        run.each([&](i64 at, auto part, const Side<T>& down, const Side<T>& across, auto) LAMBDA {
            Vector<T> y{}, x{};
            UNROLL for (int k = 0; k < 4; k++) {
                y += times<T>(down.slopes[k / 2] * across.weights[k % 2], load(sums[k] + at));
                x += times<T>(down.weights[k / 2] * across.slopes[k % 2], load(sums[k] + at));
            }
            part.put(ys + at, y), part.put(xs + at, x);
        });
    }
}

}  // namespace

PROVIDE(sample_points, Floats, sample<T>);
PROVIDE(spread_points, Floats, spread<T>);
PROVIDE(points_grad, Floats, points_grad<T>);
