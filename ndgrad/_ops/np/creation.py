"""Arrays made from numbers, or from another array's shape. The default dtype is float32, as in MXNet."""

from collections.abc import Callable
from typing import Any, Literal

import numpy

from ndgrad._base.errors import ZeroDivisor
from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.shapes import broadcast, with_length
from ndgrad._ops.arguments import device, parsed
from ndgrad._ops.definition import Partial
from ndgrad._ops.nd import creation as nd_creation
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import BOOL, Operand, as_array, converted, float_dtype, precision_beside, result_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import Order, moveaxis
from ndgrad._ops.np.stored import StoredForm, Values, node
from ndgrad._ops.shared.conversion import assemble
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import elementwise, index, layout
from ndgrad.context import Context

_LIKE = rules.stated_or(rules.like("a"))
BETWEEN_ENDS = rules.stated_or(rules.float_of("start stop"))


def _filled(shape: Shape, value: Operand, dtype: DType, context: Context) -> NDArray:
    if isinstance(value, NDArray):
        return layout.broadcast_to(layout.transfer(layout.astype(value, dtype), context), shape)
    return layout.full(shape, converted(value, dtype), dtype, context)


def _fill_dtype(value: Operand) -> DType:
    return value.dtype if isinstance(value, NDArray) else BOOL if type(value) is bool else numpy.float32


def _is_not_bool(p: Any) -> bool:
    return type(p.fill_value) is not bool


@function(
    "full",
    dtypes=rules.stated_or(lambda p: _fill_dtype(p.fill_value)),
    stored=[node("_npi_full", "", "shape value=fill_value dtype", only=_is_not_bool)],
)
def full(
    shape: Shape, fill_value: Operand, dtype: DType | None = None, order: Order = "C", ctx: Context | None = None
) -> NDArray:
    """An array filled with a number, or with an array that broadcasts to `shape`."""
    if isinstance(fill_value, NDArray):
        ctx = ctx or fill_value.context
    return _filled(shape, fill_value, dtype or _fill_dtype(fill_value), device(ctx))


@function("full_like", dtypes=_LIKE, stored=[node("_npi_full_like", "a", "fill_value dtype", only=_is_not_bool)])
def full_like(
    a: NDArray,
    fill_value: Operand,
    dtype: DType | None = None,
    order: Order = "K",
    ctx: Context | None = None,
    *,
    shape: Shape | None = None,
) -> NDArray:
    """`full`, by default with the shape, dtype and context of `a`."""
    return _filled(a.shape if shape is None else shape, fill_value, dtype or a.dtype, device(ctx or a.context))


@function("_constant", dtypes=lambda p: precision_beside(p.beside, p.dtype))
def constant(values: Any, dtype: DType | None = None, beside: Arrays = ()) -> NDArray:
    """`np.array` as a graph holds it. Floats take their precision from any arrays `beside` them."""
    return assemble(parsed(values), precision_beside(beside, dtype), device(None))


def _open_shape(p: Any) -> Partial:
    """A length of -1 is to be inferred."""
    return tuple([None if length == -1 else length for length in p.shape])


def _as_full_like(value: int) -> Callable[[Any, Any], Any]:
    return lambda np, p: np.full_like(p.a, value, p.dtype, shape=p.shape)


@function("zeros", dtypes=rules.STATED, open_shape=_open_shape, stored=[node("_npi_zeros", "", "shape dtype")])
def zeros(shape: Shape, dtype: DType = numpy.float32, order: Order = "C", ctx: Context | None = None) -> NDArray:
    """An array of zeros."""
    return layout.full(shape, 0, dtype, device(ctx))


@function("ones", dtypes=rules.STATED, open_shape=_open_shape, stored=[node("_npi_ones", "", "shape dtype")])
def ones(shape: Shape, dtype: DType = numpy.float32, order: Order = "C", ctx: Context | None = None) -> NDArray:
    """An array of ones."""
    return layout.full(shape, 1, dtype, device(ctx))


@function("empty", dtypes=rules.STATED)
def empty(shape: Shape, dtype: DType = numpy.float32, order: Order = "C", ctx: Context | None = None) -> NDArray:
    """An array to be filled. It holds zeros, so no result can depend on what the memory held."""
    return layout.full(shape, 0, dtype, device(ctx))


