cimport cython

from ndgrad._core.array cimport NDArray
from ndgrad._core.kernels cimport Kernel
from ndgrad._core.tape cimport Node


@cython.final
cdef class Rule:
    cdef object function
    cdef tuple sources        # where each argument comes from: a place in Node.saved, or a Source
    cdef unsigned int keeps   # a bit for each input whose values it reads
    cdef bint keeps_out, keeps_shapes, keeps_anything


@cython.final
cdef class Primitive:
    cdef readonly str name
    cdef readonly tuple inputs, params
    cdef readonly object composition, view
    cdef object shape
    cdef tuple rules          # a Rule or None for each input
    cdef Rule joint           # or one Rule that returns all the gradients
    cdef Kernel kernel
    cdef int code, dtype_at, context_at, index_at
    cdef readonly bint broadcasts, updates
    cdef bint variadic, smooth


cdef Primitive primitive(str name)
cdef object apply(Primitive prim, tuple args)
cdef int apply_into(Primitive prim, NDArray out, tuple args) except -1
cdef Node record(Primitive prim, tuple args, NDArray out)
cdef object call_rule(Rule rule, Node node, Node parent, NDArray gradient, bint linked)
cpdef NDArray tie(NDArray array, tuple others)
cdef NDArray publish(NDArray array)
