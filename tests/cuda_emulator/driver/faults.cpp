// Turns a kernel's signals and failed checks into errors. A fault jumps out of the kernel, abandoning its fibers.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>

#include "driver.hpp"

namespace cuda_emulator {

constexpr size_t TRAP_SIZE = size_t(64) << 30;
constexpr int FAULT_SIGNALS[] = {SIGSEGV, SIGFPE, SIGILL};

static std::atomic<pthread_t> kernel_runner;
static sigjmp_buf escape;
static struct sigaction other_handlers[NSIG];
static struct {
    CUresult code;
    char message[512];  // empty for a bad address, which is described once the handler is left
    Address address;
    bool is_write;
} caught;

Address host_trap() {
    static Address middle = Address(reserve(TRAP_SIZE)) + TRAP_SIZE / 2;
    return middle;
}

void fault(CUresult code, const char* format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(caught.message, sizeof caught.message, format, values);
    va_end(values);
    caught.code = code;
    siglongjmp(escape, 1);
}

void trap(const char* reason, int line) { fault(CUDA_ERROR_LAUNCH_FAILED, "%s at line %d", reason, line); }

// The host's own faults stay fatal, and go to whoever handled them before.
static void pass_on(int number, const siginfo_t& info) {
    bool was_sent = info.si_code <= 0;
    if (number == SIGSEGV && !was_sent && device_of(Address(info.si_addr)) >= 0) {
        constexpr char MESSAGE[] = "cuda emulator: the host touched device memory\n";
        [[maybe_unused]] auto written = write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    }
    sigaction(number, &other_handlers[number], nullptr);
    other_handlers[number] = {};  // that handler may pass the signal back
    if (was_sent) raise(number);
}

static void on_signal(int number, siginfo_t* info, void* machine) {
    if (kernel_runner != pthread_self() || info->si_code <= 0) return pass_on(number, *info);
    if (number == SIGFPE) fault(CUDA_ERROR_LAUNCH_FAILED, "an integer division by zero, or one that overflows");
    if (number == SIGILL) fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction");
    if (info->si_code == SI_KERNEL) fault(CUDA_ERROR_ILLEGAL_ADDRESS, "an access through a wild pointer");
    Address address = Address(info->si_addr);
    if (Allocation* near = allocation_near(address); near && open_pages(*near)) return;
    bool is_write = static_cast<ucontext_t*>(machine)->uc_mcontext.gregs[REG_ERR] & 2;
    caught = {CUDA_ERROR_ILLEGAL_ADDRESS, "", address, is_write};
    siglongjmp(escape, 1);
}

void install_fault_handler() {
    struct sigaction ours = {}, old;
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int number : FAULT_SIGNALS)
        if (!sigaction(number, &ours, &old) && old.sa_sigaction != on_signal) other_handlers[number] = old;
}

// The handler needs a stack of its own when a fiber's is full. One kernel runs at a time, so threads can share it.
static void ensure_signal_stack() {
    static char memory[128 << 10];
    stack_t stack;
    if (sigaltstack(nullptr, &stack) || !(stack.ss_flags & SS_DISABLE)) return;
    stack = {memory, 0, sizeof memory};
    sigaltstack(&stack, nullptr);
}

static std::string describe_bad_access(int device) {
    const char* access = caught.is_write ? "write" : "read";
    if (caught.address - (host_trap() - TRAP_SIZE / 2) < TRAP_SIZE)
        return text("a %s through a host pointer among the arguments", access);
    std::string place = describe_thread_memory(caught.address);
    if (place.empty()) place = describe_address(caught.address, device);
    return text("a %s at %#llx: %s", access, caught.address, place.c_str());
}

void run_guarded(const Launch& launch, const char* arguments) {
    install_fault_handler();  // again, as Python's faulthandler may have taken over
    ensure_signal_stack();
    struct Running {
        Running() { kernel_runner = pthread_self(); }
        ~Running() { kernel_runner = 0; }
    } scope;
    if (!sigsetjmp(escape, 0)) return run_threads(launch, arguments);

    close_memory();  // the signal has locked the keys; this makes the bookkeeping agree
    std::string what = *caught.message ? caught.message : describe_bad_access(launch.device);
    refuse(caught.code, "kernel %s, block (%u, %u, %u), thread (%u, %u, %u): %s", launch.kernel->name, block_index.x,
           block_index.y, block_index.z, thread_index.x, thread_index.y, thread_index.z, what.c_str());
}

// What g++ passes to the handlers of -fsanitize=alignment,bounds.
struct CheckedType {
    uint16_t kind, info;
    char name[1];
};
struct CheckSite {
    const char* file;
    unsigned line, column;
    const CheckedType* type;
};

}  // namespace cuda_emulator

EXPORT void __ubsan_handle_type_mismatch_v1_abort(void* data, void* address) {
    auto site = static_cast<const CheckSite*>(data);
    fault(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned %s at %p, at line %u", site->type->name, address, site->line);
}

EXPORT void __ubsan_handle_out_of_bounds_abort(void* data, void* index) {
    auto site = static_cast<const CheckSite*>(data);
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "index %d is outside an array %s, at line %u", int(intptr_t(index)),
          site->type->name, site->line);
}

EXPORT void cuda_emulator_assert_fail(const char* condition, const char*, unsigned line, const char*) {
    fault(CUDA_ERROR_ASSERT, "the assertion %s failed at line %u", condition, line);
}
