// The job of softmax.cpp, along the middle axis of (outer, length, inner).
#pragma once
#include "jobs/common.h"

// Whole lines take one stage. Lines cut into segments take the other three, and MERGE has a unit for each line.
enum SoftmaxStage { FUSED, SUMMARISE, MERGE, FINISH };

// A unit is one segment of a tile of lines.
TYPED_JOB(SoftmaxJob) {
    Element* out;
    const Element* x;           // the logits or, for the gradient, the forward result
    const Element* head;        // the gradient of the result, or null
    Element *peaks, *totals;    // of each segment, as (outer, segments, inner)
    int64_t outer, length, inner;
    int64_t tile, tiles;        // lines in a tile; tiles across `inner`, or across `outer` if that is 1
    int64_t segment, segments;  // elements in a segment, and segments in a line
    double scale;               // the inverse of the temperature
    int log;                    // whether it is log_softmax
    int stage;                  // a SoftmaxStage
};