@function("zeros_like", dtypes=_LIKE, rewrite=_as_full_like(0))
def zeros_like(
    a: NDArray,
    dtype: DType | None = None,
    order: Order = "K",
    ctx: Context | None = None,
    *,
    shape: Shape | None = None,
) -> NDArray:
    """`zeros`, by default with the shape, dtype and context of `a`."""
    return layout.full(a.shape if shape is None else shape, 0, dtype or a.dtype, device(ctx or a.context))


@function("ones_like", dtypes=_LIKE, rewrite=_as_full_like(1))
def ones_like(
    a: NDArray,
    dtype: DType | None = None,
    order: Order = "K",
    ctx: Context | None = None,
    *,
    shape: Shape | None = None,
) -> NDArray:
    """`ones`, by default with the shape, dtype and context of `a`."""
    return layout.full(a.shape if shape is None else shape, 1, dtype or a.dtype, device(ctx or a.context))


@function("empty_like", first="prototype", dtypes=_LIKE)
def empty_like(
    a: NDArray,
    dtype: DType | None = None,
    order: Order = "K",
    ctx: Context | None = None,
    *,
    shape: Shape | None = None,
) -> NDArray:
    """`empty`, by default with the shape, dtype and context of `a`."""
    return layout.full(a.shape if shape is None else shape, 0, dtype or a.dtype, device(ctx or a.context))


@function("arange", dtypes=rules.STATED, stored=[node("_npi_arange", "", "start stop step dtype")])
def arange(
    start: float,
    stop: float | None = None,
    step: float | None = 1,
    dtype: DType = numpy.float32,
    ctx: Context | None = None,
) -> NDArray:
    """Numbers `step` apart from `start` up to but not including `stop`. Without `stop`, from 0 to `start`."""
    if step == 0:
        raise ZeroDivisor("step must not be 0")
    return nd_creation.arange(start, stop, step or 1, 1, None, ctx, dtype)


def _spaced(
    start: Operand,
    stop: Operand,
    num: int,
    endpoint: bool,
    axis: int,
    ctx: Context | None,
    dtype: DType = numpy.float64,
) -> list[NDArray]:
    """The values and the step, in float64. The values may already have `dtype`, if that is a float."""
    if num < 0:
        raise ValueError(f"num must not be negative, got {num}")
    context = device(ctx or next((each.context for each in (start, stop) if isinstance(each, NDArray)), None))
    first, last = (layout.transfer(as_array(each, numpy.float64, context), context) for each in (start, stop))
    shape, gaps = broadcast(first, last), num - endpoint
    step = (last - first) / max(gaps, 1)
    if gaps > 0 and isinstance(start, int | float) and isinstance(stop, int | float):
        gap = (float(stop) - float(start)) / gaps
        end = float(stop) if endpoint else float(start) + gap * (num - 1)
        values = index.ramp(float(start), gap, end, num, dtype if dtype in FLOATS else numpy.float64, context)
        return [moveaxis(values, (0,), (axis,)), step]
    counts = layout.reshape(layout.cast(index.iota(num, context), numpy.float64), (num,) + (1,) * len(shape))
    values = counts * step + first
    if endpoint and num > 1:  # rounding could leave the last step just short
        corner = (gaps,) + (0,) * len(shape)
        values = layout.set_window(values, layout.broadcast_to(last, (1, *shape)), corner, (1,) * len(corner))
    return [moveaxis(values, (0,), (axis,)), step if gaps > 0 else step * numpy.nan]


def _rounded_down(values: NDArray, dtype: DType) -> NDArray:
    return layout.astype(elementwise.floor(values) if issubclass(dtype, numpy.integer) else values, dtype)


def evenly_spaced(start: Operand, stop: Operand, num: int, endpoint: bool, dtype: DType, axis: int = 0) -> NDArray:
    """The values of `linspace`."""
    return _rounded_down(_spaced(start, stop, num, endpoint, axis, None, dtype)[0], dtype)


