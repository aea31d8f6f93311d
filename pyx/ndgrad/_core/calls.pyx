"""Puts a call of Python code on the tape: a `Function`, a checkpoint or a compiled graph."""

from ndgrad._core.array cimport NDArray, is_released, is_tracked, point_at, set_history
from ndgrad._core.dispatch cimport Primitive, frozen
from ndgrad._core.dtypes cimport is_float
from ndgrad._core.recording cimport history, new_part, record, unexpired
from ndgrad._core.tape cimport CALL, FREED, VARIABLE, Node, mode, new_node, show_to_collector


def record_call(tuple inputs, list outputs, backward, constant=()):
    """Lazy copies of `outputs`, recorded as the work of a Python function.

    `backward({position: gradient}, request)` gets the positions in order, and returns a gradient or None for each
    input. No gradient passes through the outputs at the positions in `constant`.
    """
    outputs = [frozen(each) for each in outputs]
    return record_outputs(inputs, outputs, backward, constant, False) if mode().recording else outputs


cdef list record_outputs(tuple inputs, list outputs, object backward, object constant, bint is_closed):
    """The same for `outputs` that nothing else holds. If `backward` `is_closed`, it cannot be part of a cycle."""
    cdef Node parent, freed = None
    cdef tuple parents = tuple([parent_for(each) for each in inputs])
    cdef bint tracked = False, live = False, collected = not is_closed
    cdef Py_ssize_t at
    for parent in parents:
        if parent is not None and parent.kind == FREED:
            freed = unexpired(freed, parent)
        elif parent is not None:
            tracked, live, collected = True, live or parent.live, collected or parent.collected
    if not live and (freed is not None or not tracked):
        for at, array in enumerate(outputs):
            set_history(array, freed if is_float((<NDArray>array).code) and at not in constant else None)
        return outputs
    cdef Node call = new_node(CALL, backward, parents)
    call.live, call.collected = live, collected
    if collected:
        show_to_collector(call)
    for at, array in enumerate(outputs):
        new_part(call, at, array)
    for at in constant:
        (<NDArray>outputs[at]).node.live = False
    return outputs


cdef Node parent_for(object item):
    if isinstance(item, NDArray) and history(item) is not None and (is_tracked(item) or is_released(item)):
        return (<NDArray>item).node
    return None


def nearest_calls(NDArray head not None, type kind):
    """The recorded calls of that `kind` which a gradient from `head` meets first, and whether it also reaches a
    variable past none of them."""
    cdef Node node, parent
    cdef list calls = [], waiting = [] if history(head) is None else [head.node]
    cdef set seen = set(waiting)
    cdef bint reaches_variable = False
    while waiting:
        node = waiting.pop()
        if node.kind == VARIABLE:
            reaches_variable = True
        elif type(node.origin) is kind:
            calls.append(node.origin)
        else:
            for parent in node.parents or ():
                if parent is not None and parent.live and parent not in seen:
                    seen.add(parent)
                    waiting.append(parent)
    return calls, reaches_variable


def results_of(Node call, list outputs):
    cdef list results = [frozen(each) for each in outputs]
    for at, array in enumerate(results):
        new_part(call, at, array)
    return results


def recorded_as(NDArray result not None, Primitive prim not None, *args):
    """Give a fresh `result`, which was computed in another way, the history that `prim(*args)` would have."""
    if mode().recording and any([parent_for(each) is not None for each in args]):
        set_history(result, record(prim, args, result))
    return result


def share_history(NDArray fresh not None, NDArray source not None):
    """Also outside `record`, as a view does."""
    point_at(fresh, history(source))
