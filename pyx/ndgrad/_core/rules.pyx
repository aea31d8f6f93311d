"""Calls a primitive's rules with what the tape has kept."""

from cpython.tuple cimport PyTuple_New
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, fills_block, new_scalar, point_at, share
from ndgrad._core.declaration cimport (
    ALL_OUTPUTS, ALONE, FIRST_OUTPUT, GRADIENT, INPUT_DTYPE, INPUT_SHAPE, Rule, input_code
)
from ndgrad._core.dispatch cimport Primitive, apply, call_count, primitive
from ndgrad._core.dtypes cimport FLOAT32, compute_code, is_narrow, type_of
from ndgrad._core.recording cimport has_wide_rules, new_part
from ndgrad._core.replay cimport Replayable
from ndgrad._core.tape cimport FREED, Node
from ndgrad._core.tuples cimport put

from ndgrad._core.replay import Replayed

cdef enum:
    LONG_RULE = 3  # primitives; a program would run fewer no faster


cdef object call_rule(Rule rule, Node node, Node parent, object gradient, bint linked, dict parts):
    """Run a rule of `node`. With `linked`, saved arrays regain their history, for higher orders.

    Of several outputs, `parts` then has the nodes that are known, by position.
    """
    cdef tuple args = PyTuple_New(len(rule.sources))
    cdef Primitive prim = <Primitive>node.origin
    cdef bint wide = has_wide_rules(prim, node.code, node.saved)
    cdef int source
    cdef Py_ssize_t at
    put(args, 0, widened(gradient) if wide and gradient is not None else gradient)
    for at in range(1, len(rule.sources)):
        source = rule.sources[at]
        if source < 0:
            item = node.saved[source]
        elif source < GRADIENT:
            item = saved_input(node, source, linked, wide)
        elif source == FIRST_OUTPUT and wide:
            item = apply(prim, tuple([saved_input(node, x, linked, True) for x in range(len(node.saved) - prim.tail)]))
        elif source >= FIRST_OUTPUT:
            item = saved_output(node, source - FIRST_OUTPUT, linked, parts)
        elif source == ALL_OUTPUTS:
            item = tuple([saved_output(node, x, linked, parts) for x in range(len(prim.outputs))])
        elif source == ALONE:
            item = count_live(node.parents) == 1
        elif source == INPUT_SHAPE:
            item = parent.shape
        else:
            item = type_of(parent.code) if source == INPUT_DTYPE else parent.context
        put(args, at, item)
    if rule.replayed is not None and not linked:
        return (<Replayable>rule.replayed).run_or_replay(args, None)
    cdef int64_t before = call_count()
    result = rule.function(*args)
    if call_count() - before >= LONG_RULE and not linked and isinstance(result, NDArray) and fills_block(result):
        rule.replayed = Replayed(rule.function)
    return result


cdef list saved_arguments(Node node):
    """The inputs, with their history, and the params of a call that has kept them all."""
    cdef Primitive prim = node.origin
    cdef Py_ssize_t at, end = len(node.saved) - prim.tail, count = end - len(prim.params)
    return [saved_input(node, at, True, False) if at < count else node.saved[at] for at in range(end)]


cdef inline NDArray saved_input(Node node, Py_ssize_t at, bint linked, bint wide):
    item = node.saved[at]
    if not isinstance(item, NDArray):
        if item is None:
            return None
        return new_scalar(item, FLOAT32 if wide else input_code(<Primitive>node.origin, at, node.code), node.context)
    if linked:
        item = with_history(item, node.parents[at])
    return widened(item) if wide else <NDArray>item


cdef inline NDArray saved_output(Node node, Py_ssize_t at, bint linked, dict parts):
    cdef NDArray output = <NDArray>node.saved[at - (<Primitive>node.origin).tail]
    if not linked or output is None:
        return output
    if not (<Primitive>node.origin).several:
        return with_history(output, node)
    if at not in parts:  # the call does not point at its parts, since that would be a cycle
        parts[at] = new_part(node, at, share(output))
    return with_history(output, parts[at])


cdef NDArray with_history(NDArray saved, Node node):
    cdef NDArray array = share(saved)
    point_at(array, node)
    return array


cdef NDArray widened(NDArray array):
    return apply(primitive("cast"), (array, type_of(compute_code(array.code)))) if is_narrow(array.code) else array


cdef Py_ssize_t count_live(tuple parents) noexcept:
    cdef Py_ssize_t count = 0
    for parent in parents:
        count += parent is not None and (<Node>parent).live and (<Node>parent).kind != FREED
    return count
