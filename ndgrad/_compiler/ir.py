"""What the compiler works on: a graph of kernel launches, which read views of numbered values.

The graph is in SSA form: one launch makes each value, which never changes. A pass keeps that so: whatever it rewrites,
a number names the same elements in the same order.
"""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad.context import Context


class View(NamedTuple):
    value: int
    dtype: DType
    shape: Shape
    strides: Shape | None = None  # None if it is contiguous
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def moved(self, value: int, distance: int) -> "View":
        """The same layout over another value, `distance` elements further on."""
        return View(value, self.dtype, self.shape, self.strides, self.offset + distance)


class Link(NamedTuple):
    name: str  # of its kernel
    dtype: DType
    operands: tuple[int, ...]  # positions: the chain's inputs count first, and then its links


class FusedChain(NamedTuple):
    """What a back end needs to make one kernel over `shape`. That takes an array for each of `results`, and `inputs`.

    After a `product`, input 0 is not passed: the product writes it where result 0 goes, and its arguments come last.
    Before a `reduction`, the last result is not stored: its array gets the reduction of each run of adjacent elements.
    """

    shape: Shape
    inputs: tuple[View, ...]
    links: tuple[Link, ...]
    results: tuple[int, ...]  # positions, as for operands
    cost: float
    product: str | None
    product_shape: Shape
    reduction: str | None = None

    def last_read(self, position: int) -> int:
        """The position of the last link that reads the one at `position`."""
        return max(at for at, link in enumerate(self.links, len(self.inputs)) if position in link.operands)


class Launch:
    """One call of a kernel. Its `args` are views and parameters, and an updating kernel starts from those of `base`.

    An elementwise launch has only views for `args`, each with the result's size and as few axes as its strides allow.
    A fused launch runs its `chain`, or a GPU's `kernel` of another name, and has the primitive of the first member.
    """

    __slots__ = (
        "args",
        "base",
        "chain",
        "elementwise",
        "in_backward",
        "kernel",
        "outs",
        "primitive",
        "reads",
        "returns_tuple",
    )

    def __init__(
        self,
        primitive: Primitive,
        outs: tuple[View, ...],
        args: tuple[Any, ...],
        base: View | None = None,
        in_backward: bool = False,
        returns_tuple: bool = False,
        chain: FusedChain | None = None,
        kernel: str | None = None,
    ) -> None:
        self.primitive, self.outs, self.args, self.base = primitive, outs, args, base
        self.kernel = kernel or primitive.name
        self.in_backward, self.returns_tuple, self.chain = in_backward, returns_tuple, chain
        self.elementwise = primitive.elementwise and chain is None
        self.reads: list[View] = [each for each in (*args, base) if type(each) is View]

    def with_operands(self, args: tuple[Any, ...], base: View | None = None) -> "Launch":
        return Launch(
            self.primitive, self.outs, args, base, self.in_backward, self.returns_tuple, self.chain, self.kernel
        )

    def with_each_read(self, change: Callable[[View], View]) -> "Launch":
        args = tuple([change(each) if type(each) is View else each for each in self.args])
        return self.with_operands(args, self.base and change(self.base))


class Values:
    """What is known of each value. The graphs that passes make from one another share it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.wholes: list[View] = []  # by value, the view of all of it
        self.constants: dict[int, NDArray] = {}
        self.numbers: dict[int, int] = {}  # the scalar constants that are exactly 0 or 1

    def new(self, dtype: DType, shape: Shape) -> View:
        view = View(len(self.wholes), dtype, shape)
        self.wholes.append(view)
        return view

    def new_constant(self, array: NDArray) -> View:
        view = self.new(array._type, array.shape)
        self.constants[view.value] = array
        return view

    def is_whole(self, view: View) -> bool:
        return view.strides is None and view.size == self.wholes[view.value].size

    def is_zero(self, view: View) -> bool:
        return self.numbers.get(view.value) == 0


@dataclasses.dataclass(frozen=True)
class Graph:
    """Launches in the order in which they run. It holds the forward and the backward pass until they are split."""

    values: Values
    launches: Sequence[Launch]
    inputs: Sequence[int]
    outputs: Sequence[View]
    gradients: Sequence[View] = ()  # the outputs of the backward pass, while it holds both

    @functools.cached_property
    def producers(self) -> dict[int, Launch]:
        """By value. Inputs and constants have none."""
        return {out.value: launch for launch in self.launches for out in launch.outs}

    @functools.cached_property
    def consumers(self) -> dict[int, list[Launch]]:
        """By value, a launch for each time that it is read."""
        found = collections.defaultdict(list)
        for launch in self.launches:
            for view in launch.reads:
                found[view.value].append(launch)
        return found

    @functools.cached_property
    def output_values(self) -> set[int]:
        """The gradients count too."""
        return {view.value for view in (*self.outputs, *self.gradients)}

    def only_reader(self, value: int) -> Launch | None:
        """The launch that reads all of a value, and once, if nothing else needs that."""
        readers = self.consumers[value]
        if len(readers) != 1 or value in self.output_values:
            return None
        [view] = [each for each in readers[0].reads if each.value == value]
        return readers[0] if self.values.is_whole(view) else None

    def with_launches(self, launches: Sequence[Launch]) -> "Graph":
        return Graph(self.values, launches, self.inputs, self.outputs, self.gradients)


def with_replacements(graph: Graph, replacements: dict[Launch, list[Launch]]) -> Graph:
    return graph.with_launches([each for launch in graph.launches for each in replacements.get(launch, [launch])])


class Rewriter:
    """Builds one graph from another. A pass iterates over the old launches, and has each kept or replaced."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._launches: list[Launch] = []
        self._replacements: dict[int, View] = {}
        self.keep = self._launches.append

    def __iter__(self) -> Iterator[Launch]:
        """Each launch already reads the replacements of earlier ones."""
        replacements = self._replacements
        for launch in self._graph.launches:
            for view in launch.reads:
                if view.value in replacements:
                    yield launch.with_each_read(self.redirected)
                    break
            else:
                yield launch

    def replace(self, launch: Launch, views: Sequence[View]) -> None:
        """Drop a launch whose results equal these contiguous views."""
        for out, view in zip(launch.outs, views, strict=True):
            self._replacements[out.value] = view

    def stands_for(self, value: int, view: View) -> None:
        """Have the reads of a value that no launch makes go to a contiguous view."""
        self._replacements[value] = view

    def redirected(self, view: View) -> View:
        replacement = self._replacements.get(view.value)
        return view.moved(replacement.value, replacement.offset) if replacement else view

    def finished(self) -> Graph:
        old = self._graph
        outputs, gradients = list(map(self.redirected, old.outputs)), list(map(self.redirected, old.gradients))
        return Graph(old.values, self._launches, old.inputs, outputs, gradients)
