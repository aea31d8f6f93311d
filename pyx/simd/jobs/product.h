// The jobs of product.cpp.
#pragma once
#include "jobs/common.h"

enum {
    TILE = 512,  // the most parents in one call of a LevelLoop
    SHORT = 96   // a slab with fewer elements would leave the vector loops nearly idle
};

// A level of the tree, in which a node is its value times two to its exponent.
typedef struct Level {
    Element* values;
    double* exponents;        // null for the leaves
    int64_t length, spacing;  // parent j has the children j, j + spacing, ... below `length`
} Level;

// Whole rows. A unit is a row.
TYPED_JOB(ProductRowsJob) {
    Element* out;         // each row's product or, given a `head`, the gradient of `x`
    Element* x;           // only read
    const Element* head;  // the gradient of each product, or null
    int64_t length;       // of a row
};

// Goes up or down between `count` parents, which have the `mantissas` and `exponents`, and their children.
typedef void (*LevelLoop)(int64_t count, const Level* children, double* mantissas, double* exponents,
                          const Level* results);
// Writes the roots in the dtype of the leaves.
typedef void (*RootLoop)(int64_t count, const double* mantissas, const double* exponents, void* out);
// Clears the gradient, of shape (outer, n, inner), of each product whose `head` is zero.
typedef void (*ClearLoop)(void* out, const void* head, int64_t outer, int64_t n, int64_t inner);
