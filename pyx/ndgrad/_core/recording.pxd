from ndgrad._core.array cimport NDArray
from ndgrad._core.declaration cimport Declaration
from ndgrad._core.dtypes cimport is_narrow
from ndgrad._core.tape cimport Node


cdef Node record(Declaration prim, tuple args, NDArray out)
cdef int record_results(Declaration prim, tuple args, tuple results) except -1
cdef Node new_part(Node call, Py_ssize_t at, NDArray output)
cdef Node unexpired(Node first, Node second)
cdef int lose_overwritten(NDArray array) except -1
cdef bint would_round(Declaration prim, int code, tuple args) except -1


cdef inline Node history(NDArray array):
    """Its node, less the elements that were overwritten through another view since it was recorded."""
    if array.storage.writes is not None and array.storage.has_history and array.node is not None:
        lose_overwritten(array)
    return array.node


cdef inline bint has_wide_rules(Declaration prim, int code, tuple args) except -1:
    """Whether its rules work in float32, since a narrow float may lose a slope where it holds the gradient.

    A linear one needs that only to see on which side of a Python number an element lies.
    """
    return is_narrow(code) and prim.broadcasts and (not prim.linear or would_round(prim, code, args or ()))
