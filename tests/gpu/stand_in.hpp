// What the emulator offers the libraries that stand in for NVIDIA's; see cuda_emulator/driver/copies.cpp.
#pragma once
#include <cstdint>
#include <cstdio>
#include <functional>
#include <vector>

extern "C" int cuda_emulator_enqueue(void* stream, const std::function<void()>& work);
extern "C" void* cuda_emulator_open(const void* address, size_t size);

// Only within queued work. The context fails unless one allocation holds all the elements.
template <class T> T* opened(const void* address, size_t count) {
    return static_cast<T*>(cuda_emulator_open(address, count * sizeof(T)));
}

inline void announce(const char* line) { std::puts(line), std::fflush(stdout); }
