// What takes no sum across channels: int8 depthwise layers, max pooling, and quantizing rows.
#include "int8.hpp"
#include "pool.hpp"

namespace {

using namespace int8;

constexpr i64 MOST_TAPS = 64;
constexpr int PIXELS = 7;  // of a row, that are computed together; it divides the usual widths

// It adds up in float32, which holds such sums exactly. The packed weights are floats: for each tap a row of all the
// channels, and then a row of their sums. A unit is a row of results.
struct Depthwise {
    static PackedSize packed_size(const Int8Job* job) {
        const i64 taps = job->rows.taps * job->cols.taps;
        const bool suits = job->channels == 1 && job->filters == 1 && job->groups >= L && taps <= MOST_TAPS;
        return {suits ? (taps + 1) * job->groups * i64(sizeof(float)) : 0, job->groups};
    }

    static void pack(const Int8Job* job, i64 begin, i64 end, int) {
        const i64 taps = job->rows.taps * job->cols.taps;
        float* rows = reinterpret_cast<float*>(job->packed);
        for (i64 c = begin; c < end; c++) {
            float sum = 0;
            for (i64 tap = 0; tap < taps; tap++) sum += rows[tap * job->groups + c] = job->weight[c * taps + tap];
            rows[taps * job->groups + c] = sum;
        }
    }

    const Int8Job& job;
    i64 pitch, span, units, parts = 1;  // `span` pixels are finished at once

    explicit Depthwise(const Int8Job& job)
        : job(job), pitch(round_up(job.groups, L)), span(PIXELS * most(1, 4096 / PIXELS / pitch)),
          units(job.images * job.rows.output) {}

    struct Scratch {
        float* sums;
        int8_t* padding;
    };

    template <class Space> Scratch carve(Space& space) const {
        return {space.template take<float>(span * pitch), space.template take<int8_t>(job.groups)};
    }

    // Neighbouring results share the columns that they read, if the kernel is `Cols` wide and moves by `Stride`.
    // With Cols = 1, each tap counts as a row of its own, which serves any kernel.
    template <int Cols, int Stride>
    NOINLINE void sum_pixels(float* out, i64 image, i64 row, i64 col, const int8_t* padding) const {
        constexpr int SPAN = (PIXELS - 1) * Stride + Cols;
        const i64 channels = job.groups, taps = job.rows.taps * job.cols.taps, lines = taps / Cols, pitch = this->pitch;
        const int8_t* pixels[MOST_TAPS / Cols][SPAN];
        for (i64 i = 0, line = 0; i < job.rows.taps; i++) {
            const i64 y = row * job.rows.stride - job.rows.pad + i * job.rows.dilate;
            const i64 width = u64(y) < u64(job.rows.image) ? job.cols.image : 0;
            const int8_t* from = job.x + (width ? (image * job.rows.image + y) * width * channels : 0);
            for (i64 j = 0; j < job.cols.taps; j += Cols, line++) {
                const i64 left = col * job.cols.stride - job.cols.pad + j * job.cols.dilate;
                UNROLL for (int s = 0; s < SPAN; s++) {
                    const i64 at = left + s * (Cols == 1 ? job.cols.stride : 1);
                    pixels[line][s] = u64(at) < u64(width) ? from + at * channels : padding;
                }
            }
        }
        const float zero = zero_of(job, image);
        for (i64 done = 0; done < channels; done += L) {
            const i64 c = least(done, channels - L);  // the last vector overlaps the one before
            const float* weights = reinterpret_cast<const float*>(job.packed) + c;
            V sums[PIXELS];
            const V start = load(weights + taps * channels) * -zero;
            UNROLL for (int p = 0; p < PIXELS; p++) sums[p] = start;
            for (i64 line = 0; line < lines; line++, weights += Cols * channels) {
                V kernel[Cols];
                UNROLL for (int j = 0; j < Cols; j++) kernel[j] = load(weights + j * channels);
                _Pragma("GCC unroll 32") for (int s = 0; s < SPAN; s++) {
                    const V pixel = load_wide(pixels[line][s] + c);
                    UNROLL for (int p = 0; p < PIXELS; p++)
                        if (const int j = s - p * Stride; 0 <= j && j < Cols) sums[p] += pixel * kernel[j];
                }
            }
            UNROLL for (int p = 0; p < PIXELS; p++) store(out + p * pitch + c, sums[p]);
        }
    }

    auto summing() const {
        if (job.cols.dilate == 1 && job.cols.stride <= 2) {
            const bool is_dense = job.cols.stride == 1;
            if (job.cols.taps == 3) return is_dense ? &Depthwise::sum_pixels<3, 1> : &Depthwise::sum_pixels<3, 2>;
            if (job.cols.taps == 5) return is_dense ? &Depthwise::sum_pixels<5, 1> : &Depthwise::sum_pixels<5, 2>;
        }
        return &Depthwise::sum_pixels<1, 1>;
    }

