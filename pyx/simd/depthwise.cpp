// Convolution with one channel in each group, on images too small to fill the vectors of conv.cpp.
// Here each lane holds another channel, so a whole padded image is one array of vectors.
#include "conv.hpp"
#include "lanes.hpp"

namespace {

using gemm::ceil_div;

template <class T, Pass pass> struct Depthwise {
    using V = Vector<T>;
    static constexpr i64 L = LANES<T>;
    const ConvJob& job;
    i64 pixels = 1, outputs = 1, taps = 1, padded = 1, blocks, parts;

    explicit Depthwise(const ConvJob& job) : job(job), blocks(ceil_div(job.groups, L)) {
        for (const ConvAxis& axis : job.axes)
            pixels *= axis.image, outputs *= axis.output, taps *= axis.taps, padded *= axis.image + 2 * axis.pad;
        parts = gemm::most(least(job.images, ceil_div(8, blocks)), ceil_div(job.images, LONGEST_SUM / 4));
    }

    i64 scratch_bytes() const {
        const i64 places = pixels + outputs + taps;
        return gemm::round_up((padded + outputs + taps) * sizeof(V) + places * sizeof(i64) + 6 * gemm::FENCE, 64);
    }

    // The places in the padded image of a grid, with `count` points `step` apart from `first` on along each axis.
    template <class Along> void list_places(i64* places, Along along) const {
        const ConvAxis* axes = job.axes;
        const auto z = along(axes[0]), y = along(axes[1]), x = along(axes[2]);
        const i64 row = axes[2].image + 2 * axes[2].pad, slice = row * (axes[1].image + 2 * axes[1].pad);
        for (i64 i = 0; i < z.count; i++)
            for (i64 j = 0; j < y.count; j++)
                for (i64 k = 0; k < x.count; k++)
                    *places++ = (z.first + i * z.step) * slice + (y.first + j * y.step) * row + x.first + k * x.step;
    }

    // Moves `lanes` adjacent planes of `size` elements into vectors, or with Out back again.
    template <bool Out, class Places> static void exchange(V* vectors, Places places, T* planes, i64 size, i64 lanes) {
        if constexpr (Out) out_of_lanes(vectors, places, planes, size, lanes, size, 2 * L);
        else into_lanes(vectors, places, planes, size, lanes, size, 2 * L);
    }

    // sums[i] = the sum over k of factors[k] * image[outer[i] + inner[k]], or with `add` that much more.
    static void correlate(V* sums, const V* image, const i64* outer, i64 count, const V* factors, const i64* inner,
                          i64 depth, bool add) {
        constexpr int N = 5;
        if (depth > LONGEST_SUM) {
            const i64 half = depth / 2;
            correlate(sums, image, outer, count, factors, inner, half, add);
            return correlate(sums, image, outer, count, factors + half, inner + half, depth - half, true);
        }
        for (i64 i = 0; i < count; i += N) {
            const V* windows[N];
            V totals[N] = {};
            UNROLL for (int n = 0; n < N; n++) windows[n] = image + outer[least(i + n, count - 1)];
            for (i64 k = 0; k < depth; k++) {
                UNROLL for (int n = 0; n < N; n++) totals[n] += factors[k] * windows[n][inner[k]];
            }
            UNROLL for (int n = 0; n < N; n++)
                if (i + n < count) sums[i + n] = add ? sums[i + n] + totals[n] : totals[n];
        }
    }

    void run(i64 begin, i64 end, int thread) const {
        struct Grid { i64 first, step, count; };
        const gemm::Even dense = {1};
        gemm::Arena space = gemm::arena_of(job.schedule, thread);
        V *image = space.take<V>(padded), *output = space.take<V>(outputs), *weights = space.take<V>(taps);
        i64 *inside = space.take<i64>(pixels), *windows = space.take<i64>(outputs), *offsets = space.take<i64>(taps);
        list_places(inside, [](const ConvAxis& axis) { return Grid{axis.pad, 1, axis.image}; });
        list_places(windows, [](const ConvAxis& axis) { return Grid{0, axis.stride, axis.output}; });
        list_places(offsets, [](const ConvAxis& axis) { return Grid{0, axis.dilate, axis.taps}; });
        std::memset(image, 0, padded * sizeof(V));
        T *first = (T*)job.first, *second = (T*)job.second, *out = (T*)job.schedule.out;
        for (i64 unit = begin; unit < end; unit++) {
            const i64 part = unit / blocks, channel = unit % blocks * L, lanes = least(L, job.groups - channel);
            const i64 start = job.images * part / parts, stop = job.images * (part + 1) / parts;
            if (pass != WEIGHT_GRAD) exchange<false>(weights, dense, second + channel * taps, taps, lanes);
            for (i64 n = start; n < stop; n++) {
                const i64 plane = n * job.groups + channel;
                if (pass != INPUT_GRAD) exchange<false>(image, inside, first + plane * pixels, pixels, lanes);
                if (pass == FORWARD) {
                    correlate(output, image, windows, outputs, weights, offsets, taps, false);
                    exchange<true>(output, dense, out + plane * outputs, outputs, lanes);
                    gemm::run_epilogue(job.schedule, plane, lanes, 0, outputs);
                    continue;
                }
                exchange<false>(output, dense, (pass == INPUT_GRAD ? first : second) + plane * outputs, outputs, lanes);
                if (pass == WEIGHT_GRAD) {
                    correlate(weights, image, offsets, taps, output, windows, outputs, n > start);
                    continue;
                }
                for (i64 at = 0; at < outputs; at++) {
                    const V head = output[at];
                    V* window = image + windows[at];
                    for (i64 tap = 0; tap < taps; tap++) window[offsets[tap]] += weights[tap] * head;
                }
                exchange<true>(image, inside, out + plane * pixels, pixels, lanes);
                gemm::run_epilogue(job.schedule, plane, lanes, 0, pixels);
                std::memset(image, 0, padded * sizeof(V));
            }
            if (pass == WEIGHT_GRAD)
                exchange<true>(weights, dense, out + (part * job.groups + channel) * taps, taps, lanes);
        }
    }
};

template <class T, Pass pass> void plan_pass(ConvJob* job) {
    const Depthwise<T, pass> plan(*job);
    job->schedule.units = plan.blocks * plan.parts, job->schedule.parts = pass == WEIGHT_GRAD ? plan.parts : 1;
    job->schedule.scratch_bytes = plan.scratch_bytes();
}

template <class T, Pass pass> void run_pass(const ConvJob* job, i64 begin, i64 end, int thread) {
    Depthwise<T, pass>(*job).run(begin, end, thread);
}

}  // namespace

PROVIDE_AS(PlanLoop, plan_depthwise, Floats, plan_pass<T, FORWARD>);
PROVIDE_AS(PlanLoop, plan_depthwise_input_grad, Floats, plan_pass<T, INPUT_GRAD>);
PROVIDE_AS(PlanLoop, plan_depthwise_weight_grad, Floats, plan_pass<T, WEIGHT_GRAD>);
PROVIDE(depthwise, Floats, run_pass<T, FORWARD>);
PROVIDE(depthwise_input_grad, Floats, run_pass<T, INPUT_GRAD>);
PROVIDE(depthwise_weight_grad, Floats, run_pass<T, WEIGHT_GRAD>);
