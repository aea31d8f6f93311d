"""Joins elementwise launches into chains, which on the CPU may start with a product."""

import collections
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from ndgrad._base.types import DType, Shape
from ndgrad._compiler import strides
from ndgrad._compiler.ir import PRODUCTS, Op, View
from ndgrad._compiler.simplify import Code
from ndgrad._core.device import device_of
from ndgrad._core.kernels import KERNELS

MOST_LINKS, MOST_INPUTS = 48, 20  # within what _cpu/chain.pxd and a CUDA launch take
MOST_COST = 8  # a dearer formula waits for arithmetic, and not for memory
LEAST_TILE = 256  # elements in the last two axes, which is all that one call of a loop covers


class Link(NamedTuple):
    name: str
    dtype: DType
    operands: tuple[int, ...]  # the inputs count first, and then the links


class Recipe(NamedTuple):
    """A chain over `shape`. It is launched with an array for each of `results`, and with the `inputs`.

    After a `product`, input 0 is not passed: the product writes it where result 0 goes, and its arguments come last.
    """

    shape: Shape
    inputs: tuple[View, ...]
    links: tuple[Link, ...]
    results: tuple[int, ...]
    cost: float
    product: str | None
    product_shape: Shape


def cost_of(op: Op) -> float:
    return 1 if op.name == "cast" else KERNELS[op.name].cost


def _is_link(op: Op) -> bool:
    return op.elementwise and cost_of(op) <= MOST_COST and all((x.strides or (1,))[-1] in (0, 1) for x in op.args)


def _row_length(product: Op) -> int:
    shape = product.outs[0].shape
    return shape[-1] if product.name == "matmul" else strides.dense(shape)[1]


class Group:
    """Links that read each other's results element for element."""

    def __init__(self, links: list[Op], product: Op | None) -> None:
        self.links, self.product = links, product
        self.ops = [product, *links] if product else links
        self.values = [op.outs[0].value for op in self.ops]
        made = set(self.values)
        self.inputs = list(dict.fromkeys(view for op in links for view in op.args if view.value not in made))
        cuts = strides.cuts_of(view.shape for view in self.inputs) | {self.ops[0].outs[0].size}
        row = _row_length(product) if product else min(cuts)
        self.shape = strides.refined(cuts | {row}) if min(cuts) >= row else None

    def fits(self) -> bool:
        if self.shape is None or len(self.links) > MOST_LINKS or len(self.inputs) > MOST_INPUTS:
            return False
        return len(self.shape) <= 2 or self.shape[-1] * self.shape[-2] >= LEAST_TILE

    def sealed(self, needed: set[int], code: Code) -> Op:
        """The one launch that gives those of the group's values that are `needed`."""
        assert self.shape
        if len(self.ops) == 1:
            return self.ops[0]
        first = [code.wholes[self.values[0]]._replace(shape=self.shape)] if self.product else []
        inputs = [*first, *[strides.laid_on(view, self.shape) for view in self.inputs]]
        of_input = {view: at for at, view in enumerate(self.inputs, len(first))}
        of_value = {op.outs[0].value: at for at, op in enumerate(self.links, len(inputs))}
        of_value |= {view.value: 0 for view in first}
        links = [
            Link(op.name, op.outs[0].dtype, tuple([of_value.get(x.value, of_input.get(x, -1)) for x in op.args]))
            for op in self.links
        ]
        kept = [value for value in self.values if value in needed]
        if first and first[0].value not in needed:  # a result may replace it, once no link reads it any more
            last = max(at for at, link in enumerate(links, len(inputs)) if 0 in link.operands)
            heirs = [x for x in kept if of_value[x] >= last and code.wholes[x].dtype is first[0].dtype]
            kept = list(dict.fromkeys([heirs[0] if heirs else first[0].value, *kept]))
        outs = tuple([code.wholes[value]._replace(shape=self.shape) for value in kept])
        op = Op("chain", outs, (*inputs[len(first) :], *(self.product.args if self.product else ())), None, True)
        name, shape = (self.product.name, self.product.outs[0].shape) if self.product else (None, ())
        results, cost = tuple([of_value[value] for value in kept]), sum(map(cost_of, self.links))
        op.recipe = Recipe(self.shape, tuple(inputs), tuple(links), results, cost, name, shape)
        return op


def grouped(ops: list[Op], code: Code) -> list[Group | Op]:
    """A group stays open, and so moves later, until something outside reads from it or no link is left that could."""
    order: list[Group | Op] = []
    open_groups: dict[int, Group] = {}  # by value
    links = set(filter(_is_link, ops))

    def in_step(op: Op, view: View) -> bool:
        return op in links and code.is_whole(view)

    awaited = collections.Counter(view.value for op in links for view in op.args if code.is_whole(view))

    def take(groups: Iterable[Group]) -> list[Group]:
        groups = list(groups)
        for value in itertools.chain(*[each.values for each in groups]):
            del open_groups[value]
        return groups

    def read_by(views: Iterable[View]) -> list[Group]:
        return list(dict.fromkeys(open_groups[view.value] for view in views if view.value in open_groups))

    on_host = device_of(code.context) is None
    for op in ops:
        order += take(read_by(view for view in op.reads if not in_step(op, view)))
        if op in links:
            awaited.subtract(view.value for view in op.args if code.is_whole(view))
            parts = sorted(read_by(op.args), key=lambda group: group.product.number if group.product else -1)
            order += take([each for each in parts if each.product][:-1])
            while True:
                parts = [each for each in parts if each.values[0] in open_groups]
                group = Group([*itertools.chain(*[x.links for x in parts]), op], parts[-1].product if parts else None)
                if not parts or group.fits():
                    break
                order += take(parts[-1:])
            take(parts)
        elif op.name in PRODUCTS and on_host:
            group = Group([], op)
        else:
            order.append(op)
            continue
        if any(awaited[value] for value in group.values):
            open_groups.update(dict.fromkeys(group.values, group))
        else:
            order.append(group)
    return order + list(dict.fromkeys(open_groups.values()))


def read_outside(order: list[Group | Op]) -> set[int]:
    """The values that some launch reads from memory."""
    views = [
        each.reads if isinstance(each, Op) else each.inputs + (each.product.reads if each.product else [])
        for each in order
    ]
    return {view.value for view in itertools.chain(*views)}


def sealed(order: list[Group | Op], outputs: Iterable[View], code: Code) -> list[Op]:
    needed = read_outside(order) | {view.value for view in outputs}
    return [each if isinstance(each, Op) else each.sealed(needed, code) for each in order]
