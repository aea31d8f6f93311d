"""What makes `hybrid_forward` mean on symbols what it means on arrays: autograd's modes, and writes in place.

The graph says these with MXNet's operators where it can. Elsewhere the trace notes why, and the block runs eagerly.
"""

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core import tape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.scopes import TRACINGS, current_tracing
from ndgrad._graph import ir
from ndgrad._graph.call import Call, schema_of
from ndgrad._graph.casts import add_casts
from ndgrad._graph.infer_shapes import Known
from ndgrad._graph.ir import Entries, Entry, Graph, Node
from ndgrad._ops.precision import current_policy
from ndgrad._ops.registry import OPERATORS
from ndgrad._primitives.layout import astype
from ndgrad.context import current_context


class _Mode:
    """One of autograd's two switches. It is `forced` while the traced code sets it, and otherwise the caller's."""

    def __init__(self, outer: bool) -> None:
        self.outer, self.is_read = outer, False
        self.overrides: list[tuple[bool, bool]] = []  # each value, and whether a `with` block set it

    @property
    def forced(self) -> bool | None:
        return self.overrides[-1][0] if self.overrides else None

    def read(self) -> None:
        self.is_read |= self.forced is None

    def set(self, value: bool) -> None:
        """Setting it to what the last `set` returned undoes that one."""
        self.is_read = True
        before = self.overrides[-2][0] if len(self.overrides) > 1 else self.outer
        if self.overrides and not self.overrides[-1][1] and value == before:
            self.overrides.pop()
        else:
            self.overrides.append((value, False))

    def enter(self, value: bool) -> None:
        self.overrides.append((value, True))

    def leave(self) -> None:
        while self.overrides and not self.overrides.pop()[1]:
            pass


class _Memory:
    """What an eager array would share with its `views`. The node that made it is its `owner`."""

    def __init__(self, entry: Entry) -> None:
        self.owner, self.views, self.is_written = entry[0], [entry], False
        self.may_be_returned = False  # a branch or a loop may give it, itself, as a result


