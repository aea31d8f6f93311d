"""The layout methods that differ from their operators: they give views, write in place, or take other arguments."""

from typing import Any

from ndgrad._base.errors import REPORTED, report
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, define_member
from ndgrad._core.extracts import sliced
from ndgrad._core.write import as_view
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.nd.layout import Bounds, as_slices
from ndgrad._ops.nd.reshape import reshaped_shape
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.indexing import assign
from ndgrad._primitives import layout
from ndgrad.ndarray._methods import method


def _view(x: NDArray, shape: Shape) -> NDArray:
    return as_view(layout.reshape(x, shape), x)


def _requested(x: NDArray, lengths: tuple[Any, ...], shape: Any = None, reverse: Any = False, **unknown: Any) -> Shape:
    if unknown:
        raise TypeError(f"unknown argument {next(iter(unknown))!r}; the arguments are shape, reverse")
    if bool(lengths) == (shape is not None):
        raise TypeError("needs one shape, as lengths, as a tuple or as shape=")
    codes = as_shape(lengths[0] if len(lengths) == 1 else lengths or shape)
    return OPERATORS["reshape"](x, codes, reverse).shape if reverse is not False else reshaped_shape(x.shape, codes)


@method
def reshape(self: NDArray, *shape: Any, **kwargs: Any) -> NDArray:
    """A view with another shape, given as a tuple or as separate lengths. `nd.reshape` explains the codes."""
    try:
        if kwargs or not shape:
            return _view(self, _requested(self, shape, **kwargs))
        try:
            target = reshaped_shape(self.shape, shape[0] if len(shape) == 1 else shape)
        except TypeError:  # a list, which the cache cannot hold, or no shape at all
            target = _requested(self, shape)
        return as_view(layout.reshape(self, target), self)
    except REPORTED as error:
        raise report(error, "reshape", (self, *shape), kwargs) from None


def _view_if(inplace: bool, copy: NDArray, x: NDArray) -> NDArray:
    return _view(x, copy.shape) if inplace else copy


@method
def expand_dims(self: NDArray, axis: int, inplace: bool = False) -> NDArray:
    """Like `nd.expand_dims`, but a view if `inplace`."""
    return _view_if(inplace, OPERATORS["expand_dims"](self, axis), self)


@method
def flatten(self: NDArray, inplace: bool = False) -> NDArray:
    """Like `nd.flatten`, but a view if `inplace`."""
    return _view_if(inplace, OPERATORS["flatten"](self), self)


@method
def squeeze(self: NDArray, axis: int | Shape | None = None, inplace: bool = False) -> NDArray:
    """Like `nd.squeeze`, but a view if `inplace`."""
    return _view_if(inplace, OPERATORS["squeeze"](self) if axis is None else OPERATORS["squeeze"](self, axis), self)


@method
def broadcast_like(self: NDArray, other: NDArray) -> NDArray:
    """A copy, broadcast to the shape of `other`."""
    return OPERATORS["broadcast_like"](self, other)


def _transposed(self: NDArray) -> NDArray:
    """A copy with the axes reversed; the array itself if it has fewer than two."""
    ndim = self.ndim
    if ndim < 2:
        return self
    return sliced(layout.transpose(self, (1, 0)), self) if ndim == 2 else OPERATORS["transpose"](self)


define_member("T", property(_transposed))


def _assign_slices(name: str, x: NDArray, value: Any, *bounds: Any) -> NDArray:
    try:
        assign(x, as_slices(*map(_as_bounds, bounds)), value)
    except REPORTED as error:
        raise report(error, name, (x, value, *bounds), {}) from None
    return x


def _as_bounds(bounds: Any) -> Bounds:
    return tuple(bounds) if isinstance(bounds, list | tuple) else () if bounds is None else (bounds,)


@method
def slice_assign(self: NDArray, rhs: NDArray, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
    """Write `rhs` into the part that `nd.slice` would read, and return the array itself."""
    return _assign_slices("slice_assign", self, rhs, begin, end, step)


@method
def slice_assign_scalar(self: NDArray, value: float, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
    """Fill the part that `nd.slice` would read with `value`, and return the array itself."""
    return _assign_slices("slice_assign_scalar", self, value, begin, end, step)
