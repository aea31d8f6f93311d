"""The kernel of every formula in _formulas/formulas.hpp."""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of, new_array
from ndgrad._core.dtypes cimport BOOL, DTYPE_COUNT, FLOAT32, FLOAT64, UINT8, compute_code, is_narrow, type_of
from ndgrad._core.kernels cimport Kernel
from ndgrad._core.views cimport windowed
from ndgrad._cpu.iterate cimport MAX_OPERANDS, Layout, Operand, TileLoop, call_loop, describe, for_tiles
from ndgrad._cpu.layout cimport cast_loop, copy, densify_rows
from ndgrad._cpu.loops cimport find_loop
from ndgrad._cpu.parallel cimport thread_count

from ndgrad._core.kernels import kernel

cdef enum:
    AREA = 8192
    BUFFERED_AREA = 1024
    STREAMED_AREA = 1 << 16
    # Bytes of a result that, with its inputs, would not stay in the last cache.
    LEAST_STREAMED = 16 << 20
    CACHE_PER_THREAD = 4 << 20

cdef struct Conversion:
    TileLoop widen, loop, narrow
    int count

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define IS_SKYLAKE_SERVER (__builtin_cpu_supports("avx512f") && !__builtin_cpu_supports("avx512vbmi"))
    #else
    #define IS_SKYLAKE_SERVER 0
    #endif
    """
    bint IS_SKYLAKE_SERVER  # or Cascade Lake, or Cooper Lake

# The gain was measured on Zen 5 and Ice Lake. Earlier Xeons are reported to be slow at such stores.
cdef bint streaming_allowed = not IS_SKYLAKE_SERVER


def allow_streaming(bint allowed):
    """Returns the old state."""
    global streaming_allowed
    previous, streaming_allowed = streaming_allowed, allowed
    return previous


cdef void convert_and_call(void* job, int64_t rows, int64_t cols, const Operand* operands) noexcept nogil:
    cdef Conversion* conversion = <Conversion*>job
    cdef double buffers[MAX_OPERANDS][BUFFERED_AREA]
    cdef Operand wide[MAX_OPERANDS]
    cdef Operand pair[2]
    cdef int k
    for k in range(conversion.count):
        wide[k] = Operand(<char*>buffers[k], cols, 1)
        if k == 0:
            continue
        pair[0], pair[1] = wide[k], operands[k]
        if operands[k].step == 0 and (rows == 1 or operands[k].row == 0):  # one number
            conversion.widen(1, 1, pair)
            wide[k].row = wide[k].step = 0
        else:
            conversion.widen(rows, cols, pair)
    conversion.loop(rows, cols, wide)
    pair[0], pair[1] = operands[0], wide[0]
    conversion.narrow(rows, cols, pair)


cdef bint outgrows_cache(const Layout* layout) noexcept:
    cdef int k
    for k in range(1, layout.count):
        if layout.data[k] == layout.data[0]:  # it has been read anyway
            return False
    return 4 * layout.size >= max(<int64_t>LEAST_STREAMED, <int64_t>CACHE_PER_THREAD * thread_count())


@cython.final
cdef class Formula(Kernel):
    def __init__(self, str name, double cost, bint predicate=False):
        cdef int code, wide
        self.cost, self.streamed = cost, find_loop(name + "_streamed", FLOAT32)
        for code in range(DTYPE_COUNT):
            wide = UINT8 if code == BOOL else compute_code(code)
            if find_loop(name, wide) == NULL:
                wide = FLOAT64
            self.loops[code], self.computed_in[code] = find_loop(name, wide), code if predicate else wide
            if predicate and is_narrow(code):  # its results must not be narrowed, so the core widens its inputs instead
                self.loops[code] = NULL

    cdef bint run_short(self, NDArray out, tuple inputs, int code) noexcept:
        """Do it at once if it is one short row, as most calls on small arrays are."""
        cdef Operand operands[MAX_OPERANDS]
        cdef NDArray array
        cdef int k
        if out.size * self.cost > AREA or self.computed_in[code] != code:
            return False
        for k in range(len(inputs) + 1):
            array = <NDArray>inputs[k - 1] if k else out
            if array.strides is not None or array.size != out.size and array.size != 1:
                return False
            operands[k] = Operand(data_of(array), 0, array.size == out.size)
        (<TileLoop>self.loops[code])(1, out.size, operands)
        return True

    cdef int run(self, object result, tuple inputs) except -1:
        cdef NDArray out = <NDArray>result
        cdef Layout layout
        cdef Conversion conversion
        cdef int code = (<NDArray>inputs[0]).code, wide = self.computed_in[code]
        if self.run_short(out, inputs, code):
            return 0
        for each in inputs:
            if (<NDArray>each).strides is not None:
                dense = list(inputs)
                densify_rows(out, dense)
                inputs = tuple(dense)
                break
        describe(&layout, out, inputs)
        if wide != code:
            conversion = Conversion(<TileLoop>cast_loop(wide, code), <TileLoop>self.loops[code],
                                    <TileLoop>cast_loop(code, wide), layout.count)
            for_tiles(&layout, BUFFERED_AREA, BUFFERED_AREA, self.cost + 1, convert_and_call, &conversion)
        elif streaming_allowed and code == FLOAT32 and self.streamed != NULL and outgrows_cache(&layout):
            for_tiles(&layout, STREAMED_AREA, STREAMED_AREA, self.cost, call_loop, self.streamed)
        else:
            for_tiles(&layout, AREA, AREA, self.cost, call_loop, self.loops[code])
        return 0


def provide_formula(str name, double cost, bint predicate=False):
    """Register the kernel of an elementwise primitive. `cost` is its time per element, in additions."""
    cdef Formula formula = Formula(name, cost, predicate)
    dtypes = [type_of(code) for code in range(DTYPE_COUNT) if formula.loops[code] != NULL]
    if not dtypes:
        raise LookupError(f"_formulas/formulas.hpp has no formula named {name}")
    kernel(name, dtypes, strided=True)(formula)


cdef Formula add = Formula("add", 1)


@kernel("add_window", strided=True)
def add_window(NDArray out, NDArray values, tuple starts, tuple steps):
    cdef NDArray window = windowed(out, starts, steps, values.shape), total
    cdef Layout layout
    if window.size == 0:
        return
    describe(&layout, window, ())
    if layout.strides[0][layout.rank - 1] == 1:
        add.run(window, (window, values))
    else:
        total = new_array(window.shape, out.code, out.context)
        add.run(total, (window, values))
        copy(window, total)
