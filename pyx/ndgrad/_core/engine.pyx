"""The backward pass. Only this module knows `grad_req`, sums over broadcast axes and adds gradients up."""

cimport cython
from cpython.object cimport PyObject

from ndgrad._core.array cimport (
    NDArray, classed_like, device_under, fills_block, is_tracked, ndarray, new_array, new_scalar, share, stamp, twin
)
from ndgrad._core.device cimport device_of
from ndgrad._core.dispatch cimport Primitive, Rule, apply, apply_into, call_rule, primitive, publish, tie
from ndgrad._core.dtypes cimport FLOAT16, FLOAT32, is_float, name_of, type_of
from ndgrad._core.kernels cimport copy_into, copy_of, snapshot
from ndgrad._core.storage cimport references
from ndgrad._core.tape cimport CALL, FREED, PART, VARIABLE, Mode, Node, free_node, mode, new_node
from ndgrad._core.views cimport expanded, reshaped
from ndgrad._core.watch cimport Site, differentiate, watchers, watching
from ndgrad._core.write cimport overwrite, own, writing

from functools import partial

from ndgrad._core.watch import Watching
from ndgrad._errors import MXNetError

FREED_MESSAGE = "an earlier backward pass freed this graph, whether or not it finished; give it retain_graph=True"


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Deferred:
    """The gradient `prim(zeros, *rest)`, for an updating primitive that adds into its first input.

    The engine applies it to the sum so far, which spares a loop over slices a full array at each step.
    """

    cdef Primitive prim
    cdef tuple rest

    def __cinit__(self, Primitive prim not None, *rest):
        self.prim, self.rest = prim, rest


@cython.final
cdef class Request:
    """What a pass asks of a recorded call.

    `wanted` says for each input whether it needs a gradient. `link` is None unless the pass is itself recorded, and
    then gives the outputs' values their history back. Unless the graph is retained, no other pass will follow.
    """

    cdef readonly tuple wanted
    cdef readonly object link
    cdef readonly bint retained

    def __cinit__(self, tuple wanted, link, bint retained):
        self.wanted, self.link, self.retained = wanted, link, retained


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Slot:
    """A node's state during one pass. Passes in other threads may share the node."""

    cdef Node node
    cdef object gradient
    cdef int visited    # parents walked so far
    cdef char target
    cdef char leads_on  # a target lies behind this node
    cdef char reached   # a gradient passed this node without stopping


cdef inline bint wanted(Slot slot) noexcept:
    return slot.target or slot.leads_on


cdef NDArray filled(Node node, value, int code):
    return expanded(new_scalar(value, code, node.context), node.shape)


cdef object converted(object item, int old, int new):
    if isinstance(item, NDArray) and (<NDArray>item).code == old != new:
        return apply(primitive("cast"), (item, type_of(new)))
    return item


cdef bint owns_gradient(Slot slot) noexcept:
    """Whether nothing but the slot can see its sum, which may then change in place."""
    return (references(<PyObject*>slot.gradient) == 1
            and references(<PyObject*>(<NDArray>slot.gradient).storage) == 1
            and references(<PyObject*>(<NDArray>slot.gradient).storage.block) == 1
            and (<NDArray>slot.gradient).storage.block.exports == 0 and fills_block(slot.gradient))


cpdef NDArray unbroadcast(NDArray gradient, tuple shape):
    """Sum over the axes along which an array of `shape` was broadcast."""
    cdef Py_ssize_t added = len(gradient.shape) - len(shape)
    axes = [axis for axis, length in enumerate(gradient.shape)
            if length != 1 and (axis < added or shape[axis - added] == 1)]
    if axes:
        gradient = apply(primitive("sum"), (gradient, tuple(axes)))
    return apply(primitive("reshape"), (gradient, shape))


