// Means over the channels of one map times shifts of another. A pair with a pixel outside the maps does not count.
#include "jobs/correlation.h"
#include "lines.hpp"

namespace {

constexpr int TOGETHER = 4;  // channels that share a pass over a row of results

// Along an axis, results from `begin` to `end` have both pixels inside, `first` and `second` past their own place.
struct Overlap {
    i64 first, second, begin, end;

    template <class T>
    INLINE Overlap(const CorrelationJob<T>& job, i64 shift, i64 length, i64 results)
        : first(job.origin), second(job.origin + (shift - job.shifts / 2) * job.stride),
          begin(most<i64>(0, -least(first, second))), end(most(begin, least(results, length - most(first, second)))) {}
    INLINE bool has(i64 at) const { return at >= begin && at < end; }
};

template <class T> INLINE T* result_row(const CorrelationJob<T>& job, i64 image, i64 down, i64 right, i64 row) {
    return job.products + (((image * job.shifts + down) * job.shifts + right) * job.rows + row) * job.columns;
}

template <class T, int Count> INLINE void add_products(T* sums, const T* a, const T* b, i64 length, i64 plane) {
    lines::along<T>(length, [&](i64 at, auto part) LAMBDA {
        Vector<T> total{};
        UNROLL for (int k = 0; k < Count; k++) total += part.get(a + k * plane + at) * part.get(b + k * plane + at);
        store(sums + at, load(sums + at) + total);
    });
}

// A unit is a row of results for one shift down. Stretches of it are summed for a few shifts to the right at a time.
template <class T> void correlate(const CorrelationJob<T>* given, i64 begin, i64 end, int) {
    constexpr i64 STRETCH = 128, SHIFTS = 24;
    const CorrelationJob<T> job = *given;
    const i64 plane = job.height * job.width;
    for (i64 unit = begin; unit < end; unit++) {
        const i64 down = unit % job.shifts, row = unit / job.shifts % job.rows, image = unit / job.shifts / job.rows;
        for (i64 right = 0; right < job.shifts; right++)
            std::memset(result_row(job, image, down, right, row), 0, job.columns * sizeof(T));
        const Overlap y(job, down, job.height, job.rows);
        if (!y.has(row)) continue;
        const T* a = job.first + image * job.channels * plane + (row + y.first) * job.width;
        const T* b = job.second + image * job.channels * plane + (row + y.second) * job.width;
        for (i64 done = 0; done < job.columns; done += STRETCH)
            for (i64 left = 0; left < job.shifts; left += SHIFTS) {
                alignas(VECTOR_BYTES) T sums[SHIFTS][STRETCH];
                const i64 shifts = least(SHIFTS, job.shifts - left);
                const auto each_shift = [&](auto visit) LAMBDA {
                    for (i64 k = 0; k < shifts; k++) {
                        const Overlap x(job, left + k, job.width, job.columns);
                        const i64 start = x.begin + done, length = least(STRETCH, x.end - start);
                        if (length > 0) visit(k, x, start, length);
                    }
                };
                std::memset(sums, 0, shifts * sizeof sums[0]);
                for (i64 channel = 0, count; channel < job.channels; channel += count) {
                    count = job.channels - channel < TOGETHER ? 1 : TOGETHER;
                    each_shift([&](i64 k, const Overlap& x, i64 start, i64 length) LAMBDA {
                        const T* ours = a + channel * plane + start + x.first;
                        const T* theirs = b + channel * plane + start + x.second;
                        if (count == 1) add_products<T, 1>(sums[k], ours, theirs, length, plane);
                        else add_products<T, TOGETHER>(sums[k], ours, theirs, length, plane);
                    });
                }
                each_shift([&](i64 k, const Overlap&, i64 start, i64 length) LAMBDA {
                    T* out = result_row(job, image, down, left + k, row) + start;
                    SIMD for (i64 at = 0; at < length; at++) out[at] = sums[k][at] / job.channels;
                });
            }
    }
}

// Adds a row of the gradient times rows of the other map. A zero gradient stays zero, even beside a NaN.
template <class T, int Count> INLINE void add_terms(T* out, const T* head, const T* other, i64 length, i64 plane) {
    lines::along<T>(length, [&](i64 at, auto part) LAMBDA {
        const Vector<T> factor = part.get(head + at);
        Vector<T> totals[Count];
        UNROLL for (int k = 0; k < Count; k++) {
            const Vector<T> pixels = factor == 0 ? Vector<T>{} : part.get(other + k * plane + at);
            totals[k] = part.get(out + k * plane + at) + factor * pixels;
        }
        UNROLL for (int k = 0; k < Count; k++) part.put(out + k * plane + at, totals[k]);
    });
}

// Writes the gradient of the first map, or of the `Second`, in its place. A unit is a row of an image, in all channels.
template <class T, bool Second> void correlate_back(const CorrelationJob<T>* given, i64 begin, i64 end, int) {
    const CorrelationJob<T> job = *given;
    const i64 plane = job.height * job.width;
    for (i64 unit = begin; unit < end; unit++)
        for (i64 channel = 0, count; channel < job.channels; channel += count) {
            count = job.channels - channel < TOGETHER ? 1 : TOGETHER;
            const i64 image = unit / job.height, line = unit % job.height;
            const i64 start = (image * job.channels + channel) * plane;
            T* out = (Second ? job.second : job.first) + start + line * job.width;
            for (i64 k = 0; k < count; k++) std::memset(out + k * plane, 0, job.width * sizeof(T));
            for (i64 down = 0; down < job.shifts; down++) {
                const Overlap y(job, down, job.height, job.rows);
                const i64 row = line - (Second ? y.second : y.first);
                if (!y.has(row)) continue;
                const T* other = (Second ? job.first : job.second) + start;
                other += (row + (Second ? y.first : y.second)) * job.width;
                for (i64 right = 0; right < job.shifts; right++) {
                    const Overlap x(job, right, job.width, job.columns);
                    T* to = out + x.begin + (Second ? x.second : x.first);
                    const T* from = other + x.begin + (Second ? x.first : x.second);
                    const T* head = result_row(job, image, down, right, row) + x.begin;
                    if (count == 1) add_terms<T, 1>(to, head, from, x.end - x.begin, plane);
                    else add_terms<T, TOGETHER>(to, head, from, x.end - x.begin, plane);
                }
            }
            for (i64 k = 0; k < count; k++)
                SIMD for (i64 at = 0; at < job.width; at++) out[k * plane + at] /= job.channels;
        }
}

}  // namespace

PROVIDE(correlate, Floats, correlate<T>);
PROVIDE(correlate_first_grad, Floats, correlate_back<T, false>);
PROVIDE(correlate_second_grad, Floats, correlate_back<T, true>);
