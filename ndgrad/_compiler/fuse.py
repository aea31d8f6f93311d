"""Fusion: joins elementwise launches into chains, which on the CPU may follow a product or feed a reduction."""

import collections
import functools
import math
from collections.abc import Iterable, Sequence

import numpy

from ndgrad._base.types import Shape
from ndgrad._compiler import strides
from ndgrad._compiler.ir import FusedChain, Graph, Launch, Link, Values, View
from ndgrad._core.device import device_of
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.kernels import KERNELS
from ndgrad._primitives import reduce
from ndgrad._primitives.layout import cast

MOST_LINKS, MOST_INPUTS = 48, 20  # within what _cpu/chain.pxd and a CUDA launch take
MOST_COST = 8  # a dearer formula waits for arithmetic, and not for memory
LEAST_TILE = 256  # elements in the last two axes, which is all that one call of a loop covers
LEAST_FED = 1 << 13  # elements; a smaller value waits for its reduction in the first cache anyway


def fuse_chains(graph: Graph) -> Graph:
    groups = grouped(graph)
    needed = read_from_memory(groups) | {view.value for view in graph.outputs}
    fed = _reductions_fed(groups, graph) if device_of(graph.values.context) is None else {}
    taken = set(fed.values())
    return graph.with_launches(
        [_as_one_launch(group, needed, graph.values, fed.get(group)) for group in groups if group.head not in taken]
    )


def cost_of(link: Launch) -> float:
    """For each element, in additions."""
    return 1 if link.primitive is cast else KERNELS[link.primitive.name].cost


def is_link(launch: Launch) -> bool:
    return launch.elementwise and cost_of(launch) <= MOST_COST and all(map(strides.is_in_rows, launch.args))


class Group:
    """Launches that will become one. The `links` read the results of the `head` and each other, element for element.

    Only a product is a head with links. Any other launch that is no link is a group by itself.
    """

    def __init__(self, head: Launch | None, links: Sequence[Launch] = (), inputs: Sequence[View] = ()) -> None:
        self.head, self.links = head, links
        self.inputs = inputs  # what the links read from outside
        self.launches = [head, *links] if head else links
        self.values = [launch.outs[0].value for launch in self.launches]

    @staticmethod
    def joining(parts: Sequence["Group"], link: Launch) -> "Group":
        """Only the last of the `parts` may have a head."""
        links, inputs, made = list[Launch](), list[View](), set[int]()
        for part in parts:
            links += part.links
            inputs += part.inputs
            made.update(part.values)
        inputs += [view for view in link.args if view.value not in made]
        return Group(parts[-1].head if parts else None, [*links, link], list(dict.fromkeys(inputs)))

    @property
    def size(self) -> int:
        return self.launches[0].outs[0].size

    @functools.cached_property
    def shape(self) -> Shape | None:
        """One on which every input has strides, and whose rows are those that the product finishes. None if none is."""
        cuts = strides.cuts_of({view.shape for view in self.inputs}) | {self.size}
        if self.head:
            row = _row_length(self.head)
            return strides.refined(cuts | {row}) if min(cuts) >= row else None
        return strides.refined(cuts)

    def fits_one_kernel(self) -> bool:
        if self.shape is None or len(self.links) > MOST_LINKS or len(self.inputs) > MOST_INPUTS:
            return False
        return len(self.shape) <= 2 or self.shape[-1] * self.shape[-2] >= LEAST_TILE


def _row_length(product: Launch) -> int:
    assert product.primitive.epilogue_row
    return product.primitive.epilogue_row(product.outs[0].shape)


def read_from_memory(groups: Iterable[Group]) -> set[int]:
    """The values that some group reads from outside itself."""
    views: list[View] = []
    for group in groups:
        views += group.inputs
        if group.head:
            views += group.head.reads
    return {view.value for view in views}


# Choosing the groups.


def grouped(graph: Graph) -> list[Group]:
    """In an order in which they can run."""
    grouping = _Grouping(graph)
    for launch in graph.launches:
        grouping.add(launch)
    return grouping.finished()


