// The dtypes, one to a row. C++ and CUDA expand this table in types.hpp, and Cython and Python in _core/dtypes.pxd.
#pragma once
#include <stdint.h>

enum DtypeKind { KIND_FLOAT, KIND_SIGNED, KIND_UNSIGNED, KIND_BOOL };

// CODE         DTYPE_<CODE> is its number in memory, which is never stored and has no order that matters.
// name         NumPy's, which also gives its scalar class. That of bfloat16 comes from ml_dtypes.
// Type         What C++ templates know it by.
// Stored       The C type of its bits, which gives its size.
// COMPUTE      The dtype that its arithmetic is done in. A float that names another one here is narrow.
// digits       It holds every whole number below 2 to this power.
// mxnet        Its number in MXNet's files of arrays and of graphs.
// safetensors  Its name in that format.
// dlpack       Its DLDataTypeCode.
#define FOR_EACH_DTYPE(ROW) \
    /*  CODE      name      kind           Type     Stored    COMPUTE  digits  mxnet  safetensors  dlpack */ \
    ROW(FLOAT32,  float32,  KIND_FLOAT,    float,   float,    FLOAT32, 24,     0,     "F32",       2) \
    ROW(FLOAT64,  float64,  KIND_FLOAT,    double,  double,   FLOAT64, 53,     1,     "F64",       2) \
    ROW(FLOAT16,  float16,  KIND_FLOAT,    Half,    uint16_t, FLOAT32, 11,     2,     "F16",       2) \
    ROW(UINT8,    uint8,    KIND_UNSIGNED, uint8_t, uint8_t,  UINT8,   8,      3,     "U8",        1) \
    ROW(INT32,    int32,    KIND_SIGNED,   int32_t, int32_t,  INT32,   31,     4,     "I32",       0) \
    ROW(INT8,     int8,     KIND_SIGNED,   int8_t,  int8_t,   INT8,    7,      5,     "I8",        0) \
    ROW(INT64,    int64,    KIND_SIGNED,   int64_t, int64_t,  INT64,   63,     6,     "I64",       0) \
    ROW(BOOL,     bool,     KIND_BOOL,     Bool,    uint8_t,  BOOL,    1,      7,     "BOOL",      6) \
    ROW(BFLOAT16, bfloat16, KIND_FLOAT,    Bfloat,  uint16_t, FLOAT32, 8,      12,    "BF16",      4)

#define DTYPE_CODE(CODE, ...) DTYPE_##CODE,
enum { FOR_EACH_DTYPE(DTYPE_CODE) DTYPE_COUNT };
#undef DTYPE_CODE
