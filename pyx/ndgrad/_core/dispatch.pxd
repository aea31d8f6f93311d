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
    cdef bint is_identity     # it returns the gradient as it is, so it need not be called


@cython.final
cdef class Primitive:
    cdef readonly str name
    cdef readonly tuple inputs, params
    cdef readonly object composition, view
    cdef object shape
    cdef tuple rules          # a Rule or None for each input
    cdef Rule joint           # or one Rule that returns all the gradients
    cdef Rule pole            # of the input at `pole_at`
    cdef tuple uses           # None, or a Rule or None for each input
    cdef unsigned int linear_in  # a bit for each input that it is linear in while the others stay fixed
    cdef Kernel kernel
    cdef int code, dtype_at, context_at, index_at, pole_at
    cdef readonly bint broadcasts, updates
    cdef bint variadic, smooth, linear, compares
    # Facts for the compiler.
    cdef readonly bint elementwise, raises, accumulates
    cdef readonly object epilogue_row, expansion, identity


cdef Primitive primitive(str name)
cdef object apply(Primitive prim, tuple args)
cdef int apply_into(Primitive prim, NDArray out, tuple args) except -1
cdef Node record(Primitive prim, tuple args, NDArray out)
cdef Node unexpired(Node first, Node second)
cdef int lose_overwritten(NDArray array) except -1
cdef object call_rule(Rule rule, Node node, Node parent, NDArray gradient, bint linked)
cpdef NDArray tie(NDArray array, tuple others)
cdef NDArray publish(NDArray array)


cdef inline Node history(NDArray array):
    """Its node, less the elements that were overwritten through another view since it was recorded."""
    if array.storage.writes is not None and array.storage.has_history and array.node is not None:
        lose_overwritten(array)
    return array.node


cdef inline Rule rule_for(Primitive prim, Py_ssize_t at):
    """None if no gradient passes to the input at `at`."""
    if prim.rules is None:
        return prim.joint
    return <Rule>prim.rules[at] if at < len(prim.rules) else None