class Tracing:
    """A `with` block in which this thread traces. `shapes_of` infers a graph's shapes, if the inputs are at hand."""

    def __init__(self, shapes_of: Callable[[Graph], list[Known]] | None = None) -> None:
        self.recording, self.training = _Mode(tape.is_recording()), _Mode(tape.is_training())
        self.is_eager = False  # a run of the graph would not do all that the code does
        self.flaw: str | None = None  # what the code does that would make even the graph's results wrong
        # The variables that it changes in place, with their last values; None after a change through a view.
        self.written: dict[Node, Entry | None] = {}
        self.body_start = -1  # in the body of a loop or a branch, the serial number after which its nodes come
        self.stand_ins: set[Node] = set()  # for the rows and the states of loops
        self._shapes_of = shapes_of
        self._constants: set[Node] = set()  # made under `pause`
        self._updates: dict[Entry, Entry] = {}  # the newer value of each one that was changed in place
        self._memories: dict[Entry, _Memory] = {}
        self._outdated: set[Entry] = set()  # changed through another view

    def __enter__(self) -> "Tracing":
        self._enclosing, TRACINGS[threading.get_ident()] = current_tracing(), self
        return self

    def __exit__(self, kind: Any, *exception: object) -> None:
        del TRACINGS[threading.get_ident()]
        if self._enclosing:
            TRACINGS[threading.get_ident()] = self._enclosing
        recording, training = tape.set_recording(self.recording.outer), tape.set_training(self.training.outer)
        if kind is None and (recording, training) != (self.recording.outer, self.training.outer):
            self.give_up("leaves autograd in another mode")
        for node in self.written:
            last = self._last((node, 0))
            self.written[node] = None if last in self._outdated else last
        # The graph keeps this object, which must not keep the inputs.
        self._shapes_of = self._enclosing = None
        for each in self._constants, self._updates, self._memories, self._outdated:
            each.clear()

    def give_up(self, flaw: str) -> None:
        self.is_eager, self.flaw = True, self.flaw or flaw

    def check_graph(self, name: str) -> None:
        if self.flaw:
            raise InvalidValue(f"{name} runs on arrays, but has no graph: its hybrid_forward {self.flaw}")

    # Modes.

    def enter_modes(self, recording: bool | None, training: bool) -> None:
        self.training.enter(training)
        if recording is not None:
            self.recording.enter(recording)

    def leave_modes(self, recording: bool | None) -> None:
        self.training.leave()
        if recording is not None:
            self.recording.leave()

    def adapt(self, node: Node) -> Node:
        """Have a new operator's node read the newest values, and act in the present modes."""
        assert node.call
        node.inputs = tuple(map(self.newest, node.inputs))
        if self.training.forced is not None:
            node.call = self._in_mode(node.call, self.training.forced)
        if self.recording.forced:
            self.recording.is_read = True
            self.is_eager |= not self.recording.outer
        elif self.recording.forced is not None:
            node.inputs = tuple([self._without_gradient(node, at) for at in range(len(node.inputs))])
            node.serial = next(ir.SERIALS)  # after those of its new inputs
            self._constants.add(node)
        return node

    def _in_mode(self, call: Call, training: bool) -> Call:
        changes = call.facts.in_mode(call.settings, training)
        if changes is None:
            self.training.is_read = True
            if training != self.training.outer:
                self.give_up(
                    f"runs {call.schema.name} in {'train' if training else 'predict'} mode, whatever the caller's"
                )
        return call.schema.call(call.attrs | changes) if changes else call

    def _without_gradient(self, node: Node, at: int) -> Entry:
        assert node.call
        entry, role = node.inputs[at], node.call.input_name(at)
        if entry[0] in self._constants or role in node.call.facts.auxiliary:
            return entry
        return Node(f"{node.name}_paused{at}", {}, schema_of(OPERATORS["BlockGrad"]).call({}), (entry,)), 0

    # Writes in place.

    def _last(self, entry: Entry) -> Entry:
        earlier = []
        while entry in self._updates:
            earlier.append(entry)
            entry = self._updates[entry]
        self._updates.update(dict.fromkeys(earlier, entry))
        return entry

    def newest(self, entry: Entry) -> Entry:
        """The value that a name of `entry` has now."""
        entry = self._last(entry)
        if entry in self._outdated:
            self.give_up("reads an array that was changed in place through a view, or as the state of a loop")
        return entry

    def _memory(self, entry: Entry) -> _Memory:
        entry = self._last(entry)
        return self._memories.setdefault(entry, _Memory(entry))

    def note_view(self, view: Entry, base: Entry) -> None:
        self._memories[view] = memory = self._memory(base)
        memory.views.append(view)

    def _write(self, entry: Entry) -> _Memory:
        memory = self._memory(entry)
        owner, memory.is_written = memory.owner, True
        if memory.may_be_returned:
            self.give_up("changes in place an array that a branch or a loop may pass on")
        if not self._is_local(memory):
            self.give_up("changes, in the body of a loop or a branch, an array that the body did not make")
        elif not owner.call and owner not in self.stand_ins:
            self.written[owner] = None
            self.is_eager |= self.recording.forced is not None
        self._outdated.update(memory.views)
        memory.views.clear()
        return memory

    def _is_local(self, memory: _Memory) -> bool:
        owner = memory.owner
        return self.body_start < 0 or (owner.serial > self.body_start and (bool(owner.call) or owner in self.stand_ins))

    def update(self, old: Entry, new: Entry) -> bool:
        """From now on every name of `old` means `new`, the result of an operator whose first input is `old`.

        False if it cannot, since `new` exists only within a body.
        """
        old = self._last(old)
        self._memories[new] = memory = self._write(old)
        if not self._is_local(memory):
            return False
        memory.views.append(new)
        self._updates[old] = new
        assert new[0].call
        new[0].call = self._keeping_form(new[0].call)
        return True

    def carry(self, firsts: Mapping[Entry, Entry], lasts: list[Entry], inputs: list[Entry], start: int) -> None:
        """After a loop's body. If it changes a state in place, it changes that state's first value, one of the loop's
        `inputs`, and then one of the `lasts` that it returned. The graph means the same if no other name sees those."""
        changed = [first for state, first in firsts.items() if self._memory(state).is_written]
        if not changed:
            return
        returned, read = list(map(self._memory, lasts)), list(map(self._memory, inputs))
        outer, self.body_start = self.body_start, start
        are_own = all(map(self._is_local, returned)) and len(set(returned)) == len(returned)
        self.body_start = outer
        if not are_own or any(read.count(self._memory(each)) > 1 for each in changed):
            self.give_up("changes in place a state of a loop that has another name")
        for each in changed:
            self._write(each)

    def note_result(self, result: Entry, returned: Entry, outside: Mapping[Entry, Entry], start: int) -> None:
        """Eagerly, a body's `result` is the very array that it `returned`, which it may not have made. `outside` has
        the first value of each of its stand-ins."""
        owner = self._memory(returned).owner
        if not self._memory(returned).is_written and (not owner.call or owner.serial < start):
            for each in result, outside.get((owner, 0), returned):
                self._memory(each).may_be_returned = True

    def _keeping_form(self, call: Call) -> Call:
        """An array that is changed in place keeps its shape and its dtype."""

        def run(arrays: list[NDArray], changes: Any = None) -> list[NDArray]:
            old, [new] = arrays[0], call.run(arrays, changes)
            if current_context() is TRACING or (new.shape, new._type) == (old.shape, old._type):
                return [new]
            before, after = (f"{numpy.dtype(each._type)}{list(each.shape)}" for each in (old, new))
            if new.shape != old.shape or old._type not in FLOATS:
                raise InvalidType(f"an update in place cannot turn {before} into {after}; write x = x + y for x += y")
            self.flaw = self.flaw or f"rounds {after} to {before} by an update in place"
            return [astype(new, old._type)]

        kept = copy.copy(call)
        kept.run = run  # type: ignore[method-assign]
        return kept

    # Lengths.

    def length(self, entry: Entry) -> int:
        """Of the first axis, for the present inputs only."""
        self.give_up("takes the len() of an array or loops over its rows; use F.split or F.contrib.foreach")
        graph = Graph((self.newest(entry),))
        shape = self._shapes_of(graph)[graph.values(graph.heads)[0]] if self._shapes_of else None
        if not shape or shape[0] is None:
            raise InvalidType(f"a graph does not know the rows of {entry[0].name!r}; use F.split or F.contrib.foreach")
        return shape[0]


def connect(name: str, call: Call, notes: dict[str, str], given: Sequence[Entry | None]) -> Node:
    """`ir.connect`, with the meaning that the operator has at this point of a trace, and under mixed precision."""
    node = ir.connect(name, call, notes, given)
    if tracing := current_tracing():
        tracing.adapt(node)
    if policy := current_policy():
        add_casts(node, policy)
    return node


def newest(entry: Entry) -> Entry:
    tracing = current_tracing()
    return tracing.newest(entry) if tracing else entry


def applied(graph: Graph, replaced: Mapping[Node, Entry]) -> Entries:
    """The heads of a copy of `graph` with some variables `replaced`, likewise."""
    tracing = current_tracing()
    return graph.rebuilt(replaced, adapt=tracing and tracing.adapt)
