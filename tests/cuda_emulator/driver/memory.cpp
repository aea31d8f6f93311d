// Device memory. Each device has an arena whose addresses are never reused. An allocation in it is laid out as
//     guard pages | margin, the bytes asked for, margin up to ALIGNMENT | guard pages
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "driver.hpp"

namespace cuda_emulator {

constexpr size_t ARENA = size_t(4) << 40, MIN_GUARD = 4 * PAGE, GRANULE = 256;
constexpr uint16_t MARGIN_BITS = 0x7ffb;  // repeated, a NaN in every precision

static Address arenas;
static size_t capacity = size_t(4) << 30;
static size_t addresses_used[DEVICES], bytes_used[DEVICES];
static uint16_t margin_page[PAGE / 2];
static auto& allocations = lasting<std::map<Address, Allocation>>();  // by the end of the guard pages

static size_t guard_size(size_t size) { return std::max(MIN_GUARD, round_up(size, PAGE)); }
static const char* margin_at(Address address) { return reinterpret_cast<char*>(margin_page) + address % PAGE; }

char* reserve(size_t size) {
    void* pages = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot reserve %zu bytes: %s", size, strerror(errno));
    return static_cast<char*>(pages);
}

void start_memory() {
    if (const char* setting = getenv("CUDA_EMULATOR_MEMORY")) {
        char* end;
        size_t bytes = strtoull(setting, &end, 10);
        if (*end || !bytes || bytes > ARENA / 4)
            refuse(CUDA_ERROR_INVALID_VALUE, "CUDA_EMULATOR_MEMORY must be a count of bytes from 1 to %zu, not '%s'",
                   ARENA / 4, setting);
        capacity = bytes;
    }
    arenas = Address(reserve(DEVICES * ARENA));
    std::fill(std::begin(margin_page), std::end(margin_page), MARGIN_BITS);
}

size_t memory_capacity() { return capacity; }

int device_of(Address address) { return address - arenas < DEVICES * ARENA ? int((address - arenas) / ARENA) : -1; }

Allocation* allocation_near(Address address) {
    auto found = allocations.upper_bound(address);
    if (found == allocations.end()) return nullptr;
    Allocation& allocation = found->second;
    return address >= allocation.pages() - guard_size(allocation.size) ? &allocation : nullptr;
}

std::string describe_address(Address address, int device) {
    int owner = device_of(address);
    if (owner < 0) return address < 16 * PAGE ? "a null pointer" : "not device memory";
    if (device >= 0 && owner != device) return text("memory of device %d, from device %d", owner, device);
    Allocation* near = allocation_near(address);
    if (!near) return "freed memory, or far outside any allocation";
    if (address < near->start)
        return text("%llu bytes before the start of an allocation of %zu bytes", near->start - address, near->size);
    const char* where = address < near->start + near->size ? "in" : "past the end of";
    return text("offset %llu, %s an allocation of %zu bytes", address - near->start, where, near->size);
}

Allocation& allocation_holding(Address address, size_t size) {
    Allocation* near = allocation_near(address);
    if (!near || address < near->start || size > near->size || address - near->start > near->size - size)
        refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %#llx are not within an allocation: %s", size, address,
               describe_address(address, -1).c_str());
    return *near;
}

// Pages cannot guard the margins, so a write there is found afterwards.
void check_margins(Allocation& allocation, const char* suspect) {
    open_pages(allocation);
    auto check = [&](Address from, Address to) {
        if (!memcmp(reinterpret_cast<char*>(from), margin_at(from), to - from)) return;
        while (*reinterpret_cast<char*>(from) == *margin_at(from)) from++;
        allocation.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
        refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "kernel %s: wrote to %#llx: %s", suspect, from,
               describe_address(from, -1).c_str());
    };
    check(allocation.pages(), allocation.start);
    check(allocation.start + allocation.size, allocation.pages_end());
}

static Address allocate(Context& context, size_t size) {
    int device = context.device;
    if (!size) refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
    if (size > capacity || round_up(size, GRANULE) > capacity - bytes_used[device])
        throw Error{CUDA_ERROR_OUT_OF_MEMORY};
    size_t guard = guard_size(size), span = round_up(size, PAGE) + 2 * guard;
    if (span > ARENA - addresses_used[device])
        refuse(CUDA_ERROR_OUT_OF_MEMORY, "device %d has no address left", device);
    Address end = arenas + device * ARENA + addresses_used[device] + span;
    Allocation& allocation = allocations[end] = {&context, end - guard - round_up(size, ALIGNMENT), size};
    if (!map_pages(allocation)) {
        const char* cause = strerror(errno);
        allocations.erase(end);
        refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot map %zu bytes beside %zu live allocations (see vm.max_map_count): %s",
               size, allocations.size(), cause);
    }
    addresses_used[device] += span;
    bytes_used[device] += round_up(size, GRANULE);

    auto mark = [](Address from, Address to) { memcpy(reinterpret_cast<char*>(from), margin_at(from), to - from); };
    mark(allocation.pages(), allocation.start);
    memset(reinterpret_cast<char*>(allocation.start), 0xff, size);
    mark(allocation.start + size, allocation.pages_end());
    return allocation.start;
}

static void release(Allocation& allocation) {
    unmap_pages(allocation);
    bytes_used[allocation.context->device] -= round_up(allocation.size, GRANULE);
    allocations.erase(allocations.upper_bound(allocation.start));
}

void free_memory(Context& context) {
    for (auto at = allocations.begin(); at != allocations.end();) {
        Allocation& allocation = (at++)->second;
        if (allocation.context == &context) release(allocation);
    }
}

}  // namespace cuda_emulator

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
    return api([&] { *address = allocate(current_context(), size); });
}

CUresult cuMemFree(CUdeviceptr address) {
    return api([&] {
        current_context();
        if (!address) return;
        Allocation& allocation = allocation_holding(address, 1);
        if (address != allocation.start)
            refuse(CUDA_ERROR_INVALID_VALUE, "%#llx is not an allocation's start", address);
        finish(*allocation.context);  // as CUDA does
        allocation.context->check();
        admit(allocation.context->device);
        check_margins(allocation, "(an earlier one)");
        release(allocation);
    });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return api([&] { *free = capacity - bytes_used[current_context().device], *total = capacity; });
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
    return api([&] {
        Allocation& allocation = allocation_holding(address, 1);
        if (start) *start = allocation.start;
        if (size) *size = allocation.size;
    });
}
