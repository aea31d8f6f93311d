// Loads the images that compiler.py writes: a text header, a zero byte and a shared object.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "driver.hpp"

namespace cuda_emulator {

struct Module {
    Context* context;
    std::shared_ptr<void> library;
    std::map<std::string, CUfunction> functions = {};
};

static auto& modules = *new Handles<Module>{"module"};
static auto& functions = *new Handles<Function>{"function"};

static std::shared_ptr<void> load_library(const char* bytes, size_t size) {
    static int count;  // dlopen would take a name that it has seen for the same library
    const char* folder = getenv("TMPDIR");
    std::string path = text("%s/cuda-emulator-%d-XXXXXX", folder && *folder ? folder : "/tmp", count++);
    int file = mkstemp(path.data());
    bool is_written = file >= 0 && write(file, bytes, size) == ssize_t(size);
    void* library = is_written ? dlopen(path.c_str(), RTLD_NOW) : nullptr;
    std::string cause = library ? "" : is_written ? dlerror() : strerror(errno);
    if (file >= 0) close(file), unlink(path.c_str());
    if (!library) refuse(CUDA_ERROR_INVALID_IMAGE, "cannot load a module through %s: %s", path.c_str(), cause.c_str());
    return {library, dlclose};
}

// A block's registers are handed out by the warp, eight to a thread at a time, from four equal files.
static int threads_that_fit(int registers) { return MAX_REGISTERS / 4 / (round_up(registers, 8) * WARP) * 4 * WARP; }

static void load_module(CUmodule* handle, const char* image) {
    Context& context = current_context();
    constexpr char START[] = "cuda-emulator " BUILD_KEY " ";
    int count;
    size_t size;
    if (strncmp(image, START, strlen(START)) || sscanf(image + strlen(START), "%d %zu", &count, &size) != 2)
        refuse(CUDA_ERROR_INVALID_IMAGE, "this image was not made by this emulator's nvcc --cubin");
    auto module = std::make_shared<Module>(Module{&context, load_library(image + strlen(image) + 1, size)});
    auto kernels = static_cast<const Kernel*>(dlsym(module->library.get(), "cuda_emulator_kernels"));

    for (const char* row = image; count--;) {
        row = strchr(row, '\n') + 1;
        std::string name(row, strchr(row, ' '));
        Function function{&context, kernels, 0, 0, 0, 0};
        sscanf(row + name.size(), "%d %zu %d", &function.registers, &function.static_shared, &function.max_threads);
        function.max_threads = std::min({function.max_threads, MAX_THREADS, threads_that_fit(function.registers)});
        function.max_dynamic_shared = DEFAULT_SHARED - function.static_shared;
        while (function.kernel->name && name != function.kernel->name) function.kernel++;
        if (!function.kernel->name) refuse(CUDA_ERROR_INVALID_IMAGE, "kernel %s was not built by g++", name.c_str());
        functions.add(&module->functions[name], std::make_shared<Function>(function));
    }
    modules.add(handle, module);
}

const Function& function_of(CUfunction handle) { return *functions.current(handle); }

void free_modules(Context& context) {
    functions.remove_all(context);
    modules.remove_all(context);
}

}  // namespace cuda_emulator

CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count, CUjit_option* options, void** values) {
    for (unsigned i = 0; i < count; i++)  // the caller reads back how much was logged
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[i] = nullptr;
    return cuModuleLoadData(handle, image);
}

CUresult cuModuleLoadData(CUmodule* handle, const void* image) {
    return api([&] { load_module(handle, static_cast<const char*>(image)); });
}

CUresult cuModuleUnload(CUmodule handle) {
    return api([&] {
        Module& module = *modules.current(handle);
        finish(*module.context);
        for (auto& [name, function] : module.functions) functions.remove(function);
        modules.remove(handle);
    });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
    return api([&] {
        auto& known = modules.current(handle)->functions;
        if (!known.count(name)) throw Error{CUDA_ERROR_NOT_FOUND};
        *function = known[name];
    });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
    return api([&] {
        const Function& function = function_of(handle);
        switch (attribute) {
        case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = function.max_threads; break;
        case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = function.static_shared; break;
        case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = function.registers; break;
        case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function.max_dynamic_shared; break;
        default: refuse(CUDA_ERROR_INVALID_VALUE, "function attribute %d is not emulated", attribute);
        }
    });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
    return api([&] {
        Function& function = *functions.current(handle);
        if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
            refuse(CUDA_ERROR_INVALID_VALUE, "setting function attribute %d is not emulated", attribute);
        if (value < 0 || function.static_shared + value > MAX_SHARED)
            refuse(CUDA_ERROR_INVALID_VALUE, "kernel %s: cannot have %d bytes of dynamic shared memory",
                   function.kernel->name, value);
        function.max_dynamic_shared = value;
    });
}

// PyCUDA's prepared calls use this, and then pass the shape again to cuLaunchKernel.
CUresult cuFuncSetBlockShape(CUfunction handle, int, int, int) {
    return api([&] { function_of(handle); });
}
