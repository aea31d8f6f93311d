"""The backward pass: it takes gradients through the tape's nodes, from the last to the first."""

cimport cython

from ndgrad._core.array cimport NDArray, device_under, is_tracked, share, twin
from ndgrad._core.composite cimport is_composite
from ndgrad._core.declaration cimport Rule, rule_for
from ndgrad._core.device cimport device_of
from ndgrad._core.dispatch cimport Primitive, apply, primitive, publish, tie
from ndgrad._core.dtypes cimport compute_code, is_float, is_narrow, name_of
from ndgrad._core.poles cimport as_flags, nan_at_used_poles, used_outputs
from ndgrad._core.recording cimport history
from ndgrad._core.rules cimport call_rule, saved_arguments
from ndgrad._core.sums cimport (
    Deferred, Slot, Updated, add_to, converted, filled, in_memory, settle, unbroadcast, updated
)
from ndgrad._core.tape cimport CALL, FREED, PART, PRIMITIVE, VARIABLE, Mode, Node, Release, free_node, mode
from ndgrad._core.walk cimport Walk
from ndgrad._core.watch cimport Site, differentiate, watchers, watching

from functools import partial

from ndgrad._core.calls import results_of
from ndgrad._core.sums import DeferredSum
from ndgrad._core.walk import FREED_MESSAGE
from ndgrad._core.watch import Watching
from ndgrad._base.errors import MXNetError


@cython.final
cdef class Request:
    """What a pass asks of a recorded call.

    `wanted` says for each input whether it needs a gradient. `link` is None unless the pass is itself recorded, and
    then gives the outputs' values their history back. Unless the graph is retained, no other pass will follow.

    A call with an attribute `has_poles` also carries uses (see poles.pyx). `used` has those of its outputs, by
    position. It sets `input_uses`, which must have those of each input that is `steep`, or else None for it.
    """

    cdef readonly tuple wanted
    cdef readonly object link
    cdef readonly bint retained
    cdef readonly dict used
    cdef readonly tuple steep
    cdef public list input_uses

    def __cinit__(self, tuple wanted, link, bint retained, dict used, tuple steep):
        self.wanted, self.link, self.retained, self.used, self.steep = wanted, link, retained, used, steep

    def pull_back(self, list outputs, dict gradients, list inputs):
        """The answer of a call that has run its forward part again on the tape, from `inputs` to `outputs`."""
        heads, head_uses = [outputs[at] for at in gradients], [self.used.get(at) for at in gradients]
        found, self.input_uses = pull_back_uses(
            heads, list(gradients.values()), inputs, self.link is not None, head_uses, self.steep
        )
        return found


