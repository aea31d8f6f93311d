from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.dtypes cimport DTYPE_COUNT
from ndgrad._cpu.chain cimport Epilogue
from ndgrad._cpu.iterate cimport Operand

cdef extern from "jobs/matmul.h":
    ctypedef void (*EpilogueLoop)(void* epilogue, int64_t row, int64_t rows, int64_t col, int64_t cols) noexcept nogil
    ctypedef void (*PlanLoop)(void* job) noexcept nogil

    ctypedef struct Schedule:
        char* out
        char* scratch
        int64_t threads, units, parts, scratch_bytes
        EpilogueLoop finish
        void* epilogue

    ctypedef struct PackJob:
        char* panels
        Operand source "from"
        int64_t groups, depth, cols, taps

cdef struct Packing:
    PackJob job
    int code
    bint widens  # the panels of a narrow float are float32

# For each dtype: the loop that fills in a job's Schedule, and the Task that does its units.
cdef struct Loops:
    void* plan[DTYPE_COUNT]
    void* task[DTYPE_COUNT]

cdef Loops loops_for(str name) except *
cdef int run_products(const Loops* loops, Schedule* job, NDArray out, double products, double elements,
                      Epilogue epilogue, int code=*) except -1
cdef int64_t panel_count(const Packing* packing) noexcept
cdef int64_t panel_bytes(const Packing* packing) noexcept
cdef int fill_panels(void* packing, char* target) except -1
