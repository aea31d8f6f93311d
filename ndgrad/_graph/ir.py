"""Nodes, and walks over them. Nothing here recurses, so a graph may be as deep as memory allows."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ndgrad._base.errors import MXNetError, located
from ndgrad._base.ordering import in_order
from ndgrad._core.watch import users_place
from ndgrad._graph.call import Call, Schema

# MXNet stores these with double underscores, and shows them both ways.
SHORT_KEYS = "ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope"

# A note, 'np' or 'nd', on a node that the two would read differently. It overrides a file's is_np_shape.
INTERFACE = "__ndgrad_v1_interface__"

SERIALS = itertools.count()  # control flow takes the nodes that are newer than itself for its body


class Node:
    """A variable if it has no `call`. Its `notes` are the attributes that are not the operator's parameters."""

    __slots__ = ("call", "inputs", "name", "notes", "place", "serial")

    def __init__(self, name: str, notes: dict[str, str], call: Call | None = None, inputs: "Entries" = ()) -> None:
        self.name, self.notes, self.call, self.inputs = name, notes, call, inputs
        self.serial, self.place = next(SERIALS), users_place() if call else None

    def copy(self, inputs: "Entries") -> "Node":
        copy = Node(self.name, dict(self.notes), None, inputs)
        copy.call, copy.place = self.call, self.place
        return copy

    @property
    def attrs(self) -> dict[str, str]:
        return self.call.attrs | self.notes if self.call else dict(self.notes)

    @property
    def output_count(self) -> int:
        return self.call.output_count if self.call else 1

    def output_name(self, at: int) -> str:
        return f"{self.name}_{self.call.output_name(at)}" if self.call else self.name

    def outputs(self) -> "Entries":
        return tuple([(self, at) for at in range(self.output_count)])

    def named_arrays(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[tuple[str, Any]]:
        """As a monitor sees them."""
        given = [(f"{self.name}_{self.call.input_name(at)}", each) for at, each in enumerate(inputs) if self.call]
        return given + [(self.output_name(at), each) for at, each in enumerate(outputs)]

    def failure(self, error: Exception) -> MXNetError:
        """`error`, with this node named."""
        return located(error, f"{'node' if self.call else 'variable'} {self.name!r}")


Entry = tuple[Node, int]  # one of a node's outputs
Entries = tuple[Entry, ...]


def is_note(key: str) -> bool:
    return len(key) > 4 and key.startswith("__") and key.endswith("__")


def stored_key(key: str) -> str:
    return f"__{key}__" if key in SHORT_KEYS else key


def sort_attributes(schema: Schema, attrs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """An operator's parameters, and its notes. As in MXNet, one without parameters takes any key for a note."""
    params, notes = {}, {}
    for key, value in attrs.items():
        if is_note(stored_key(key)) or not schema.converters or (key not in schema.converters and schema.ignores(key)):
            notes[stored_key(key)] = str(value)
        else:
            params[key] = value
    return params, notes


def connect(name: str, call: Call, notes: dict[str, str], given: Sequence[Entry | None]) -> Node:
    """An operator's node. Inputs that are None, or missing at the end, become new variables."""
    count = call.input_count(len(given))
    if len(given) > count or (call.schema.variadic and not count):
        raise ValueError(f"takes {count or 'other'} input(s) with these arguments, got {len(given)}")
    inputs = []
    for at in range(count):
        entry = given[at] if at < len(given) else None
        entry = entry or (Node(f"{name}_{call.input_name(at)}", call.attrs | notes), 0)
        if (role := call.input_name(at)) in call.facts.auxiliary and entry[0].call:
            raise ValueError(f"{role} is written to, so it must be a variable, not {entry[0].name!r}")
        inputs.append(entry)
    for role, (node, _) in zip(call.inputs, inputs, strict=False):
        if role in call.facts.initializers and not node.call:
            node.notes.setdefault("__init__", call.facts.initializers[role])
    return Node(name, notes, call, tuple(inputs))


class Graph:
    """The nodes behind some outputs, with a number for each value that they make."""

    def __init__(self, heads: Entries) -> None:
        self.heads = heads
        self.nodes: list[Node] = in_order([node for node, _ in heads], lambda node: [each for each, _ in node.inputs])
        self.first_value: dict[Node, int] = {}
        self.value_count = 0
        written = set()
        for node in self.nodes:
            self.first_value[node] = self.value_count
            self.value_count += node.output_count
            if node.call and node.call.facts.auxiliary:
                written.update([node.inputs[node.call.inputs.index(role)][0] for role in node.call.facts.auxiliary])
        self.variables = [node for node in self.nodes if not node.call]
        self.arguments = [node for node in self.variables if node not in written]
        self.states = [node for node in self.variables if node in written]

    def values(self, entries: Iterable[Entry]) -> list[int]:
        return [self.first_value[node] + at for node, at in entries]

    def results(self, node: Node) -> range:
        return range(self.first_value[node], self.first_value[node] + node.output_count)

    def rebuilt(
        self,
        replaced: Mapping[Node, Entry],
        skipped: Callable[[Node], bool] = lambda _: False,
        adapt: Callable[[Node], object] | None = None,
    ) -> Entries:
        """The heads of a copy. Variables are `replaced`, and a `skipped` node's consumers read its inputs.

        `adapt` may change the copy of each operator's node.
        """
        copies: dict[Node, Node] = {}

        def copied(node: Node, at: int) -> Entry:
            return replaced.get(node) or (copies[node], at)

        for node in self.nodes:
            inputs = [copies[each].inputs[at] if skipped(each) else copied(each, at) for each, at in node.inputs]
            copies[node] = node.copy(tuple(inputs))
            if adapt and node.call:
                adapt(copies[node])
        return tuple([copied(*head) for head in self.heads])