@cython.final
cdef class Pass(Walk):
    cdef bint linked  # the pass is itself recorded
    cdef Primitive add, reshape, scatter_add
    cdef bint keeps_rows  # of a gradient whose buffer is sparse, which then stay `waiting`
    cdef Site site    # of the step under way, if the pass is watched

    def __init__(self, set targets, bint linked, bint retain, bint bounded=False):
        self.slots, self.order, self.variables, self.targets = {}, [], [], targets
        self.linked, self.retain, self.bounded = linked, retain, bounded
        self.add, self.reshape, self.scatter_add = primitive("add"), primitive("reshape"), primitive("scatter_add")
        self.keeps_rows = False

    # Adding up.

    cdef Slot behind_reshapes(self, Slot slot):
        """The slot whose elements this one only reshapes. A loop that reshapes and then slices stays linear."""
        cdef Slot parent
        while slot.node.origin is self.reshape and not slot.target:
            parent = self.receiver(slot, 0)
            if parent is None or parent.node.kind == FREED:
                break
            slot.reached, slot = True, parent
        return slot

    cdef int accumulate(self, Slot slot, object gradient, bint is_use) except -1:
        cdef tuple shape = slot.node.shape
        if type(gradient) is Deferred and not self.linked:
            slot = self.behind_reshapes(slot)
        if is_use:
            slot = uses_of(slot)
        if type(gradient) is not Deferred:
            if slot.gradient is None:
                slot.gradient = gradient
            else:
                add_to(slot, self.add, (gradient,), shape, self.linked)
        elif not is_use and self.takes_rows(slot) and self.adds_rows(gradient, shape, slot.node):
            slot.waiting = slot.waiting or []
            slot.waiting.append((gradient, shape))
            return self.show(slot, (<Deferred>gradient).rest[1])
        elif slot.gradient is None and slot.node.assigned and not self.linked:
            # The next assignment will bring a whole array to add this to.
            slot.waiting = slot.waiting or []
            slot.waiting.append((gradient, shape))
            return 0
        else:
            add_to(slot, (<Deferred>gradient).prim, (<Deferred>gradient).rest, shape, self.linked)
        return 0 if is_use else self.show(slot, slot.gradient)

    cdef inline bint takes_rows(self, Slot slot) noexcept:
        return self.keeps_rows and has_sparse_buffer(slot)

    cdef bint adds_rows(self, Deferred gradient, tuple shape, Node node) except -1:
        return gradient.prim is self.scatter_add and gradient.rest[2] == 0 and shape == node.shape

    cdef inline int show(self, Slot slot, object gradient) except -1:
        """The watchers see a gradient when it leaves an operator."""
        if self.site is not None and slot.node.site is not self.site:
            with Watching(None):
                gradient = share(converted(gradient, compute_code(slot.node.code), slot.node.code))
                for watcher in watchers():
                    watcher.see_gradient(self.site, gradient)
        return 0

    cdef int deliver(self, Slot slot, object gradient, object source, bint is_use=False) except -1:
        cdef Node node = slot.node
        cdef NDArray array
        if gradient is None:
            return 0
        if type(gradient) is DeferredSum:
            for term in gradient:
                self.accumulate(slot, term, is_use)
            return 0
        if type(gradient) is not Deferred:
            if type(gradient) is not NDArray:  # from a user
                gradient = gradient._dense() if is_composite(gradient) else twin(gradient, False)
            array = gradient
            if array.context is not node.context and device_under(array) is not device_of(node.context):
                raise MXNetError(f"{source} gave a gradient on {array.context} for an array on {node.context}")
            if array.shape is not node.shape and array.shape != node.shape:
                if type(source) is not Primitive or not (<Primitive>source).broadcasts:
                    raise MXNetError(f"{source} gave a gradient of shape {array.shape} for shape {node.shape}")
                gradient = unbroadcast(array, node.shape)
            if array.code != node.code and (type(source) is not Primitive or array.code != compute_code(node.code)):
                raise MXNetError(f"{source} gave a {name_of(array.code)} gradient for {name_of(node.code)}")
        return self.accumulate(slot, gradient, is_use)

    # One step back.

    def step(self, Slot slot):
        self.propagate(slot)

    cdef int propagate_watched(self, Slot slot) except -1:
        cdef Node node = slot.node
        cdef Site site = node.site if type(node.site) is Site else None  # it may hold a note; see notes.pyx
        if node.kind == PART or node.kind == FREED or site is None and node.origin is self.reshape:  # no operator
            return self.propagate(slot)
        self.site = site or Site(getattr(node.origin, "name", None) or repr(node.origin), opaque=node.kind != CALL)
        return differentiate(self.site, partial(self.step, slot))

    cdef inline int propagate(self, Slot slot) except -1:
        if slot.node.kind == PRIMITIVE:
            return self.through_primitive(slot)
        if slot.node.kind == FREED:
            raise MXNetError(FREED_MESSAGE)
        return self.through_part(slot) if slot.node.kind == PART else self.through_call(slot)

    cdef int through_primitive(self, Slot slot) except -1:
        cdef Node node = slot.node
        cdef Primitive prim = node.origin
        if prim.smooth and not is_float(node.code):
            raise MXNetError(f"{prim.name} rounds {name_of(node.code)} values, so it has no gradient")
        if prim.several:
            slot.gradient = for_each_output(prim, slot.gradient)
            if slot.uses is not None:
                slot.uses.gradient = for_each_output(prim, slot.uses.gradient)
        if slot.steep:
            if slot.at_pole and slot.uses is not None:
                slot.gradient = nan_at_used_poles(node, slot.gradient, slot.uses.gradient)
            self.carry_uses(slot)
        return self.through_composition(slot) if self.linked and prim.first_order else self.apply_rules(slot, False)

    cdef int through_composition(self, Slot source) except -1:
        """In place of rules that cannot be differentiated, run the composition on the tape and go back through that."""
        cdef Primitive prim = source.node.origin
        cdef Slot slot
        if prim.composition is None:
            raise MXNetError(f"{prim.name} has no derivatives beyond the first, so its gradient cannot be recorded")
        cdef list args = saved_arguments(source.node), slots = [], inputs = []
        for at in range(len(args) - len(prim.params)):
            slot = self.receiver(source, at)
            if slot is None or rule_for(prim, at) is None:
                continue
            if slot.node.kind == FREED:
                raise MXNetError(FREED_MESSAGE)
            args[at] = tie(args[at], ())  # a node of its own, since one input may derive from another
            slots.append(slot)
            inputs.append(args[at])
        if not inputs:
            return 0
        outputs = innermost_composition(prim)(*args)
        pairs = zip(outputs, source.gradient) if prim.several else [(outputs, source.gradient)]
        used = [(output, gradient) for output, gradient in pairs if gradient is not None and is_tracked(output)]
        gradients = pull_back([pair[0] for pair in used], [pair[1] for pair in used], inputs, True)
        for slot, gradient in zip(slots, gradients):
            self.deliver(slot, gradient, prim)
        return 0

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef int apply_rules(self, Slot source, bint is_use) except -1:
        """Hand on the gradient, or the uses, that `source` holds."""
        cdef Node node = source.node
        cdef Primitive prim = node.origin
        cdef Slot slot
        cdef Py_ssize_t step, at, count = len(prim.rules) if prim.joint is None else len(node.parents)
        gradients = None
        for step in range(count):
            at = count - 1 - step if prim.updates else step  # the base comes last, since it takes the array over
            slot = self.receiver(source, at)
            if slot is None or rule_for(prim, at) is None or is_use and not slot.steep:
                continue
            if slot.node.kind == FREED:
                raise MXNetError(FREED_MESSAGE)
            if prim.joint is not None:
                gradients = gradients or call_rule(prim.joint, node, None, source.gradient, self.linked, source.parts)
                gradient = gradients[at]
            elif (<Rule>prim.rules[at]).is_identity:
                gradient = source.gradient
            else:
                gradient = call_rule(<Rule>prim.rules[at], node, slot.node, source.gradient, self.linked, source.parts)
            if type(gradient) is Updated:
                gradient = updated(source, gradient, self.linked)
            elif prim.updates and at > 0:
                gradient = publish(gradient)  # a view would keep the base's rule from working in place
            elif is_use and prim.broadcasts and gradient is not source.gradient:
                gradient = as_flags(gradient)
            self.deliver(slot, gradient, prim, is_use)
        return 0

    cdef int carry_uses(self, Slot source) except -1:
        """Tell each steep input of a primitive which of its elements are used."""
        cdef Node node = source.node
        cdef Primitive prim = node.origin
        cdef Slot slot
        cdef Py_ssize_t at
        cdef dict steep = {}
        for at in range(len(node.parents)):
            slot = self.receiver(source, at)
            if slot is not None and slot.steep and rule_for(prim, at) is not None:
                steep[at] = slot
        cdef bint linear = prim.linear or len(steep) == 1 and prim.linear_in >> min(steep) & 1
        used = None if source.uses is None else source.uses.gradient
        if not steep or linear and used is None:
            return 0
        mode().recording = False
        if linear and prim.uses is None:
            used = None  # with no other holder, the rules may update it in place
            source.uses.parts = source.parts
            self.apply_rules(source.uses, True)
        else:
            used = used if linear else used_outputs(source.gradient, used)
            for at, slot in steep.items():
                if prim.uses is not None and prim.uses[at] is not None:
                    self.deliver(slot, call_rule(prim.uses[at], node, slot.node, used, False, None), prim, True)
                else:
                    self.deliver(slot, used if prim.broadcasts else filled(slot.node, 1, slot.node.code), prim, True)
        mode().recording = self.linked
        return 0

    cdef int through_part(self, Slot slot) except -1:
        cdef Slot call = <Slot>slot.first
        position = slot.node.origin
        self.hand_to_call(call, position, slot.gradient)
        if slot.uses is not None:
            self.hand_to_call(uses_of(call), position, slot.uses.gradient)
        if self.linked:  # an output that was linked again has several nodes, and users hold the oldest
            call.parts = call.parts or {}
            if position not in call.parts or slot.node.serial < (<Node>call.parts[position]).serial:
                call.parts[position] = slot.node
        return 0

    cdef int hand_to_call(self, Slot call, object position, NDArray array) except -1:
        cdef dict given = call.gradient or {}
        if position in given:
            array = apply(self.add, (given[position], array))
        given[position] = in_memory(array) if call.node.kind == CALL and not self.linked else array
        call.gradient = given
        return 0

    cdef int through_call(self, Slot source) except -1:
        cdef Node node = source.node
        cdef list slots = [self.receiver(source, at) for at in range(len(node.parents))]
        cdef Slot slot
        for slot in slots:
            if slot is not None and slot.node.kind == FREED:
                raise MXNetError(FREED_MESSAGE)
        cdef tuple steep = tuple([slot is not None and slot.steep != 0 for slot in slots]) if source.steep else ()
        cdef Request request = Request(
            tuple([slot is not None for slot in slots]),
            partial(results_of, node) if self.linked else None,
            self.retain,
            {} if source.uses is None else in_order(source.uses.gradient),
            steep if True in steep else (),
        )
        for at, gradient in enumerate(node.origin(in_order(source.gradient), request)):
            slot = slots[at]
            if slot is None or gradient is None:
                continue
            self.deliver(slot, gradient, node.origin)
            if slot.steep:  # a call that does not say may use every element
                used = filled(slot.node, 1, slot.node.code) if request.input_uses is None else request.input_uses[at]
                self.deliver(slot, used, node.origin, True)
        return 0

    # The whole pass.

    cdef list run(self, list heads, list head_grads, bint training, list head_uses=None):
        """The slots of the targets that the heads reach, with their gradients."""
        if not watching():
            return self.sweep(heads, head_grads, training, head_uses)
        self.site = Site("head_grads")
        with Watching(None):
            return self.sweep(heads, head_grads, training, head_uses)

    cdef list sweep(self, list heads, list head_grads, bint training, list head_uses):
        cdef Mode outer = mode()[0]
        cdef NDArray head
        cdef list found = []
        cdef Slot slot
        self.find(heads)
        cdef Release release = None if self.retain else self.release()
        mode().recording, mode().training = self.linked, training
        try:
            for at, (head, gradient) in enumerate(zip(heads, head_grads)):
                if gradient is None:
                    gradient = filled(head.node, 1, head.code)
                elif is_composite(gradient):
                    gradient = gradient._dense()
                if is_float(head.code):
                    gradient = converted(gradient, (<NDArray>gradient).code, head.code)
                slot = self.slots[head.node]
                self.deliver(slot, gradient, "head_grads")
                if head_uses is not None and slot.steep:
                    self.deliver(slot, head_uses[at], "head_grads", True)
            while self.order:
                slot = <Slot>self.order.pop()
                if slot.waiting is not None or is_narrow(slot.node.code):
                    if slot.gradient is not None or not self.takes_rows(slot):
                        settle(slot)
                if slot.uses is not None:
                    settle(slot.uses)
                if slot.target:
                    found.append(slot)
                if slot.node.kind == VARIABLE or slot.target and not slot.leads_on:
                    continue
                if slot.gradient is not None and slot.node.live and slot.leads_on:
                    if self.site is None:
                        self.propagate(slot)
                    else:
                        self.propagate_watched(slot)
                # A graph behind BlockGrad or a comparison got no gradient, and may get one later.
                if release is not None and slot.node.kind != FREED:
                    if slot.gradient is not None or slot.reached or not slot.node.live:
                        free_node(slot.node)
                        slot.node.origin, slot.node.behind = release, slot.behind
                slot.behind = None
                if not slot.target:
                    slot.gradient = slot.uses = slot.parts = None
        finally:
            mode().recording, mode().training = outer.recording, outer.training
        return found


