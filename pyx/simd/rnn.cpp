// The steps of a recurrent layer. A unit owns some hidden units, so its share of the packed weight stays in its core's
// cache from step to step, and it applies the cell to each product at once. _primitives/rnn.py has the same cells.
#include "layers.hpp"
#include "lines.hpp"
#include "pack.hpp"

namespace {

using namespace gemm;

enum Cell : i64 { RELU, TANH, LSTM, GRU };
constexpr i64 GATES[] = {1, 1, 4, 3}, KEPT[] = {0, 0, 5, 4};
constexpr i64 WIDTH = 16;  // hidden units that lie together in `kept`; as in _primitives/rnn.py

// Mirrors _cpu/rnn.pyx, which describes it.
template <class T> struct Sweep {
    const T *fed, *weight, *bias, *inside, *first_h, *first_c, *head;
    T *rows, *kept, *packed, *fed_grad, *recurrent_grad, *h, *c;
    Cell cell;
    i64 steps, batch, hidden, reverse, backward, span, blocks, bands, step;

    i64 gates() const { return GATES[cell]; }
    i64 time(i64 at) const { return reverse ? steps - 1 - at : at; }
    const T* before() const { return step ? rows + time(step - 1) * batch * hidden : first_h; }
    bool rests(i64 row) const { return inside && inside[time(step) * batch + row] == 0; }
    T* kept_at(i64 at, i64 row, i64 unit) const {
        return kept + ((at * ceil_div(hidden, WIDTH) + unit / WIDTH) * batch + row) * KEPT[cell] * WIDTH;
    }
    // Forward, a block has the gates of its hidden units side by side.
    i64 depth() const { return backward ? gates() * hidden : hidden; }
    i64 cols() const { return backward ? span : gates() * span; }
    T* block(i64 at) const { return packed + at * depth() * round_up(cols(), PANEL<T>); }
};

// Returns the size of the packed weight.
template <class T> i64 plan_sweep(Sweep<T>* job, i64 threads) {
    job->span = job->backward || job->gates() == 1 ? most(PANEL<T>, WIDTH) : WIDTH;
    job->blocks = ceil_div(job->hidden, job->span);
    job->bands = 1;
    while (round_up(job->blocks * job->bands, threads) * 10 > job->blocks * job->bands * 11 &&
           job->batch / (job->bands + 1) >= OUTER_ROWS)
        job->bands++;
    return job->blocks * job->depth() * round_up(job->cols(), PANEL<T>);
}

template <class T> void pack_sweep(const Sweep<T>* job, i64 begin, i64 end, int) {
    const i64 hidden = job->hidden, depth = job->depth();
    for (i64 at = begin; at < end; at++) {
        const i64 first = at * job->span, count = least(job->span, hidden - first);
        if (count < job->span) std::memset(job->block(at), 0, (job->block(1) - job->packed) * sizeof(T));
        if (job->backward) {
            pack(job->block(at), Matrix<T>{job->weight + first, hidden, 1}, depth, count, PANEL<T>);
            continue;
        }
        for (i64 gate = 0, col = 0; gate < job->gates(); gate++, col += job->span)
            pack(job->block(at) + col / PANEL<T> * PANEL<T> * depth + col % PANEL<T>,
                 Matrix<T>{job->weight + (gate * hidden + first) * hidden, 1, hidden}, depth, count, PANEL<T>);
    }
}

// Whole vectors, even at the ragged end, so that the cells need no scalar loop.
template <class T> struct Piece {
    T at[WIDTH];
    INLINE void read(const T* from, i64 count) {
        if (count == WIDTH) std::memcpy(at, from, sizeof at);
        else std::memset(at, 0, sizeof at), std::memcpy(at, from, count * sizeof(T));
    }
    INLINE void write(T* to, i64 count) const {
        if (count == WIDTH) std::memcpy(to, at, sizeof at);
        else std::memcpy(to, at, count * sizeof(T));
    }
};

template <Cell cell, class T> INLINE void advance(const Sweep<T>& job, i64 row, i64 unit, const T* recurrent) {
    const i64 hidden = job.hidden, count = least(WIDTH, hidden - unit), line = job.time(job.step) * job.batch + row;
    Piece<T> fed[GATES[cell]], bias[3], h, c, kept[5];
    if (cell == LSTM) c.read(job.c + row * hidden + unit, count);
    if (cell == GRU || job.rests(row)) h.read(job.before() + row * hidden + unit, count);
    if (job.rests(row)) {
        if (cell == LSTM && job.kept) c.write(job.kept_at(job.step, row, unit) + 4 * WIDTH, WIDTH);
        return h.write(job.rows + line * hidden + unit, count);
    }
    UNROLL for (int gate = 0; gate < GATES[cell]; gate++) {
        fed[gate].read(job.fed + (line * GATES[cell] + gate) * hidden + unit, count);
        if (cell == GRU) bias[gate % 3].read(job.bias + gate * hidden + unit, count);
    }
    SIMD for (int i = 0; i < WIDTH; i++) {
        const T sum = fed[0].at[i] + recurrent[i];
        if constexpr (cell == RELU) {
            h.at[i] = sum <= 0 ? 0 : sum;
        } else if constexpr (cell == TANH) {
            h.at[i] = maths::tanh(sum);
        } else if constexpr (cell == LSTM) {
            const T admit = maths::sigmoid(sum), keep = maths::sigmoid(fed[1].at[i] + recurrent[WIDTH + i]);
            const T news = maths::tanh(fed[2].at[i] + recurrent[2 * WIDTH + i]);
            const T show = maths::sigmoid(fed[3].at[i] + recurrent[3 * WIDTH + i]);
            c.at[i] = keep * c.at[i] + admit * news, h.at[i] = show * maths::tanh(c.at[i]);
            kept[0].at[i] = admit, kept[1].at[i] = keep, kept[2].at[i] = news, kept[3].at[i] = show,
                kept[4].at[i] = c.at[i];
        } else {
            const T reset = maths::sigmoid(sum + bias[0].at[i]), recalled = recurrent[2 * WIDTH + i] + bias[2].at[i];
            const T keep = maths::sigmoid(fed[1].at[i] + recurrent[WIDTH + i] + bias[1].at[i]);
            const T news = maths::tanh(fed[2].at[i] + reset * recalled);
            h.at[i] = news + keep * (h.at[i] - news);
            kept[0].at[i] = reset, kept[1].at[i] = keep, kept[2].at[i] = news, kept[3].at[i] = recalled;
        }
    }
    h.write(job.rows + line * hidden + unit, count);
    if (cell == LSTM) c.write(job.c + row * hidden + unit, count);
    if (job.kept) std::memcpy(job.kept_at(job.step, row, unit), kept, KEPT[cell] * sizeof kept[0]);
}

// `h` and `c` hold the gradients of the states. The part of the old `h` that passes through the weight comes later.
template <Cell cell, class T> INLINE void retreat(const Sweep<T>& job, i64 row, i64 unit) {
    const i64 hidden = job.hidden, count = least(WIDTH, hidden - unit), line = job.time(job.step) * job.batch + row;
    const i64 state = row * hidden + unit;
    const T* kept = job.kept_at(job.step, row, unit);
    Piece<T> head, h, c, old, g[GATES[cell]] = {}, scaled = {};
    head.read(job.head + line * hidden + unit, count), h.read(job.h + state, count);
    SIMD for (int i = 0; i < WIDTH; i++) h.at[i] += head.at[i];
    if (!job.rests(row)) {
        if (cell == LSTM) c.read(job.c + state, count);
        if (cell != LSTM) old.read(cell == GRU ? job.before() + state : job.rows + line * hidden + unit, count);
        else if (job.step) old.read(job.kept_at(job.step - 1, row, unit) + 4 * WIDTH, WIDTH);
        else old.read(job.first_c + state, count);
        SIMD for (int i = 0; i < WIDTH; i++) {
            const T given = h.at[i];
            h.at[i] = 0;
            if constexpr (cell == RELU) {
                g[0].at[i] = old.at[i] <= 0 ? 0 : given;
            } else if constexpr (cell == TANH) {
                g[0].at[i] = times_slope(given, (1 - old.at[i]) * (1 + old.at[i]));
            } else if constexpr (cell == LSTM) {
                const T admit = kept[i], keep = kept[WIDTH + i], news = kept[2 * WIDTH + i], show = kept[3 * WIDTH + i];
                const T squashed = maths::tanh(kept[4 * WIDTH + i]);
                const T total = c.at[i] + times_slope(given, show * ((1 - squashed) * (1 + squashed)));
                g[0].at[i] = times_slope(total, news * (admit * (1 - admit)));
                g[1].at[i] = times_slope(total, old.at[i] * (keep * (1 - keep)));
                g[2].at[i] = times_slope(total, admit * ((1 - news) * (1 + news)));
                g[3].at[i] = times_slope(given, squashed * (show * (1 - show)));
                c.at[i] = times_slope(total, keep);
            } else {
                const T reset = kept[i], keep = kept[WIDTH + i], news = kept[2 * WIDTH + i];
                const T inner = times_slope(given, (1 - keep) * ((1 - news) * (1 + news)));
                g[0].at[i] = times_slope(inner, kept[3 * WIDTH + i] * (reset * (1 - reset)));
                g[1].at[i] = times_slope(given, (old.at[i] - news) * (keep * (1 - keep)));
                g[2].at[i] = inner, scaled.at[i] = times_slope(inner, reset), h.at[i] = times_slope(given, keep);
            }
        }
        if (cell == LSTM) c.write(job.c + state, count);
    }
    h.write(job.h + state, count);
    UNROLL for (int gate = 0; gate < GATES[cell]; gate++) {
        const i64 at = (line * GATES[cell] + gate) * hidden + unit;
        g[gate].write(job.fed_grad + at, count);
        if (cell == GRU) (gate == 2 ? scaled : g[gate]).write(job.recurrent_grad + at, count);
    }
}

// Backward, the product is that of the step after; `step` goes down to -1, which has only that.
template <Cell cell, class T> void run_units(const Sweep<T>& job, i64 begin, i64 end) {
    const i64 hidden = job.hidden, depth = job.depth(), wide = GATES[cell] * hidden;
    alignas(64) T sums[OUTER_ROWS * 4 * WIDTH];
    for (i64 at = begin; at < end; at++) {
        const i64 block = at / job.bands, first = block * job.span, count = least(job.span, hidden - first);
        const i64 top = job.batch * (at % job.bands) / job.bands, bottom = job.batch * (at % job.bands + 1) / job.bands;
        for (i64 row = top, rows, tiles = ceil_div(bottom - top, OUTER_ROWS); row < bottom; row += rows) {
            rows = ceil_div(bottom - row, tiles--);
            const T* lines = (job.backward ? job.fed_grad : job.fed) + (job.time(job.step) * job.batch + row) * wide;
            for (i64 line = 0; job.step >= 0 && line < rows * GATES[cell]; line++)
                for (i64 unit = first; unit < first + count; unit += WIDTH)
                    lines::prefetch(lines, line * hidden + unit);
            if (!job.backward) {
                outer(Block<T>{job.before() + row * hidden, job.block(block), sums, hidden, job.cols(), rows,
                    job.cols(), depth},
                      Even{1}, Even{PANEL<T>}, PANEL<T> * depth);
            } else if (job.step + 1 < job.steps) {
                const T* later = job.recurrent_grad + (job.time(job.step + 1) * job.batch + row) * wide;
                outer(Block<T>{later, job.block(block), job.h + row * hidden + first, wide, hidden, rows, count,
                    depth, true},
                      Even{1}, Even{PANEL<T>}, PANEL<T> * depth);
            }
            for (i64 unit = 0; job.step >= 0 && unit < count; unit += WIDTH)
                for (i64 i = 0; i < rows; i++)
                    if (job.backward) retreat<cell>(job, row + i, first + unit);
                    else advance<cell>(job, row + i, first + unit, sums + i * job.cols() + unit);
        }
    }
}

template <class T> void sweep_step(const Sweep<T>* job, i64 begin, i64 end, int) {
    constexpr decltype(&run_units<RELU, T>) CELLS[] = {run_units<RELU, T>, run_units<TANH, T>, run_units<LSTM, T>,
                                                       run_units<GRU, T>};
    CELLS[job->cell](*job, begin, end);
}

}  // namespace

PROVIDE(plan_sweep, Floats, plan_sweep<T>);
PROVIDE(pack_sweep, Floats, pack_sweep<T>);
PROVIDE(sweep_step, Floats, sweep_step<T>);
