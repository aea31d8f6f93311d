"""The steps of the update operators. A caller may give float16 states, which hold only some of what a rule computes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import tie
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._core.operator import published
from ndgrad._core.tracer import Tracer
from ndgrad._core.write import write
from ndgrad._ops.optim.fusing import UpdateRule
from ndgrad._ops.shared.conversion import values_of
from ndgrad._ops.stepping import check_step
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import reduce
from ndgrad._primitives.layout import astype, reshape, widened

_DIVISOR_ERROR = 0.25  # rounding a mean square to anything but zero errs by less, or little more

Squares = tuple[NDArray, float]  # a state by whose root steps are divided, and about how much is added to that root
Group = tuple[NDArray, NDArray, NDArray | None, tuple[Any, ...]]  # a weight, its gradient, master copy and states


def _check_held(value: NDArray, dtype: DType, root_floor: float | None) -> None:
    held = widened(astype(value, dtype))
    lost = prim.logical_and(prim.is_finite(value), prim.equal(prim.abs(held), numpy.inf))
    if root_floor is not None:
        root = prim.sqrt(value)
        lost = prim.logical_or(lost, prim.greater(root - prim.sqrt(held), _DIVISOR_ERROR * (root + abs(root_floor))))
    if worst := values_of(reduce.max(reshape(prim.where(lost, prim.abs(value), 0), (value.size,)), (0,))).item():
        raise ValueError(
            f"a {dtype.__name__} state cannot hold {worst:.3g}, so later steps would be far off; "
            "make the states float32, which may stand beside float16 weights"
        )


def keep(pairs: Sequence[tuple[NDArray, NDArray]], squares: Squares | None) -> None:
    """Write each (state, value), or none if a float16 state would lose its value."""
    for state, value in pairs:
        if state._type in NARROW_FLOATS and state.size and not isinstance(device_of(state.context), Tracer):
            _check_held(value, state._type, squares[1] if squares and state is squares[0] else None)
    for state, value in pairs:
        write(state, published(astype(value, state.dtype)))


def _has_narrow(states: Iterable[NDArray | None]) -> bool:
    return any(each._type in NARROW_FLOATS for each in states if each is not None)


def stepped(
    rule: UpdateRule, weight: NDArray, grad: NDArray, master: NDArray | None, states: tuple[Any, ...],
    settings: tuple[Any, ...], in_place: bool, squares: Squares | None = None,
) -> Any:  # fmt: skip
    """An operator's result, which is None if `in_place`. A rule takes float32 states, so it steps copies of others."""
    if weight._type not in NARROW_FLOATS or master is not None or not _has_narrow(states):
        moved = rule.step(weight, grad, master, states, settings, in_place)
        return None if in_place else moved
    check_step(weight, grad, states, False)
    wide = [tie(widened(each), ()) for each in states]
    moved = rule.step(weight, grad, None, wide, settings, False)
    keep(list(zip(states, wide, strict=True)), squares)
    return write(weight, moved) if in_place else moved


def all_stepped(
    rule: UpdateRule, groups: list[Group], settings: list[Any], in_place: bool, root_floor: float | None = None
) -> Any:
    """`stepped` for several weights. With a `root_floor`, the last state of each holds squares."""
    if any(_has_narrow(states) for weight, _, _, states in groups if weight._type in NARROW_FLOATS):
        check_groups(groups)
        results = [
            stepped(rule, *group, own, in_place, None if root_floor is None else (group[-1][-1], root_floor))
            for group, own in zip(groups, settings, strict=True)
        ]
    else:
        results = rule.step_all(groups, settings, in_place)
    return None if in_place else results if len(results) > 1 else results[0]


def check_groups(groups: Iterable[Group]) -> None:
    """Before the first is stepped, so that a refused call changes nothing."""
    for weight, grad, master, states in groups:
        check_step(weight, grad, (*states, master), master is not None)
