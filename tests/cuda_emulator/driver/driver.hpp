// What the parts of the stand-in libcuda.so.1 share. One lock guards all of their state.
#pragma once
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "../prelude/interface.hpp"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define PRINTF(position) __attribute__((format(printf, position, position + 1)))

namespace cuda_emulator {

using Address = CUdeviceptr;

constexpr int DEVICES = 2;
constexpr size_t PAGE = 4096;
constexpr size_t ALIGNMENT = 16;  // a GPU gives 256, but that much padding would hide overruns
constexpr int WARP = 32, MAX_THREADS = 1024, MAX_REGISTERS = 65536;
constexpr dim3 MAX_BLOCK(1024, 1024, 64), MAX_GRID(2147483647, 65535, 65535);
constexpr size_t DEFAULT_SHARED = 48 << 10, MAX_SHARED = 227 << 10;

constexpr size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// State is never destroyed, because other threads may still call in while the process exits.
template <class T> T& lasting() { return *new T(); }

// errors.cpp

// Ends an API call with `code`. The message, if any, goes to stderr.
struct Error {
    CUresult code;
    std::string message = "";
};
PRINTF(1) std::string text(const char* format, ...);
[[noreturn]] PRINTF(2) void refuse(CUresult code, const char* format, ...);
void report(const Error& error);

// contexts.cpp

// A device's primary context.
struct Context {
    int device;  // the ordinal among the visible devices
    int board;   // the number that CUDA_VISIBLE_DEVICES knows it by
    int users;
    CUresult fault;  // sticky

    void check() const {
        if (fault) throw Error{fault};
    }
};
Context& context_of(CUdevice device);
Context& context_of(CUcontext handle);
Context& current_context();  // throws a sticky fault
// Runs the body of an API call, under the lock.
CUresult api(const std::function<void()>& body);

// The objects behind one kind of handle. Handles are never reused, so a stale one is refused.
template <class T> struct Handles {
    const char* kind;
    std::map<uintptr_t, std::shared_ptr<T>> live = {};
    uintptr_t last = uintptr_t(1) << 40;  // a real one is an address, which a cast to 32 bits would ruin

    template <class Handle> void add(Handle* handle, std::shared_ptr<T> object) {
        live[++last] = std::move(object);
        *handle = reinterpret_cast<Handle>(last);
    }
    const std::shared_ptr<T>& any(void* handle) {
        auto found = live.find(uintptr_t(handle));
        if (found == live.end()) refuse(CUDA_ERROR_INVALID_HANDLE, "%p is not a live %s", handle, kind);
        return found->second;
    }
    const std::shared_ptr<T>& current(void* handle) {
        Context& context = current_context();
        auto& object = any(handle);
        if (object->context != &context)
            refuse(CUDA_ERROR_INVALID_HANDLE, "a %s of device %d is used in the context of device %d", kind,
                   object->context->device, context.device);
        return object;
    }
    void remove(void* handle) {
        any(handle);
        live.erase(uintptr_t(handle));
    }
    void remove_all(Context& context) {
        for (auto at = live.begin(); at != live.end();) at = at->second->context == &context ? live.erase(at) : ++at;
    }
};

// memory.cpp

struct Allocation {
    Context* context;
    Address start;
    size_t size;
    bool is_open = false;
    Allocation* next_open = nullptr;

    Address pages() const { return start / PAGE * PAGE; }
    Address pages_end() const { return round_up(start + size, PAGE); }
};
void start_memory();
size_t memory_capacity();
char* reserve(size_t size);  // inaccessible address space
int device_of(Address address);  // -1 for the host's
Allocation* allocation_near(Address address);  // counting its guard pages
Allocation& allocation_holding(Address address, size_t size);
std::string describe_address(Address address, int device);
void check_margins(Allocation& allocation, const char* suspect);
void free_memory(Context& context);

// protection.cpp

void start_protection();
bool map_pages(Allocation& allocation);  // and open them
void unmap_pages(Allocation& allocation);
// Lets this thread use the memory of these devices, and of no other, until the API call ends.
void admit(int device, int other_device = -1);
bool open_pages(Allocation& allocation);  // whether it was closed and is now open
void close_memory();

// pinned.cpp

bool is_pinned(Address address, size_t size);

// graphs.cpp

struct Graph {
    Context* context;
    std::vector<std::function<void()>> work = {};
    bool is_valid = true;
};

// streams.cpp

struct Stream;
std::shared_ptr<Stream> stream_of(CUstream handle);
std::shared_ptr<Graph>& capture_of(CUstream handle);
// `bytes` is the host memory that the work holds on to.
void enqueue(const std::shared_ptr<Stream>& stream, std::function<void()> work, size_t bytes = 0);
void finish(const std::shared_ptr<Stream>& stream);
void finish(Context& context);
void finish_everything();
void free_streams(Context& context);

// modules.cpp

struct Function {
    Context* context;
    const Kernel* kernel;
    int registers, max_threads;
    size_t static_shared, max_dynamic_shared;
};
const Function& function_of(CUfunction handle);
void free_modules(Context& context);

// threads.cpp

struct Launch {
    const Kernel* kernel;
    int device;
    dim3 grid, block;
    size_t shared;
    bool reverse;
};
void run_threads(const Launch& launch, const char* arguments);
std::string describe_thread_memory(Address address);  // empty unless it is near a stack or dynamic shared memory

// faults.cpp

void install_fault_handler();
void run_guarded(const Launch& launch, const char* arguments);  // throws the kernel's fault
[[noreturn]] PRINTF(2) void fault(CUresult code, const char* format, ...);  // ends the running kernel
Address host_trap();  // stands in for a host address, and faults if it is used

}  // namespace cuda_emulator

using namespace cuda_emulator;
