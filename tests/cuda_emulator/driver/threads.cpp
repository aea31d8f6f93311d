// Runs a grid, block after block. Of the threads that can run, the first (in reverse, the last) runs until it ends
// or must wait, so that each gets as far ahead of the others as CUDA allows. One that ends hands its stack on.
#include "fibers.hpp"

namespace cuda_emulator {

uint3 thread_index, block_index;
dim3 block_size, grid_size;
char* shared_memory;
int lane;

namespace {

struct Thread {
    void* fiber;  // null until it first waits
    uint3 index;
    int line;  // where it waits
    WarpOperation operation;
    unsigned mask;
    int source;
    uint64_t value, result;
};

// A bit for each lane.
struct Warp { unsigned live, ready, waiting; };

constexpr size_t SHARED_AREA = round_up(MAX_SHARED, PAGE), SHARED_GUARD = 1 << 20;

Launch now;
const char* now_arguments;
Stacks* stacks;
char* shared_end;
void* host_fiber;

uint64_t blocks_begun;
Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / WARP];
unsigned ready_warps;
int thread_count, live_count, running;
int free_stacks[MAX_THREADS], free_count, stacks_used;
struct { int waiting, line, votes, result; } barrier;

int first_of(unsigned bits) { return now.reverse ? 31 - __builtin_clz(bits) : __builtin_ctz(bits); }

void wake(int warp, unsigned lanes) {
    warps[warp].ready |= lanes;
    if (lanes) ready_warps |= 1u << warp;
}

bool begin_block() {
    uint64_t layer = uint64_t(now.grid.x) * now.grid.y, count = layer * now.grid.z;
    if (blocks_begun == count) return false;
    uint64_t block = now.reverse ? count - 1 - blocks_begun : blocks_begun;
    blocks_begun++;
    block_index = {unsigned(block % now.grid.x), unsigned(block % layer / now.grid.x), unsigned(block / layer)};
    memset(shared_memory, 0xff, shared_end - shared_memory);
    live_count = thread_count;
    for (int first = 0; first < thread_count; first += WARP) {
        unsigned lanes = thread_count - first >= WARP ? ~0u : (1u << (thread_count - first)) - 1;
        warps[first / WARP] = {lanes, 0, 0};
        wake(first / WARP, lanes);
    }
    return true;
}

// A barrier alone cannot be stuck, so some warp is waiting.
[[noreturn]] void report_deadlock() {
    int warp = 0;
    while (!warps[warp].waiting) warp++;
    const Thread& stuck = threads[warp * WARP + first_of(warps[warp].waiting)];
    thread_index = stuck.index;
    unsigned needed = stuck.operation == WarpOperation::SHUFFLE ? stuck.mask : stuck.mask & warps[warp].live;
    unsigned absent = needed & ~warps[warp].waiting;
    if (!absent)
        fault(CUDA_ERROR_LAUNCH_FAILED, "deadlock: the lanes of mask %#x at line %d disagree on the mask or operation",
              stuck.mask, stuck.line);
    int missing = first_of(absent);
    fault(CUDA_ERROR_LAUNCH_FAILED, "deadlock: mask %#x at line %d names lane %d, which %s", stuck.mask, stuck.line,
          missing, warps[warp].live >> missing & 1 ? "waits at __syncthreads" : "has ended or does not exist");
}

// Makes the next thread the running one. Null when the grid is done.
inline Thread* choose_thread() {
    if (!ready_warps) {
        if (live_count) report_deadlock();
        if (!begin_block()) return nullptr;
    }
    int warp = first_of(ready_warps);
    lane = first_of(warps[warp].ready);
    if (!(warps[warp].ready &= ~(1u << lane))) ready_warps &= ~(1u << warp);
    running = warp * WARP + lane;
    thread_index = threads[running].index;
    return &threads[running];
}

// As on a GPU, threads that have ended are not waited for.
void open_barrier_if_full() {
    if (barrier.waiting < live_count) return;
    barrier = {0, 0, 0, barrier.votes};
    for (int warp = 0; warp * WARP < thread_count; warp++) wake(warp, warps[warp].live);
}

// Completes the operation that `member` waits in, if all of its lanes have come. A shuffle needs even ended ones.
void complete_if_full(int warp, const Thread& member) {
    Thread* lanes = threads + warp * WARP;
    unsigned needed = member.operation == WarpOperation::SHUFFLE ? member.mask : member.mask & warps[warp].live;
    if (needed & ~warps[warp].waiting) return;
    unsigned ballot = 0;
    for (unsigned rest = needed; rest; rest &= rest - 1) {
        int index = __builtin_ctz(rest);
        if (lanes[index].mask != member.mask || lanes[index].operation != member.operation) return;
        ballot |= unsigned(lanes[index].value & 1) << index;
    }
    for (unsigned rest = needed; rest; rest &= rest - 1) {
        Thread& thread = lanes[__builtin_ctz(rest)];
        if (member.operation != WarpOperation::SHUFFLE) thread.result = ballot;
        else thread.result = needed >> thread.source & 1 ? lanes[thread.source].value : ~uint64_t(0);  // undefined: NaN
    }
    warps[warp].waiting &= ~needed;
    wake(warp, needed);
}

inline void end_thread() {
    int warp = running / WARP;
    threads[running].fiber = nullptr;
    warps[warp].live &= ~(1u << lane);
    live_count--;
    if (barrier.waiting) open_barrier_if_full();
    for (unsigned rest = warps[warp].waiting; rest; rest &= (rest - 1) & warps[warp].waiting)
        complete_if_full(warp, threads[warp * WARP + __builtin_ctz(rest)]);
}

int newest_stack;

void run_fiber() {
    int stack = newest_stack;
    Thread* next;
    do {
        now.kernel->call(now.kernel->function, now_arguments);
        end_thread();
        next = choose_thread();
    } while (next && !next->fiber);
    free_stacks[free_count++] = stack;
    void* abandoned;
    switch_fiber(&abandoned, next ? next->fiber : host_fiber);
}

void* new_fiber() {
    newest_stack = free_count ? free_stacks[--free_count] : stacks_used++;
    return stacks->new_fiber(newest_stack, run_fiber);
}

inline void suspend(Thread& thread) {
    Thread* next = choose_thread();
    if (next != &thread) switch_fiber(&thread.fiber, next->fiber ? next->fiber : new_fiber());
}

}  // namespace

