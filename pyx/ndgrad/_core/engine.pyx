"""Starts backward passes, and hands out their gradients. Only this module knows `grad_req`."""

from cpython.object cimport PyObject

from ndgrad._core.array cimport NDArray, classed_like, fills_block, is_tracked, new_scalar, share, stamp
from ndgrad._core.composite cimport is_composite
from ndgrad._core.dispatch cimport apply, apply_into, primitive, publish, tie
from ndgrad._core.dtypes cimport FLOAT32
from ndgrad._core.kernels cimport snapshot
from ndgrad._core.propagation cimport has_sparse_buffer, run_pass
from ndgrad._core.recording cimport history
from ndgrad._core.storage cimport references, writes_of
from ndgrad._core.sums cimport Deferred, Slot, filled
from ndgrad._core.tape cimport VARIABLE, Node, mode, new_node
from ndgrad._core.watch cimport Site, watchers, watching
from ndgrad._core.write cimport await_checks, forget, overwrite, own, writing

from ndgrad._core.watch import Watching
from ndgrad._base.errors import MXNetError


cdef int show_sums(list pairs) except -1:
    with Watching(None):
        for buffer, gradient in pairs:
            for watcher in watchers():
                watcher.see_gradient(Site("grad_req"), apply(primitive("add"), (share(buffer), gradient)))
    return 0


cdef NDArray sparse_gradient(Slot slot, NDArray before):
    """In the class of the variable's buffer, and added to any gradient from `before`."""
    cdef bint recording = mode().recording
    rows = [(<Deferred>update).rest[:2] for update, _ in slot.waiting or ()]
    dense, slot.gradient, slot.waiting = slot.gradient, None, None
    mode().recording = False
    try:
        with Watching(None):
            gradient = slot.node.origin._gradient(dense, rows)
            return gradient if before is None else before + gradient
    finally:
        mode().recording = recording


cdef object around_passes = None


def surround_passes(scope):
    """From now on, each backward pass runs in `with scope(heads, head_grads) as (head_grads, announce)`. It announces
    the buffers that it is about to fill, each with whether it adds to it."""
    global around_passes
    around_passes = scope


def backward(list heads, list head_grads, bint retain, bint training):
    """Fill the gradient buffers of the variables behind `heads`."""
    if around_passes is None:
        fill_buffers(heads, head_grads, retain, training, None)
        return
    with around_passes(heads, head_grads) as (given, announce):
        fill_buffers(heads, given, retain, training, announce)


cdef int fill_buffers(list heads, list head_grads, bint retain, bint training, announce) except -1:
    cdef Slot slot
    cdef NDArray buffer, gradient
    cdef list results = []
    cdef dict sparse = {}  # the new contents of such buffers, by their ids
    cdef list slots = run_pass(heads, head_grads, None, False, retain, training)
    if announce is not None:
        announce([(slot.node.origin, slot.node.adds) for slot in slots if slot.node.kind == VARIABLE])
    for slot in slots:
        if slot.node.kind != VARIABLE or slot.node.adds and slot.gradient is None and slot.waiting is None:
            continue
        buffer = slot.node.origin
        if is_composite(buffer):
            before = sparse[id(buffer)][1] if id(buffer) in sparse else buffer if slot.node.adds else None
            sparse[id(buffer)] = buffer, sparse_gradient(slot, before)
            continue
        if slot.node.adds:
            await_checks(buffer)
        gradient = filled(slot.node, 0, slot.node.code) if slot.gradient is None else slot.gradient
        slot.gradient = None
        # A gradient may be a view of another buffer that is about to change.
        results.append((buffer, snapshot(gradient), slot.node.adds))
    if watching():
        show_sums([(buffer, gradient) for buffer, gradient, adds in results if adds])
    # Buffers change only once each has the memory for it, so an error leaves them all as they were.
    cdef set written = set()
    with writing():
        for buffer, gradient, adds in results:
            if adds or not (fills_block(buffer) and fills_block(gradient)):
                own(buffer, True)
        for buffer, gradient, adds in results:
            if adds or buffer in written:
                own(buffer, True)
                apply_into(primitive("add"), buffer, (buffer, gradient))
                forget(buffer)
            else:
                overwrite(buffer, gradient)
            written.add(buffer)
        for buffer, gradient in sparse.values():
            overwrite(buffer, gradient)
    for slot in slots:
        slot.node.fresh = True
    return 0


def grad(list heads, list variables, list head_grads, bint retain, bint create_graph, bint training):
    """The gradients for `variables`, as new arrays."""
    if around_passes is None:
        return gradients_for(heads, variables, head_grads, retain, create_graph, training)
    with around_passes(heads, head_grads) as (given, _):
        return gradients_for(heads, variables, given, retain, create_graph, training)


cdef gradients_for(list heads, list variables, list head_grads, bint retain, bint create_graph, bint training):
    cdef NDArray variable, gradient
    cdef Slot slot
    cdef list nodes = [history(variable) for variable in variables], results = []
    cdef bint recording = mode().recording
    for variable in variables:
        if not is_tracked(variable):
            raise MXNetError("a variable is not on the tape; call attach_grad() on it before recording")
    found = {slot.node: sparse_gradient(slot, None) if has_sparse_buffer(slot) and not create_graph else slot.gradient
             for slot in run_pass(heads, head_grads, set(nodes), create_graph, retain, training)}
    mode().recording = create_graph
    try:
        # The ties give zeros to a variable that a gradient does not depend on.
        anchor = (tie(new_scalar(0, FLOAT32, variable.context), (*heads, *variables)),) if nodes else ()
        for node, variable in zip(nodes, variables):
            gradient = filled(node, 0, (<Node>node).code) if found[node] is None else found[node]
            results.append(classed_like(publish(tie(gradient, anchor)), variable))
    finally:
        mode().recording = recording
    return results


def mark_variable(NDArray array not None, NDArray buffer, bint adds):
    """Make `array` a variable whose gradient goes to `buffer`; with None, make it a constant."""
    if buffer is None:
        array.node = None
        return
    # Keeping the node lets a graph that is already recorded fill the new buffer.
    if array.node is None or array.node.kind != VARIABLE:
        shows_history = array.storage.has_history and references(<PyObject*>array.storage) > 1  # in another view
        stamp(new_node(VARIABLE, None, None), array).live = True
        array.storage.has_history = shows_history
        array.node.saved = (writes_of(array.storage),)
    array.node.origin, array.node.adds = buffer, adds
