// Keeps device memory from the host and from the other device.
// With protection keys, each device's pages carry a key that a register write unlocks. Without them, pages are
// inaccessible until they are opened: by the driver, or by the fault handler when a kernel first touches them.
#include <sys/mman.h>

#include "driver.hpp"

namespace cuda_emulator {

static bool has_keys;
static int keys[DEVICES];
static unsigned admitted;  // a bit for each device
static Allocation* first_open;

static void* pages_of(const Allocation& allocation) { return reinterpret_cast<void*>(allocation.pages()); }
static size_t length_of(const Allocation& allocation) { return allocation.pages_end() - allocation.pages(); }

void start_protection() {
    const char* setting = getenv("CUDA_EMULATOR_PKEYS");
    has_keys = !setting || strcmp(setting, "0");
    for (int& key : keys) has_keys = has_keys && (key = pkey_alloc(0, PKEY_DISABLE_ACCESS)) >= 0;
}

bool map_pages(Allocation& allocation) {
    int device = allocation.context->device;
    admit(device);
    if (!has_keys) return open_pages(allocation);
    return !pkey_mprotect(pages_of(allocation), length_of(allocation), PROT_READ | PROT_WRITE, keys[device]);
}

void unmap_pages(Allocation& allocation) {
    close_memory();
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    if (mmap(pages_of(allocation), length_of(allocation), PROT_NONE, flags, -1, 0) != MAP_FAILED) return;
    // At the limit on mappings mmap fails, but this needs no new one.
    madvise(pages_of(allocation), length_of(allocation), MADV_DONTNEED);
    if (has_keys) pkey_mprotect(pages_of(allocation), length_of(allocation), PROT_NONE, 0);
}

static void admit_only(unsigned devices) {
    if (devices == admitted) return;
    admitted = devices;
    for (int device = 0; has_keys && device < DEVICES; device++)
        pkey_set(keys[device], devices >> device & 1 ? 0 : PKEY_DISABLE_ACCESS);
    for (; first_open; first_open = first_open->next_open) {
        mprotect(pages_of(*first_open), length_of(*first_open), PROT_NONE);
        first_open->is_open = false;
    }
}

void admit(int device, int other_device) { admit_only(1 << device | (other_device < 0 ? 0 : 1 << other_device)); }
void close_memory() { admit_only(0); }

bool open_pages(Allocation& allocation) {
    if (has_keys || allocation.is_open || !(admitted >> allocation.context->device & 1)) return false;
    if (mprotect(pages_of(allocation), length_of(allocation), PROT_READ | PROT_WRITE)) return false;
    allocation.is_open = true;
    allocation.next_open = first_open;
    first_open = &allocation;
    return true;
}

}  // namespace cuda_emulator
