// Pinned host memory, which queued copies use in place and kernels may touch.
#include <sys/mman.h>

#include "driver.hpp"

namespace cuda_emulator {

struct Pinned {
    size_t size;
    unsigned flags;
};
static auto& pinned = lasting<std::map<Address, Pinned, std::greater<>>>();

bool is_pinned(Address address, size_t size) {
    auto found = pinned.lower_bound(address);
    return found != pinned.end() && address + size <= found->first + found->second.size;
}

static void require_pinned(void* host) {
    if (!is_pinned(Address(host), 1)) refuse(CUDA_ERROR_INVALID_VALUE, "%p is not pinned memory", host);
}

}  // namespace cuda_emulator

CUresult cuMemHostAlloc(void** host, size_t size, unsigned flags) {
    return api([&] {
        current_context();
        *host = nullptr;
        if (!size) return;
        void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) throw Error{CUDA_ERROR_OUT_OF_MEMORY};
        pinned[Address(pages)] = {size, flags};
        *host = memset(pages, 0xff, size);
    });
}

CUresult cuMemAllocHost(void** host, size_t size) { return cuMemHostAlloc(host, size, 0); }

CUresult cuMemFreeHost(void* host) {
    return api([&] {
        if (!host) return;
        auto found = pinned.find(Address(host));
        if (found == pinned.end()) refuse(CUDA_ERROR_INVALID_VALUE, "%p is not the start of pinned memory", host);
        finish_everything();  // as CUDA does
        munmap(host, found->second.size);
        pinned.erase(found);
    });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
    return api([&] { require_pinned(host), *address = Address(host); });
}

CUresult cuMemHostGetFlags(unsigned* flags, void* host) {
    return api([&] { require_pinned(host), *flags = pinned.lower_bound(Address(host))->second.flags; });
}
