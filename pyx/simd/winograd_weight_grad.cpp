// The gradient of the weight of a 3x3 convolution with stride 1, by Winograd's method.
//
// The tiles of the image and of the result's gradient, the head, are each taken to their values at 36 points. At each
// point, the sum over the tiles is a matrix product of (channels, tiles) and (tiles, filters). Each part of that sum
// is held to the bound of winograd_error.hpp, and so the whole is.
#include "winograd_error.hpp"
#include "winograd_plan.hpp"

namespace {

using namespace winograd;

// The unproven results among the taps of one channel in L filters.
struct Unproven {
    V need;
    uint16_t lanes[9];  // a bit for each filter
    bool any;
};

// A box that has been summed. It has at most WEIGHT_GRAD_TILES tiles, and so at most that many images.
// Bit n of a channel's or a filter's entry is set if it is not blank in image n.
struct Summed {
    static_assert(WEIGHT_GRAD_TILES <= 32);
    Box box;
    uint32_t live_channels[CHUNK], live_filters[CHUNK];
};

template <class> struct WeightGradient : Plan {
    explicit WeightGradient(ConvJob& job) : Plan(job, WEIGHT_GRAD) {}

    struct Scratch : Buffers {
        V *heads, *peaks;  // of the last box: the head's absolute values, and the peak of each tile of the image
        Unproven* unproven;
        Summed* boxes;
        int32_t* inner_columns;  // for pixels in rows, all ones except in the last column
    };

    // One more matrix follows the points, to multiply the tiles' energies.
    template <class Space> Scratch carve(Space& space) const {
        return {Plan::carve(space, POINTS + 1, CHUNK / L), space.template take<V>(CHUNK / L * 16 * tiles),
                space.template take<V>(tile_pitch * tiles), space.template take<Unproven>(depth * CHUNK / L),
                space.template take<Summed>(MOST_BOXES), space.template take<int32_t>(16 * tiles + L)};
    }

    const float* head_plane(i64 image, i64 filter) const {
        return static_cast<const float*>(job.second) + (image * writes + filter) * target[0] * target[1];
    }

    // The points and energies of a box's tiles, from some channels of the image or of the head. The `last` box also
    // leaves what `add_peaks` reads.
    template <class Step>
    NOINLINE void read_tiles(Points to, Range channels, Summed& summed, bool last, const Scratch& scratch) const {
        constexpr bool IMAGE = Step::IN == 6;
        const Box& box = summed.box;
        uint32_t* live = IMAGE ? summed.live_channels : summed.live_filters;
        const Patch patch = IMAGE ? source_patch(box, scratch) : target_patch(box, scratch);
        const i64 area = IMAGE ? source[0] * source[1] : target[0] * target[1];
        const TileOrder order(box, target);
        std::memset(scratch.patch, 0, patch.size * sizeof(V));
        for (i64 n = 0; n < box.slices.count; n++)
            for (i64 c = 0; c < channels.count; c += L) {
                const i64 image = box.slices.first + n, channel = channels.first + c;
                patch.fill(scratch.patch, IMAGE ? source_plane(image, channel) : head_plane(image, channel), area,
                           least(L, channels.count - c));
                if (last && IMAGE) keep_peaks(patch, box, n, c, scratch);
                if (last && !IMAGE) keep_heads(patch, n, c, scratch);
                V total = {};
                for (i64 i = 0; i < box.rows.count; i++)
                    for (i64 j = 0; j < box.cols.count; j++) {
                        const Grid pixels = patch.tile(scratch.patch, i, j), points = to.at(order(n, i, j), c / L);
                        total += points.data[POINTS * to.apart] = scaled_energy<Step::IN>(pixels);
                        transform<Step>(points, pixels);
                    }
                store(live + c, load(live + c) | Vector<uint32_t>(total != 0) & 1u << n);
            }
    }

    // What one unit of the weight's gradient sums, and how far its search for large products has come.
    struct Share {
        Range channels, filters;
        i64 boxes, tiles = 0;
        i64 budget = 0;                 // the vectors that direct sums may still read
        uint8_t lucky_box[CHUNK] = {};  // for each filter, the one that settled its last result
    };

    // Each tile's peak among the pixels that no other tile has, and that meet the head in this box through all nine
    // taps. Its place is that of the head's element which it meets through the last tap.
    void keep_peaks(const Patch& patch, const Box& box, i64 n, i64 c, const Scratch& scratch) const {
        const i64 rows = 4 * box.rows.count, cols = 4 * box.cols.count;
        V* to = scratch.peaks + c / L * tiles + n * box.rows.count * box.cols.count;
        for (i64 top = 0; top < rows; top += 4)
            for (i64 left = 0; left < cols; left += 4) {
                Mask peak = {};
                for (i64 i = top; i < least(top + 4, rows - 2); i++)
                    for (i64 j = left; j < least(left + 4, cols - 2); j++)
                        peak = larger(peak, Peak::of(scratch.patch[(i + 2) * patch.width + j + 2],
                                                     (n * rows + i) * cols + j));
                *to++ = V(peak);
            }
    }

    void keep_heads(const Patch& patch, i64 n, i64 k, const Scratch& scratch) const {
        V* to = scratch.heads + k / L * 16 * tiles + n * patch.size;
        for (i64 at = 0; at < patch.size; at++) to[at] = absolute(scratch.patch[at]);
    }

    // Adds the products of channel c's peaks in the share's last box with the filters from k on, until they are enough.
    INLINE bool add_peaks(Margins<3>& margins, i64 c, i64 k, const Box& box, const Scratch& scratch) const {
        const Peak* peaks = reinterpret_cast<const Peak*>(scratch.peaks + c / L * tiles) + c % L;
        for (i64 first = 0, count = box.area(); first < count; first += 8) {
            for (i64 tile = first; tile < least(first + 8, count); tile++) {
                const Peak peak = peaks[tile * L];
                const Grid heads = {scratch.heads + k / L * 16 * tiles + peak.place(), 4 * box.cols.count, 1};
                UNROLL for (int i = 0; i < 3; i++) UNROLL for (int j = 0; j < 3; j++)
                    margins.of[i][j] += peak.size() * heads(2 - i, 2 - j);
            }
            if (margins.settled()) return true;
        }
        return false;
    }

    bool joins_rows() const { return cuts[2] == 1 && source[1] == target[1]; }

    // Sums one weight's gradient directly, but leaves `result` as it is once the absolute products reach its `need`.
    NOINLINE void settle_tap(float& result, float need, i64 c, i64 k, int row, int col, Share& share,
                             const Scratch& scratch) const {
        const i64 down = row - pad[0], across = col - pad[1];  // from a result to the pixel that it reads
        const i64 pixel_step = reads * source[0] * source[1], head_step = writes * target[0] * target[1];
        V total = {}, size = {};
        for (i64 turn = 0, at = share.lucky_box[k]; turn < share.boxes; turn++, at++) {
            if (at == share.boxes) at = 0;
            uint32_t live = scratch.boxes[at].live_channels[c] & scratch.boxes[at].live_filters[k];
            if (!live) continue;
            const Box& box = scratch.boxes[at].box;
            const i64 top = most(4 * box.rows.first, -down), left = most(4 * box.cols.first, -across);
            const i64 bottom = least(4 * (box.rows.first + box.rows.count), least(target[0], source[0] - down));
            const i64 right = least(4 * (box.cols.first + box.cols.count), least(target[1], source[1] - across));
            if (top >= bottom || left >= right) continue;
            const float* pixels = source_plane(box.slices.first, share.channels.first + c);
            const float* heads = head_plane(box.slices.first, share.filters.first + k) + top * target[1] + left;
            pixels += (top + down) * source[1] + left + across;
            // Whole rows of equal lengths make one run, in which an outer tap must skip one column.
            const i64 runs = joins_rows() ? 1 : bottom - top, length = (bottom - top - runs) * target[1] + right - left;
            const bool skips = joins_rows() && across;
            V sum = {};
            for (; live; live &= live - 1, share.budget -= runs * ceil_div(length, L)) {
                const i64 n = __builtin_ctz(live);
                const float *pixel = pixels + n * pixel_step, *head = heads + n * head_step;
                for (i64 run = 0; run < runs; run++, pixel += source[1], head += target[1])
                    lines::along<float>(length, [&](i64 j, auto part) LAMBDA {
                        V products = part.get(pixel + j) * part.get(head + j);
                        if (skips) products = V(Mask(products) & load(scratch.inner_columns + j));
                        sum += products, size += absolute(products);
                    });
            }
            total += sum;
            if (lines::across_lanes<float>(size, lines::plus) >= need) {
                share.lucky_box[k] = at;
                return;
            }
        }
        result = lines::across_lanes<float>(total, lines::plus);
    }

    // Writes the gradient of a share's weights, and notes which are unproven. Returns whether any is.
    NOINLINE bool write_filters(float* out, const Share& share, const Scratch& scratch) const {
        const Rounding rounding = Rounding::of_tiles(share.tiles);
        bool any = false;
        for (i64 k = 0; k < share.filters.count; k += L) {
            for (i64 c = 0; c < share.channels.count; c++) {
                const Grid taps = {scratch.patch + 9 * c, 3, 1}, sums = scratch.filters.at(c, k / L);
                const V norm = root(sums.data[POINTS * scratch.filters.apart]) * (1 / ENERGY_SCALE);
                const V need = rounding.need<ToFilter>(sums, norm);
                transform<ToFilter>(taps, sums);
                Margins<3> margins(taps, need);
                Unproven& unproven = scratch.unproven[(c * CHUNK + k) / L];
                unproven.any = !add_peaks(margins, c, k, scratch.boxes[share.boxes - 1].box, scratch);
                if (!unproven.any) continue;
                if (!all_finite(need)) return fall_back(), false;
                any = true, unproven.need = need;
                UNROLL for (int tap = 0; tap < 9; tap++)
                    unproven.lanes[tap] = lanes_of(margins.of[tap / 3][tap % 3] < 0);
            }
            out_of_lanes(scratch.patch, Even{1}, out + k * reads * 9, reads * 9, least(L, share.filters.count - k),
                         share.channels.count * 9, L * reads * 9);
        }
        return any;
    }

    // Settles them a channel at a time, so that its pixels stay in the cache.
    void settle(float* out, Share& share, const Scratch& scratch) const {
        // With about a sixteenth of the results summed here, the direct method is the faster.
        share.budget = 9 * share.channels.count * share.filters.count * most(share.tiles, 32) / L;
        if (joins_rows()) {
            std::memset(scratch.inner_columns, -1, (16 * tiles + L) * sizeof(int32_t));
            for (i64 at = target[1] - 1; at < 16 * tiles; at += target[1]) scratch.inner_columns[at] = 0;
        }
        for (i64 c = 0; c < share.channels.count; c++)
            for (i64 k = 0; k < share.filters.count; k += L) {
                const Unproven& unproven = scratch.unproven[(c * CHUNK + k) / L];
                if (!unproven.any) continue;
                const unsigned real = (1u << least(L, share.filters.count - k)) - 1;
                if (share.budget < 0) return fall_back();
                for (int tap = 0; tap < 9; tap++)
                    for (unsigned rest = unproven.lanes[tap] & real; rest; rest &= rest - 1) {
                        const int lane = __builtin_ctz(rest), row = tap / 3, col = tap % 3;
                        const float need = unproven.need[lane] * Margins<3>::share(row, col);
                        float& result = out[((k + lane) * reads + c) * 9 + tap];
                        settle_tap(result, need, c, k + lane, row, col, share, scratch);
                    }
            }
    }

    // One part of the sum over the boxes, for a block of channels and a chunk of filters.
    void run(i64 unit, bool, const Scratch& scratch) const {
        const i64 k = unit % chunks * CHUNK, c = unit / chunks % blocks * depth, part = unit / chunks / blocks;
        const Range mine = piece(boxes, parts, part);
        Share share = {{c, least(depth, reads - c)}, {k, least(CHUNK, writes - k)}, mine.count};
        for (i64 at = 0; at < mine.count; at++) {
            Summed& summed = scratch.boxes[at] = {box_at(mine.first + at)};
            const Box& box = summed.box;
            const bool last = at == mine.count - 1;
            read_tiles<OfImage>(scratch.image, share.channels, summed, last, scratch);
            read_tiles<OfHead>(scratch.sums, share.filters, summed, last, scratch);
            const TileOrder order(box, target);
            for (i64 point = 0; point <= POINTS; point++) {
                const Range some = order.needing(point);
                multiply({scratch.image.matrix(point, some.first * tile_pitch * L),
                          scratch.sums.matrix(point, some.first * CHUNK), scratch.filters.matrix(point), 1, CHUNK,
                          share.channels.count, round_up(share.filters.count, L), some.count, at > 0},
                         Even{tile_pitch * L}, Even{CHUNK}, PANEL<float>);
            }
            share.tiles += box.area();
        }
        float* out = static_cast<float*>(job.schedule.out) + ((part * writes + k) * reads + c) * 9;
        if (write_filters(out, share, scratch)) settle(out, share, scratch);
    }
};

}  // namespace

PROVIDE_AS(PlanLoop, plan_winograd_weight_grad, Singles, plan_pass<WeightGradient<T>>);
PROVIDE(winograd_weight_grad, Singles, run_pass<WeightGradient<T>>);
