"""Splitting batches, clipping gradients and fetching files."""

import warnings as _warnings
from collections.abc import Iterable as _Iterable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

import numpy as _numpy

from ndgrad import autograd as _autograd
from ndgrad import ndarray as _nd
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.array import ndarray as _ndarray
from ndgrad._core.modes import is_np_shape as _is_np_shape
from ndgrad._primitives.layout import is_float as _is_float
from ndgrad.context import Context as _Context
from ndgrad.gluon._block import HookHandle
from ndgrad.gluon._download import check_sha1, download, replace_file
from ndgrad.gluon._download import repository_url as _get_repo_url
from ndgrad.gluon._parameter import current_array as _current_array
from ndgrad.gluon._parameter import is_known as _is_known

__all__ = ["HookHandle", "check_sha1", "clip_global_norm", "download", "replace_file", "shape_is_known"]
__all__ += ["split_and_load", "split_data"]


def split_data(data: _NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[_NDArray]:
    """`num_slice` consecutive parts. Without `even_split`, the first ones may be longer by one."""
    if num_slice < 1:
        raise _InvalidValue(f"num_slice must be at least 1, got {num_slice}")
    if not -data.ndim <= batch_axis < data.ndim:
        raise _InvalidValue(f"data of shape {data.shape} has no batch_axis {batch_axis}")
    length, spare = divmod(data.shape[batch_axis], num_slice)
    if spare and even_split:
        raise _InvalidValue(
            f"data of shape {data.shape} cannot be split evenly into {num_slice} parts along axis {batch_axis}; "
            f"use a multiple of {num_slice} samples, or even_split=False"
        )
    edges = [at * length + min(at, spare) for at in range(num_slice + 1)]
    before = (slice(None),) * (batch_axis % data.ndim)
    return [data[(*before, slice(*edges[at : at + 2]))] for at in range(num_slice)]


def split_and_load(
    data: _Any, ctx_list: _Sequence[_Context], batch_axis: int = 0, even_split: bool = True
) -> list[_NDArray]:
    """One part of `data` on each context; see `split_data`."""
    if isinstance(ctx_list, _Context) or not ctx_list:
        raise _InvalidValue(f"ctx_list must be a list of at least one context, got {ctx_list!r}")
    if not isinstance(data, _NDArray):
        data = _current_array(data, ctx_list[0])
    parts = split_data(data, len(ctx_list), batch_axis, even_split) if len(ctx_list) > 1 else [data]
    return [part.as_in_context(context) for part, context in zip(parts, ctx_list, strict=True)]


def _joint_norm(arrays: list[_NDArray], dtype: _Any) -> _Any:
    norms = [each.astype(dtype, copy=False).norm().as_in_context(arrays[0].context) for each in arrays]
    return _nd.concat(*norms, dim=0).norm()


def clip_global_norm(arrays: _Iterable[_NDArray], max_norm: float, check_isfinite: bool = True) -> _Any:
    """Scale the arrays in place so that their joint 2-norm is at most `max_norm`, and return the norm they had.

    With `check_isfinite` that is a number, and one that is not finite gives a warning and changes nothing.
    Without, it is an array, nothing waits for the device, and a norm that is not finite fills the arrays with NaN.
    """
    arrays = list(arrays)
    if not arrays or not max_norm >= 0:
        raise _InvalidValue(f"needs arrays and a max_norm of at least 0, got {len(arrays)} arrays and {max_norm!r}")
    if not all(isinstance(each, _NDArray) and _is_float(each) for each in arrays):
        raise _InvalidType("clip_global_norm needs floating-point NDArrays, such as each parameter's grad()")
    first, arrays = arrays[0], [each.as_nd_ndarray() for each in arrays]
    dtype = _numpy.dtype("float64" if any(each.dtype == _numpy.float64 for each in arrays) else "float32")
    with _autograd.pause():
        total = _joint_norm(arrays, dtype)
        result = total.asscalar() if check_isfinite else total
        if check_isfinite and float(result) * float(_numpy.finfo(dtype).tiny) > max_norm > 0:
            total = _joint_norm(arrays, "float64")  # float32 cannot hold the scale, or even the norm
            result = total.asscalar()
        if check_isfinite and not _numpy.isfinite(result):
            _warnings.warn(f"the norm of the arrays is {result}, so they were not clipped", stacklevel=2)
        elif not check_isfinite or result > max_norm:
            # A norm that has overflowed gives NaN, where a scale of 0 would pass for a result.
            scale = _nd.where(total <= max_norm, _nd.ones_like(total), max_norm / total) + total * 0
            for each in arrays:
                wide = each.astype(scale.dtype, copy=False)  # float16 cannot hold a small scale
                wide *= scale.as_in_context(each.context).reshape(())
                if wide is not each:
                    each[...] = wide
    return result if check_isfinite or not isinstance(first, _ndarray) else result.as_np_ndarray().reshape(())


def shape_is_known(shape: _Sequence[int] | None) -> bool:
    """Whether its rank and all its lengths are known. With NumPy shapes that may include () and a length of 0."""
    if shape is not None and _is_np_shape():
        return min(shape, default=0) >= 0
    return _is_known(None if shape is None else tuple(shape))


def _get_repo_file_url(namespace: str, filename: str) -> str:
    """Libraries of datasets import this and `_get_repo_url`."""
    return f"{_get_repo_url()}{namespace}/{filename}"


def _indent(s_: str, numSpaces: int) -> str:
    """Indent each line but the first. Blocks import this for their `__repr__`."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _brief_print_list(lst: _Iterable[_Any], limit: int = 7) -> str:
    """The items in quotes, for a message. Past `limit`, those in the middle are left out."""
    items = [f"'{each}'" for each in lst]
    return ", ".join(items if len(items) <= limit else [*items[: limit // 2], "...", *items[-limit // 2 :]])


_borrow(globals(), "is_np_array is_np_shape ndarray")
