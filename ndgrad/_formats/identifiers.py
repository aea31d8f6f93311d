"""Whole numbers that must keep their value. float32 counts only to 2**24, and would turn one id into another."""

import numbers
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._core.dtypes import kind_of, row_of

EXACT = 2**53  # float64 holds every whole number up to this; a larger float is a measurement


def counts_to(dtype: Any) -> int:
    """The size up to which `dtype` holds every whole number, perhaps apart from the negative ones."""
    return 2 ** row_of(dtype).digits if kind_of(numpy.dtype(dtype)) == "f" else int(numpy.iinfo(dtype).max)


def first_changed(source: Any, dtype: Any) -> int | None:
    """The first whole number in an array, a number or nested lists that `dtype` does not hold."""
    if isinstance(source, NDArray):
        if source._type not in (numpy.int32, numpy.int64, numpy.float64) or source._type == dtype:
            return None  # not worth a wait for its device
        source = (source.data if is_sparse(source) else source).asnumpy()
    values, is_float = numpy.asarray(source), kind_of(numpy.dtype(dtype)) == "f"
    if values.dtype.kind not in "iufO" or kind_of(numpy.dtype(dtype)) not in "iuf" or not values.size:
        return None
    if values.dtype == dtype and source is values:
        return None
    most = counts_to(dtype)
    if values.dtype.kind != "O":
        low, high = values.min().item(), values.max().item()
        if (-most if is_float else numpy.iinfo(dtype).min) <= low and high < most:
            return None
    with numpy.errstate(all="ignore"):
        if values.dtype.kind == "O" or (source is not values and not max(-low, high) < EXACT):
            # NumPy has made floats or objects of Python's integers.
            listed = [int(x) for x in numpy.asarray(source, object).flat if isinstance(x, numbers.Integral)]
            for each in listed:
                if (float(numpy.array(float(each), dtype)) != each) if is_float else not -most - 1 <= each <= most:
                    return each
            values = values.astype(numpy.float64)
        changed = values.astype(dtype).astype(values.dtype) != values
        if values.dtype.kind == "f":
            changed &= (abs(values) <= EXACT) & (values == numpy.trunc(values))
        elif is_float:  # the way back may saturate
            changed |= values == numpy.iinfo(values.dtype).max
        else:
            changed |= (values < numpy.iinfo(dtype).min) | (values > most)
    return int(values[changed][0]) if changed.any() else None


def check_kept(source: Any, dtype: Any, advice: str) -> None:
    if (number := first_changed(source, dtype)) is not None:
        raise InvalidValue(f"{numpy.dtype(dtype).name} cannot hold the whole number {number}; {advice}")


def dtype_for(source: Any, usual: Any = numpy.float32) -> Any:
    """`usual`, or where that would change a whole number, a wide dtype of the source's own kind."""
    if first_changed(source, usual) is None:
        return usual
    found = numpy.dtype(source._type) if isinstance(source, NDArray) else numpy.asarray(source).dtype
    wide = numpy.int32 if found == numpy.int32 else numpy.int64 if found.kind in "iu" else numpy.float64
    check_kept(source, wide, "number the identifiers from 0, or give them as int64 apart from any floats")
    return wide
