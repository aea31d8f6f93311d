// Checks a launch's shape and arguments, and queues it.
#include <sys/mman.h>

#include "driver.hpp"

namespace cuda_emulator {

struct alignas(128) ArgumentBlock { char bytes[128]; };  // a struct parameter keeps its alignment

struct Arguments {
    std::vector<ArgumentBlock> blocks;
    std::vector<Address> device_addresses;

    char* bytes() { return reinterpret_cast<char*>(blocks.data()); }
};

static void check_shape(const char* name, const char* what, dim3 shape, dim3 limit) {
    if (shape.x - 1 >= limit.x || shape.y - 1 >= limit.y || shape.z - 1 >= limit.z)
        refuse(CUDA_ERROR_INVALID_VALUE, "kernel %s: a %s of (%u, %u, %u) is empty or over (%u, %u, %u)", name, what,
               shape.x, shape.y, shape.z, limit.x, limit.y, limit.z);
}

static void check_launch(const Launch& launch, const Function& function) {
    const char* name = launch.kernel->name;
    check_shape(name, "grid", launch.grid, MAX_GRID);
    check_shape(name, "block", launch.block, MAX_BLOCK);
    int threads = launch.block.x * launch.block.y * launch.block.z;
    if (threads > function.max_threads)
        refuse(CUDA_ERROR_INVALID_VALUE, "kernel %s: a block of %d threads is over its limit of %d", name, threads,
               function.max_threads);
    if (launch.shared > function.max_dynamic_shared)
        refuse(CUDA_ERROR_INVALID_VALUE, "kernel %s: %zu bytes of dynamic shared memory are over its limit of %zu",
               name, launch.shared, function.max_dynamic_shared);
}

// Only addresses far above any plausible count or size are considered.
static bool looks_like_host_memory(Address word) {
    unsigned char is_resident;
    return word >> 46 == 1 && !mincore(reinterpret_cast<void*>(word / PAGE * PAGE), 1, &is_resident);
}

static void check_word(Arguments& arguments, const Kernel& kernel, unsigned index, size_t offset) {
    Address& word = *reinterpret_cast<Address*>(arguments.bytes() + offset);
    if (device_of(word) >= 0) return arguments.device_addresses.push_back(word);
    if (!word || is_pinned(word, 0)) return;
    if (kernel.parameters[index].is_pointer)
        refuse(CUDA_ERROR_INVALID_VALUE, "kernel %s: argument %u is %#llx, which is not device memory", kernel.name,
               index, word);
    // This may be a pointer in a struct, or just unset padding. So only its use is an error.
    if (looks_like_host_memory(word)) word = host_trap();
}

static Arguments take_arguments(const Kernel& kernel, void** separate, void** extra) {
    const Parameter* end = kernel.parameters + kernel.parameter_count;
    size_t size = kernel.parameter_count ? end[-1].offset + end[-1].size : 0, given = 0;
    const char* packed = nullptr;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = static_cast<char*>(extra[1]);
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) given = *static_cast<size_t*>(extra[1]);
    }
    if (separate ? extra != nullptr : given != size)
        refuse(CUDA_ERROR_INVALID_VALUE, "kernel %s: takes %zu bytes of arguments, but was given %zu%s", kernel.name,
               size, given, separate ? " and kernelParams too" : "");

    Arguments arguments{std::vector<ArgumentBlock>(size / sizeof(ArgumentBlock) + 1), {}};
    for (unsigned index = 0; index < kernel.parameter_count; index++) {
        const Parameter& parameter = kernel.parameters[index];
        size_t start = parameter.offset;
        memcpy(arguments.bytes() + start, separate ? separate[index] : packed + start, parameter.size);
        for (size_t offset = round_up(start, 8); offset + 8 <= start + parameter.size; offset += 8)
            check_word(arguments, kernel, index, offset);
    }
    return arguments;
}

static void run_launch(const Launch& launch, Arguments& arguments) {
    auto for_each_allocation = [&](auto visit) {
        for (Address address : arguments.device_addresses)
            if (Allocation* near = allocation_near(address); near && near->context->device == launch.device)
                visit(*near);
    };
    admit(launch.device);
    for_each_allocation(open_pages);  // cheaper than a fault for each
    run_guarded(launch, arguments.bytes());
    for_each_allocation([&](Allocation& allocation) { check_margins(allocation, launch.kernel->name); });
}

}  // namespace cuda_emulator

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** separate,
                        void** extra) {
    return api([&] {
        const Function& function = function_of(handle);
        const char* reverse = getenv("CUDA_EMULATOR_REVERSE");
        Launch launch{function.kernel, function.context->device, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z},
                      shared, reverse && *reverse && strcmp(reverse, "0")};
        check_launch(launch, function);
        auto work = [launch, arguments = take_arguments(*launch.kernel, separate, extra)]() mutable {
            run_launch(launch, arguments);
        };
        enqueue(stream_of(stream), std::move(work));
    });
}