    void run(i64 unit, const Scratch& scratch) const {
        const i64 image = unit / job.rows.output, width = job.cols.output;
        const auto sum = summing();
        std::memset(scratch.padding, zero_of(job, image), job.groups);
        for (i64 left = 0; left < width; left += span) {
            const i64 count = least(span, width - left);
            for (i64 at = 0; at < count; at += PIXELS)
                (this->*sum)(scratch.sums + at * pitch, image, unit % job.rows.output, left + at, scratch.padding);
            finish<Pairs, float>(job, {scratch.sums, pitch, {unit * width + left, count}, {0, job.groups}});
        }
        run_epilogue(job.schedule, unit * width, width, 0, job.groups);
    }
};

template <class> void pool_rows(const Int8PoolJob* job, i64 begin, i64 end, int) {
    const Windows rows = job->rows, cols = job->cols;
    const i64 channels = job->channels;
    int8_t* out = job->out + begin * cols.count * channels;
    for (i64 unit = begin; unit < end; unit++) {
        const i64 row = unit % rows.count, top = begin_of(rows, row), height = end_of(rows, row) - top;
        const int8_t* line = job->x + (unit / rows.count * rows.length + top) * cols.length * channels;
        for (i64 col = 0; col < cols.count; col++, out += channels) {
            const i64 left = begin_of(cols, col), right = end_of(cols, col);
            const auto pool = [&](i64 c, auto best) LAMBDA {
                for (i64 i = 0; i < height; i++)
                    for (i64 j = left; j < right; j++) {
                        decltype(best) some;
                        std::memcpy(&some, line + (i * cols.length + j) * channels + c, sizeof some);
                        best = some > best ? some : best;
                    }
                std::memcpy(out + c, &best, sizeof best);
            };
            i64 c = 0;
            for (; c + VECTOR_BYTES <= channels; c += VECTOR_BYTES) pool(c, Vector<int8_t>{} + int8_t(-128));
            for (; c + 8 <= channels; c += 8) pool(c, Vector<int8_t, 8>{} + int8_t(-128));
            for (; c < channels; c++) pool(c, int8_t(-128));
        }
    }
}

INLINE V nearest_whole(V x) { return rounded(x + 0x1.8p23f) - 0x1.8p23f; }

// `whole(vector)` takes a row's values, times any factors, into the range of int8.
template <class Whole> INLINE void quantize_row(const QuantizeJob& job, i64 row, Whole whole) {
    const i64 length = job.length;
    const float *x = job.x + row * length, *factors = job.factors;
    int8_t* out = job.out + row * length;
    const auto value = [=](i64 at, auto part) LAMBDA {
        return whole(factors ? rounded(part.get(x + at) * part.get(factors + at)) : part.get(x + at));
    };
    i64 at = 0;
    for (; at + CHUNK <= length; at += CHUNK) {
        V y[4];
        UNROLL for (int i = 0; i < 4; i++) y[i] = value(at + i * L, lines::Whole<float>{});
        store_bytes(out + at, y, CHUNK);
    }
    lines::along<float>(length - at, [&](i64 i, auto part) LAMBDA {
        const V y[] = {value(at + i, part)};
        store_bytes(out + at + i, y, part.WHOLE ? L : length - at - i);
    });
}

template <class> void quantize(const QuantizeJob* shared, i64 begin, i64 end, int) {
    const QuantizeJob job = *shared;
    const V zero = lines::splat(float(*job.zero)), low = lines::splat(-128.0f), high = lines::splat(127.0f);
    Words nans = {};
    for (i64 row = begin; row < end; row++)
        quantize_row(job, row, [&](V some) LAMBDA {
            nans |= some != some, some += zero;
            some = some > low ? some : low;
            return some < high ? some : high;
        });
    if (lines::across_lanes<float>(V(nans), lines::plus) != 0) {
        const float nan = __builtin_nanf("");
        __atomic_store(job.scale, &nan, __ATOMIC_RELAXED);
    }
}

template <class> void quantize_rows(const QuantizeJob* job, i64 begin, i64 end, int) {
    const i64 length = job->length;
    for (i64 row = begin; row < end; row++) {
        const float *x = job->x + row * length, *factors = job->factors;
        int8_t* out = job->out + row * length;
        V lows = {}, highs = {}, zero_or_nan = {};
        lines::along<float>(length, [&](i64 at, auto part) LAMBDA {
            const V some = factors ? rounded(part.get(x + at) * part.get(factors + at)) : part.get(x + at);
            lows = some < lows ? some : lows, highs = some > highs ? some : highs;
            zero_or_nan = V(Words(zero_or_nan) | Words(some - some));
        });
        const float low = -lines::across_lanes<float>(-lows, lines::greatest);
        const float high = lines::across_lanes<float>(highs, lines::greatest);
        if (lines::across_lanes<float>(zero_or_nan, lines::plus) != 0) {
            job->scale[row] = __builtin_nanf(""), job->zero[row] = 0, std::memset(out, 0, length);
            continue;
        }
        const float scale = ::most(high / 255 - low / 255, std::numeric_limits<float>::min());
        const V zero = -128 - nearest_whole(lines::splat(low / scale));
        job->scale[row] = scale, job->zero[row] = zero[0];
        quantize_row(*job, row, [=](V some) LAMBDA {
            const V whole = nearest_whole(some / scale) + zero;
            return whole > 127 ? lines::splat(127.0f) : whole;
        });
    }
}

}  // namespace

PROVIDE_INT8_METHOD(int8_depthwise, Depthwise);
PROVIDE(int8_max_pool, Results, pool_rows<T>);
PROVIDE(quantize_rows, Singles, quantize_rows<T>);
PROVIDE(quantize, Singles, quantize<T>);
