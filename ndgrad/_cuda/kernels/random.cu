// Random draws. Each element takes the same words of the stream as it does on the CPU.
#include "draws.cuh"

using namespace samplers;
using Real = std::conditional_t<std::is_same_v<W, float>, float, double>;

// Calls fill(first, words, values) to turn each block of the stream into as many elements.
template <class Word, class Fill> INLINE void fill_blocks(i64 size, S* out, Stream stream, Fill fill) {
    constexpr int N = PACKED<Word>, PACKS = N * sizeof(S) > 16 ? 2 : 1;
    EACH_THREAD(block, (size + N - 1) / N) {
        Pack<u64, 2> halves;
        philox(stream, block, halves.at[0], halves.at[1]);
        const i64 first = block * N;
        S values[N];
        fill(first, maths::reinterpret<Pack<Word, N>>(halves).at, values);
        if (first + N > size) {
            UNROLL for (int k = 0; k < N; k++)
                if (first + k < size) out[first + k] = values[k];
            continue;
        }
        Pack<S, N / PACKS> packs[PACKS];
        std::memcpy(packs, values, sizeof values);
        UNROLL for (int k = 0; k < PACKS; k++) store(out + first + k * (N / PACKS), packs[k]);
    }
}

template <class Word, class Make> INLINE void fill_each(i64 size, S* out, Stream stream, Make make) {
    fill_blocks<Word>(size, out, stream, [&](i64 first, const Word* words, S* values) {
        UNROLL for (int k = 0; k < PACKED<Word>; k++) values[k] = narrow(make(first + k, words[k]));
    });
}

KERNEL(uniform)(i64 size, S* out, Draws draws, double centre, double radius, double low, double high) {
    const Stream stream = draws.stream();
    fill_each<Word<Real>>(size, out, stream, [&](i64, Word<Real> word) {
        return between<Real>(word, centre, radius, low, high);
    });
}

KERNEL(normal)(i64 size, S* out, Draws draws, double mean, double deviation) {
    const Stream stream = draws.stream();
    fill_blocks<Word<Real>>(size, out, stream, [&](i64, const Word<Real>* words, S* values) {
        Real pair[2];
        UNROLL for (int k = 0; k < PACKED<Real>; k++) {
            if (k % 2 == 0) normal_pair<Real>(words[k], words[k + 1], pair[0], pair[1]);
            values[k] = narrow(Real(mean) + Real(deviation) * pair[k % 2]);
        }
    });
}

KERNEL(exponential)(i64 size, S* out, Draws draws, double scale) {
    const Stream stream = draws.stream();
    fill_each<Word<Real>>(size, out, stream, [&](i64, Word<Real> word) {
        return Real(scale) * exponential<Real>(word);
    });
}

KERNEL(integers)(i64 size, S* out, Draws draws, u64 low, u64 last) {
    const Stream stream = draws.stream();
    fill_each<u64>(size, out, stream, [&](i64 at, u64 word) {
        return i64(low + integer(word, last - low, {stream, u64(at)}));
    });
}

KERNEL(dropout)(i64 size, S* out, Draws draws, const S* x, double p) {
    const Stream stream = draws.stream();
    const Dropout<Real> dropped(p);
    fill_each<u32>(size, out, stream, [&](i64 at, u32 word) { return dropped(widen(x[least(at, size - 1)]), word); });
}

// Here and for Poisson draws, each parameter serves `repeats` elements in a row.
KERNEL(gamma)(i64 size, double* out, Draws draws, const double* shapes, Divider repeats) {
    const Stream stream = draws.stream();
    EACH_THREAD(at, size) {
        i64 parameter = at;
        split(repeats, parameter);
        u64 words[4];
        philox(stream, 2 * at, words[0], words[1]), philox(stream, 2 * at + 1, words[2], words[3]);
        const double value = gamma_attempt(shapes[parameter], words[0], words[1], words[2], words[3]);
        out[at] = value < 0 ? samplers::gamma(shapes[parameter], {stream, u64(at)}) : value;
    }
}

KERNEL(poisson)(i64 size, double* out, Draws draws, const double* rates, Divider repeats) {
    const Stream stream = draws.stream();
    EACH_THREAD(at, size) {
        i64 parameter = at;
        split(repeats, parameter);
        out[at] = poisson(rates[parameter], {stream, u64(at)});
    }
}

// A refused element becomes 1 or a bound, on which no sampler would go on for ever.
KERNEL(bounded)(i64 size, Check check, S* out, const S* x, double low, double high) {
    EACH_THREAD(at, size) {
        const double value = widen(out[at] = x[at]);
        if (value >= low && value <= high) continue;
        check.refuse(at, x[at]);
        out[at] = narrow(maths::clamp(1.0, low, high));
    }
}
