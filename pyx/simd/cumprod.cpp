// Running products and their gradient. They are held in double, and nothing is divided.
#include "common.hpp"
#include "independent.hpp"
#include "jobs/cumprod.h"

namespace {

// Both kinds of lines call `visit(line, offset)` for each of their elements at one step along the axis.
// These few lie `apart`, and stay in registers. They are taken together since each product waits for the one before.
template <int Count> struct Few {
    static constexpr i64 MOST = Count, count = Count;
    i64 length, apart, inner;

    template <class Visit> INLINE void at(i64 step, Visit visit) const {
        UNROLL for (int line = 0; line < Count; line++) visit(line, line * apart + step * inner);
    }
};

struct Columns {
    static constexpr i64 MOST = COLUMNS_TOGETHER;
    i64 length, count, inner;

    template <class Visit> INLINE void at(i64 step, Visit visit) const {
        INDEPENDENT for (i64 line = 0; line < count; line++) visit(line, step * inner + line);
    }
};

template <class T, class Lines> NOINLINE void scan(Lines lines, T* __restrict out, const T* __restrict x) {
    double products[Lines::MOST];
    lines.at(0, [&](i64 line, i64) LAMBDA { products[line] = 1; });
    for (i64 step = 0; step < lines.length; step++)
        lines.at(step, [&](i64 line, i64 at) LAMBDA { out[at] = products[line] *= x[at]; });
}

// A factor's gradient is the product before it, times the gradient that reaches the product up to it.
// A zero gradient stays zero, even beside an infinity or a NaN.
template <class T, class Lines>
NOINLINE void scan_back(Lines lines, T* __restrict out, const T* x, const T* head, double* __restrict before) {
    double products[Lines::MOST], later[Lines::MOST];
    lines.at(0, [&](i64 line, i64) LAMBDA { products[line] = 1, later[line] = 0; });
    for (i64 step = 0; step < lines.length; step++)
        lines.at(step, [&](i64 line, i64 at) LAMBDA {
            before[step * lines.count + line] = products[line], products[line] *= x[at];
        });
    for (i64 step = lines.length - 1; step >= 0; step--)
        lines.at(step, [&](i64 line, i64 at) LAMBDA {
            const double reaching = later[line] + head[at];
            const double gradient = reaching * before[step * lines.count + line], passed = reaching * x[at];
            out[at] = reaching == 0 ? 0 : gradient, later[line] = reaching == 0 ? 0 : passed;
        });
}

template <class T> void cumprod(const CumprodJob<T>* job, i64 begin, i64 end, int thread) {
    const i64 length = job->length, inner = job->inner, tiles = (inner - 1) / COLUMNS_TOGETHER + 1;
    const auto run = [&](auto lines, i64 start) {
        if (!job->head) return scan(lines, job->out + start, job->x + start);
        double* scratch = job->scratch + thread * job->scratch_length;
        scan_back(lines, job->out + start, job->x + start, job->head + start, scratch);
    };
    const auto run_few = [&](i64 count, i64 apart, i64 start) {
        static_assert(ROWS_TOGETHER == 4);
        if (count == 1) run(Few<1>{length, apart, inner}, start);
        else if (count == 2) run(Few<2>{length, apart, inner}, start);
        else if (count == 3) run(Few<3>{length, apart, inner}, start);
        else run(Few<4>{length, apart, inner}, start);
    };
    for (i64 unit = begin; unit < end; unit++) {
        const i64 row = unit * ROWS_TOGETHER, column = unit % tiles * COLUMNS_TOGETHER;
        const i64 columns = least<i64>(COLUMNS_TOGETHER, inner - column);
        const i64 corner = unit / tiles * length * inner + column;
        if (inner == 1) run_few(least<i64>(ROWS_TOGETHER, job->outer - row), length, row * length);
        else if (columns <= ROWS_TOGETHER) run_few(columns, 1, corner);
        else run(Columns{length, columns, inner}, corner);
    }
}

}  // namespace

PROVIDE(cumprod, Floats, cumprod<T>);
