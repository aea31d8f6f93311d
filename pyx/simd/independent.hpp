// Marks a loop whose rounds share no memory. Unlike with SIMD, its body may have arrays and structs of its own.
#pragma once

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
