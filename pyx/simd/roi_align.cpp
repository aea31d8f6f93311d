// Means of bilinear samples in the bins of regions. The samples of a bin merge into weights for its rows and columns.
// A unit moves a group of an image's channels into the lanes of vectors, and then serves all regions of that image.
#include <algorithm>

#include "jobs/roi_align.h"
#include "lanes.hpp"

namespace {

// Keeps a product from being fused into a sum. Its rounding decides how many samples a bin has.
template <class T> INLINE T rounded(T value) {
    const volatile T stored = value;
    return stored;
}

template <class T> struct Taps {
    i64& count;
    i64* pixels;
    T* weights;

    INLINE Taps(const BinAxis& axis, i64 region, i64 bin)
        : count(axis.counts[region * axis.bins + bin]), pixels(axis.pixels + (region * axis.bins + bin) * axis.room),
          weights(static_cast<T*>(axis.weights) + (region * axis.bins + bin) * axis.room) {}

    // Samples come in increasing order, so a pixel is new or one of the last two.
    INLINE void add(i64 pixel, T weight) const {
        if (!count || pixels[count - 1] < pixel) pixels[count] = pixel, weights[count++] = weight;
        else weights[count - 1 - (pixels[count - 1] != pixel)] += weight;
    }
    INLINE void drop_zeros() const {
        i64 kept = 0;
        for (i64 at = 0; at < count; at++)
            if (weights[at] != 0) pixels[kept] = pixels[at], weights[kept++] = weights[at];
        count = kept;
    }
};

// Lists the taps along the side that lies between columns `near` and `near + 2` of `rois`.
template <class T> void list_taps(const RoiAlignJob<T>& job, const BinAxis& axis, i64 region, int near) {
    const T* roi = job.rois + 5 * region;
    const T scale = job.scale, shift = job.aligned ? 0.5 : 0, last = axis.length - 1;
    const T start = rounded(roi[near] * scale) - shift, given = rounded(roi[near + 2] * scale) - shift - start;
    const bool is_widened = !job.aligned && given < 1;
    const T size = (is_widened ? 1 : given) / axis.bins, count = job.ratio > 0 ? job.ratio : std::ceil(size);
    for (i64 bin = 0; bin < axis.bins; bin++) {
        const Taps<T> taps(axis, region, bin);
        const T origin = start + rounded(bin * size);
        // Without a ratio, samples are over half a pixel apart. Only those near the image are visited.
        const T first = job.ratio > 0 ? 0 : most<T>(0, std::floor((-1 - origin) * count / most<T>(size, 1) - T(1.5)));
        const T near_image = least<T>(count - first, 2 * axis.length + 8);
        const i64 visits = job.ratio > 0 ? job.ratio : near_image > 0 ? i64(near_image) : 0;
        taps.count = 0;
        for (i64 visit = 0; visit < visits; visit++) {
            const T number = first + (size < 0 ? visits - 1 - visit : visit) + T(0.5);
            const T at = origin + number * size / count;
            if (!(at >= -1 && at <= axis.length)) continue;
            const T inside = maths::clamp<T>(at, 0, last), share = inside - std::floor(inside);
            const i64 low = least<i64>(inside, axis.length - 1), high = least(low + 1, axis.length - 1);
            T before = 1 - share, after = share;
            if (job.slope_for == near || job.slope_for == near + 2) {
                const T along = is_widened ? 0 : (bin + number / count) / axis.bins;
                after = at < 0 || low == high ? 0 : scale * (job.slope_for == near ? 1 - along : along);
                before = -after;
            }
            taps.add(low, before / count), taps.add(high, after / count);
        }
        taps.drop_zeros();
    }
}

// A unit is a region.
template <class T> void roi_taps(const RoiAlignJob<T>* job, i64 begin, i64 end, int) {
    for (i64 region = begin; region < end; region++) {
        const T image = job->rois[5 * region];
        job->owners[region] = image > -1 && image < double(job->images) ? i64(image) : -1;
        list_taps(*job, job->down, region, 2), list_taps(*job, job->across, region, 1);
    }
}

// One image's group of channels, in `Width` vectors for each pixel and each bin.
template <class T, int Width> class Unit {
    struct Places {
        INLINE i64 operator[](i64 at) const { return at * Width; }
    };

    const RoiAlignJob<T> job;
    const i64 image, first, channels, width, plane_size, bin_count;
    Vector<T>*const pixels, *const bins;
    i64 top, bottom = 0;  // the rows that the image's regions read

    INLINE T* planes() const { return job.planes + (image * job.channels + first) * plane_size; }
    INLINE T* bins_of(i64 region) const { return job.bins + (region * job.channels + first) * bin_count; }

    // Vectors past the last channel repeat it.
    INLINE void pack(Vector<T>* vectors, const T* runs, i64 apart, i64 length) const {
        for (i64 at = 0; at < Width; at++) {
            const i64 channel = least(at * LANES<T>, channels - 1);
            into_lanes<T>(vectors + at, Places{}, runs + channel * apart, apart, channels - channel, length, 0);
        }
    }
    INLINE void unpack(const Vector<T>* vectors, T* runs, i64 apart, i64 length) const {
        for (i64 channel = 0; channel < channels; channel += LANES<T>, vectors++)
            out_of_lanes<T>(vectors, Places{}, runs + channel * apart, apart, channels - channel, length, 0);
    }

    template <class Visit> INLINE void each_bin(i64 region, Visit visit) const {
        for (i64 row = 0; row < job.down.bins; row++)
            for (i64 column = 0; column < job.across.bins; column++)
                visit(bins + (row * job.across.bins + column) * Width, Taps<T>(job.down, region, row),
                      Taps<T>(job.across, region, column));
    }

public:
    INLINE Unit(const RoiAlignJob<T>& job, i64 image, i64 first, int thread)
        : job(job), image(image), first(first), channels(least(job.group, job.channels - first)),
          width(job.across.length), plane_size(job.down.length * width), bin_count(job.down.bins * job.across.bins),
          pixels(reinterpret_cast<Vector<T>*>(job.scratch + thread * job.scratch_length)),
          bins(pixels + plane_size * Width), top(job.down.length) {
        for (i64 region = 0; region < job.regions; region++)
            for (i64 row = 0; job.owners[region] == image && row < job.down.bins; row++)
                if (const Taps<T> taps(job.down, region, row); taps.count)
                    top = least(top, taps.pixels[0]), bottom = most(bottom, taps.pixels[taps.count - 1] + 1);
        top = least(top, bottom);
    }

    NOINLINE void pool() const {
        pack(pixels + top * width * Width, planes() + top * width, plane_size, (bottom - top) * width);
        for (i64 region = 0; region < job.regions; region++) {
            const i64 owner = job.owners[region];
            if (owner < 0 && image == 0) std::fill_n(bins_of(region), channels * bin_count, 0);
            if (owner != image) continue;
            each_bin(region, [&](Vector<T>* bin, const Taps<T>& down, const Taps<T>& across) LAMBDA {
                Vector<T> total[Width] = {};
                for (i64 y = 0; y < down.count; y++) {
                    const Vector<T>* row = pixels + down.pixels[y] * width * Width;
                    Vector<T> strip[Width] = {};
                    for (i64 x = 0; x < across.count; x++)
                        UNROLL for (int k = 0; k < Width; k++)
                            strip[k] += across.weights[x] * row[across.pixels[x] * Width + k];
                    UNROLL for (int k = 0; k < Width; k++) total[k] += down.weights[y] * strip[k];
                }
                UNROLL for (int k = 0; k < Width; k++) bin[k] = total[k];
            });
            unpack(bins, bins_of(region), bin_count, bin_count);
        }
    }

    // The transpose of `pool`.
    NOINLINE void spread() const {
        std::memset(pixels + top * width * Width, 0, (bottom - top) * width * Width * sizeof(Vector<T>));
        for (i64 region = 0; region < job.regions; region++) {
            if (job.owners[region] != image) continue;
            pack(bins, bins_of(region), bin_count, bin_count);
            each_bin(region, [&](const Vector<T>* bin, const Taps<T>& down, const Taps<T>& across) LAMBDA {
                for (i64 y = 0, rows = down.count, columns = across.count; y < rows; y++) {
                    Vector<T>*row = pixels + down.pixels[y] * width * Width, strip[Width];
                    UNROLL for (int k = 0; k < Width; k++) strip[k] = down.weights[y] * bin[k];
                    for (i64 x = 0; x < columns; x++) {
                        Vector<T>* pixel = row + across.pixels[x] * Width;
                        const T weight = across.weights[x];
                        UNROLL for (int k = 0; k < Width; k++) pixel[k] += weight * strip[k];
                    }
                }
            });
        }
        for (T* plane = planes(); plane < planes() + channels * plane_size; plane += plane_size)
            std::fill(plane, plane + top * width, 0), std::fill(plane + bottom * width, plane + plane_size, 0);
        unpack(pixels + top * width * Width, planes() + top * width, plane_size, (bottom - top) * width);
    }
};

// Groups come first in the units' order, so that threads share evenly even if one image has all the regions.
template <class T, bool Transposed> void roi_bins(const RoiAlignJob<T>* job, i64 begin, i64 end, int thread) {
    const auto run = [](const auto& unit) { Transposed ? unit.spread() : unit.pool(); };
    for (i64 unit = begin; unit < end; unit++) {
        const i64 image = unit % job->images, first = unit / job->images * job->group;
        if (job->group == LANES<T>) run(Unit<T, 1>(*job, image, first, thread));
        else run(Unit<T, WIDE>(*job, image, first, thread));
    }
}

template <class T> i64 lanes() { return LANES<T>; }

}  // namespace

PROVIDE(roi_taps, Floats, roi_taps<T>);
PROVIDE(roi_align, Floats, roi_bins<T, false>);
PROVIDE(roi_spread, Floats, roi_bins<T, true>);
PROVIDE_AS(LanesLoop, roi_lanes, Floats, lanes<T>);
