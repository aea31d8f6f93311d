"""Which dtype a result has, and how lists and numbers become operands.

As in NumPy 2, a Python number takes the dtype of the array beside it. As in MXNet, a float with an integer stays that
float, and float32 stands wherever NumPy would fall back on float64.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.dispatch import constant
from ndgrad._core.dtypes import FLOATS, INTEGER_RANGES, NARROW_FLOATS, as_dtype, compute_dtype, kind_of
from ndgrad._ops.shared.conversion import assemble, check_range, check_real, holds_arrays
from ndgrad._primitives import layout
from ndgrad.context import Context, current_context

Operand = NDArray | float
BOOL = numpy.bool_
_WIDER: dict[str, DType] = dict(int16=numpy.int32, uint16=numpy.int32, uint32=numpy.int64, uint64=numpy.int64)

# As in NumPy. MXNet keeps these dtypes, in which totals wrap.
TOTALS: dict[DType, DType] = dict.fromkeys([BOOL, numpy.int8, numpy.uint8, numpy.int32], numpy.int64)


def nearest_dtype(dtype: Any) -> DType:
    """One of ours that holds the values of a NumPy dtype."""
    return _WIDER.get(numpy.dtype(dtype).name) or as_dtype(dtype)


def _promote(a: DType, b: DType) -> DType:
    if (a in FLOATS) != (b in FLOATS):
        return a if a in FLOATS else b
    if a is not b and a in NARROW_FLOATS and b in NARROW_FLOATS:  # neither holds the other's values
        return numpy.float32
    return nearest_dtype(numpy.promote_types(a, b))


promote: Callable[[DType, DType], DType] = functools.cache(_promote)  # type: ignore[assignment]


def result_dtype(operands: Iterable[Operand]) -> DType:
    dtype: DType = BOOL
    kinds = set()
    for each in operands:
        if isinstance(each, NDArray):
            dtype = promote(dtype, each.dtype)
        else:
            kinds.add(type(each))
    if float in kinds and dtype not in FLOATS:
        return numpy.float32
    return numpy.int64 if int in kinds and dtype is BOOL else dtype


def float_dtype(dtype: DType) -> DType:
    return dtype if dtype in FLOATS else numpy.float32


def total_dtype(dtype: DType) -> DType:
    """Of a sum or a product."""
    return TOTALS.get(dtype, dtype)


def converted(operand: Operand, dtype: DType) -> Any:
    """An array cast to `dtype`, or a number that is known to fit it."""
    if isinstance(operand, NDArray):
        return layout.astype(operand, dtype)
    check_range(operand, dtype)
    return operand


def promoted(*operands: Operand) -> list[Any]:
    """The operands in their common dtype. Numbers stay numbers, which primitives take."""
    dtype = result_dtype(operands)
    return [converted(each, dtype) for each in operands]


def floating(x: NDArray) -> NDArray:
    """`x` itself, or an array of integers as float32."""
    return x if x.dtype in FLOATS else layout.cast(x, numpy.float32)


def precise(x: NDArray) -> NDArray:
    """For work of several steps: float16 as float32, and integers as float64. Cast the result to `float_dtype`."""
    return layout.widened(x) if x.dtype in FLOATS else layout.cast(x, numpy.float64)


def truth(x: NDArray) -> NDArray:
    return layout.astype(x, BOOL)


def as_array(operand: Operand, dtype: DType, context: Context) -> NDArray:
    operand = converted(operand, dtype)
    return operand if isinstance(operand, NDArray) else constant(operand, dtype, context)


def arrays_among(values: Iterable[Any]) -> Iterator[NDArray]:
    for each in values:
        if isinstance(each, NDArray):
            yield as_nd(each)
        elif holds_arrays(each):
            yield from arrays_among(each)


def checked_source(value: Any) -> numpy.ndarray:
    """Nested lists of numbers, or anything else that NumPy reads, as a NumPy array whose values we can hold."""
    check_real(value)
    host = numpy.asarray(value)
    if kind_of(host.dtype) not in "biuf":
        raise TypeError(f"expected real numbers, got {type(value).__name__} of dtype {host.dtype}")
    if host.dtype == numpy.uint64 and host.size and host.max() > INTEGER_RANGES[numpy.int64][1]:
        raise OverflowError(f"the integer {host.max()} is out of range for int64")
    return host


def listed_dtype(source: Any) -> DType:
    """For Python's values, alone or in nested sequences: bool if all are bools, else float32."""
    first = source
    while isinstance(first, list | tuple) and first:  # the first decides for most, and spares reading them twice
        first = first[0]
    starts_with_bool = isinstance(first, bool) or getattr(first, "dtype", None) == BOOL
    return BOOL if starts_with_bool and numpy.asarray(source).dtype == BOOL else numpy.float32


def _leaves(value: Any) -> Iterator[Operand]:
    if isinstance(value, NDArray):
        yield as_nd(value)
    elif holds_arrays(value):
        for each in value:
            yield from _leaves(each)
    else:
        yield dict(b=True, f=1.0).get(kind_of(checked_source(value).dtype), 1)


def dtype_of_lists(value: Any) -> DType:
    """For lists that hold arrays, and perhaps numbers too."""
    return result_dtype(_leaves(value))


def precision_beside(others: Iterable[NDArray], own: DType | None, default: DType = numpy.float32) -> DType:
    """Floats take the precision of the float arrays beside them, though a NumPy array, which has its `own` dtype, is
    never narrowed to float16. If there are none, that keeps its dtype."""
    dtype = result_dtype(others)
    if dtype not in FLOATS:
        return own or default
    return dtype if own in (None, dtype) else compute_dtype(dtype)


def array_like(value: Any, siblings: Iterable[Any] = (), floats: DType = numpy.float32) -> NDArray:
    """An operand from lists, a number or a NumPy array, beside the arrays among the call's other arguments.

    Integers stay exact. `floats` is the default for `precision_beside`.
    """
    if isinstance(value, NDArray):
        return as_nd(value)
    if isinstance(value, numpy.ndarray) and hasattr(value, "mask"):
        raise TypeError("a masked array would lose its mask; use its filled()")
    others = list(arrays_among(siblings))
    context = others[0].context if others else current_context()
    if holds_arrays(value):
        return assemble(value, dtype_of_lists(value), context)
    host = checked_source(value)
    if kind_of(host.dtype) != "f":
        return assemble(host, nearest_dtype(host.dtype), context)
    own = nearest_dtype(host.dtype) if isinstance(value, numpy.ndarray) else None
    return assemble(host, precision_beside(others, own, floats), context)
