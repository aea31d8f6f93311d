from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._cpu.chain cimport Epilogue

# The first field of a job for the register tiles. Mirrors simd/gemm.hpp.
cdef struct Schedule:
    char* out
    char* scratch
    int64_t threads, units, parts, scratch_bytes
    void* finish
    void* epilogue

# For float32 and float64: the loop that fills in a job's Schedule, and the Task that does its units.
cdef struct Loops:
    void* plan[2]
    void* task[2]

cdef Loops loops_for(str name) except *
cdef int run_products(const Loops* loops, Schedule* job, NDArray out, double products, double elements,
                      Epilogue epilogue) except -1
