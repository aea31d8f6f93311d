// Copies and fills. Each makes the host wait only where CUDA promises to.
#include <algorithm>

#include "driver.hpp"

namespace cuda_emulator {

// Looked up again when the work runs, since another device's queue can outlast the allocation.
static char* opened(Address address, size_t size) {
    Allocation& allocation = allocation_holding(address, size);
    check_margins(allocation, "(an earlier one)");
    return reinterpret_cast<char*>(address);
}

static int device_holding(Address address, size_t size) { return allocation_holding(address, size).context->device; }

static void require_host(const void* host) {
    if (!host || device_of(Address(host)) >= 0) refuse(CUDA_ERROR_INVALID_VALUE, "%p is not host memory", host);
}

static void wait_for(CUstream handle) {
    finish(stream_of(handle));
    current_context();
}

static void upload(Address to, const void* from, size_t size, CUstream handle, bool is_async) {
    auto stream = stream_of(handle);
    if (!size) return;
    int device = device_holding(to, size);
    require_host(from);
    auto write = [=](const void* bytes) { admit(device), memcpy(opened(to, size), bytes, size); };
    if (is_pinned(Address(from), size)) {
        enqueue(stream, [=] { write(from); });
        if (!is_async) wait_for(handle);
    } else {
        // Even the synchronous call returns once pageable memory is staged, before the device has it.
        if (!is_async) wait_for(handle);
        std::string staged(static_cast<const char*>(from), size);
        enqueue(stream, [write, staged = std::move(staged)] { write(staged.data()); }, size);
    }
}

static void download(void* to, Address from, size_t size, CUstream handle, bool is_async) {
    auto stream = stream_of(handle);
    if (!size) return;
    int device = device_holding(from, size);
    require_host(to);
    enqueue(stream, [=] { admit(device), memcpy(to, opened(from, size), size); });
    if (!is_async || !is_pinned(Address(to), size)) wait_for(handle);
}

static void copy(Address to, Address from, size_t size, CUstream handle) {
    auto stream = stream_of(handle);
    if (!size) return;
    int target = device_holding(to, size), source = device_holding(from, size);
    if (to != from && to < from + size && from < to + size)
        refuse(CUDA_ERROR_INVALID_VALUE, "a copy of %zu bytes from %#llx to %#llx overlaps itself", size, from, to);
    enqueue(stream, [=] { admit(target, source), memmove(opened(to, size), opened(from, size), size); });
}

template <class T> static CUresult fill(Address to, T value, size_t count, CUstream handle) {
    return api([&] {
        auto stream = stream_of(handle);
        if (!count) return;
        if (to % sizeof(T) || count > SIZE_MAX / sizeof(T))
            refuse(CUDA_ERROR_INVALID_VALUE, "cannot set %zu values of %zu bytes at %#llx", count, sizeof(T), to);
        size_t size = count * sizeof(T);
        int device = current_context().device;
        if (device_holding(to, size) != device)
            refuse(CUDA_ERROR_INVALID_VALUE, "cannot set %#llx: %s", to, describe_address(to, device).c_str());
        enqueue(stream, [=] { admit(device), std::fill_n(reinterpret_cast<T*>(opened(to, size)), count, value); });
    });
}

static void copy_any(Address to, Address from, size_t size, CUstream handle, bool is_async) {
    if (device_of(from) < 0) upload(to, reinterpret_cast<void*>(from), size, handle, is_async);
    else if (device_of(to) < 0) download(reinterpret_cast<void*>(to), from, size, handle, is_async);
    else copy(to, from, size, handle);
}

}  // namespace cuda_emulator

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
    return api([&] { upload(to, from, size, nullptr, false); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
    return api([&] { upload(to, from, size, stream, true); });
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
    return api([&] { download(to, from, size, nullptr, false); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
    return api([&] { download(to, from, size, stream, true); });
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) { return cuMemcpyDtoDAsync(to, from, size, 0); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return api([&] { copy(to, from, size, stream); });
}
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return api([&] { copy_any(to, from, size, nullptr, false); });
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return api([&] { copy_any(to, from, size, stream, true); });
}

// The addresses say where the memory is: PyCUDA passes the current context for both ends, whichever it is given.
// Without a stream, the copy is ordered against all the work of both devices.
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t size) {
    return api([&] {
        context_of(target), context_of(source);
        finish_everything();
        copy(to, from, size, nullptr);
        wait_for(nullptr);
    });
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t size,
                           CUstream stream) {
    return api([&] { context_of(target), context_of(source), copy(to, from, size, stream); });
}

CUresult cuMemsetD8(CUdeviceptr to, uint8_t value, size_t count) { return fill(to, value, count, nullptr); }
CUresult cuMemsetD16(CUdeviceptr to, uint16_t value, size_t count) { return fill(to, value, count, nullptr); }
CUresult cuMemsetD32(CUdeviceptr to, uint32_t value, size_t count) { return fill(to, value, count, nullptr); }
CUresult cuMemsetD8Async(CUdeviceptr to, uint8_t value, size_t count, CUstream stream) {
    return fill(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, uint16_t value, size_t count, CUstream stream) {
    return fill(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, uint32_t value, size_t count, CUstream stream) {
    return fill(to, value, count, stream);
}

// For the libraries that stand in for cuBLAS and cuDNN: `work` runs on the host in a stream's order, and reaches the
// device's memory through `cuda_emulator_open`.
EXPORT CUresult cuda_emulator_enqueue(CUstream stream, const std::function<void()>& work) {
    return api([&] { enqueue(stream_of(stream), [work, device = current_context().device] { admit(device), work(); }); });
}

EXPORT void* cuda_emulator_open(Address address, size_t size) { return opened(address, size); }
