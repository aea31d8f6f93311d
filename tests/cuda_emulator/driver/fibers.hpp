// Stacks for a kernel's threads, and the switch between them. x86-64 only.
#pragma once
#include <sys/mman.h>

#include "driver.hpp"

// Saves the running fiber in *from and continues `to`. A fiber is its stack pointer.
extern "C" __attribute__((visibility("hidden"))) void switch_fiber(void** from, void* to);
asm(R"(
    .pushsection .text
    .p2align 4
    .type switch_fiber, @function
switch_fiber:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace cuda_emulator {

// Enough stacks for a block, with guard pages below each.
class Stacks {
    static constexpr size_t SIZE = 576 << 10, GUARD = 452 << 10;  // a GPU thread has at most 512 KB
    char* base = reserve(MAX_THREADS * (GUARD + SIZE));
    int usable = 0;

public:
    void prepare(int count) {
        for (; usable < count; usable++)
            if (mprotect(base + usable * (GUARD + SIZE) + GUARD, SIZE, PROT_READ | PROT_WRITE))
                refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot map a stack for a kernel's thread");
    }
    bool holds(Address address) const { return address - Address(base) < MAX_THREADS * (GUARD + SIZE); }

    // A fiber that will begin in `start`, which must not return.
    void* new_fiber(int stack, void (*start)()) const {
        size_t stagger = stack % 16 * 256;  // so that the tops do not share cache sets
        auto top = reinterpret_cast<void**>(base + (stack + 1) * (GUARD + SIZE) - stagger);
        top[-1] = nullptr;
        top[-2] = reinterpret_cast<void*>(start);
        return top - 8;  // under the six registers that the switch pops
    }
};

}  // namespace cuda_emulator