@function(
    "linspace",
    dtypes=[BETWEEN_ENDS, rules.float_of("start stop")],
    outputs=lambda p: 2 if p.retstep else ["output"],
    stored=[node("_npi_linspace", "", "start stop num endpoint dtype")],
)
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> NDArray | tuple[NDArray, NDArray]:
    """`num` evenly spaced numbers from `start`, of which `stop` is the last if `endpoint` holds, and with `retstep` the
    step. If the ends are arrays, the numbers run along a new `axis`."""
    natural = float_dtype(result_dtype((start, stop)))
    values, step = _spaced(start, stop, num, endpoint, axis, ctx, dtype or natural)
    values = _rounded_down(values, dtype or natural)
    return (values, layout.astype(step, natural)) if retstep else values


@function("logspace", dtypes=BETWEEN_ENDS, stored=[node("_npi_logspace", "", "start stop num endpoint base dtype")])
def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DType | None = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> NDArray:
    """`base` to the powers that `linspace` gives."""
    powers = elementwise.power(base, _spaced(start, stop, num, endpoint, axis, ctx)[0])
    return layout.astype(powers, dtype or float_dtype(result_dtype((start, stop))))


@function("eye", dtypes=rules.STATED, stored=[node("_npi_eye", "", "N M k dtype")])
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DType = numpy.float32,
    order: Order = "C",
    ctx: Context | None = None,
) -> NDArray:
    """An `N` by `M` matrix, by default square, with ones on the diagonal `k` places above the main one."""
    return nd_creation.diagonal_matrix(layout.full((), 1, dtype, device(ctx)), N, N if M is None else M, k)


def _read_identity(shape: Any, dtype: Any = "float32") -> Values:
    if type(shape) is not tuple or len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"shape must be two equal lengths, got {shape!r}")
    return dict(n=shape[0], dtype=dtype)


@function(
    "identity",
    dtypes=rules.STATED,
    stored=[StoredForm("_npi_identity", lambda p: dict(shape=(p.n, p.n), dtype=p.dtype), _read_identity)],
)
def identity(n: int, dtype: DType = numpy.float32, ctx: Context | None = None) -> NDArray:
    """The `n` by `n` identity matrix."""
    return eye(n, n, 0, dtype, "C", ctx)


@function("tri", dtypes=rules.STATED)
def tri(N: int, M: int | None = None, k: int = 0, dtype: DType = numpy.float32, ctx: Context | None = None) -> NDArray:
    """An `N` by `M` matrix with ones on and below diagonal `k`."""
    context, columns = device(ctx), N if M is None else M
    layout.check_room((N, columns), dtype, context)
    reach = layout.reshape(index.iota(N, context), (N, 1)) + max(-N, min(k, columns))
    return layout.astype(elementwise.is_less_equal(index.iota(columns, context), reach), dtype)


@function("meshgrid", dtypes=rules.each_like("xi"), outputs=lambda p: len(p.xi))
def meshgrid(
    *xi: NDArray, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False, copy: bool = True
) -> list[NDArray]:
    """Each vector along an axis of its own, and unless `sparse` repeated along the others.

    With 'xy' the first two axes change places. The results are copies, whatever `copy` says.
    """
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [layout.reshape(x, with_length((1,) * len(xi), axis, x.size)) for x, axis in zip(xi, axes, strict=True)]
    return lines if sparse else [layout.broadcast_to(each, broadcast(*lines)) for each in lines]


@function("indices", dtypes=rules.STATED, stored=[node("_npi_indices", "", "dimensions dtype")])
def indices(dimensions: Shape, dtype: DType = numpy.int32, ctx: Context | None = None) -> NDArray:
    """For each axis of a grid, an array that holds every point's position on it. The default is MXNet's int32."""
    layout.check_room((len(dimensions), *dimensions), dtype, device(ctx))
    grid = layout.full(dimensions, 0, dtype, device(ctx))
    planes = [layout.astype(index.positions(dimensions, axis, grid), dtype) for axis in range(grid.ndim)]
    if not planes:
        return layout.full((0,), 0, dtype, grid.context)
    return layout.concat(*[layout.broadcast_to(each, (1, *dimensions)) for each in planes], 0)
