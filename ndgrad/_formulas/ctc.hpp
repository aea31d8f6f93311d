// Connectionist temporal classification of one sample: its loss, and the gradient of that.
#pragma once
#include "ctc_job.h"
#include "maths.hpp"

// A path's chance is a double with a separate exponent, so it never underflows, and adding two takes no logarithm.
// The states come in pairs: a blank, and the symbol after it. Pairs past the label's end emit blanks, and lead nowhere.
// A Team is a CPU thread or a GPU block. It shares out `each` (for short bodies) and `each_line` (for loops), and waits
// until they are done. The member that calls `alone`, `sum`, `top` or `exponentials` does all of it.
template <class T, class Team> class CtcSample {
    static constexpr double NEVER = -1e30;  // as in _primitives/ctc.py

    struct Chance {
        double mantissa, exponent;
    };
    struct Chances {
        double *mantissas, *exponents;

        INLINE Chance operator[](i64 at) const { return {mantissas[at], exponents[at]}; }
        INLINE void set(i64 at, Chance value) const { mantissas[at] = value.mantissa, exponents[at] = value.exponent; }
    };
    static INLINE Chance none() { return {1, NEVER / maths::LN2}; }

    // With a mantissa in [1, 2), or NaN.
    static INLINE Chance product(Chance a, Chance b) {
        using namespace maths;
        const double mantissa = a.mantissa * b.mantissa;
        const u64 field = u64(bits(mantissa)) >> FRACTION_BITS<double>;
        const double shift = reinterpret<double>(bits(ROUNDER<double>) + field) - BIASED<double>;
        return {mantissa * with_exponent<double>(2 * BIAS<double> - field), a.exponent + b.exponent + shift};
    }

    // The two ways into a state, on one scale.
    struct Ways {
        double exponent, stay, move;

        INLINE Ways(Chance same, Chance earlier)
            : exponent(most(same.exponent, earlier.exponent)), stay(scaled(same)), move(scaled(earlier)) {}
        INLINE double scaled(Chance x) const {
            return x.mantissa * maths::power_of_two(most<double>(x.exponent - exponent, -maths::BIAS<double>));
        }
        INLINE Chance total() const { return {stay + move, exponent}; }
        // The smaller share, which keeps its digits. It is negative if it is that of moving.
        INLINE double split() const { return (move < stay ? -move : stay) / (stay + move); }
    };

    // A flow, divided as `Ways::split` says.
    struct Parts {
        double stay, move;

        INLINE Parts(double flow, double split) {
            const double smaller = flow * std::abs(split), larger = flow - smaller;
            const bool stays = maths::bits(split) < 0;
            stay = stays ? larger : smaller, move = stays ? smaller : larger;
        }
    };

    // e^x for x <= 0. Unless x is far below, these are the digits that `Team::exponentials` has added up.
    static INLINE Chance exponential(double x) {
        x = x < NEVER ? NEVER : x;
        const double coarse = x < -32 ? (x * (1 / maths::LN2) - 0x1p52) + 0x1p52 : 0;
        T biased;
        const T rest = maths::clamp<T>(T(x - coarse * maths::LN2), -32, 1);
        const T mantissa = 1 + maths::reduced_expm1<T>(rest, biased);
        return {mantissa, coarse + (biased - maths::BIASED<T>)};
    }

    const CtcJob job;
    const i64 sample, steps, size, pairs;
    const i64* const emitted;
    double *const tops, *const scales, *const rows;

    // The rows of scratch space. States have one set for even steps and one for odd.
    enum { SKIPS, CLASSES, FIRSTS, EMISSIONS, STATES = EMISSIONS + 2, FLOWS = STATES, TABLE = STATES + 8 };
    static_assert(int(TABLE) == int(CTC_ROWS));

    INLINE double* row(i64 number) const { return rows + number * (pairs + CTC_PAIRS) + CTC_PAIRS; }
    INLINE Chances chances(i64 number) const { return {row(number), row(number + 1)}; }
    INLINE Chances blanks(i64 done) const { return chances(STATES + done % 2 * 4); }
    INLINE Chances symbols(i64 done) const { return chances(STATES + done % 2 * 4 + 2); }
    INLINE double* blank_table(i64 step) const { return row(TABLE + 2 * step); }
    INLINE double* symbol_table(i64 step) const { return row(TABLE + 2 * step + 1); }
    INLINE i64* classes() const { return reinterpret_cast<i64*>(row(CLASSES)); }

    INLINE i64 line_start(i64 step) const { return (step * job.batch + sample) * job.classes; }
    INLINE const T* logits(i64 step) const { return static_cast<const T*>(job.logits) + line_start(step); }
    INLINE T* gradient(i64 step) const { return static_cast<T*>(job.out) + line_start(step); }

    // A path ends on the last symbol, or on the blank after it.
    INLINE Ways ways_out() const { return {blanks(steps)[size], symbols(steps)[size - 1]}; }

    // For the gradient, this leaves the exponentials in its place.
    INLINE void normalise() const {
        Team::each_line(steps, [&](i64 step) {
            const T top = Team::top(logits(step), job.classes);
            tops[step] = top;
            scales[step] = 1 / Team::exponentials(job.head ? gradient(step) : nullptr, logits(step), job.classes, top);
        });
    }

    INLINE void start() const {
        Team::each_line(pairs, [&](i64 at) {
            classes()[at] = emitted[at < size ? 2 * at + 1 : 0];
            // A path may skip the blank between two different symbols.
            row(SKIPS)[at] = at > 0 && at < size && emitted[2 * at + 1] != emitted[2 * at - 1];
            blanks(0).set(at, at ? none() : Chance{1, 0}), symbols(0).set(at, none());
        });
        Team::each_line(2, [&](i64 done) { symbols(done).set(-1, none()); });
    }

    // With `Splits`, the table gets each state's split between its ways in.
    template <bool Splits> INLINE void advance(i64 step) const {
        const Chances emissions = chances(EMISSIONS), old_blanks = blanks(step), old_symbols = symbols(step);
        const Chances new_blanks = blanks(step + 1), new_symbols = symbols(step + 1);
        const double *skips = row(SKIPS), top = tops[step], scale = scales[step];
        double *blank_splits = blank_table(Splits ? step : -1), *symbol_splits = symbol_table(Splits ? step : -1);
        const T* line = logits(step);
        const i64* classes = this->classes();
        Team::each_line(pairs, [=](i64 at) { emissions.exponents[at] = line[classes[at]]; });
        Team::each(pairs, [=](i64 at) {
            const Chance emission = exponential(emissions.exponents[at] - top);
            emissions.set(at, {emission.mantissa * scale, emission.exponent});
        });
        const double blank_mantissa = emissions.mantissas[size], blank_exponent = emissions.exponents[size];
        Team::each(pairs, [=](i64 at) {
            const Chance blank = old_blanks[at];
            const Ways into_blank(blank, old_symbols[at - 1]);
            const Chance either = into_blank.total();
            const bool skip = skips[at] != 0;
            const Ways into_symbol(old_symbols[at], {skip ? either.mantissa : blank.mantissa,
                                                     skip ? either.exponent : blank.exponent});
            new_blanks.set(at, product(either, {blank_mantissa, blank_exponent}));
            new_symbols.set(at, product(into_symbol.total(), emissions[at]));
            if constexpr (Splits) blank_splits[at] = into_blank.split(), symbol_splits[at] = into_symbol.split();
        });
    }

    // The label's log-likelihood.
    template <bool Splits> INLINE double forward() const {
        normalise(), start();
        for (i64 step = 0; step < steps; step++) advance<Splits>(step);
        const Chance total = ways_out().total();
        double exponent;
        const double mantissa = maths::split(total.mantissa, exponent);  // near 1, so a small loss keeps its digits
        return total.mantissa > 0 ? maths::log(mantissa) + (total.exponent + exponent) * maths::LN2 : total.mantissa;
    }

    // Turns the table into the chances that a path is in each state at each step, given that it spells the label.
    INLINE void backward() const {
        double *blank_flows = row(FLOWS), *stays = row(FLOWS + 1);
        const double* skips = row(SKIPS);
        const Parts last(1, ways_out().split());
        Team::each_line(1, [](i64) {});  // all have read the states, whose rows the flows take over
        const auto moves = [&](i64 step) { return row(FLOWS + 2 + step % 2); };
        Team::each_line(pairs, [&](i64 at) {
            blank_flows[at] = at == size ? last.stay : 0, stays[at] = at == size - 1 ? last.move : 0;
            moves(steps)[at] = 0;
        });
        Team::each_line(2, [&](i64 step) { moves(step)[pairs - 1] = 0; });
        for (i64 step = steps - 1; step >= 0; step--) {
            double *blank_row = blank_table(step), *symbol_row = symbol_table(step), *moved = moves(step);
            const double* arrived = moves(step + 1);
            Team::each(pairs, [=](i64 at) {
                const double in_blank = blank_flows[at], in_symbol = stays[at] + arrived[at];
                const Parts symbol(in_symbol, symbol_row[at]);
                const double skipping = symbol.move * skips[at];
                const Parts blank(in_blank + skipping, blank_row[at]);
                blank_row[at] = in_blank, symbol_row[at] = in_symbol;
                blank_flows[at] = blank.stay + (symbol.move - skipping), stays[at] = symbol.stay;
                moved[at - 1] = blank.move;
            });
        }
    }

    // Each class's probability, less the chances of the states that emit it.
    INLINE void write_gradient(double head) const {
        const i64* classes = this->classes();
        i64* firsts = reinterpret_cast<i64*>(row(FIRSTS));  // of each class, which collects them before any rounding
        Team::each_line(size + 1, [&](i64 at) {
            i64 first = 0;
            while (classes[first] != classes[at]) first++;
            firsts[at] = first;
        });
        Team::each_line(steps, [&](i64 step) {
            const double *blank_row = blank_table(step), scale = scales[step];
            double* chances = symbol_table(step);
            T* out = gradient(step);
            chances[size] = Team::sum(blank_row, size + 1);
            for (i64 at = 0; at <= size; at++)
                chances[firsts[at]] = (firsts[at] == at ? out[classes[at]] * scale : chances[firsts[at]]) - chances[at];
            const T factor = head * scale;
            Team::alone(job.classes, [=](i64 at) { out[at] *= factor; });
            for (i64 at = 0; at <= size; at++) out[classes[at]] = head * chances[firsts[at]];
        });
    }

    INLINE CtcSample(const CtcJob& job, i64 sample, const i64* index, double* scratch)
        : job(job), sample(sample), steps(index[0]), size(index[1]), pairs((size / CTC_PAIRS + 1) * CTC_PAIRS),
          emitted(index + 2), tops(scratch), scales(tops + steps), rows(scales + steps) {}

public:
    // `slot` picks the scratch space.
    INLINE CtcSample(const CtcJob& job, i64 sample, i64 slot)
        : CtcSample(job, sample, job.index + sample * (job.states + 2), job.scratch + slot * job.scratch_length) {}

    INLINE void loss() const {
        const double total = forward<false>();
        const T loss = total < NEVER / 2 ? maths::INF<double> : 0 - total;
        Team::each_line(1, [&](i64) { static_cast<T*>(job.out)[sample] = loss; });
    }

    INLINE void grad() const {
        const double head = static_cast<const T*>(job.head)[sample];
        const double total = head != 0 ? forward<true>() : NEVER;
        const bool flows_back = !(total < NEVER / 2);
        if (flows_back) backward(), write_gradient(total == total ? head : total);
        const i64 written = flows_back ? steps : 0;
        for (i64 step = written; step < job.steps; step++) {
            T* out = gradient(step);
            Team::each(job.classes, [=](i64 at) { out[at] = 0; });
        }
    }
};
