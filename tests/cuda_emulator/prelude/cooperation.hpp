// Barriers, warp operations and atomics. Each `line` is the caller's, for the driver's messages.
#pragma once
#include "interface.hpp"

namespace cuda_emulator {

template <class T> T shuffle(unsigned mask, T value, int source, int width, int line) {
    if (width < 1 || width > 32 || (width & (width - 1))) trap("a shuffle's width is not a power of two to 32", line);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = meet_warp(WarpOperation::SHUFFLE, mask, bits, source, line);
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The lane that a shuffle reads. As on a GPU, only five bits of the operand count.
inline int lane_at(int index, int width) { return (lane & -width) | (index & (width - 1)); }
inline int lane_below(unsigned step, int width) {
    int source = lane - int(step & 31);
    return source < (lane & -width) ? lane : source;
}
inline int lane_unless_past(int source, int width) { return source > (lane | (width - 1)) ? lane : source; }
inline int lane_above(unsigned step, int width) { return lane_unless_past(lane + (step & 31), width); }
inline int lane_flipped(int bits, int width) { return lane_unless_past(lane ^ (bits & 31), width); }

// Only one thread runs at a time, so every update is atomic.
template <class T> T replace(T* address, T value) {
    T old = *address;
    *address = value;
    return old;
}

}  // namespace cuda_emulator

inline void __syncthreads(int line = __builtin_LINE()) { cuda_emulator::meet_block(line, false); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) { return cuda_emulator::meet_block(line, vote); }
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) { return __syncthreads_count(vote, line) > 0; }
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) { return __syncthreads_count(!vote, line) == 0; }

inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) {
    cuda_emulator::meet_warp(cuda_emulator::WarpOperation::SYNC, mask, 0, 0, line);
}
inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    return cuda_emulator::meet_warp(cuda_emulator::WarpOperation::BALLOT, mask, vote != 0, 0, line);
}
inline int __any_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    return __ballot_sync(mask, vote, line) != 0;
}
inline int __all_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    return __ballot_sync(mask, !vote, line) == 0;
}

inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }

#define SHUFFLE(T, name, Operand, source) \
    inline T name(unsigned mask, T value, Operand operand, int width = 32, int line = __builtin_LINE()) { \
        return cuda_emulator::shuffle(mask, value, cuda_emulator::source(operand, width), width, line); \
    }
#define SHUFFLES(T) \
    SHUFFLE(T, __shfl_sync, int, lane_at) \
    SHUFFLE(T, __shfl_up_sync, unsigned, lane_below) \
    SHUFFLE(T, __shfl_down_sync, unsigned, lane_above) \
    SHUFFLE(T, __shfl_xor_sync, int, lane_flipped)
SHUFFLES(int)
SHUFFLES(unsigned)
SHUFFLES(long)
SHUFFLES(unsigned long)
SHUFFLES(long long)
SHUFFLES(unsigned long long)
SHUFFLES(float)
SHUFFLES(double)
SHUFFLES(__half)
SHUFFLES(__half2)
#undef SHUFFLES
#undef SHUFFLE

// These take more types than CUDA's do; the real compiler refuses the rest.
#define ATOMIC(name, result) \
    template <class T> T name(T* address, std::common_type_t<T> value) { \
        T old = *address; \
        return cuda_emulator::replace<T>(address, result); \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicExch, value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef ATOMIC
template <class T> T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return cuda_emulator::replace<T>(address, *address == expected ? value : *address);
}
