"""What the functions of `np.random` share. Their `size` is the whole result's shape, to which parameters broadcast."""

import functools
from typing import Any, NoReturn

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.calls import record_call
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._core.tape import is_recording
from ndgrad._ops.arguments import device
from ndgrad._ops.drawing import RandomOperator
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import Operand
from ndgrad._ops.np.registry import NumPyOperator, function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, is_number
from ndgrad._ops.registry import Keywords
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import random as prim
from ndgrad._primitives.streams import next_stream
from ndgrad.context import Context

Size = Shape | None
Kind = DType | None
Where = Context | None


class Sampler(RandomOperator, NumPyOperator):
    def _inherited(self, names: list[str], given: Keywords) -> tuple[str, ...]:
        return "dtype", "ctx"


# Like `function`, for one that draws. Most give float32 unless `dtype` says otherwise.
sampler = functools.partial(function, module="np.random", kind=Sampler, dtypes=rules.STATED)


def is_input_or_number(value: Any) -> bool:
    return value is INPUT or is_number(value)


def draw_node(name: str, parameters: str, typed: bool = False, size: str = "size") -> StoredForm:
    """MXNet's node for a draw, on which a parameter that is None is an input. Only a `typed` one has a dtype."""
    keys = parameters.split()

    def write(p: Any) -> Values | None:
        given = {key: getattr(p, key) for key in keys}
        if not all(map(is_input_or_number, given.values())):
            return None
        numbers = {key: None if each is INPUT else each for key, each in given.items()}
        return numbers | dict(size=getattr(p, size)) | (dict(dtype=p.dtype) if typed and p.dtype else {})

    def read(**attrs: Any) -> Values:
        # Where MXNet lets a parameter be left out, a scale is 1 and any other is an input.
        given = {key: attrs.pop(key, 1 if key == "scale" else None) for key in keys}
        return {key: INPUT if x is None else x for key, x in given.items()} | {size: attrs.pop("size", None)} | attrs

    return StoredForm(name, write, read)


def common_shape(*parameters: Operand) -> Shape:
    return functools.reduce(broadcast_shapes, [each.shape for each in parameters if isinstance(each, NDArray)], ())


def float_result(dtype: Kind) -> DType:
    if dtype is not None and dtype not in FLOATS:
        raise TypeError(f"dtype must be bfloat16, float16, float32 or float64, got {dtype.__name__}")
    return dtype or numpy.float32


class Draw:
    """One call's shape and context, and its parameters as `values`: arrays of the dtype to compute in."""

    def __init__(self, size: Size, dtype: Kind, ctx: Where, *parameters: Operand, wide: bool = False) -> None:
        arrays = [each for each in parameters if isinstance(each, NDArray)]
        self.dtype, shape = float_result(dtype), common_shape(*parameters)
        self.context = arrays[0].context if arrays and ctx is None else device(ctx)
        self.shape = size or shape  # as in MXNet, a size of () is none
        if min(self.shape, default=0) < 0:
            raise ValueError(f"size {size} has a negative length")
        if broadcast_shapes(shape, self.shape) != self.shape:
            raise ValueError(f"parameters of shape {shape} do not broadcast to size {size}")
        self.noise = numpy.float64 if self.dtype is numpy.float64 else numpy.float32
        self.working = numpy.float64 if wide or any(each.dtype is numpy.float64 for each in arrays) else self.noise
        self.values = [self.placed(each, self.working) for each in parameters]

    def placed(self, value: Operand, dtype: DType) -> NDArray:
        if not isinstance(value, NDArray):
            return constant(value, dtype, self.context)
        return layout.astype(value if value.context == self.context else layout.transfer(value, self.context), dtype)

    def direct(self, distribution: str, *numbers: float) -> NDArray:
        """The result, in one pass, where every parameter is a number."""
        return self.result(self._noise(distribution, numbers))

    def _noise(self, distribution: str, numbers: tuple[float, ...]) -> NDArray:
        return prim.draw(distribution, numbers, self.shape, self.noise, self.context, *next_stream(self.context))

    def uniform(self) -> NDArray:
        return layout.astype(self._noise("uniform", (0.5, 0.5, 0, 1)), self.working)

    def normal(self) -> NDArray:
        return layout.astype(self._noise("normal", (0, 1)), self.working)

    def exponential(self) -> NDArray:
        """Never 0, so that its logarithm is finite. A draw that rounds to 0 stands for those below one step."""
        step = float(numpy.finfo(self.noise).epsneg)
        return layout.astype(elementwise.maximum(self._noise("exponential", (1,)), step / 4), self.working)

    def sample(self, distribution: str, parameter: NDArray) -> NDArray:
        """Gamma or Poisson draws, in float64, that carry no gradient."""
        fixed = layout.stop_gradient(parameter)
        spread = layout.broadcast_to(fixed, self.shape) if fixed.ndim else fixed
        return prim.sample(spread, distribution, self.shape, *next_stream(self.context))

    def result(self, values: NDArray) -> NDArray:
        return layout.astype(values, self.dtype)


def undifferentiable(draws: NDArray, **parameters: Operand | None) -> NDArray:
    """`draws`, such that backward from them to any of `parameters` is an error, where it would otherwise give zeros."""
    arrays = {name: each for name, each in parameters.items() if isinstance(each, NDArray)}
    if not arrays or not is_recording():
        return draws

    def refuse(*_: Any) -> NoReturn:
        raise InvalidValue(f"this random draw has no gradient with respect to {' or '.join(arrays)}; use detach()")

    # Unlike a primitive, a call stays on the tape when its result is of integers.
    return record_call(tuple(arrays.values()), [draws], refuse)[0]
