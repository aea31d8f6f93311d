from ndgrad._core.array cimport NDArray
from ndgrad._core.tape cimport Node


cdef bint may_be_at_pole(Node node) except -1
cdef object nan_at_used_poles(Node node, object gradient, object used)
cdef object used_outputs(object gradient, object used)
cdef NDArray as_flags(NDArray array, object other=*)
