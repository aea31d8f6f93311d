from ndgrad._core.array cimport NDArray
from ndgrad._core.tape cimport Node


cdef bint may_be_at_pole(Node node) except -1
cdef NDArray nan_at_used_poles(Node node, NDArray gradient, NDArray used)
cdef NDArray as_flags(NDArray array, object other=*)