@cython.final
cdef class Pass:
    cdef dict slots
    cdef list order     # every node after its parents
    cdef set targets    # None: all variables
    cdef bint linked    # the pass is itself recorded
    cdef bint bounded   # it looks no further than the targets
    cdef bint retain
    cdef Primitive add, reshape
    cdef Site site      # of the step under way, if the pass is watched

    def __init__(self, set targets, bint linked, bint retain, bint bounded=False):
        self.slots, self.order, self.targets = {}, [], targets
        self.linked, self.retain, self.bounded = linked, retain, bounded
        self.add, self.reshape = primitive("add"), primitive("reshape")

    cdef Slot open(self, Node node):
        cdef Slot slot = Slot.__new__(Slot)
        slot.node = node
        slot.target = node.kind == VARIABLE if self.targets is None else node in self.targets
        # What lay behind a freed node is unknown, so a gradient must get there to raise the error.
        slot.leads_on = node.kind == FREED
        self.slots[node] = slot
        return slot

    cdef int walk(self, Node head) except -1:
        cdef list stack = [] if head in self.slots else [self.open(head)]
        cdef Slot slot, behind
        while stack:
            slot = <Slot>stack[-1]
            if slot.node.parents is None or slot.visited == len(slot.node.parents) or self.bounded and slot.target:
                self.order.append(stack.pop())
                if stack:
                    (<Slot>stack[-1]).leads_on |= wanted(slot)
                continue
            parent = slot.node.parents[slot.visited]
            slot.visited += 1
            if parent is not None:
                behind = <Slot>self.slots.get(parent)
                if behind is None:
                    stack.append(self.open(parent))
                else:
                    slot.leads_on |= wanted(behind)
        return 0

    cdef Slot behind_reshapes(self, Slot slot):
        """The slot whose elements this one only reshapes. A loop that reshapes and then slices stays linear."""
        cdef Slot parent
        while slot.node.origin is self.reshape and not slot.target:
            parent = self.receiver(slot.node.parents[0])
            if parent is None:
                break
            slot.reached, slot = True, parent
        return slot

    cdef int accumulate(self, Slot slot, object gradient) except -1:
        cdef Primitive prim = self.add
        cdef int code = slot.node.code
        cdef tuple rest, shape = slot.node.shape
        cdef NDArray total
        if type(gradient) is Deferred:
            prim, rest = (<Deferred>gradient).prim, (<Deferred>gradient).rest
            slot = slot if self.linked else self.behind_reshapes(slot)
        elif slot.gradient is None:
            slot.gradient = gradient
            return self.show(slot)
        else:
            rest = (gradient,)
        if code == FLOAT16:  # a float16 sum of ones would stop growing at 2048
            code = FLOAT32
            slot.gradient = converted(slot.gradient, FLOAT16, code)
            rest = tuple([converted(each, FLOAT16, code) for each in rest])
        if slot.gradient is None:
            slot.gradient = new_array(slot.node.shape, code, slot.node.context)
            copy_into(slot.gradient, new_scalar(0, code, slot.node.context))
        if self.linked or prim is self.add and not owns_gradient(slot):
            slot.gradient = apply(prim, (slot.gradient,) + rest)
            return self.show(slot)
        if not owns_gradient(slot):
            slot.gradient = copy_of(slot.gradient)
        total = slot.gradient if shape is slot.node.shape else reshaped(slot.gradient, shape)
        apply_into(prim, total, (total,) + rest)
        return self.show(slot)

    cdef inline int show(self, Slot slot) except -1:
        """The watchers see a gradient when it leaves an operator."""
        if self.site is not None and slot.node.site is not self.site:
            with Watching(None):
                gradient = share(converted(slot.gradient, FLOAT32, slot.node.code))
                for watcher in watchers():
                    watcher.see_gradient(self.site, gradient)
        return 0

    def step(self, Slot slot):
        self.propagate(slot.node, slot.gradient)

    cdef int propagate_watched(self, Slot slot) except -1:
        cdef Node node = slot.node
        if node.kind == PART or node.kind == FREED or node.site is None and node.origin is self.reshape:  # no operator
            return self.propagate(node, slot.gradient)
        self.site = node.site or Site(getattr(node.origin, "name", None) or repr(node.origin), opaque=node.kind != CALL)
        return differentiate(self.site, partial(self.step, slot))

    cdef int deliver(self, Slot slot, object gradient, object source) except -1:
        cdef Node node = slot.node
        cdef NDArray array
        if gradient is None:
            return 0
        if type(gradient) is not Deferred:
            if isinstance(gradient, ndarray):  # from a user
                gradient = twin(gradient, False)
            array = gradient
            if array.context is not node.context and device_under(array) is not device_of(node.context):
                raise MXNetError(f"{source} gave a gradient on {array.context} for an array on {node.context}")
            if array.shape is not node.shape and array.shape != node.shape:
                if type(source) is not Primitive or not (<Primitive>source).broadcasts:
                    raise MXNetError(f"{source} gave a gradient of shape {array.shape} for shape {node.shape}")
                gradient = unbroadcast(array, node.shape)
            if array.code != node.code:
                raise MXNetError(f"{source} gave a {name_of(array.code)} gradient for {name_of(node.code)}")
        return self.accumulate(slot, gradient)

    cdef Slot receiver(self, object parent):
        cdef Slot slot = None if parent is None else <Slot>self.slots[parent]
        return slot if slot is not None and wanted(slot) and slot.node.live else None

    cdef int propagate(self, Node node, object gradient) except -1:
        cdef tuple parents = node.parents
        cdef Primitive prim = None
        cdef Slot slot
        cdef Py_ssize_t at
        source, gradients = node.origin, None
        if node.kind == FREED:
            raise MXNetError(FREED_MESSAGE)
        if node.kind == PART:
            slot = self.slots[parents[0]]
            slot.gradient = slot.gradient or {}
            if node.origin in slot.gradient:  # a result that was linked again has several nodes
                gradient = apply(self.add, (slot.gradient[node.origin], gradient))
            slot.gradient[node.origin] = gradient if self.linked else frozen(gradient)
            return 0
        if node.kind == CALL:
            asked = tuple([self.receiver(parent) is not None for parent in parents])
            link = partial(results_of, node) if self.linked else None
            gradients = source(gradient, Request(asked, link, self.retain))
        else:
            prim = <Primitive>source
            if prim.smooth and not is_float(node.code):
                raise MXNetError(f"{prim.name} rounds {name_of(node.code)} values, so it has no gradient")
            if prim.joint is not None:
                gradients = call_rule(prim.joint, node, None, gradient, self.linked)
        for at in range(len(prim.rules if gradients is None else gradients)):
            slot = self.receiver(parents[at])
            if slot is None:
                continue
            if gradients is not None:
                self.deliver(slot, gradients[at], source)
            elif prim.rules[at] is not None:
                self.deliver(slot, call_rule(<Rule>prim.rules[at], node, slot.node, gradient, self.linked),
                             source)
        return 0

    cdef list run(self, list heads, list head_grads, bint training):
        """The slots of the targets that the heads reach, with their gradients."""
        if not watching():
            return self.sweep(heads, head_grads, training)
        self.site = Site("head_grads")
        with Watching(None):
            return self.sweep(heads, head_grads, training)

    cdef list sweep(self, list heads, list head_grads, bint training):
        cdef Mode outer = mode()[0]
        cdef NDArray head
        cdef list found = []
        cdef Slot slot
        for head in heads:
            if head.node is None:
                raise MXNetError("cannot differentiate an array that was not computed under "
                                 "autograd.record() from an array with attach_grad()")
            if head.node.kind == FREED:
                raise MXNetError(FREED_MESSAGE)
            self.walk(head.node)
        if self.targets is not None and not self.bounded and not self.targets.issubset(self.slots):
            raise MXNetError("a variable took no part in computing the heads")
        mode().recording, mode().training = self.linked, training
        try:
            for head, gradient in zip(heads, head_grads):
                if gradient is None:
                    gradient = filled(head.node, 1, head.code)
                if is_float(head.code):
                    gradient = converted(gradient, (<NDArray>gradient).code, head.code)
                self.deliver(self.slots[head.node], gradient, "head_grads")
            while self.order:
                slot = <Slot>self.order.pop()
                if slot.node.code == FLOAT16:
                    slot.gradient = converted(slot.gradient, FLOAT32, FLOAT16)
                if slot.target:
                    found.append(slot)
                if slot.node.kind == VARIABLE or slot.target and not slot.leads_on:
                    continue
                if slot.gradient is not None and slot.node.live and slot.leads_on:
                    if self.site is None:
                        self.propagate(slot.node, slot.gradient)
                    else:
                        self.propagate_watched(slot)
                # A graph behind BlockGrad or a comparison got no gradient, and may get one later.
                if not self.retain and (slot.gradient is not None or slot.reached or not slot.node.live):
                    free_node(slot.node)
                if not slot.target:
                    slot.gradient = None
        finally:
            mode().recording, mode().training = outer.recording, outer.training
        return found


