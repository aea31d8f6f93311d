"""Writing an optimizer's states. A caller may give float16 ones, which hold only some of what a step computes."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.device import device_of
from ndgrad._core.operator import published
from ndgrad._core.tracer import Tracer
from ndgrad._core.write import write
from ndgrad._ops.definition import ALL
from ndgrad._ops.shared.conversion import values_of
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import reduce
from ndgrad._primitives.layout import astype, reshape, widened

_DIVISOR_ERROR = 0.25  # rounding a mean square to anything but zero errs by less, or little more


def _check_held(value: NDArray, root_floor: float | None) -> None:
    held = widened(astype(value, numpy.float16))
    lost = prim.logical_and(prim.is_finite(value), prim.equal(prim.abs(held), numpy.inf))
    if root_floor is not None:
        root = prim.sqrt(value)
        lost = prim.logical_or(lost, prim.greater(root - prim.sqrt(held), _DIVISOR_ERROR * (root + abs(root_floor))))
    if worst := values_of(reduce.max(reshape(prim.where(lost, prim.abs(value), 0), (value.size,)), (0,))).item():
        raise ValueError(
            f"a float16 state cannot hold {worst:.3g}, so later steps would be far off; "
            "make the states float32, which may stand beside float16 weights"
        )


def keep(*pairs: tuple[NDArray, NDArray], root_floor: float | None = None) -> None:
    """Write each (state, value), or none if a float16 state would lose its value.

    With a `root_floor` the first state holds squares, and steps are divided by their root plus about that much.
    """
    for at, (state, value) in enumerate(pairs):
        if state.dtype is numpy.float16 and state.size and not isinstance(device_of(state.context), Tracer):
            _check_held(value, None if at else root_floor)
    for state, value in pairs:
        write(state, published(astype(value, state.dtype)))


_MOST_UPDATED = 2**14  # each input gets a name, and a few bytes of a file can claim any number


def in_float32(*inputs: str) -> dict[str, Any]:
    """The facts of an operator with these float32 inputs beside a weight of any dtype."""
    return dict(own_dtype=inputs, input_dtypes=lambda p, weight: dict.fromkeys(inputs, numpy.float32))


def stepping(*states: str) -> dict[str, Any]:
    """The facts of one weight's step, which writes `states`."""
    return dict(auxiliary=states, same_shape=ALL) | (in_float32(*states) if "weight32" in states else {})


def numbered(roles: tuple[str, ...], count: int) -> list[str]:
    """The names of the inputs of a step of `count` weights."""
    if count > _MOST_UPDATED:
        raise ValueError(f"a node updates at most {_MOST_UPDATED} arrays, not {count}")
    return [f"{role}_{at}" for at in range(count) for role in roles]