cdef Slot uses_of(Slot slot):
    if slot.uses is None:
        slot.uses = Slot.__new__(Slot)
        slot.uses.node, slot.uses.target = slot.node, slot.target
        slot.uses.first, slot.uses.second = slot.first, slot.second
    return slot.uses


cdef tuple for_each_output(Primitive prim, dict by_position):
    """Zeros cannot stand in for the gradient of an unused output, since its slope may be infinite. It gets None."""
    return tuple([by_position.get(at) for at in range(len(prim.outputs))])


cdef object innermost_composition(Primitive prim):
    """A composition that is itself a first-order primitive would only compute the outputs once more."""
    inner = prim.composition
    if type(inner) is Primitive and inner.first_order and inner.composition is not None:
        return innermost_composition(inner)
    return inner


cdef dict in_order(dict by_position):
    return by_position if len(by_position) < 2 else {at: by_position[at] for at in sorted(by_position)}


cdef bint has_sparse_buffer(Slot slot) noexcept:
    return slot.node.kind == VARIABLE and is_composite(slot.node.origin)


cdef list run_pass(list heads, list head_grads, set targets, bint linked, bint retain, bint training):
    """The slots of the `targets`, by default all variables. Unless the pass is `linked`, which records it, the rows
    of a gradient whose buffer is sparse stay `waiting`."""
    cdef Pass backward = Pass(targets, linked, retain)
    backward.keeps_rows = not linked
    return backward.run(heads, head_grads, training)


