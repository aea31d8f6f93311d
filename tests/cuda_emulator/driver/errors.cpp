// Error messages and names.
#include "driver.hpp"

namespace cuda_emulator {

static std::string text_from(const char* format, va_list values) {
    char buffer[1024];
    vsnprintf(buffer, sizeof buffer, format, values);
    return buffer;
}

std::string text(const char* format, ...) {
    va_list values;
    va_start(values, format);
    std::string result = text_from(format, values);
    va_end(values);
    return result;
}

void refuse(CUresult code, const char* format, ...) {
    va_list values;
    va_start(values, format);
    Error error{code, text_from(format, values)};
    va_end(values);
    throw error;
}

void report(const Error& error) {
    if (!error.message.empty()) fprintf(stderr, "cuda emulator: %s\n", error.message.c_str());
}

struct ErrorName {
    int code;
    const char *name, *words;
};
static const ErrorName ERROR_NAMES[] = {
#include "errors.inc"
};

static CUresult name_error(CUresult code, const char** result, const char* ErrorName::*field) {
    *result = nullptr;
    for (const ErrorName& row : ERROR_NAMES)
        if (row.code == code) *result = row.*field;
    return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace cuda_emulator

CUresult cuGetErrorName(CUresult code, const char** name) { return name_error(code, name, &ErrorName::name); }
CUresult cuGetErrorString(CUresult code, const char** words) { return name_error(code, words, &ErrorName::words); }

// The body of every entry point that has none of its own.
extern "C" int cuda_emulator_unsupported(const char* name) {
    return api([&] { refuse(CUDA_ERROR_NOT_SUPPORTED, "%s is not emulated", name); });
}
