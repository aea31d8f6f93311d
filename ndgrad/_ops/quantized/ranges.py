"""MXNet's quantized arrays: integers that travel with the least and the greatest number that they stand for.

A signed dtype spans the larger of the two sizes on both sides of 0. uint8 spans the range itself, widened to hold 0.
"""

from typing import Any, Literal, NamedTuple

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST, always
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._primitives.int8 import refuse_nan, to_integers, without_gradient

BYTES = numpy.int8, numpy.uint8
_LEAST_STEP = float(numpy.finfo(numpy.float32).tiny)


def check_dtype(name: str, array: NDArray, *dtypes: DType) -> None:
    if array.dtype not in dtypes:
        raise TypeError(f"{name} must be {' or '.join(each.__name__ for each in dtypes)}, got {array.dtype.__name__}")


class Range(NamedTuple):
    """Each end is a float32 of shape ()."""

    low: NDArray
    high: NDArray

    @classmethod
    def given(cls, low: NDArray, high: NDArray) -> "Range":
        for each in low, high:
            if each.size != 1 or each.dtype is not numpy.float32:
                raise ValueError(f"a range's end must be one float32, got {each.dtype.__name__} of shape {each.shape}")
        return cls(layout.reshape(low, ()), layout.reshape(high, ()))

    @classmethod
    def calibrated(cls, x: NDArray, low: float | None, high: float | None) -> "Range":
        """Without both ends, that of `x` itself."""
        if low is None or high is None:
            if x.size:
                axes = tuple(range(x.ndim))
                return cls.given(reduce.min(x, axes), reduce.max(x, axes))
            low = high = 0
        if not low <= high:
            raise ValueError(f"min_calib_range must not exceed max_calib_range, got {low} and {high}")
        return cls(*[layout.full((), each, numpy.float32, x.context) for each in (low, high)])

    @property
    def size(self) -> NDArray:
        return elementwise.maximum(abs(self.low), abs(self.high))

    def step(self, dtype: DType) -> NDArray:
        """What the difference of two neighbouring integers stands for."""
        span = elementwise.maximum(self.high, 0) - elementwise.minimum(self.low, 0)
        steps = numpy.iinfo(dtype.__name__).max
        return elementwise.maximum((span if dtype is numpy.uint8 else self.size) / steps, _LEAST_STEP)

    def zero(self, dtype: DType) -> NDArray:
        """The integer that stands for 0, as a float."""
        if dtype is not numpy.uint8:
            return layout.full((), 0, numpy.float32, self.low.context)
        return elementwise.round_even(elementwise.maximum(-self.low, 0) / self.step(dtype))

    def floats(self, data: NDArray) -> NDArray:
        check_dtype("data", data, *BYTES, numpy.int32)
        return without_gradient((layout.cast(data, numpy.float32) - self.zero(data.dtype)) * self.step(data.dtype))

    def integers(self, x: NDArray, dtype: DType) -> NDArray:
        return to_integers(elementwise.round_even(refuse_nan(x / self.step(dtype))) + self.zero(dtype), dtype)

    def beside(self, data: NDArray) -> list[NDArray]:
        """An operator's three results."""
        return [data, *[layout.reshape(without_gradient(each), (1,)) for each in self]]

    def quantized(self, x: NDArray, dtype: DType) -> list[NDArray]:
        stated = self if dtype is numpy.uint8 else Range(-self.size, self.size)
        return stated.beside(self.integers(x, dtype))


def ranged_facts(ends: tuple[str, ...], **dtypes: DType) -> dict[str, Any]:
    """For an operator whose inputs `ends` are those of ranges. Others have these `dtypes`, unless they are given."""
    dtypes |= dict.fromkeys(ends, numpy.float32)
    return dict(
        own_dtype="all",
        input_shapes=lambda p, data: dict.fromkeys(ends, (1,)),
        input_dtypes=lambda p, data: dtypes,
        stand_in_dtypes=lambda p: dtypes,
        precision="own",
    )


def _chosen(out_type: str, least: float | None = None, most: float | None = None) -> DType:
    """'auto' is uint8 for a calibrated range with nothing below 0."""
    is_unsigned = least is not None and most is not None and least >= 0
    return getattr(numpy, out_type) if out_type != "auto" else numpy.uint8 if is_unsigned else numpy.int8


def _result_dtypes(p: Any, given: list[Any]) -> list[DType]:
    ends = getattr(p, "min_calib_range", None), getattr(p, "max_calib_range", None)
    return [_chosen(p.out_type, *ends), numpy.float32, numpy.float32]


_ENDS = "min_range", "max_range"
_QUANTIZING: dict[str, Any] = dict(outputs=3, same_shape=FIRST, result_dtypes=_result_dtypes)


@operator("_contrib_quantize", "contrib.quantize", **_QUANTIZING, **ranged_facts(_ENDS))
def quantize(
    data: NDArray, min_range: NDArray, max_range: NDArray, out_type: Literal["int8", "uint8"] = "uint8"
) -> list[NDArray]:
    """The nearest integers in a range, and the two ends of the range that they stand for."""
    check_dtype("data", data, numpy.float32)
    return Range.given(min_range, max_range).quantized(data, _chosen(out_type))


def _v2_dtypes(p: Any, given: list[Any]) -> list[DType] | None:
    if given[0] in BYTES:
        return [given[0], numpy.float32, numpy.float32]
    return None if given[0] is None else _result_dtypes(p, given)


@operator(
    "_contrib_quantize_v2", "contrib.quantize_v2", outputs=3, same_shape=FIRST, result_dtypes=_v2_dtypes,
    **ranged_facts(()),
)  # fmt: skip
def quantize_v2(
    data: NDArray, out_type: Literal["auto", "int8", "uint8", "int32"] = "int8", min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[NDArray]:  # fmt: skip
    """`quantize` in a calibrated range, or else in that of `data`. Data of 8 bits stays as it is."""
    check_dtype("data", data, numpy.float32, *BYTES)
    if data.dtype not in BYTES:
        dtype = _chosen(out_type, min_calib_range, max_calib_range)
        return Range.calibrated(data, min_calib_range, max_calib_range).quantized(data, dtype)
    if min_calib_range is None or max_calib_range is None:
        min_calib_range, max_calib_range = (0, 255) if data.dtype is numpy.uint8 else (-127, 127)
    return Range.calibrated(data, min_calib_range, max_calib_range).beside(data)


@operator(
    "_contrib_dequantize",
    "contrib.dequantize",
    same_shape=FIRST,
    result_dtypes=always(numpy.float32),
    **ranged_facts(_ENDS, data=numpy.int8),
)
def dequantize(
    data: NDArray, min_range: NDArray, max_range: NDArray, out_type: Literal["float32"] = "float32"
) -> NDArray:
    """The numbers that some integers stand for."""
    return Range.given(min_range, max_range).floats(data)


@operator("_contrib_requantize", "contrib.requantize", **_QUANTIZING, **ranged_facts(_ENDS, data=numpy.int32))
def requantize(
    data: NDArray, min_range: NDArray, max_range: NDArray, out_type: Literal["auto", "int8", "uint8"] = "int8",
    min_calib_range: float | None = None, max_calib_range: float | None = None,
) -> list[NDArray]:  # fmt: skip
    """`quantize_v2` of the numbers that some integers stand for."""
    return quantize_v2(dequantize(data, min_range, max_range), out_type, min_calib_range, max_calib_range)
