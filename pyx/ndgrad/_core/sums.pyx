"""Adding up the gradients that reach a node: in place where nothing else sees the sum, and float16 in float32."""

cimport cython
from cpython.object cimport PyObject

from ndgrad._core.array cimport NDArray, fills_block, new_array, new_scalar, share
from ndgrad._core.dispatch cimport Primitive, apply, apply_into, frozen, primitive
from ndgrad._core.dtypes cimport compute_code, is_narrow, type_of
from ndgrad._core.kernels cimport copy_into, copy_of
from ndgrad._core.storage cimport Block, is_reusable, references
from ndgrad._core.tape cimport Node
from ndgrad._core.views cimport expanded, reshaped

cdef enum:
    MOST_KEPT_FILLS = 8
    MOST_KEPT_SIZE = 1 << 14

cdef dict fills = {}


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Deferred:
    """The gradient `prim(zeros, *rest)`, for an updating primitive that adds into its first input.

    The engine applies it to the sum so far, which spares a loop over slices a full array at each step.
    """

    def __cinit__(self, Primitive prim not None, *rest):
        self.prim, self.rest = prim, rest


class DeferredSum(list):
    """Several Deferred gradients of one array."""


@cython.final
@cython.no_gc
cdef class Updated:
    """The gradient `prim(g, *rest)`, for an updating primitive and the rule's own `g`.

    The engine updates `g` in place, which spares a loop of assignments a full array at each step.
    """

    def __cinit__(self, Primitive prim not None, *rest):
        self.prim, self.rest = prim, rest


@cython.final
@cython.no_gc
@cython.freelist(2048)
cdef class Slot:
    """A node's state during one pass. Passes in other threads may share the node."""


cdef NDArray filled(Node node, value, int code):
    return expanded(new_scalar(value, code, node.context), node.shape)


cdef NDArray in_memory(NDArray gradient):
    """A contiguous copy with no history. A loss's gradient of ones recurs, and would cost a GPU a launch each time."""
    cdef Block block = gradient.storage.block
    if not block.literal or block.device.graphs is None or not 1 < gradient.size <= MOST_KEPT_SIZE:
        return frozen(gradient)
    key = gradient.context, gradient.code, gradient.shape, block.data[:block.nbytes]
    found = fills.get(key)
    if found is None:
        if len(fills) >= MOST_KEPT_FILLS:
            fills.clear()
        found = fills[key] = frozen(gradient)
    return share(found)


cdef object converted(object item, int old, int new):
    if isinstance(item, NDArray) and (<NDArray>item).code == old != new:
        return apply(primitive("cast"), (item, type_of(new)))
    return item


cdef bint owns_gradient(Slot slot) noexcept:
    """Whether nothing but the slot can see its sum, which may then change in place."""
    return (references(<PyObject*>slot.gradient) == 1
            and references(<PyObject*>(<NDArray>slot.gradient).storage) == 1
            and is_reusable((<NDArray>slot.gradient).storage) and fills_block(slot.gradient))


cpdef NDArray unbroadcast(NDArray gradient, tuple shape):
    """Sum over the axes along which an array of `shape` was broadcast."""
    cdef Py_ssize_t added = len(gradient.shape) - len(shape)
    axes = [axis for axis, length in enumerate(gradient.shape)
            if length != 1 and (axis < added or shape[axis - added] == 1)]
    if axes:
        gradient = apply(primitive("sum"), (gradient, tuple(axes)))
    return apply(primitive("reshape"), (gradient, shape))


cdef int add_to(Slot slot, Primitive prim, tuple rest, tuple shape, bint linked) except -1:
    """Turn the slot's sum, seen in `shape`, into `prim(sum, *rest)`."""
    cdef int own = slot.node.code, code = compute_code(own)
    cdef NDArray total
    if is_narrow(own):  # a float16 sum of ones would stop growing at 2048
        slot.gradient = converted(slot.gradient, own, code)
        rest = tuple([converted(each, own, code) for each in rest])
    if slot.gradient is None:
        slot.gradient = new_array(slot.node.shape, code, slot.node.context)
        copy_into(slot.gradient, new_scalar(0, code, slot.node.context))
    if linked or not prim.updates and not owns_gradient(slot):
        slot.gradient = apply(prim, (slot.gradient,) + rest)
        return 0
    if not owns_gradient(slot):
        slot.gradient = copy_of(slot.gradient)
    total = slot.gradient if shape is slot.node.shape else reshaped(slot.gradient, shape)
    return apply_into(prim, total, (total,) + rest)


cdef int settle(Slot slot) except -1:
    """Finish a sum to which nothing more will come."""
    cdef Deferred update
    if slot.waiting is not None:
        for update, shape in slot.waiting:
            add_to(slot, update.prim, update.rest, shape, False)
        slot.waiting = None
    # An assignment hands its sum on as it is. Rounding it at each would take a pass over the whole buffer.
    if is_narrow(slot.node.code) and (slot.target or not slot.node.assigned):
        slot.gradient = converted(slot.gradient, compute_code(slot.node.code), slot.node.code)
    return 0


cdef NDArray updated(Slot slot, Updated update, bint linked):
    if linked or slot.target or not owns_gradient(slot):
        return apply(update.prim, (slot.gradient,) + update.rest)
    apply_into(update.prim, slot.gradient, (slot.gradient,) + update.rest)
    return slot.gradient
