"""Norms of vectors and matrices, and condition numbers."""

import math
import numbers
from typing import Any

from numpy.linalg import LinAlgError

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._ops.arguments import as_shape, normalize_axes, parsed
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.linalg import MODULE, rounded
from ndgrad._ops.np.promotion import precise
from ndgrad._ops.np.reduce import Axes, plan
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values
from ndgrad._primitives import elementwise, factors, layout, reduce, systems
from ndgrad._primitives import linalg as prim
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.elementwise import where


def _extreme(sizes: NDArray, axes: Shape, order: float) -> NDArray:
    if order < 0:
        return reduce.min(sizes, axes)
    return reduce.max(sizes, axes) if sizes.size else reduce.sum(sizes, axes)


def _of_vectors(x: NDArray, order: Any, axes: Shape) -> NDArray:
    if isinstance(order, str):
        raise ValueError(f"{order!r} is not a norm of vectors")
    if order == 0:
        return reduce.sum(elementwise.not_equal(x, 0), axes)
    if order == 1:
        return reduce.sum(abs(x), axes)
    if math.isinf(order):
        return _extreme(abs(x), axes, order)
    if not x.size:
        return elementwise.power(reduce.sum(x, axes), 1 / order)
    # Relative to the element that weighs most, no power overflows. If that is 0 or not finite, it is the norm.
    scale = _extreme(abs(layout.stop_gradient(x)), axes, order)
    usual = elementwise.logical_and(scale, elementwise.is_finite(scale))
    counted = elementwise.logical_and(usual, x)
    powers = where(counted, elementwise.power(where(counted, abs(x) / where(usual, scale, 1), 1), order), 0)
    root = elementwise.power(where(usual, reduce.sum(powers, axes), 1), 1 / order)
    return where(usual, where(usual, scale, 1) * root, _extreme(abs(x), axes, order))


def _of_matrices(x: NDArray, order: Any, rows: int, columns: int) -> NDArray:
    if order in (2, -2, "nuc"):
        others = [axis for axis in range(x.ndim) if axis not in (rows, columns)]
        [s] = factors.svd(layout.transpose(x, (*others, rows, columns)), False)
        return mat.total(s, -1) if order == "nuc" else _extreme(s, (s.ndim - 1,), order)
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"{order!r} is not a norm of matrices")
    summed, compared = (rows, columns) if abs(order) == 1 else (columns, rows)
    return _extreme(reduce.sum(abs(x), (summed,)), (compared,), order)


def _order(ord: Any) -> Any:
    order = ord if isinstance(ord, str) else parsed(ord)
    if not (order is None or isinstance(order, str | numbers.Real)):
        raise TypeError(f"the order must be a number, a name or None, got {order!r}")
    return order


# What the attribute `flag` of MXNet's node means.
_WHOLE, _BY_ORD, _SPECTRAL, _SQUARES, _NUCLEAR = range(-2, 3)


def _write_norm(p: Any) -> Values | None:
    axes = None if p.axis is None else as_shape(p.axis)
    order, pair = p.ord, len(axes or ()) == 2
    if order is None:
        order, flag = 2, _WHOLE if axes is None else _SQUARES
    elif order in ("fro", "nuc"):
        order, flag = 2.0, _SQUARES if order == "fro" else _NUCLEAR  # 2.0, unlike 2, reads back as 'fro'
    elif isinstance(order, str) or math.isinf(order) or (pair and abs(order) != 2):
        return None
    else:
        flag = _SPECTRAL if pair else _BY_ORD
    return dict(ord=order, axis=axes, keepdims=p.keepdims, flag=flag)


def _read_norm(ord: float = 2, axis: Any = None, keepdims: bool = False, flag: int = _BY_ORD) -> Values:
    squares = "fro" if isinstance(ord, float) else None
    order = {_WHOLE: None, _SQUARES: squares, _NUCLEAR: "nuc"}.get(flag, ord)
    return dict(x=INPUT, ord=order, axis=axis, keepdims=keepdims)


@function(
    "norm",
    module=MODULE,
    dtypes=rules.float_of("x"),
    outputs=["output0"],
    outputs_in_mxnet=4,
    stored=[StoredForm("_npi_norm", _write_norm, _read_norm)],
    precision="wide",
)
def norm(x: NDArray, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> NDArray:
    """The norm of the vectors along one `axis`, or of the matrices along two. The gradient at 0 is 0.

    Without `ord` it is the root of the sum of squares. Vectors take any number, and matrices 'fro', 'nuc', and 1, 2
    and inf of either sign. As in MXNet, the text 'inf' with no axis gives the greatest magnitude in the whole array.
    """
    reduced, shape = plan(x.shape, axis, keepdims)
    if ord is None and axis is None and layout.is_float(x):
        return layout.reshape(reduce.norm(x, reduced), shape)
    order, axes = _order(ord), normalize_axes((axis,) if isinstance(axis, int) else axis or reduced, x.ndim)
    whole = axis is None and order in (None, "inf", "-inf")
    order = float(order) if order in ("inf", "-inf") else order
    if not whole and len(axes) not in (1, 2):
        raise ValueError(f"needs one axis or two, got {len(axes)}")
    if order is None or order in ((2,), ("fro", "f"))[len(axes) == 2]:
        result = reduce.norm(x if layout.is_float(x) else precise(x), reduced)
    elif whole or len(axes) == 1:
        result = _of_vectors(precise(x), order, reduced)
    else:
        result = _of_matrices(precise(x), order, *axes)
    return layout.reshape(rounded(result, x), shape)


# Gives `value`, and passes its gradient to `ratio`, unless the matrix is singular.
_condition = Primitive(
    "condition",
    forward=lambda ratio, value: value,
    vjp=dict(ratio=lambda g, out: elementwise.multiply_no_nan(g, where(out < prim.SINGULAR, 1, math.nan)), value=None),
    uses=dict(ratio=lambda used: used),
)


@function("cond", module=MODULE, dtypes=rules.float_of("x"))
def cond(x: NDArray, p: Any = None) -> NDArray:
    """The norm `p` of a matrix times that of its inverse, by default the 2-norm. A singular matrix gives inf."""
    order, a = _order(p), precise(x)
    if 0 in mat.sides(a):
        raise LinAlgError("an empty matrix has no condition number")
    if order in (None, 2, -2):
        [s] = factors.svd(a, False)
        greatest, least = mat.columns(s, 0, 1), mat.columns(s, s.shape[-1] - 1, s.shape[-1])
        above, below = (least, greatest) if order == -2 else (greatest, least)
        result, singular = above / elementwise.nonzero(below), elementwise.logical_not(below)
    else:
        inverted = systems.inverse(a, False)
        missing = elementwise.not_equal(inverted, inverted)
        norms = [norm(each, order, (-2, -1), True) for each in (a, where(missing, 0, inverted))]
        result, singular = norms[0] * norms[1], mat.total(missing, -2, -1)
    result, singular, holds_nan = (
        layout.reshape(y, a.shape[:-2]) for y in (result, singular, mat.total(elementwise.not_equal(a, a), -2, -1))
    )
    value = where(holds_nan, math.nan, where(singular + elementwise.not_equal(result, result), math.inf, result))
    return rounded(_condition(result, value), x)