class _Grouping:
    """A group stays open, and so moves later, until something outside reads from it or no link is left that could."""

    def __init__(self, graph: Graph) -> None:
        self._closed: list[Group] = []
        self._open: dict[int, Group] = {}  # by each of its values
        self._has_epilogues = device_of(graph.values.context) is None
        self._positions = {launch: at for at, launch in enumerate(graph.launches)}
        # For each link, the operands that it reads element for element. It can join only their groups.
        is_whole = graph.values.is_whole
        self._aligned = {link: list(filter(is_whole, link.args)) for link in filter(is_link, graph.launches)}
        self._reads_to_come = collections.Counter([view.value for views in self._aligned.values() for view in views])

    def add(self, launch: Launch) -> None:
        aligned = self._aligned.get(launch)
        if aligned is not None:
            self._add_link(launch, aligned)
            return
        self._close(self._open_groups(launch.reads))
        if self._has_epilogues and launch.primitive.epilogue_row:
            self._keep_open_if_awaited(Group(launch))
        else:
            self._closed.append(Group(launch))

    def finished(self) -> list[Group]:
        return self._closed + list(dict.fromkeys(self._open.values()))

    def _add_link(self, link: Launch, aligned: list[View]) -> None:
        if len(aligned) < len(link.args):
            self._close(self._open_groups([view for view in link.args if view not in aligned]))
        for view in aligned:
            self._reads_to_come[view.value] -= 1
        parts = self._with_one_product(self._open_groups(aligned))
        group = Group.joining(parts, link)
        while parts and not group.fits_one_kernel():
            self._close([parts.pop()])
            group = Group.joining(parts, link)
        for part in parts:
            self._forget(part)
        self._keep_open_if_awaited(group)

    def _with_one_product(self, groups: list[Group]) -> list[Group]:
        """A chain follows one product at most: the latest, whose group comes last. The others' groups are closed."""
        if len(groups) < 2:
            return groups
        by_position = {self._positions[group.head]: group for group in groups if group.head}
        products = [by_position[at] for at in sorted(by_position)]
        self._close(products[:-1])
        return [group for group in groups if not group.head] + products[-1:]

    def _keep_open_if_awaited(self, group: Group) -> None:
        if any(map(self._reads_to_come.get, group.values)):
            self._open.update(dict.fromkeys(group.values, group))
        else:
            self._closed.append(group)

    def _open_groups(self, views: list[View]) -> list[Group]:
        return list({self._open[view.value]: None for view in views if view.value in self._open})

    def _close(self, groups: list[Group]) -> None:
        for group in groups:
            self._forget(group)
            self._closed.append(group)

    def _forget(self, group: Group) -> None:
        for value in group.values:
            del self._open[value]


def _reduces_runs(launch: Launch, values: Values) -> bool:
    """Whether each result is the sum or an extreme of adjacent elements of a large value, in their own dtype."""
    if launch.primitive not in (reduce.sum, reduce.max, reduce.min):
        return False
    x, axes = launch.args
    if x.size < LEAST_FED or not values.is_whole(x) or x.dtype is numpy.bool_ or compute_dtype(x.dtype) is not x.dtype:
        return False
    long_axes = [axis for axis in axes if x.shape[axis] > 1]
    return bool(long_axes) and math.prod(x.shape[min(long_axes) :]) * launch.outs[0].size == x.size


def _reductions_fed(groups: list[Group], graph: Graph) -> dict[Group, Launch]:
    """For each chain that has one, a reduction of a value that it makes and that nothing else needs in memory."""
    chains = {value: group for group in groups if not group.head and group.shape for value in group.values}
    fed: dict[Group, Launch] = {}
    for launch in graph.launches:
        if not _reduces_runs(launch, graph.values) or (value := launch.args[0].value) in graph.output_values:
            continue
        group = chains.get(value)
        if group and all(each is launch or each in group.links for each in graph.consumers[value]):
            fed.setdefault(group, launch)
    return fed


# Making a launch of a group.


def _as_one_launch(group: Group, needed: set[int], values: Values, reduction: Launch | None) -> Launch:
    """Its results are those of the group's values that are `needed`, and that of the `reduction` which it feeds."""
    first, product = group.launches[0], group.head
    shape = group.shape if len(group.launches) > 1 or reduction else None
    if shape is None:
        return first

    def whole(value: int) -> View:
        return View(value, values.wholes[value].dtype, shape)

    passed = [strides.laid_on(view, shape) for view in group.inputs]
    inputs = [whole(group.values[0]), *passed] if product else passed
    input_at = {view: at for at, view in enumerate(group.inputs, len(inputs) - len(passed))}
    value_at = {link.outs[0].value: at for at, link in enumerate(group.links, len(inputs))}
    if product:
        value_at[group.values[0]] = 0
    links = []
    for link in group.links:
        operands = [value_at[view.value] if view.value in value_at else input_at[view] for view in link.args]
        links.append(Link(link.primitive.name, link.outs[0].dtype, tuple(operands)))

    kept = [value for value in group.values if value in needed]
    name, product_shape = (product.primitive.name, product.outs[0].shape) if product else (None, ())
    chain = FusedChain(shape, tuple(inputs), tuple(links), (), sum(map(cost_of, group.links)), name, product_shape)
    if product and inputs[0].value not in needed:
        # The product needs a buffer: that of a result which is written once no link reads the product, or its own.
        last_read, dtype = chain.last_read(0), inputs[0].dtype
        late = [value for value in kept if value_at[value] >= last_read and values.wholes[value].dtype is dtype]
        buffer = late[0] if late else inputs[0].value
        kept = [buffer, *[value for value in kept if value != buffer]]
    outs = list(map(whole, kept))
    if reduction:
        fed = reduction.args[0].value
        kept = [*[value for value in kept if value != fed], fed]
        outs = [*map(whole, kept[:-1]), *reduction.outs]
        chain = chain._replace(reduction=reduction.primitive.name)
    chain = chain._replace(results=tuple([value_at[value] for value in kept]))
    args = (*passed, *product.args) if product else tuple(passed)
    return Launch(first.primitive, tuple(outs), args, None, first.in_backward, True, chain)
