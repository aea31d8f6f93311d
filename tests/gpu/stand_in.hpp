// What the emulator offers the libraries that stand in for NVIDIA's; see cuda_emulator/driver/copies.cpp.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <vector>

extern "C" int cuda_emulator_enqueue(void* stream, const std::function<void()>& work);
extern "C" void* cuda_emulator_open(const void* address, size_t size);

// Only within queued work. The context fails unless one allocation holds all the elements.
template <class T> T* opened(const void* address, size_t count) {
    return static_cast<T*>(cuda_emulator_open(address, count * sizeof(T)));
}

inline void announce(const char* line) { std::puts(line), std::fflush(stdout); }

// For numbers that are finite.
struct Bfloat {
    uint16_t bits;

    explicit Bfloat(float value) {
        uint32_t word;
        std::memcpy(&word, &value, 4);
        bits = (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }
    operator float() const {
        const uint32_t word = uint32_t(bits) << 16;
        float value;
        return std::memcpy(&value, &word, 4), value;
    }
};
