// A job is the struct that a kernel in Cython fills in and hands to its loops in C++. Each header in this folder is
// plain C, which both sides include, so one definition lays out a family's jobs and gives the types of its loops.
#pragma once
#include <stdint.h>

// `Element*` points into an array whose dtype only the loop knows. Cython steps through it in bytes, and C++ casts it.
// A TYPED_JOB spares C++ the casts: there it is a template, and `Element` is its parameter.
#ifdef __cplusplus
typedef void Element;
#define TYPED_JOB(Name) template <class Element> struct Name
#else
typedef char Element;
#define TYPED_JOB(Name) \
    typedef struct Name Name; \
    struct Name
#endif

// Does units [begin, end) of a job. `thread` picks its scratch space.
typedef void (*Task)(void* job, int64_t begin, int64_t end, int thread);

// One array's part of a 2-d tile.
typedef struct Operand {
    Element* data;
    int64_t row, step;  // in elements: from one row to the next, and along a row
} Operand;

// Fills the tile of operand 0 from those of the others.
typedef void (*TileLoop)(int64_t rows, int64_t cols, const Operand* operands);

enum { MOST_LINES = 256 };  // that lie side by side in a tile of lines.hpp