def pull_back(list heads, list head_grads, list inputs, bint linked):
    """For a rule that runs its forward part again: the gradient of each of `inputs`, or None. The graph is retained."""
    return pull_back_uses(heads, head_grads, inputs, linked, None, ())[0]


def pull_back_uses(list heads, list head_grads, list inputs, bint linked, list head_uses, tuple steep):
    """The same, and the uses of each input that is `steep`, or None. The uses of a head may be None too."""
    cdef Slot slot
    cdef list nodes = [None if each is None else history(each) for each in inputs]
    cdef Pass backward = Pass(set(nodes), linked, True, True)
    backward.steep = {node for node, is_steep in zip(nodes, steep) if is_steep}
    cdef list slots = backward.run(heads, head_grads, mode().training, head_uses)
    gradients = {slot.node: slot.gradient for slot in slots}
    uses = {slot.node: slot.uses.gradient for slot in slots if slot.uses is not None}
    return [gradients.get(node) for node in nodes], [uses.get(node) for node in nodes]


def has_poles(list heads, list inputs):
    """Whether a pole may lie between `inputs` and `heads`."""
    cdef Pass backward = Pass({history(each) for each in inputs}, False, True, True)
    backward.find(heads)
    return any([(<Slot>backward.slots[(<NDArray>head).node]).steep for head in heads])
