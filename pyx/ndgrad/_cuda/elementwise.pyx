"""The kernel of every formula in _formulas/formulas.hpp."""

cimport cython

from ndgrad._core.array cimport NDArray
from ndgrad._core.kernels cimport Kernel, contiguous
from ndgrad._core.views cimport windowed
from ndgrad._cuda.launch cimport Family
from ndgrad._cuda.layout cimport crosswise_axis, map_arrays

from functools import partial

from ndgrad._cuda import formulas
from ndgrad._cuda.compile import C_TYPES
from ndgrad._cuda.launch import kernel

cdef enum:
    LEAST_TRANSPOSED = 1 << 16  # below this, a second launch costs more than scattered reads do

cdef Family common = Family("elementwise", rows=partial(formulas.rows, rare=False))
cdef Family rare = Family("elementwise", rows=partial(formulas.rows, rare=True))


@cython.final
cdef class Formula(Kernel):
    cdef Family family

    def __init__(self, Family family):
        self.family = family

    cdef int run(self, object result, tuple inputs) except -1:
        cdef NDArray out = <NDArray>result, x
        if out.size >= LEAST_TRANSPOSED:
            inputs = tuple([contiguous(x) if crosswise_axis(x, x.shape) else x for x in inputs])
        return map_arrays(self.family, self.name, out.code, out, inputs)


for name in formulas.NAMES:
    dtypes = [dtype for dtype in C_TYPES if name in formulas.instances(dtype)]
    kernel(name, dtypes, strided=True, literals=True)(Formula(rare if name in formulas.RARE else common))


@kernel("add_window", strided=True, literals=True)
def add_window(NDArray out, NDArray values, tuple starts, tuple steps):
    cdef NDArray window = windowed(out, starts, steps, values.shape)
    if window.size:
        map_arrays(common, "add", out.code, window, (window, values))
