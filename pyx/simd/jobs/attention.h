// The job of attention.cpp, forward or backward. _primitives/attention.py describes the arrays and the steps.
#pragma once
#include "jobs/matmul.h"
#include "jobs/random.h"

enum { MOST_BATCH_AXES = 8, MOST_OPERANDS = 6 };

// A matrix for each head. Each array has batch axes of its own, which count the same heads.
typedef struct Matrices {
    Operand first;  // its `data` is null if the array is absent
    int64_t rank;
    int64_t shape[MOST_BATCH_AXES], strides[MOST_BATCH_AXES];
} Matrices;

// KEEP_IF and KEEP_UNLESS take two operands: a mask, and what replaces the elements that are not kept.
typedef enum StepKind { MULTIPLY, DIVIDE, ADD, SUBTRACT, KEEP_IF, KEEP_UNLESS } StepKind;

typedef struct AttentionJob {
    Schedule schedule;  // forward, `out` is the result; backward, it is the gradient of the queries
    Matrices q, k, v;
    // Null, or forward, the cast to float32 from the narrow float that `k` and `v` are stored as. Their rows are dense.
    TileLoop widen;
    Matrices ends;  // of int64, with one column
    Matrices operands[MOST_OPERANDS];
    StepKind steps[MOST_OPERANDS];
    int64_t score_steps, gate_steps;  // how many come before the softmax, and after it
    int64_t heads, queries, keys, width, value_width;
    double scale;  // the softmax's
    int zero_if_blind;
    // For attention_ends.cpp: how far a mask must lower a score to remove it; whether the mask changes any score before
    // the ends; and whether the passes may therefore leave it out.
    double mask_depth;
    int mask_matters, skips_mask;
    DrawLoop dropout;  // or null
    DrawJob draw;
    Element* statistics;  // null, or for each query its greatest score and the inverse of its total
    const Element *result, *head;  // backward: the result, and its gradient
    Element *k_grad, *v_grad;
    Element* bias_grad;  // null, or zeros that become the gradient of the operand of `bias_step`
    int64_t bias_step;
} AttentionJob;
