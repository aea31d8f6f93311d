"""Steps of float16 weights, which are taken in float32."""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._ops.optim import rules
from ndgrad._ops.optim.fusing import wide_dtype


def widened(array: NDArray) -> NDArray:
    return array.astype(numpy.float32) if array._type in NARROW_FLOATS else array


def zeros(weight: NDArray, shape: tuple[int, ...] | None = None) -> NDArray:
    """A new state for `weight`."""
    return nd.zeros(weight.shape if shape is None else shape, weight.context, wide_dtype(weight._type))


def followed(master: NDArray | None, weight: NDArray) -> NDArray:
    """The float32 array to step for a float16 weight: its master copy if it has one, after any write to the weight."""
    if master is None:
        return widened(weight)
    weight = as_dense(weight)
    rules.unchanged.step(weight, weight, master, (), (), in_place=False, follows=True)
    return master


def map_arrays(function: Callable[[NDArray], NDArray], state: Any) -> Any:
    if isinstance(state, NDArray):
        return function(state)
    if type(state) is dict:
        return {key: map_arrays(function, each) for key, each in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map_arrays(function, each) for each in state)
    return state
