"""Poles: points where a slope is infinite, such as that of `sqrt` at 0.

Gradient rules take zero times infinity for zero. That is right for an element that the loss does not use. It is wrong
for one whose gradient only vanishes at that very point, as in `cbrt(x) ** 3` at 0, and no rule can know the limit.

So between the heads and a pole, the engine carries a second array beside each gradient: its *uses*. That is nonzero for
each element that reaches the heads through a nonlinear step. Only there can a used element have a zero gradient.
"""

from libc.math cimport NAN

from ndgrad._core.array cimport NDArray, data_of, device_under
from ndgrad._core.dispatch cimport Primitive, apply, primitive
from ndgrad._core.dtypes cimport FLOAT32, FLOAT64, is_float, type_of
from ndgrad._core.kernels cimport copy_of
from ndgrad._core.rules cimport call_rule
from ndgrad._core.tape cimport FREED, Node


cdef bint may_be_at_pole(Node node) except -1:
    """For a primitive that has poles. On the host it looks at the values, which spares most passes their uses."""
    cdef Primitive prim = node.origin
    cdef Node parent = node.parents[prim.pole_at]
    if parent is None or not parent.live or parent.kind == FREED or not is_float(node.code):
        return False
    if 0 in node.shape and not prim.several:
        return False
    if not on_host(node):
        return True
    if prim.several:
        return any([each is not None and reaches_zero(each) for each in pole_distances(node)])
    return reaches_zero(pole_distances(node))


cdef object pole_distances(Node node):
    """An array like the output, which is 0 at a pole; or for several outputs, such an array or None for each."""
    cdef Primitive prim = node.origin
    return call_rule(prim.pole, node, node.parents[prim.pole_at], None, False, None)


cdef bint reaches_zero(NDArray distance) except -1:
    if not distance.size:
        return False
    cdef NDArray least = apply(primitive("min"), (distance, tuple(range(len(distance.shape)))))
    if least.code == FLOAT32:
        return not (<float*>data_of(least))[0] > 0
    least = least if least.code == FLOAT64 else copy_of(least, FLOAT64)
    return not (<double*>data_of(least))[0] > 0


cdef bint on_host(Node node) except -1:
    return all([device_under(each) is None for each in node.saved if isinstance(each, NDArray)])


cdef object nan_at_used_poles(Node node, object gradient, object used):
    """The gradient of a primitive's outputs, with NaN for each zero that would hide a pole which the loss uses."""
    if (<Primitive>node.origin).several:
        return tuple([nan_where_hidden(x, y, z) for x, y, z in zip(gradient, pole_distances(node), used)])
    return nan_where_hidden(gradient, pole_distances(node), used)


cdef NDArray nan_where_hidden(NDArray gradient, NDArray distance, NDArray used):
    if distance is None or used is None:
        return gradient
    if distance.code != gradient.code:
        distance = apply(primitive("cast"), (as_flags(distance), type_of(gradient.code)))
    hidden = apply(primitive("where"), (apply(primitive("logical_or"), (gradient, distance)), 0, used))
    # As a factor, the NaN also shows in the derivative for the head, which `jvp` takes.
    return apply(primitive("multiply"), (gradient, apply(primitive("where"), (hidden, NAN, 1))))


cdef object used_outputs(object gradient, object used):
    """What the loss uses of a nonlinear primitive's output. Of several outputs, it is None for each that is unused."""
    if type(gradient) is not tuple:
        return as_flags(gradient, used)
    return tuple([None if x is None else as_flags(x, y) for x, y in zip(gradient, used or [None] * len(gradient))])


cdef NDArray as_flags(NDArray array, object other=None):
    """1 where either is not zero. Flags add up without cancelling or underflowing."""
    return apply(primitive("logical_or"), (array, 0 if other is None else other))