cdef int show_sums(list pairs) except -1:
    with Watching(None):
        for buffer, gradient in pairs:
            for watcher in watchers():
                watcher.see_gradient(Site("grad_req"), apply(primitive("add"), (share(buffer), gradient)))
    return 0


def backward(list heads, list head_grads, bint retain, bint training):
    """Fill the gradient buffers of the variables behind `heads`."""
    cdef Slot slot
    cdef NDArray buffer, gradient
    cdef list results = []
    cdef list slots = Pass(None, False, retain).run(heads, head_grads, training)
    for slot in slots:
        if slot.node.kind != VARIABLE or slot.node.adds and slot.gradient is None:
            continue
        buffer = slot.node.origin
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
            else:
                overwrite(buffer, gradient)
            written.add(buffer)
    for slot in slots:
        slot.node.fresh = True


def grad(list heads, list variables, list head_grads, bint retain, bint create_graph, bint training):
    """The gradients for `variables`, as new arrays."""
    cdef NDArray variable, gradient
    cdef Slot slot
    cdef list nodes = [variable.node for variable in variables], results = []
    cdef bint recording = mode().recording
    for variable in variables:
        if not is_tracked(variable):
            raise MXNetError("a variable is not on the tape; call attach_grad() on it before recording")
    cdef list slots = Pass(set(nodes), create_graph, retain).run(heads, head_grads, training)
    found = {slot.node: slot.gradient for slot in slots}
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


