// Stable ordering. Every dtype is first mapped to unsigned keys that compare as its values should.
#include <algorithm>

#include "common.hpp"
#include "index.hpp"
#include "jobs/sort.h"

namespace {

// Keys, and the positions that they came from.
template <class K> struct Items {
    K* keys;
    i64* places;
    INLINE Items operator+(i64 offset) const { return {keys + offset, places + offset}; }
};

template <class K> constexpr int FEW = 8 * LANES<K> < 32 ? 32 : 8 * LANES<K> > 96 ? 96 : 8 * LANES<K>;

// Orders at most FEW items without a branch on their values, by counting those that go before each.
template <class K> void order_few(Items<K> items, int count, i64* out, i64 wanted) {
    using S = std::make_signed_t<K>;
    constexpr int WIDTH = LANES<S>;
    S keys[FEW<K> + WIDTH], ranks[FEW<K> + WIDTH];
    Vector<S> lanes;
    for (int lane = 0; lane < WIDTH; lane++) lanes[lane] = lane;
    // Whole vectors are read: the scratch space has room past its end, and spare lanes are never used.
    for (int i = 0; i < count; i += WIDTH)
        store(keys + i, load((const S*)items.keys + i) ^ std::numeric_limits<S>::min());
    for (int i = 0; i < count; i += WIDTH) {
        const Vector<S> mine = load(keys + i);
        const int end = least(i + WIDTH, count);
        Vector<S> rank = Vector<S>{} + S(i);
#pragma GCC unroll 4
        for (int j = 0; j < i; j++) rank += keys[j] > mine;
        for (int j = i; j < end; j++) rank -= (mine > keys[j]) | ((mine == keys[j]) & (lanes > S(j - i)));
#pragma GCC unroll 4
        for (int j = end; j < count; j++) rank -= mine > keys[j];
        store(ranks + i, rank);
    }
    i64 ordered[FEW<K>];
    i64* target = wanted < count ? ordered : out;
    for (int i = 0; i < count; i++) target[ranks[i]] = items.places[i];
    if (wanted < count) std::copy_n(ordered, wanted, out);
}

// Writes the places of the first `wanted` items in order. Items are dealt into buckets by the leading bits
// in which they differ, which uses up at least four bits a level; neighbouring small buckets finish together.
template <class K> void order_items(Items<K> items, Items<K> spare, i64 count, i64* out, i64 wanted) {
    if (count <= FEW<K>) return order_few(items, int(count), out, wanted);
    K low = ~K(0), high = 0;
    for (i64 i = 0; i < count; i++) low = least(low, items.keys[i]), high = std::max(high, items.keys[i]);
    if (low == high) return void(std::copy_n(items.places, least(count, wanted), out));
    constexpr int MOST_BITS = 10;
    const int bits = std::clamp(62 - __builtin_clzll(count), 4, MOST_BITS);
    const int shift = std::max(64 - __builtin_clzll(high - low) - bits, 0), buckets = int((high - low) >> shift) + 1;
    i64 ends[(1 << MOST_BITS) + 1];
    std::fill_n(ends, buckets + 1, 0);
    for (i64 i = 0; i < count; i++) ends[((items.keys[i] - low) >> shift) + 1]++;
    for (int bucket = 1; bucket < buckets; bucket++) ends[bucket] += ends[bucket - 1];
    for (i64 i = 0; i < count; i++) {
        const K key = items.keys[i];
        const i64 at = ends[(key - low) >> shift]++;
        spare.keys[at] = key, spare.places[at] = items.places[i];
    }
    i64 begin = 0;
    for (int bucket = 0; bucket < buckets && begin < wanted; bucket++) {
        if (bucket + 1 < buckets && ends[bucket + 1] - begin <= FEW<K> / 2) continue;
        order_items(spare + begin, items + begin, ends[bucket] - begin, out + begin, wanted - begin);
        begin = ends[bucket];
    }
}

template <class T> struct Row {
    using K = Key<T>;
    const typename Stored<T>::type* values;
    i64 length;
    K flip;  // all ones for descending order, which leaves ties in their first order

    INLINE K operator[](i64 at) const { return key_of<T>(values[at]) ^ flip; }

    // A key that at least `k` elements do not exceed: the k-th of the minima of `groups` interleaved groups.
    K bound(i64 k, i64 groups, Items<K> minima, Items<K> spare, i64* scratch) const {
        K* keys = minima.keys;
        SIMD for (i64 j = 0; j < groups; j++) keys[j] = (*this)[j], minima.places[j] = j;
        for (i64 start = groups; start < length; start += groups) {
            const i64 count = least(groups, length - start);
            SIMD for (i64 j = 0; j < count; j++) keys[j] = least(keys[j], (*this)[start + j]);
        }
        K* kept = spare.keys + groups;
        std::copy_n(keys, groups, kept);
        order_items(minima, spare, groups, scratch, k);
        return kept[scratch[k - 1]];
    }

    i64 count_up_to(K high) const {
        i64 count = 0;
        for (i64 i = 0; i < length; i++) count += (*this)[i] <= high;
        return count;
    }

    // Copies the elements whose keys are in [low, high], stopping at `most`, and returns their number.
    i64 collect(K low, K high, Items<K> items, i64 most) const {
        constexpr int BLOCK = 16;
        i64 count = 0;
        i64 i = 0;
        for (; i + BLOCK <= length && count + BLOCK <= most; i += BLOCK) {
            K keys[BLOCK], hits = 0;
            _Pragma("omp simd reduction(|:hits)") for (int j = 0; j < BLOCK; j++) {
                keys[j] = (*this)[i + j];
                hits |= keys[j] - low <= high - low ? K(1) << j : 0;
            }
            for (; hits; hits &= hits - 1, count++) {
                const int j = __builtin_ctzll(hits);
                items.keys[count] = keys[j], items.places[count] = i + j;
            }
        }
        for (; i < length && count < most; i++) {
            const K key = (*this)[i];
            items.keys[count] = key, items.places[count] = i, count += key - low <= high - low;
        }
        return count;
    }

    // The last key of a part, for parts of about equal size. Every thread draws the same sample.
    K divider(i64 part, i64 parts) const {
        constexpr int SAMPLES = 1024;
        K sample[SAMPLES];
        for (int i = 0; i < SAMPLES; i++) sample[i] = (*this)[(i * 0x9E3779B97F4A7C15ull >> 8) % length];
        K* chosen = sample + (part + 1) * SAMPLES / parts;
        std::nth_element(sample, chosen, sample + SAMPLES);
        return *chosen;
    }
};

template <class T> Row<T> row_of(const OrderJob* job, i64 row) {
    return {(const typename Stored<T>::type*)job->values + row * job->length, job->length, Key<T>(-job->descending)};
}

template <class K> Items<K> scratch_of(const OrderJob* job, i64 which) {
    i64* start = job->scratch + 2 * which * job->capacity;
    return {(K*)start, start + job->capacity};
}

// Whole rows of at most N elements stay in registers: vector loads of freshly written keys would stall.
template <int N, class T> void order_tiny_rows(const OrderJob* job, i64 begin, i64 end) {
    for (i64 at = begin; at < end; at++) {
        const Row<T> row = row_of<T>(job, at);
        Key<T> keys[N];
        int ranks[N] = {};
        i64* out = job->out + at * job->k;
#pragma GCC unroll 8
        for (int i = 0; i < N; i++) {
            keys[i] = i < row.length ? row[i] : ~Key<T>(0);
#pragma GCC unroll 8
            for (int j = 0; j < i; j++) ranks[i] += keys[j] <= keys[i], ranks[j] += keys[j] > keys[i];
        }
#pragma GCC unroll 8
        for (int i = 0; i < N; i++)
            if (i < row.length) out[ranks[i]] = i;
    }
}

template <class T> void order_rows(const OrderJob* job, i64 begin, i64 end, int thread) {
    if (job->length <= 4 && job->k == job->length) return order_tiny_rows<4, T>(job, begin, end);
    using K = Key<T>;
    const Items<K> items = scratch_of<K>(job, 2 * thread), spare = scratch_of<K>(job, 2 * thread + 1);
    const i64 length = job->length, k = job->k;
    const i64 groups = (std::max(2 * k, least<i64>(length / 256, 256)) + 15) / 16 * 16;
    for (i64 at = begin; at < end; at++) {
        const Row<T> row = row_of<T>(job, at);
        i64 *out = job->out + at * k, count = length;
        if (3 * groups <= length) {
            count = row.collect(0, row.bound(k, groups, items, spare, out), items, length);
        } else {
            SIMD for (i64 i = 0; i < length; i++) items.keys[i] = row[i], items.places[i] = i;
        }
        order_items(items, spare, count, out, k);
    }
}

// One row, shared out by ranges of keys. The number of lesser keys tells each part where its output starts.
template <class T> void order_parts(const OrderJob* job, i64 begin, i64 end, int) {
    using K = Key<T>;
    const Row<T> row = row_of<T>(job, 0);
    const K before = begin ? row.divider(begin - 1, job->parts) : 0;
    const K high = end < job->parts ? row.divider(end - 1, job->parts) : ~K(0);
    const i64 start = begin ? row.count_up_to(before) : 0, stop = end < job->parts ? row.count_up_to(high) : row.length;
    if (start >= least(stop, job->k)) return;
    const i64 offset = start + begin * LANES<K>;  // the gaps keep order_few's spare lanes out of other parts
    const Items<K> items = scratch_of<K>(job, 0) + offset, spare = scratch_of<K>(job, 1) + offset;
    const i64 count = row.collect(begin ? before + 1 : 0, high, items, stop - start);
    order_items(items, spare, count, job->out + start, job->k - start);
}

// For each value, how many entries of an ascending table do not exceed it; 0 for NaN.
template <class T, bool LEFT> void search(i64* out, const T* table, i64 length, const T* values, i64 count) {
    constexpr i64 BATCH = 64;  // searches that advance together, so that none waits for its own last step
    for (; count > 0; count -= BATCH, out += BATCH, values += BATCH) {
        const i64 size = least(BATCH, count);
        std::fill_n(out, size, 0);
        for (i64 left = length; left > 0; left /= 2) {
            const i64 probe = (left - 1) / 2, step = left - left / 2;
            for (i64 i = 0; i < size; i++) {
                const T entry = table[out[i] + probe];
                out[i] += step & -i64(LEFT ? entry < values[i] : entry <= values[i]);
            }
        }
    }
}

}  // namespace

PROVIDE(order_rows, Everything, order_rows<T>);
PROVIDE(order_parts, Everything, order_parts<T>);
PROVIDE_AS(SearchLoop, search, Numbers, (search<T, false>));
PROVIDE_AS(SearchLoop, search_left, Numbers, (search<T, true>));
