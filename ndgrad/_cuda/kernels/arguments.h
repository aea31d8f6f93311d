// The arguments that Cython builds for the GPU's kernels. It is plain C, which both sides include.
#pragma once
#include <stdint.h>

// Division of a non-negative number by a multiplication and a shift; a GPU has no instruction that divides.
typedef struct Divider {
    int64_t by;
    uint64_t magic;  // with 2^64 added, it is 2^(64 + shift) / by, rounded up
    int64_t shift;
} Divider;

typedef struct ViewAxis {
    Divider length;
    int64_t stride;  // in elements
} ViewAxis;

enum { NEAR_AXES = 4 };

// A broadcast or strided operand, addressed by the flat position in the result.
typedef struct View {
    char* data;                // or, at rank 0, the bits of a constant
    int64_t rank;
    const ViewAxis* far;       // all the axes, in the GPU's memory, if they do not fit in `near`
    ViewAxis near[NEAR_AXES];  // the axes from the last one back
} View;

// The jobs of map.cuh. In CUDA each is a template over its number of `Inputs`. Cython has room for the most, and sends
// only as many as there are.
#ifdef __cplusplus
#define MAP_JOB(Name) template <int Inputs> struct Name
#else
enum { Inputs = 5 };
#define MAP_JOB(Name) \
    typedef struct Name Name; \
    struct Name
#endif

// Every operand is contiguous and aligned, or else a constant.
MAP_JOB(FlatJob) {
    int64_t size;
    int64_t constants;           // a bit for each input that holds a value in place of a pointer
    void* operands[1 + Inputs];  // the result's first
};

MAP_JOB(StridedJob) {
    int64_t size;
    int64_t packable;  // each pack of the result is aligned and on one row, and no input's rows are shorter than a pack
    int64_t formula;   // its place among the NAMES of formulas.py
    View operands[1 + Inputs];
};