def pull_back(list heads, list head_grads, list inputs, bint linked):
    """For a rule that runs its forward part again: the gradient of each of `inputs`, or None. The graph is retained."""
    cdef Slot slot
    cdef list nodes = [None if each is None else (<NDArray>each).node for each in inputs]
    cdef list slots = Pass(set(nodes), linked, True, True).run(heads, head_grads, mode().training)
    found = {slot.node: slot.gradient for slot in slots}
    return [found.get(node) for node in nodes]


def mark_variable(NDArray array not None, NDArray buffer, bint adds):
    """Make `array` a variable whose gradient goes to `buffer`; with None, make it a constant."""
    if buffer is None:
        array.node = None
        return
    # Keeping the node lets a graph that is already recorded fill the new buffer.
    if array.node is None or array.node.kind != VARIABLE:
        stamp(new_node(VARIABLE, None, None), array).live = True
    array.node.origin, array.node.adds = buffer, adds


def record_call(tuple inputs, list outputs, backward, constant=()):
    """Lazy copies of `outputs`, recorded as the work of a Python function.

    `backward({position: gradient}, request)` returns a gradient or None for each input. No gradient passes through the
    outputs at the positions in `constant`.
    """
    cdef Node parent
    cdef tuple parents = tuple([(<NDArray>each).node if isinstance(each, NDArray) and is_tracked(each) else None
                                for each in inputs])
    if not (mode().recording and any([parent is not None for parent in parents])):
        return [frozen(each) for each in outputs]
    cdef Node call = new_node(CALL, backward, parents)
    call.live = any([parent is not None and parent.live for parent in parents])
    outputs = results_of(call, outputs)
    for at in constant:
        (<NDArray>outputs[at]).node.live = False
    return outputs


def results_of(Node call, list outputs):
    cdef list results = [frozen(each) for each in outputs]
    for at, array in enumerate(results):
        stamp(new_node(PART, at, (call,)), array).live = call.live
    return results


cpdef NDArray frozen(NDArray array):
    """A copy with no history, made lazily where it can be."""
    return classed_like(publish(share(array)), array)