int meet_block(int line, bool vote) {
    if (barrier.waiting && line != barrier.line)
        fault(CUDA_ERROR_LAUNCH_FAILED, "deadlock: __syncthreads at line %d, while other threads wait at line %d", line,
              barrier.line);
    barrier.line = line;
    barrier.waiting++;
    barrier.votes += vote;
    open_barrier_if_full();
    suspend(threads[running]);
    return barrier.result;
}

uint64_t meet_warp(WarpOperation operation, unsigned mask, uint64_t value, int source, int line) {
    if (!(mask >> lane & 1))
        fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "mask %#x at line %d leaves out the calling lane, %d", mask, line, lane);
    Thread& thread = threads[running];
    thread.operation = operation, thread.mask = mask, thread.value = value, thread.source = source, thread.line = line;
    warps[running / WARP].waiting |= 1u << lane;
    complete_if_full(running / WARP, thread);
    suspend(thread);
    return thread.result;
}

void run_threads(const Launch& launch, const char* arguments) {
    if (!stacks) {
        char* area = reserve(SHARED_AREA + 2 * SHARED_GUARD) + SHARED_GUARD;
        if (mprotect(area, SHARED_AREA, PROT_READ | PROT_WRITE))
            refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot map shared memory");
        shared_end = area + SHARED_AREA;
        stacks = new Stacks;
    }
    now = launch, now_arguments = arguments;
    grid_size = launch.grid, block_size = launch.block;
    shared_memory = shared_end - round_up(launch.shared, ALIGNMENT);
    thread_count = 0;
    for (unsigned z = 0; z < block_size.z; z++)
        for (unsigned y = 0; y < block_size.y; y++)
            for (unsigned x = 0; x < block_size.x; x++) {
                Thread& thread = threads[thread_count++];
                thread.fiber = nullptr, thread.index = {x, y, z};
            }
    stacks->prepare(thread_count);
    blocks_begun = ready_warps = live_count = free_count = stacks_used = 0;
    barrier = {};
    choose_thread();
    switch_fiber(&host_fiber, new_fiber());
}

std::string describe_thread_memory(Address address) {
    if (stacks->holds(address)) return "outside the thread's stack";
    if (address - Address(shared_end - SHARED_AREA - SHARED_GUARD) >= SHARED_AREA + 2 * SHARED_GUARD) return "";
    long long offset = address - Address(shared_memory);
    return text("offset %lld, outside %zu bytes of dynamic shared memory", offset, now.shared);
}

}  // namespace cuda_emulator
