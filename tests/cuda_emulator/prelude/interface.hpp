// What a compiled module and the driver know of each other.
#pragma once
#include <cstddef>
#include <cstdint>
#include <vector_types.h>

namespace cuda_emulator {

struct Parameter {
    unsigned offset, size;
    bool is_pointer;
};

// A module exports `cuda_emulator_kernels`, an array of these that ends with a null name.
struct Kernel {
    const char* name;
    void (*function)();
    void (*call)(void (*function)(), const char* arguments);
    const Parameter* parameters;
    unsigned parameter_count;
};

enum class WarpOperation { SYNC, BALLOT, SHUFFLE };

#pragma GCC visibility push(default)
extern uint3 thread_index asm("cuda_emulator_thread_index"), block_index asm("cuda_emulator_block_index");
extern dim3 block_size asm("cuda_emulator_block_size"), grid_size asm("cuda_emulator_grid_size");
extern char* shared_memory;
extern int lane;

// Waits for the block, and counts the votes.
int meet_block(int line, bool vote);
// Waits for the lanes of `mask`. A shuffle gives the value of lane `source`, a ballot one bit for each lane.
uint64_t meet_warp(WarpOperation operation, unsigned mask, uint64_t value, int source, int line);
[[noreturn]] void trap(const char* reason, int line);
#pragma GCC visibility pop

}  // namespace cuda_emulator
