"""The methods of `ndarray`. It inherits those that are about gradients, devices and memory."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy

from ndgrad._base.errors import InvalidType
from ndgrad._core import write
from ndgrad._core.array import NDArray, define_member, define_special, ndarray
from ndgrad._core.device import device_of
from ndgrad._core.extracts import check_parameter
from ndgrad._core.host import to_numpy
from ndgrad._core.operator import Infix
from ndgrad._core.subscripts import only_number
from ndgrad._ops import registry
from ndgrad._ops.np import methods
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared import indexing
from ndgrad._primitives import layout
from ndgrad.context import Context

Function = TypeVar("Function", bound=Callable[..., Any])


def _find(name: str) -> Any:
    return OPERATORS[f"np.{name}"]


def method(function: Function) -> Function:
    define_member(function.__name__, function, ndarray)
    return function


def special(function: Function) -> Function:
    define_special(function.__name__.strip("_"), function, ndarray)
    return function


def _coerce(value: Any, like: NDArray) -> Any:
    """The operator converts these itself. Anything else gets its own turn."""
    is_operand = isinstance(value, int | float | numpy.generic | numpy.ndarray | Sequence)
    return value if is_operand and not isinstance(value, str | bytes) else NotImplemented


for _special, _name in (methods.ARITHMETIC | methods.COMPARISONS).items():
    _infix = Infix(_name, _find(_name), _coerce)
    define_special(_special, _infix.compute, ndarray)
    define_special(f"i{_special}", _infix.update, ndarray)
for _special, _name in methods.UNARY.items():
    define_special(_special, _find(_name), ndarray)
for _name, _member in (registry.methods("np") | methods.shared_methods(_find)).items():
    define_member(_name, _member, ndarray)
define_special("getitem", indexing.getitem(()), ndarray)
define_member("itemsize", property(lambda self: self.dtype.itemsize), ndarray)
define_member("nbytes", property(lambda self: self.size * self.dtype.itemsize), ndarray)


@method
def astype(
    self: NDArray, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> NDArray:
    """The elements as `dtype`. With `copy=False`, the array itself if it has that dtype."""
    if order not in ("C", "F", "A", "K"):
        raise InvalidType(f"astype: order must be 'C', 'F', 'A' or 'K', got {order!r}")
    if casting != "unsafe" and not numpy.can_cast(self.dtype, dtype, casting):
        raise InvalidType(f"astype: the rule {casting!r} does not let {self.dtype} become {numpy.dtype(dtype)}")
    return NDArray.astype(self, dtype, copy)  # type: ignore[attr-defined]


@method
def as_in_ctx(self: NDArray, ctx: Context) -> NDArray:
    """The array itself if it is on `ctx`, else a copy there."""
    return self.as_in_context(ctx)


@method
def reshape_view(self: NDArray, *shape: Any) -> NDArray:
    """Like `reshape`, but over the same memory."""
    return write.as_view(layout.reshape(self, self.reshape(*shape).shape), self)


@method
def sort(self: NDArray, axis: int = -1, kind: str | None = None, order: None = None) -> None:
    """Sort in place."""
    check_parameter(self)
    _find("sort")(self, operator.index(axis), kind, order, out=self)


@method
def fill(self: NDArray, value: float) -> None:
    check_parameter(self)
    self[...] = value


@method
def item(self: NDArray, *args: Any) -> Any:
    """One element as a Python number: the only one, or that at a flat position or at an index."""
    if len(args) == 1 and not isinstance(args[0], tuple):
        return self.ravel()[operator.index(args[0])].item()
    return only_number(self[args[0] if len(args) == 1 else args] if args else self)


@method
def tolist(self: NDArray) -> Any:
    return to_numpy(self).tolist()


@method
def __format__(self: NDArray, spec: str) -> str:
    return format(to_numpy(self), spec) if spec else str(self)


@method
def __round__(self: NDArray, ndigits: int | None = None) -> Any:
    return round(self.item()) if ndigits is None else self.round(ndigits)


def _elsewhere(array: NDArray, form: str) -> str:
    return form.format(array.context) if device_of(array.context) is not None else ""


@special
def __repr__(self: NDArray) -> str:
    host = to_numpy(self)
    values = numpy.array2string(host, separator=", ", prefix="array(")
    shape = f", shape={self.shape}" if not self.size and self.shape != (0,) else ""
    dtype = "" if host.dtype.name in ("float32", "bool") else f", dtype={host.dtype}"
    return f"array({values}{shape}{dtype}{_elsewhere(self, ', ctx={}')})"


@special
def __str__(self: NDArray) -> str:
    return f"{to_numpy(self)}{_elsewhere(self, ' @{}') if self.ndim else ''}"


@special
def __index__(self: NDArray) -> int:
    if self.ndim or self.dtype.kind not in "iu":  # type: ignore[attr-defined]
        raise InvalidType(f"only a 0-d array of integers is an index, not {self.dtype}{list(self.shape)}")
    return self.item()


@special
def __contains__(self: NDArray, value: Any) -> bool:
    return bool(_find("any")(self == value))
