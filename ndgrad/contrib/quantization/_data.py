"""Calibration data, from an iterator of `mx.io`, a DataLoader, or any iterable of batches."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad.context import Context
from ndgrad.io import DataBatch, DataIter


def _is_array(value: Any) -> bool:
    return isinstance(value, NDArray) or (isinstance(value, numpy.ndarray) and value.dtype.kind not in "OSU")


def _array(value: Any, context: Context) -> NDArray:
    if isinstance(value, numpy.ndarray):
        return nd.array(value, context, numpy.float32 if value.dtype == numpy.float64 else value.dtype)
    if not isinstance(value, NDArray) or not value.ndim:
        raise InvalidType(f"a batch of calib_data must hold arrays with a batch axis, got {type(value).__name__}")
    return as_dense(value).as_in_context(context)


def batches(source: Any, most: int | None, count: int | None, context: Context) -> Iterator[list[NDArray]]:
    """The first `count` arrays of each, until they have held `most` examples. There is at least one."""
    if isinstance(source, NDArray | numpy.ndarray | str) or not isinstance(source, Iterable):
        raise InvalidType(
            f"calib_data must be a DataIter, a DataLoader or a list of batches, got {type(source).__name__}"
        )
    if most is not None and not most > 0:
        raise InvalidValue(f"num_calib_examples must be positive, got {most}")
    if isinstance(source, DataIter):
        source.reset()
    seen = 0
    for batch in source:
        given: Sequence[Any] = batch.data if isinstance(batch, DataBatch) else batch
        items = given[:count] if isinstance(given, list | tuple) else [given]
        if not items:
            raise InvalidValue("a batch of calib_data holds no array")
        # Labels may be anything.
        arrays = [_array(each, context) for each in (items[0], *itertools.takewhile(_is_array, items[1:]))]
        seen += len(arrays[0])
        yield arrays
        if most is not None and seen >= most:
            return
    if not seen:
        raise InvalidValue("calib_data holds no examples")


def names_in(source: Any) -> list[str]:
    """Those that an iterator of `mx.io` gives its arrays."""
    return [each[0] for each in getattr(source, "provide_data", None) or ()]
