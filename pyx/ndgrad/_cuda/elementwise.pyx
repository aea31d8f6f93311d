"""The kernel of every formula in _formulas/formulas.hpp."""

cimport cython

from ndgrad._core.array cimport NDArray, new_array
from ndgrad._core.kernels cimport Kernel, contiguous, copy_into
from ndgrad._core.views cimport windowed
from ndgrad._cuda.launch cimport Family
from ndgrad._cuda.layout cimport crosswise_axis, map_arrays

from functools import partial

from ndgrad._cuda import formulas
from ndgrad._cuda.compile import C_TYPES
from ndgrad._cuda.launch import KERNELS, kernel

cdef enum:
    LEAST_TRANSPOSED = 1 << 16  # below this, a second launch costs more than scattered reads do

cdef Family common = Family("elementwise", preface=partial(formulas.rows, rare=False))
cdef Family rare = Family("elementwise", preface=partial(formulas.rows, rare=True))
cdef tuple STRIDED = (None, "strided_1", "strided_2", "strided_3", "strided_4", "strided_5")


@cython.final
cdef class Formula(Kernel):
    cdef Family family
    cdef int number

    def __init__(self, str name):
        self.family, self.number = rare if name in formulas.RARE else common, formulas.NAMES.index(name)

    cdef int run(self, object result, tuple inputs) except -1:
        cdef NDArray out = <NDArray>result, x
        if out.size >= LEAST_TRANSPOSED:
            inputs = tuple([contiguous(x) if crosswise_axis(x, x.shape) else x for x in inputs])
        return map_arrays(self.family, self.name, STRIDED[len(inputs)], self.number, out, inputs)


for name in formulas.NAMES:
    dtypes = [dtype for dtype in C_TYPES if name in formulas.instances(dtype)]
    kernel(name, dtypes, strided=True, literals=True)(Formula(name))
cdef Formula add = KERNELS["add"]


def compare(Formula formula, NDArray out, NDArray a, NDArray b):
    cdef NDArray flags = new_array(out.shape, a.code, out.context)
    formula.run(flags, (a, b))
    copy_into(out, flags)


for predicate, name in formulas.PREDICATES.items():
    kernel(predicate, strided=True, literals=True)(partial(compare, KERNELS[name]))


@kernel("add_window", strided=True, literals=True)
def add_window(NDArray out, NDArray values, tuple starts, tuple steps):
    cdef NDArray window = windowed(out, starts, steps, values.shape)
    if window.size:
        add.run(window, (window, values))
