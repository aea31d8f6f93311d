"""Steps of float16 weights, which are taken in float32."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._ops.optim import rules
from ndgrad._ops.optim.fusing import wide_dtype

Update = Callable[[Any, Any, NDArray, NDArray, Any], None]


def widened(array: NDArray) -> NDArray:
    return array.astype(numpy.float32) if array._type in NARROW_FLOATS else array


def zeros(weight: NDArray, shape: tuple[int, ...] | None = None) -> NDArray:
    """A new state for `weight`."""
    return nd.zeros(weight.shape if shape is None else shape, weight.context, wide_dtype(weight._type))


def followed(master: NDArray | None, weight: NDArray) -> NDArray:
    """The float32 array to step for a float16 weight: its master copy if it has one, after any write to the weight."""
    if master is None:
        return widened(weight)
    rules.unchanged.step(weight, weight, master, (), (), in_place=False, follows=True)
    return master


def in_float32(update: Update) -> Update:
    """Lets an optimizer's `update`, which sees no float16, be called with it."""

    @functools.wraps(update)
    def step(self: Any, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        if weight._type not in NARROW_FLOATS:
            return update(self, index, weight, grad, state)
        update(self, index, wide := widened(weight), widened(grad), state)
        weight[...] = wide
        return None

    return step


def map_arrays(function: Callable[[NDArray], NDArray], state: Any) -> Any:
    if isinstance(state, NDArray):
        return function(state)
    if type(state) is dict:
        return {key: map_arrays(function, each) for key, each in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map_arrays(function, each) for each in state)
    return state
