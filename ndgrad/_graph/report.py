"""What `explain` returns: plain records, which print as a listing."""

import dataclasses
import textwrap
from collections.abc import Iterable, Iterator

from ndgrad._base.errors import printable
from ndgrad._base.types import Shape


def _indented(parts: Iterable[object]) -> list[str]:
    return [textwrap.indent(str(each), "  ") for each in parts]


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


@dataclasses.dataclass(frozen=True)
class KernelLaunch:
    """The shapes are those that the kernel sees. An elementwise one sees as few axes as it can."""

    name: str  # of its primitive, or 'chain'
    members: tuple[str, ...]  # the primitives that a chain fuses
    inputs: tuple[Shape, ...]
    outputs: tuple[Shape, ...]

    def __str__(self) -> str:
        members = f"({', '.join(self.members)})" if self.members else ""
        inputs, outputs = ([str(list(shape)) for shape in shapes] for shapes in (self.inputs, self.outputs))
        return " ".join([self.name + members, *inputs, "->", *outputs])


@dataclasses.dataclass(frozen=True)
class CompiledSegment:
    nodes: tuple[str, ...]  # their names
    forward: tuple[KernelLaunch, ...]
    backward: tuple[KernelLaunch, ...] | None  # None if no gradient is recorded

    def __str__(self) -> str:
        lines = []
        for title, launches in ("forward", self.forward), ("backward", self.backward):
            if launches is not None:
                lines += [f"{title}: {_counted(len(launches), 'launch', 'launches')}", *_indented(launches)]
        return "\n".join([f"compiled: {_counted(len(self.nodes), 'operator', 'operators')}", *_indented(lines)])


@dataclasses.dataclass(frozen=True)
class InterpretedNode:
    name: str
    operator: str
    reason: str
    subgraphs: tuple["Report", ...] = ()  # of control flow, named 'condition', 'body', 'then' or 'else'

    def __str__(self) -> str:
        title = printable(f"interpreted: {self.name} ({self.operator}), as {self.reason}")
        return "\n".join([title, *_indented(self.subgraphs)])


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """How a block or a graph runs: its `stages` in order, unless there is a `reason` that none of it is compiled.

    A block that is not hybridized has a report in `children` for each hybridized block that it calls.
    """

    name: str
    stages: tuple[CompiledSegment | InterpretedNode, ...] = ()
    reason: str = ""
    children: tuple["Report", ...] = ()

    def _all_stages(self) -> Iterator[CompiledSegment | InterpretedNode]:
        for stage in self.stages:
            yield stage
            for subgraph in stage.subgraphs if isinstance(stage, InterpretedNode) else ():
                yield from subgraph._all_stages()
        for child in self.children:
            yield from child._all_stages()

    @property
    def segments(self) -> list[CompiledSegment]:
        """All that is compiled, also in subgraphs and in children."""
        return [each for each in self._all_stages() if isinstance(each, CompiledSegment)]

    @property
    def interpreted(self) -> list[InterpretedNode]:
        """All the nodes that are not, likewise."""
        return [each for each in self._all_stages() if isinstance(each, InterpretedNode)]

    def __repr__(self) -> str:
        title = f"{self.name}: not compiled, as {self.reason}" if self.reason else f"{self.name}:"
        return "\n".join([printable(title), *_indented([*self.stages, *self.children])])
