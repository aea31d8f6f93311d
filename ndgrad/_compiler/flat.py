"""Compiles an elementwise function to one kernel that writes in place, and serves contiguous arrays of any shape."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ndgrad._base.types import DType
from ndgrad._compiler.fuse import cost_of
from ndgrad._compiler.ir import Graph, Link
from ndgrad._compiler.lower import Input, Trace
from ndgrad._compiler.simplify import drop_dead_code, merge_common_subexpressions
from ndgrad._core.array import NDArray
from ndgrad._core.host import host_view
from ndgrad._core.scopes import ModeScope
from ndgrad._core.watch import Watching
from ndgrad.context import cpu

_ANY_SHAPE = (2,)


class FlatInput(NamedTuple):
    dtype: DType
    is_scalar: bool = False  # or else it has the shape of the results


class FlatChain(NamedTuple):
    """Its inputs are the `arrays`, and then numbers, which are passed by value. The nth result replaces the nth array.

    Each result is a link of its own, after which no link reads the array that it replaces.
    """

    arrays: tuple[FlatInput, ...]
    number_count: int
    number_dtype: DType
    constants: tuple[float, ...]  # the last of the numbers; a call passes only the others
    links: tuple[Link, ...]
    results: tuple[int, ...]  # positions, as for a link's operands
    cost: float

    @property
    def dtypes(self) -> list[DType]:
        """By position."""
        numbers = [self.number_dtype] * self.number_count
        return [*[each.dtype for each in self.arrays], *numbers, *[each.dtype for each in self.links]]


def flat_chain(
    function: Callable[[list[NDArray]], list[NDArray]], arrays: Sequence[FlatInput], number_count: int, dtype: DType
) -> FlatChain:
    """`function` takes the arrays, and then the numbers as 0-d arrays of `dtype`."""
    inputs = [Input(each.dtype, () if each.is_scalar else _ANY_SHAPE) for each in arrays]
    inputs += [Input(dtype, ())] * number_count
    with Watching(None), ModeScope(False, False):
        trace = Trace(lambda given, context: function(given), inputs, cpu())
    graph = merge_common_subexpressions(drop_dead_code(trace.graph))
    _check_elementwise(graph, arrays, dtype)

    constants = graph.values.constants
    values = [*graph.inputs, *constants, *[launch.outs[0].value for launch in graph.launches]]
    position = {value: at for at, value in enumerate(values)}
    links = [
        Link(launch.primitive.name, launch.outs[0].dtype, tuple([position[view.value] for view in launch.args]))
        for launch in graph.launches
    ]
    numbers = tuple([float(host_view(each)) for each in constants.values()])
    results = tuple([position[view.value] for view in graph.outputs])
    cost = sum([cost_of(launch) for launch in graph.launches if launch.outs[0].size > 1])
    chain = FlatChain(tuple(arrays), number_count + len(numbers), dtype, numbers, tuple(links), results, cost)
    return _with_safe_writes(chain)


def flat_kernel(chain: FlatChain, on_host: bool) -> Any:
    return importlib.import_module(f"ndgrad.{'_cpu' if on_host else '_cuda'}.flat_chain").flat_kernel(chain)


def _check_elementwise(graph: Graph, arrays: Sequence[FlatInput], dtype: DType) -> None:
    for launch in graph.launches:
        if not launch.elementwise or any(view.offset or view.strides not in (None, (0,)) for view in launch.args):
            raise TypeError(f"a fused function must work element for element, and its {launch.primitive.name} does not")
    if any(each.shape or each._type is not dtype for each in graph.values.constants.values()):
        raise TypeError(f"a fused function's constants must be {dtype.__name__} numbers")
    for view, array in zip(graph.outputs, arrays, strict=False):
        if (view.dtype, view.shape, view.strides) != (array.dtype, _ANY_SHAPE, None):
            raise TypeError("each result of a fused function must have the shape and dtype of the array it replaces")


def _with_safe_writes(chain: FlatChain) -> FlatChain:
    """Where a link cannot write straight into its array, a copy at the end does."""
    first_link = len(chain.arrays) + chain.number_count
    links, results = list(chain.links), list(chain.results)

    def copy_last(at: int) -> None:
        links.append(Link("cast", chain.arrays[at].dtype, (results[at],)))
        results[at] = first_link + len(links) - 1

    for at, result in enumerate(chain.results):
        if result < first_link or result in results[:at]:
            copy_last(at)
    for at in range(len(results)):
        links_after = links[results[at] - first_link + 1 :]
        if any(at in link.operands for link in links_after):
            copy_last(at)
    return chain._replace(links=tuple(links), results=tuple(results))
