// Initialisation, primary contexts and each thread's stack of them.
#include <pthread.h>

#include <atomic>

#include "driver.hpp"

namespace cuda_emulator {

enum class Phase { FRESH, READY, FORKED };
static std::atomic<Phase> phase;
static std::mutex driver_lock;
static Context contexts[DEVICES];
static int visible_devices;

// A plain array, because Python may pop a context after a thread's C++ objects are destroyed.
constexpr int MAX_DEPTH = 256;
static thread_local Context* context_stack[MAX_DEPTH];
static thread_local int depth;

static CUresult locked(const std::function<void()>& body) {
    std::lock_guard<std::mutex> hold(driver_lock);
    CUresult code = CUDA_SUCCESS;
    try {
        body();
    } catch (const Error& error) {
        report(error);
        code = error.code;
    } catch (const std::bad_alloc&) {
        code = CUDA_ERROR_OUT_OF_MEMORY;
    }
    close_memory();
    return code;
}

CUresult api(const std::function<void()>& body) {
    return phase == Phase::READY ? locked(body) : CUDA_ERROR_NOT_INITIALIZED;
}

// As in CUDA, the list ends at the first entry that names no device.
static void find_devices() {
    const char* list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list) list = "0,1";
    visible_devices = 0;
    for (char* end;; list = end + 1) {
        long board = strtol(list, &end, 10);
        if (end == list || board < 0 || board >= DEVICES) break;
        for (int device = 0; device < visible_devices; device++)
            if (contexts[device].board == board)
                refuse(CUDA_ERROR_INVALID_DEVICE, "CUDA_VISIBLE_DEVICES names device %ld twice", board);
        contexts[visible_devices] = {visible_devices, int(board), 0, CUDA_SUCCESS};
        visible_devices++;
        if (*end != ',') break;
    }
    if (!visible_devices) throw Error{CUDA_ERROR_NO_DEVICE};
}

Context& context_of(CUdevice device) {
    if (device < 0 || device >= visible_devices) throw Error{CUDA_ERROR_INVALID_DEVICE};
    return contexts[device];
}

Context& context_of(CUcontext handle) {
    for (Context& context : contexts)
        if (handle == CUcontext(&context)) return context;
    throw Error{CUDA_ERROR_INVALID_CONTEXT};
}

static Context& top_context() {
    if (!depth) throw Error{CUDA_ERROR_INVALID_CONTEXT};
    return *context_stack[depth - 1];
}

Context& current_context() {
    Context& context = top_context();
    if (!context.users) throw Error{CUDA_ERROR_CONTEXT_IS_DESTROYED};
    context.check();
    return context;
}

static void push_context(Context& context) {
    if (depth == MAX_DEPTH) refuse(CUDA_ERROR_OUT_OF_MEMORY, "a thread has %d contexts pushed", MAX_DEPTH);
    context_stack[depth++] = &context;
}

static void release_context(Context& context) {
    if (!context.users) throw Error{CUDA_ERROR_INVALID_CONTEXT};
    if (--context.users) return;
    free_streams(context);
    free_modules(context);
    free_memory(context);
    context.fault = CUDA_SUCCESS;
}

}  // namespace cuda_emulator

CUresult cuInit(unsigned flags) {
    if (phase == Phase::FORKED) return CUDA_ERROR_NOT_INITIALIZED;
    return locked([&] {
        if (flags) throw Error{CUDA_ERROR_INVALID_VALUE};
        if (phase == Phase::READY) return;
        find_devices();
        start_memory();
        start_protection();
        install_fault_handler();
        pthread_atfork(nullptr, nullptr, [] { phase = Phase::FORKED; });
        phase = Phase::READY;
    });
}

CUresult cuDriverGetVersion(int* version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
    return api([&] { *count = visible_devices; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
    return api([&] {
        Context& context = context_of(device);
        context.users++;
        *handle = CUcontext(&context);
    });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return api([&] { release_context(context_of(device)); });
}

// PyCUDA's destructor lets go of a primary context this way, and counts on the pop.
CUresult cuCtxDetach(CUcontext handle) {
    return api([&] {
        if (&context_of(handle) != &top_context()) throw Error{CUDA_ERROR_INVALID_CONTEXT};
        release_context(top_context());
        depth--;
    });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
    return api([&] { *flags = 0, *active = context_of(device).users > 0; });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
    return api([&] { push_context(context_of(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
    return api([&] {
        Context& context = top_context();
        depth--;
        if (handle) *handle = CUcontext(&context);
    });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
    return api([&] {
        Context* context = handle ? &context_of(handle) : nullptr;
        if (depth) depth--;
        if (context) push_context(*context);
    });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
    return api([&] { *handle = depth ? CUcontext(&top_context()) : nullptr; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
    return api([&] { *device = top_context().device; });
}

CUresult cuCtxSynchronize() {
    return api([&] {
        Context& context = current_context();
        finish(context);
        context.check();
    });
}
