"""Finds the part of the tape that a backward pass goes through, and what lies behind each of its nodes."""

from cpython.object cimport PyObject

from ndgrad._core.array cimport NDArray
from ndgrad._core.declaration cimport rule_for
from ndgrad._core.dispatch cimport Primitive
from ndgrad._core.poles cimport may_be_at_pole
from ndgrad._core.recording cimport history
from ndgrad._core.storage cimport references
from ndgrad._core.sums cimport Slot
from ndgrad._core.tape cimport CALL, FREED, PRIMITIVE, VARIABLE, Node, Release, bit_of_variable, has_expired, tick

from ndgrad._base.errors import MXNetError

FREED_MESSAGE = (
    "an earlier backward pass, whether or not it finished, freed the graph of a value that is used here; give that "
    "pass retain_graph=True, or detach() the value if it is meant as a constant"
)
UNRECORDED_MESSAGE = (
    "cannot differentiate an array that was not computed under autograd.record() from an array with attach_grad(), or "
    "that has been overwritten since"
)

cdef object NO_VARIABLES = 0
cdef tuple last_variables = ()


cdef class Walk:
    cdef int find(self, list heads) except -1:
        cdef NDArray head
        if self.targets is not None:
            self.oldest = min([(<Node>each).serial for each in self.targets if each is not None], default=0)
        for head in heads:
            if history(head) is None:
                raise MXNetError(UNRECORDED_MESSAGE)
            descend(self, head.node)
            if head.node.kind == FREED or (<Slot>self.slots[head.node]).freed_at and not self.bounded:
                raise MXNetError(FREED_MESSAGE)
        if self.targets is not None and not self.bounded and not self.targets.issubset(self.slots):
            raise MXNetError("a variable took no part in computing the heads")
        return 0

    cdef Slot receiver(self, Slot child, Py_ssize_t at):
        """The slot of a parent, if a gradient should go there."""
        cdef PyObject* known = child.first if at == 0 else child.second if at == 1 else NULL
        cdef Slot slot = <Slot>self.slots.get(child.node.parents[at]) if known == NULL else <Slot>known
        return slot if slot is not None and wanted(slot) and slot.node.live and not slot.freed_at else None

    cdef Release release(self):
        """A loss that is kept holds its Release, so the steps of one training loop share their tuple."""
        global last_variables
        cdef Release release = Release.__new__(Release)
        cdef tuple variables = tuple(self.variables)
        last_variables = last_variables if variables == last_variables else variables
        release.variables, release.time = last_variables, tick()
        return release


cdef inline bint wanted(Slot slot) noexcept:
    return slot.target or slot.leads_on


cdef inline bint passes_gradient(Node node, Py_ssize_t at) except -1:
    return node.live and (node.kind != PRIMITIVE or rule_for(<Primitive>node.origin, at) is not None)


cdef Slot open_slot(Walk walk, Node node):
    cdef Slot slot = Slot.__new__(Slot)
    slot.node, slot.behind = node, NO_VARIABLES
    slot.target = node.kind == VARIABLE if walk.targets is None else node in walk.targets
    slot.steep = walk.steep is not None and node in walk.steep
    if node.kind == VARIABLE and not walk.retain:
        slot.behind = bit_of_variable(len(walk.variables))
        walk.variables.append(node.saved[0])  # its Writes, which tell a freed value of later updates
    elif node.kind == FREED and node.live:
        if has_expired(node):
            slot.freed_at = (<Release>node.origin).time
        else:  # a gradient must get there to raise the error
            slot.leads_on = may_hide_a_target(walk, node)
    return slot


cdef inline Slot open_listed(Walk walk, Node node):
    walk.slots[node] = slot = open_slot(walk, node)
    return slot


cdef inline bint has_one_way(Node parent, Slot child) noexcept:
    """Whether only the caller and `child`, which will point at its slot, hold `parent`. No search will ask for it."""
    return parent.kind == PRIMITIVE and child.visited <= 2 and references(<PyObject*>parent) == 2


cdef bint may_hide_a_target(Walk walk, Node freed) except -1:
    cdef Node target
    if walk.targets is None:
        return True
    for target in walk.targets:
        if target is not None and target.serial < freed.serial:
            if target.kind != VARIABLE or target.saved[0] in (<Release>freed.origin).variables:
                return True
    return False


cdef frozenset variables_behind(Node start):
    """The Writes of each. `start` keeps them, so that the next pass of a loop need not look past it."""
    cdef Node node, parent
    cdef set found = set(), seen = {start}
    cdef list pending = [start]
    while pending:
        node = pending.pop()
        if node.kind == VARIABLE:
            found.add(node.saved[0])
        elif node.kind != FREED and node.behind is not None:
            found |= <frozenset>node.behind
        elif node.kind != FREED:
            for at, parent in enumerate(node.parents):
                if parent is not None and parent.live and parent not in seen and passes_gradient(node, at):
                    seen.add(parent)
                    pending.append(parent)
    start.behind = frozenset(found)
    return start.behind


cdef int descend(Walk walk, Node head) except -1:
    cdef list stack = [] if head in walk.slots else [open_listed(walk, head)]
    cdef Slot slot, behind
    cdef Node parent
    while stack:
        slot = <Slot>stack[-1]
        if slot.node.parents is None or walk.bounded and slot.target or slot.node.serial <= walk.oldest:
            behind = <Slot>stack.pop()
            walk.order.append(behind)
            if slot.node.parents is not None and not walk.retain:
                for writes in variables_behind(slot.node):
                    slot.behind |= bit_of_variable(len(walk.variables))
                    walk.variables.append(writes)
        elif slot.visited == len(slot.node.parents):
            behind = <Slot>stack.pop()
            close_slot(walk, behind)
        else:
            parent = <Node>slot.node.parents[slot.visited]
            slot.visited += 1
            if parent is None:
                continue
            if has_one_way(parent, slot):
                stack.append(open_slot(walk, parent))
                continue
            behind = <Slot>walk.slots.get(parent)
            if behind is None:
                stack.append(open_listed(walk, parent))
                continue
        if stack:
            inherit(<Slot>stack[-1], behind)
    return 0


cdef inline int inherit(Slot slot, Slot parent) except -1:
    if slot.visited == 1:
        slot.first = <PyObject*>parent
    elif slot.visited == 2:
        slot.second = <PyObject*>parent
    slot.leads_on |= wanted(parent) and not parent.freed_at
    if parent.node.live and passes_gradient(slot.node, slot.visited - 1):
        slot.steep |= parent.steep
        if slot.behind is NO_VARIABLES:
            slot.behind = parent.behind
        elif slot.behind is not parent.behind:
            slot.behind |= parent.behind
        # It was part of the same graph, which that pass would have freed too had it come this way.
        if slot.node.serial < parent.freed_at:
            slot.freed_at = parent.freed_at
    return 0


cdef inline int close_slot(Walk walk, Slot slot) except -1:
    cdef Node node = slot.node
    walk.order.append(slot)
    if not (node.live and slot.leads_on):
        return 0
    if node.kind == CALL:
        slot.steep |= getattr(node.origin, "has_poles", False)
    elif node.kind == PRIMITIVE and (<Primitive>node.origin).pole is not None:
        slot.at_pole = may_be_at_pole(node)
        slot.steep |= slot.at_pole
    return 0
