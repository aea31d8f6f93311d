cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.dispatch cimport Primitive
from ndgrad._core.tape cimport Node


@cython.final
cdef class Deferred:
    cdef Primitive prim
    cdef tuple rest


@cython.final
cdef class Updated:
    cdef Primitive prim
    cdef tuple rest


@cython.final
cdef class Slot:
    cdef Node node
    cdef PyObject* first    # the Slots of its first two parents, borrowed from the Walk's `order`
    cdef PyObject* second
    cdef object gradient    # of a call with several outputs: theirs, by position
    cdef dict parts         # of such a call: its outputs' nodes, by position, if the pass is recorded
    cdef list waiting       # Deferred gradients, each with its shape, that are not yet in the sum
    cdef Slot uses          # its `gradient` is the sum of this one's uses
    cdef object behind      # a bit for each variable that it was computed from
    cdef int64_t freed_at   # if it is an expired value, the time when its graph was freed
    cdef int visited        # parents walked so far
    cdef char target
    cdef char leads_on      # a target lies behind this node
    cdef char reached       # a gradient passed this node without stopping
    cdef char at_pole
    cdef char steep         # it is at a pole, or one lies behind it


cdef NDArray in_memory(NDArray gradient)
cdef NDArray filled(Node node, value, int code)
cdef object converted(object item, int old, int new)
cpdef NDArray unbroadcast(NDArray gradient, tuple shape)
cdef int add_to(Slot slot, Primitive prim, tuple rest, tuple shape, bint linked) except -1
cdef int settle(Slot slot) except -1
cdef NDArray updated(Slot slot, Updated update, bint linked)
