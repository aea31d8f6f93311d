"""Puts a call of Python code on the tape: a `Function`, a checkpoint or a compiled graph."""

from ndgrad._core.array cimport NDArray, is_released, is_tracked, set_history
from ndgrad._core.dispatch cimport frozen
from ndgrad._core.dtypes cimport is_float
from ndgrad._core.recording cimport history, new_part, unexpired
from ndgrad._core.tape cimport CALL, FREED, Node, mode, new_node, show_to_collector


def record_call(tuple inputs, list outputs, backward, constant=()):
    """Lazy copies of `outputs`, recorded as the work of a Python function.

    `backward({position: gradient}, request)` gets the positions in order, and returns a gradient or None for each
    input. No gradient passes through the outputs at the positions in `constant`.
    """
    if not mode().recording:
        return [frozen(each) for each in outputs]
    cdef Node parent, freed = None
    cdef tuple parents = tuple([parent_for(each) for each in inputs])
    cdef bint tracked = False, live = False
    for parent in parents:
        if parent is not None and parent.kind == FREED:
            freed = unexpired(freed, parent)
        elif parent is not None:
            tracked, live = True, live or parent.live
    if not live and (freed is not None or not tracked):
        outputs = [frozen(each) for each in outputs]
        for at, array in enumerate(outputs):
            set_history(array, freed if is_float((<NDArray>array).code) and at not in constant else None)
        return outputs
    cdef Node call = new_node(CALL, backward, parents)
    call.live, call.collected = live, True
    show_to_collector(call)
    outputs = results_of(call, outputs)
    for at in constant:
        (<NDArray>outputs[at]).node.live = False
    return outputs


cdef Node parent_for(object item):
    if isinstance(item, NDArray) and history(item) is not None and (is_tracked(item) or is_released(item)):
        return (<NDArray>item).node
    return None


def results_of(Node call, list outputs):
    cdef list results = [frozen(each) for each in outputs]
    for at, array in enumerate(results):
        new_part(call, at, array)
    return results
