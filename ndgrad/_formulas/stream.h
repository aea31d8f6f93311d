// One call's randomness, on both back ends.
#pragma once
#include <stdint.h>

typedef struct Stream {
    uint64_t key;   // the seed's
    uint64_t call;  // the number of the call
} Stream;
