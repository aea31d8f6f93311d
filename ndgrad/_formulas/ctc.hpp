// Connectionist temporal classification of one sample: its loss, and the gradient of that.
#pragma once
#include "ctc_job.h"
#include "maths.hpp"

// Sums are double: the gradient is the exponential of differences between long ones.
// A Team is a CPU thread or a GPU block. It shares out `each` (for short bodies) and `each_line` (for loops), and waits
// until they are done. The member that calls `alone` or `sum` does all of it.
template <class T, class Team> class CtcSample {
    static constexpr double NEVER = -1e30;  // as in _primitives/ctc.py

    // The chances of the three ways into a state, relative to the greatest.
    struct Ways {
        double top, stay, move, skip;

        INLINE Ways(double same, double previous, double skipped)
            : top(most(same, most(previous, skipped))), stay(maths::exp(same - top)),
              move(maths::exp(previous - top)), skip(maths::exp(skipped - top)) {}
        INLINE double total() const { return stay + move + skip; }
        INLINE double log_total() const { return top + maths::log(total()); }
    };

    const CtcJob job;
    const i64 sample, steps, states, width;
    const i64* const emitted;
    double *const tops, *const log_sums, *const flows, *const table;

    INLINE i64 line_start(i64 step) const { return (step * job.batch + sample) * job.classes; }
    INLINE const T* logits(i64 step) const { return static_cast<const T*>(job.logits) + line_start(step); }
    INLINE T* gradient(i64 step) const { return static_cast<T*>(job.out) + line_start(step); }

    // The states' log-chances after `done` steps, behind two that are never reached. The loss keeps only two rows.
    INLINE double* row(i64 done) const { return table + (job.head ? done : done % 2) * width + 2; }

    // A path may skip the blank between two different symbols. The first two states compare their classes with the
    // lengths before them, which is harmless, since they would skip from nowhere.
    static INLINE Ways ways_into(i64 state, const double* before, const i64* emitted) {
        const double skipped = before[state - 2];
        return {before[state], before[state - 1], emitted[state] == emitted[state - 2] ? NEVER : skipped};
    }

    // A path ends on the last symbol, or on the blank after it.
    INLINE Ways ways_out() const { return {row(steps)[states - 1], row(steps)[states - 2], NEVER}; }

    INLINE void normalise() const {
        Team::each_line(steps, [&](i64 step) {
            const T* line = logits(step);
            T top = line[0];
            for (i64 at = 1; at < job.classes; at++) top = line[at] > top ? line[at] : top;
            tops[step] = top;
            const double total = Team::sum(job.classes, [=](i64 at) { return maths::exp(double(line[at]) - top); });
            log_sums[step] = maths::log(total);
        });
    }

    INLINE double forward() const {
        normalise();
        Team::each(states + 2, [&](i64 at) { row(0)[at - 2] = at == 2 ? 0 : NEVER; });
        Team::each(steps, [&](i64 step) { if (job.head || step == 0) row(step + 1)[-1] = row(step + 1)[-2] = NEVER; });
        for (i64 step = 0; step < steps; step++) {
            const double *before = row(step), top = tops[step], log_sum = log_sums[step];
            double* after = row(step + 1);
            const T* line = logits(step);
            const i64* emitted = this->emitted;
            Team::each(states, [=](i64 state) { after[state] = line[emitted[state]] - top - log_sum; });
            Team::each(states, [=](i64 state) {
                const double emission = after[state] < NEVER ? NEVER : after[state];
                after[state] = ways_into(state, before, emitted).log_total() + emission;
            });
        }
        return ways_out().log_total();
    }

    // Turns each row into the chances that a path is in each state then, given that it spells the label.
    INLINE void backward() const {
        double *stays = flows, *moves = stays + width, *skips = moves + width;
        const Ways last = ways_out();
        Team::each(2, [&](i64 at) { moves[states + at] = skips[states + at] = 0; });
        Team::each(states, [&](i64 state) {
            row(steps)[state] = (state == states - 1 ? last.stay : state == states - 2 ? last.move : 0) / last.total();
        });
        for (i64 step = steps - 1; step > 0; step--) {
            double *before = row(step), *after = row(step + 1);
            const i64* emitted = this->emitted;
            Team::each(states, [=](i64 state) {
                const Ways ways = ways_into(state, before, emitted);
                const double share = after[state] / ways.total();
                stays[state] = share * ways.stay, moves[state] = share * ways.move, skips[state] = share * ways.skip;
            });
            Team::each(states, [=](i64 state) { before[state] = stays[state] + moves[state + 1] + skips[state + 2]; });
        }
    }

    // Each class's probability, less the chances of the states that emit it.
    INLINE void write_gradient(double head) const {
        double* firsts = flows;  // the first state of the same class, which collects those chances before any rounding
        Team::each_line(states, [&](i64 state) {
            i64 first = 0;
            while (emitted[first] != emitted[state]) first++;
            firsts[state] = first;
        });
        Team::each_line(steps, [&](i64 step) {
            double* chances = row(step + 1);
            const T* line = logits(step);
            T* out = gradient(step);
            const double top = tops[step], log_sum = log_sums[step];
            const double total = Team::sum(states, [=](i64 state) { return chances[state]; });  // 1, or NaN
            const auto probability = [=](i64 at) { return total * maths::exp(line[at] - top - log_sum); };
            Team::alone(job.classes, [=](i64 at) { out[at] = head * probability(at); });
            for (i64 state = states - 1; state >= 0; state--) {
                const i64 first = firsts[state];
                if (first < state) chances[first] += chances[state];
                else out[emitted[state]] = head * (probability(emitted[state]) - chances[state]);
            }
        });
    }

    INLINE CtcSample(const CtcJob& job, i64 sample, const i64* index, double* scratch)
        : job(job), sample(sample), steps(index[0]), states(2 * index[1] + 1), width(states + 2), emitted(index + 2),
          tops(scratch), log_sums(tops + steps), flows(log_sums + steps), table(flows + 3 * width) {}

public:
    // `slot` picks the scratch space.
    INLINE CtcSample(const CtcJob& job, i64 sample, i64 slot)
        : CtcSample(job, sample, job.index + sample * (job.states + 2), job.scratch + slot * job.scratch_length) {}

    INLINE void loss() const {
        const double total = forward();
        const T loss = total < NEVER / 2 ? maths::INF<double> : 0 - total;
        Team::each(1, [&](i64) { static_cast<T*>(job.out)[sample] = loss; });
    }

    INLINE void grad() const {
        const double head = static_cast<const T*>(job.head)[sample];
        const bool flows_back = head != 0 && !(forward() < NEVER / 2);
        if (flows_back) backward(), write_gradient(head);
        const i64 written = flows_back ? steps : 0;
        for (i64 step = written; step < job.steps; step++) {
            T* out = gradient(step);
            Team::each(job.classes, [=](i64 at) { out[at] = 0; });
        }
    }
};
