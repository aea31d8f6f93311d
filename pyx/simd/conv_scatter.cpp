// The gradient of a convolution's input when a weight is not finite. The faster methods put a margin of zeros around
// the result's gradient, and an infinite tap would turn those into NaN. Here a tap meets only values that exist.
#include "conv.hpp"
#include "lines.hpp"

namespace {

using namespace gemm;

template <class T> bool all_finite(const T* values, i64 count) {
    return lines::fold_run<T>(count, 0, lines::plus, [=](i64 at, auto part) LAMBDA {
        return part.get(values + at) * 0;
    }) == 0;
}

// The positions from which a tap falls inside the image. From position p it falls on `offset + p * stride`.
struct Reach {
    i64 offset, begin, end;
    Reach(const ConvAxis& axis, i64 tap) : offset(tap * axis.dilate - axis.pad) {
        begin = ceil_div(most(-offset, 0), axis.stride);
        end = least(axis.output, ceil_div(most(axis.image - offset, 0), axis.stride));
    }
};

// Adds what one channel of the result's gradient gives to one of the image, through one tap.
template <class T> void scatter(double* image, const T* head, double weight, i64 tap, const ConvAxis* axes) {
    const ConvAxis &z = axes[0], &y = axes[1], &x = axes[2];
    const Reach depths(z, tap / x.taps / y.taps), rows(y, tap / x.taps % y.taps), cols(x, tap % x.taps);
    for (i64 i = depths.begin; i < depths.end; i++)
        for (i64 j = rows.begin; j < rows.end; j++) {
            const T* from = head + (i * y.output + j) * x.output;
            double* to = image + ((depths.offset + i * z.stride) * y.image + rows.offset + j * y.stride) * x.image;
            for (i64 k = cols.begin; k < cols.end; k++) to[cols.offset + k * x.stride] += weight * from[k];
        }
}

i64 volume(const ConvJob* job, i64 ConvAxis::*side) {
    return job->axes[0].*side * job->axes[1].*side * job->axes[2].*side;
}

template <class> void plan_planes(ConvJob* job) {
    job->schedule.units = job->images * job->groups * job->channels, job->schedule.parts = 1;
    job->schedule.scratch_bytes = round_up(volume(job, &ConvAxis::image) * sizeof(double) + FENCE, 64);
}

// A unit is one channel of one image.
template <class T> void run_planes(const ConvJob* job, i64 begin, i64 end, int thread) {
    const i64 pixels = volume(job, &ConvAxis::image), outputs = volume(job, &ConvAxis::output);
    const i64 taps = volume(job, &ConvAxis::taps);
    const T *heads = static_cast<const T*>(job->first), *weights = static_cast<const T*>(job->second);
    double* sums = arena_of(job->schedule, thread).take<double>(pixels);
    for (i64 plane = begin; plane < end; plane++) {
        const i64 channel = plane % job->channels, first = plane / job->channels * job->filters;
        std::memset(sums, 0, pixels * sizeof(double));
        for (i64 tap = 0; tap < taps; tap++)
            for (i64 head = first; head < first + job->filters; head++) {
                const i64 filter = head % (job->groups * job->filters);
                const T weight = weights[(filter * job->channels + channel) * taps + tap];
                scatter(sums, heads + head * outputs, weight, tap, job->axes);
                if (weight != weight) break;  // all that this tap reaches is NaN now, so a diverged model stays fast
            }
        T* out = static_cast<T*>(job->schedule.out) + plane * pixels;
        for (i64 at = 0; at < pixels; at++) out[at] = sums[at];
        run_epilogue(job->schedule, plane, 1, 0, pixels);
    }
}

}  // namespace

PROVIDE_AS(FiniteLoop, weights_are_finite, Floats, all_finite<T>);
PROVIDE_AS(PlanLoop, plan_scatter_input_grad, Floats, plan_planes<T>);
PROVIDE(scatter_input_grad, Floats, run_planes<T>);
