// Layers in which each channel keeps to itself: depthwise convolution, and pooling. A unit is a row of results.
#include "nhwc.hpp"

namespace {

using namespace nhwc;

constexpr int PIXELS = 7;  // of a row, that are computed together; it divides the usual widths

// Neighbouring results share the columns that they read, if the kernel is `Cols` wide and moves by `Stride`.
// With Cols = 1, each tap counts as a row of its own, which serves any kernel.
template <int Cols, int Stride>
void depthwise_row(const LayerJob& job, float* out, const float* x, i64 top, i64 image, i64 row, Range some) {
    constexpr int SPAN = (PIXELS - 1) * Stride + Cols;
    const ImagePart& part = job.parts[0];
    const i64 channels = job.groups, taps = job.rows.taps * job.cols.taps, lines = taps / Cols;
    const i64 first_pixel = (image * job.rows.output + row) * job.cols.output;
    const Finish finish = job.finish;
    const float* pixels[DEPTHWISE_MOST_TAPS / Cols][SPAN];
    for (i64 col = 0; col < job.cols.output; col += PIXELS) {
        for (i64 i = 0, line = 0; i < job.rows.taps; i++) {
            const i64 y = row * job.rows.stride - job.rows.pad + i * job.rows.dilate;
            const float* from = u64(y) < u64(job.rows.image) ? x + (y - top) * part.row_step : nullptr;
            for (i64 j = 0; j < job.cols.taps; j += Cols, line++) {
                const i64 left = col * job.cols.stride - job.cols.pad + j * job.cols.dilate;
                UNROLL for (int s = 0; s < SPAN; s++) {
                    const i64 at = left + s * (Cols == 1 ? job.cols.stride : 1);
                    pixels[line][s] = from && u64(at) < u64(job.cols.image) ? from + at * part.col_step : job.zeros;
                }
            }
        }
        // Past the row's end, the last pixel stands in.
        const i64 last = least<i64>(PIXELS, job.cols.output - col) - 1, first = (first_pixel + col) * channels;
        lines::along<float>(some.count, [&](i64 done, auto lanes) LAMBDA {
            const u64 c = some.first + done;
            const float* weights = reinterpret_cast<const float*>(job.weights) + c / WIDTH * taps * WIDTH + c % WIDTH;
            V sums[PIXELS] = {};
            for (i64 line = 0; line < lines; line++, weights += Cols * WIDTH) {
                V kernel[Cols];
                UNROLL for (int j = 0; j < Cols; j++) kernel[j] = load(weights + j * WIDTH);
                _Pragma("GCC unroll 32") for (int s = 0; s < SPAN; s++) {
                    V pixel = lanes.get(pixels[line][s] + c);
                    KEEP_IN_REGISTER(pixel);
                    UNROLL for (int p = 0; p < PIXELS; p++)
                        if (const int j = s - p * Stride; 0 <= j && j < Cols) sums[p] += pixel * kernel[j];
                }
            }
            const auto place = [=](i64 p) LAMBDA { return first + least(p, last) * channels + c; };
            finish_sums(sums, finish, c, place, lanes);
            UNROLL for (int p = PIXELS - 1; p >= 0; p--) lanes.put(out + place(p), sums[p]);
        });
    }
}

template <class> struct Depthwise {
    const LayerJob& job;
    i64 units, parts = 1;

    explicit Depthwise(const LayerJob& job) : job(job), units(job.images * job.rows.output) {}

    // It needs no scratch space.
    template <class Space> DepthwiseRow carve(Space&) const { return depthwise_row_for(job.cols); }

    void run(i64 unit, bool, DepthwiseRow one_row) const {
        const i64 image = unit / job.rows.output;
        one_row(job, static_cast<float*>(job.schedule.out), row_of(job, job.parts[0], image, 0), 0, image,
                unit % job.rows.output, {0, job.groups});
        run_epilogue(job.schedule, unit * job.cols.output, job.cols.output, 0, job.groups);
    }
};

template <PoolKind Kind> void pool_rows(const PixelPoolJob& job, i64 begin, i64 end) {
    for (i64 unit = begin; unit < end; unit++) {
        const i64 row = unit % job.rows.count;
        const i64 top = unit / job.rows.count * job.rows.length + least(begin_of(job.rows, row), job.rows.length);
        pool_row<Kind>(job.out + unit * job.cols.count * job.channels, job.x + top * job.cols.length * job.channels,
                       job.rows, row, job.cols, job.channels);
    }
}

template <class T> void pool(const PixelPoolJob* job, i64 begin, i64 end, int) {
    constexpr decltype(&pool_rows<POOL_MAX>) KINDS[] = {pool_rows<POOL_MAX>, pool_rows<POOL_SUM>, pool_rows<POOL_MEAN>};
    KINDS[job->kind](*job, begin, end);
}

}  // namespace

nhwc::DepthwiseRow nhwc::depthwise_row_for(const ConvAxis& cols) {
    if (cols.dilate == 1 && cols.stride <= 2) {
        if (cols.taps == 3) return cols.stride == 1 ? depthwise_row<3, 1> : depthwise_row<3, 2>;
        if (cols.taps == 5) return cols.stride == 1 ? depthwise_row<5, 1> : depthwise_row<5, 2>;
        if (cols.taps == 7 && cols.stride == 1) return depthwise_row<7, 1>;
    }
    return depthwise_row<1, 1>;
}

PROVIDE_AS(PlanLoop, plan_nhwc_depthwise, Singles, plan_layer<Depthwise<T>>);
PROVIDE(nhwc_depthwise, Singles, run_layer<Depthwise<T>>);
PROVIDE(nhwc_pool, Singles, pool<T>);
