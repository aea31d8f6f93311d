// Loops that follow an int64 index whose entries are known to be in range.
#include "maths.hpp"

namespace {

template <class T> INLINE void copy_row(T* to, const T* from, i64 width) {
    if (width * sizeof(T) >= 256) return void(std::memcpy(to, from, width * sizeof(T)));
    for (i64 j = 0; j < width; j++) to[j] = from[j];
}

// Rows have `width` elements in use and lie `stride` apart. The index picks rows of `source`.
template <class T> void gather(T* target, const T* source, const i64* index, i64 count, i64 width, i64 stride) {
    if (stride == 1)
        for (i64 i = 0; i < count; i++) target[i] = source[index[i]];
    else
        for (i64 i = 0; i < count; i++) copy_row(target + i * stride, source + index[i] * stride, width);
}

// Here the index picks rows of `target`, and only those in [first, last) are this thread's.
template <bool Add, class T>
void scatter(T* target, const T* source, const i64* index, i64 count, i64 width, i64 first, i64 last) {
    for (i64 i = 0; i < count; i++) {
        if (index[i] < first || index[i] >= last) continue;
        T* to = target + index[i] * width;
        const T* from = source + i * width;
        if constexpr (!Add) copy_row(to, from, width);
        else if (width == 1) *to += *from;
        else SIMD for (i64 j = 0; j < width; j++) to[j] += from[j];
    }
}

enum Mode { CLIP, WRAP, RAISE, FROM_END };  // as in _cpu/index.pyx

// Truncates and bounds indices. Returns how many were done before one had to be refused.
template <class T> i64 resolve(i64* out, const T* given, i64 count, i64 length, int mode) {
    for (i64 i = 0; i < count; i++) {
        const T value = given[i];
        i64 at;
        if constexpr (std::is_integral_v<T>) {
            at = value;
        } else {
            if (value != value || (mode == WRAP && !(std::abs(value) < T(0x1p62)))) return i;
            at = maths::clamp<T>(value, -0x1p62, 0x1p62);
        }
        if (at < 0 || at >= length) {
            if (length == 0 || mode == RAISE || (mode == FROM_END && (at >= length || at < -length))) return i;
            at = mode == CLIP ? (at < 0 ? 0 : length - 1) : (at % length + length) % length;
        }
        out[i] = at;
    }
    return count;
}

}  // namespace

PROVIDE(gather, Everything, gather<T>);
PROVIDE(put, Everything, scatter<false, T>);
PROVIDE(scatter_add, Numbers, scatter<true, T>);
PROVIDE(as_index, Numbers, resolve<T>);
