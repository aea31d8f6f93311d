// Convolution with one channel in each group, on planes whose rows fill a vector. A strip of a plane is copied between
// margins of zeros, with the even and the odd columns apart if the stride is 2, so that every tap reads dense vectors.
#include "conv.hpp"
#include "lines.hpp"

namespace {

using namespace gemm;

constexpr i64 STRIP_BYTES = 20 << 10, UNIT = 4096;  // a unit has about that many results
constexpr int ROWS = 4;

// The gradient of the image, for a stride of 1, is the same with the taps reversed.
template <class T, Pass pass> struct Planewise {
    static constexpr i64 L = LANES<T>;
    const ConvJob& job;
    ConvAxis y, x;
    i64 margin, pitch, strip, strips, planes;

    static ConvAxis seen(const ConvAxis& a) {
        return pass == FORWARD ? a : ConvAxis{a.output, a.image, a.taps, 1, (a.taps - 1) * a.dilate - a.pad, a.dilate};
    }

    explicit Planewise(const ConvJob& job) : job(job), y(seen(job.axes[1])), x(seen(job.axes[2])) {
        margin = round_up(most(x.pad, 0), L);
        const i64 reach = round_up(x.output, L) + most((x.taps - 1) * x.dilate - x.pad, 0);
        pitch = margin + round_up(most(ceil_div(x.image, x.stride), reach), L);
        strip = most(STRIP_BYTES / (pitch * x.stride * y.stride * sizeof(T)) / ROWS, 1) * ROWS;
        strip = round_up(even_piece(y.output, strip), ROWS), strips = ceil_div(y.output, strip);
        planes = strips > 1 ? 1 : ceil_div(UNIT, y.output * x.output);
    }

    i64 lines_for(i64 rows) const { return (rows - 1) * y.stride + (y.taps - 1) * y.dilate + 1; }
    i64 room() const { return lines_for(strip) * x.stride * pitch; }

    template <int Stride> NOINLINE void copy(T* to, const T* plane, i64 first, i64 count, i64 ahead) const {
        const i64 length = x.image, height = y.image, odd = pitch, rest = length % (Stride * L);
        const lines::Part<T> low(least(rest, L)), high(most(rest - L, 0));
        for (i64 row = first; row < first + count; row++, to += Stride * odd) {
            const T* from = plane + row * length;
            const auto put = [=](i64 at, Vector<T> a, Vector<T> b) LAMBDA {
                if constexpr (Stride == 1) store(to + at, a);
                else store(to + at / 2, unzip<0>(a, b)), store(to + odd + at / 2, unzip<1>(a, b));
            };
            const auto move = [=](i64 at, auto a, auto b) LAMBDA {
                UNROLL for (int i = 0; i < Stride; i++) lines::prefetch(from, at + ahead + i * L);
                put(at, a.get(from + at), Stride == 2 ? b.get(from + at + L) : Vector<T>{});
            };
            if (row < 0 || row >= height) {
                for (i64 at = 0; at < length; at += Stride * L) put(at, Vector<T>{}, Vector<T>{});
                continue;
            }
            for (i64 at = 0; at < length - rest; at += Stride * L) move(at, lines::Whole<T>{}, lines::Whole<T>{});
            if (rest) move(length - rest, low, high);
        }
    }

    // A Stride other than 0 is that down the rows of a dense 3x3 kernel, whose results then share their loads.
    template <int Stride>
    NOINLINE void correlate(T* out, const T* lines, const T* weights, const i64* offsets, i64 rows, i64 ahead) const {
        const i64 taps = y.taps * x.taps, down = y.stride * x.stride * pitch, length = x.output;
        const auto weight_of = [=](i64 tap) LAMBDA { return weights[pass == FORWARD ? tap : taps - 1 - tap]; };
        const i64 line = x.stride * pitch, cols[] = {offsets[0], offsets[Stride > 0], offsets[2 * (Stride > 0)]};
        Vector<T> nine[9];
        UNROLL for (int tap = 0; tap < 9 * (Stride > 0); tap++) nine[tap] = lines::splat(weight_of(tap));
        for (i64 row = 0; row < rows; row += ROWS, out += ROWS * length, lines += ROWS * down)
            lines::along<T>(length, [&](i64 at, auto part) LAMBDA {
                Vector<T> sums[ROWS] = {};
                UNROLL for (int i = 0; i < (Stride ? (ROWS - 1) * Stride + 3 : 0); i++)
                    UNROLL for (int j = 0; j < 3; j++) {
                        Vector<T> value = load(lines + i * line + cols[j] + at);
                        KEEP_IN_REGISTER(value);
                        UNROLL for (int r = 0; r < ROWS; r++)
                            if (i >= r * Stride && i < r * Stride + 3)
                                sums[r] += nine[(i - r * Stride) * 3 + j] * value;
                    }
                for (i64 tap = 0; tap < (Stride ? 0 : taps); tap++) {
                    const T *from = lines + offsets[tap] + at, weight = weight_of(tap);
                    UNROLL for (int r = 0; r < ROWS; r++) sums[r] += weight * load(from + r * down);
                }
                UNROLL for (int r = 0; r < ROWS; r++)
                    if (row + r < rows)
                        part.put(out + r * length + at, sums[r]), lines::prefetch(out, r * length + at + ahead);
            });
    }

    void run(i64 begin, i64 end, int thread) const {
        Arena space = arena_of(job.schedule, thread);
        T* lines = space.take<T>(room());
        i64* offsets = space.take<i64>(y.taps * x.taps);
        std::memset(lines, 0, room() * sizeof(T));
        for (i64 i = 0; i < y.taps; i++)
            for (i64 j = 0, col = margin * x.stride - x.pad; j < x.taps; j++, col += x.dilate)
                offsets[i * x.taps + j] = (i * y.dilate * x.stride + col % x.stride) * pitch + col / x.stride;
        const i64 pixels = y.image * x.image, outputs = y.output * x.output;
        const i64 ahead = least(strip * y.stride * x.image, pixels);
        auto sum = &Planewise::correlate<0>;
        if (x.taps == 3 && y.taps == 3 && y.dilate == 1)
            sum = y.stride == 1 ? &Planewise::correlate<1> : &Planewise::correlate<2>;
        for (i64 unit = begin; unit < end; unit++) {
            const i64 first = unit / strips * planes, count = least(planes, job.images * job.groups - first);
            const i64 top = unit % strips * strip, rows = least(strip, y.output - top);
            for (i64 plane = first, group = first % job.groups; plane < first + count; plane++) {
                const T* image = static_cast<const T*>(job.first) + plane * pixels;
                if (x.stride == 1) copy<1>(lines + margin, image, top * y.stride - y.pad, lines_for(rows), ahead);
                else copy<2>(lines + margin, image, top * y.stride - y.pad, lines_for(rows), ahead);
                (this->*sum)(static_cast<T*>(job.schedule.out) + plane * outputs + top * x.output, lines,
                          static_cast<const T*>(job.second) + group * y.taps * x.taps, offsets, rows, rows * x.output);
                group = group + 1 < job.groups ? group + 1 : 0;
            }
            run_epilogue(job.schedule, first, count, top * x.output, rows * x.output);
        }
    }
};

template <class T, Pass pass> void plan_pass(ConvJob* job) {
    const Planewise<T, pass> plan(*job);
    job->schedule.units = ceil_div(job->images * job->groups, plan.planes) * plan.strips, job->schedule.parts = 1;
    const i64 taps = plan.y.taps * plan.x.taps;
    job->schedule.scratch_bytes = round_up(plan.room() * sizeof(T) + taps * sizeof(i64) + 2 * FENCE, 64);
}

template <class T, Pass pass> void run_pass(const ConvJob* job, i64 begin, i64 end, int thread) {
    Planewise<T, pass>(*job).run(begin, end, thread);
}

}  // namespace

PROVIDE_AS(PlanLoop, plan_planewise, Floats, plan_pass<T, FORWARD>);
PROVIDE_AS(PlanLoop, plan_planewise_input_grad, Floats, plan_pass<T, INPUT_GRAD>);
PROVIDE(planewise, Floats, run_pass<T, FORWARD>);
PROVIDE(planewise_input_grad, Floats, run_pass<T, INPUT_GRAD>);
