"""Elementwise operators that keep zeros. In a product or a quotient, an element that is not stored stays 0."""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad._core.operator import published
from ndgrad._core.shapes import broadcast_shapes
from ndgrad._core.watch import Watching
from ndgrad._ops.arguments import device
from ndgrad._ops.nd.elementwise import check_same_shape
from ndgrad._ops.registry import Operator
from ndgrad._ops.shared.storage import CLASSES, CSR, DENSE, ROW_SPARSE
from ndgrad._ops.sparse import arrays
from ndgrad._ops.sparse.dispatch import Plan, rule
from ndgrad._ops.sparse.stored import Stored, unrecorded
from ndgrad._primitives import index, layout, sort
from ndgrad._primitives import sparse as prim
from ndgrad.context import cpu

_UNARY = """abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p make_loss negative radians relu
rint round sign sin sinh sqrt square tan tanh trunc"""
_COMPARISONS = "equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"


def _settings(p: Any, *left_out: str) -> dict[str, Any]:
    return {name: value for name, value in vars(p).items() if name not in left_out}


def _on_values(operator: Operator, p: Any, name: str) -> Plan:
    def function(values: NDArray) -> NDArray:
        return operator(**{name: published(values)}, **settings)

    x, settings = getattr(p, name), _settings(p, name)
    if x.stype == ROW_SPARSE and isinstance(x, Stored) and x._is_table and _keeps_zeros(function, x):
        return Plan(ROW_SPARSE, lambda: x._by_rows(function), follows_zeros=True)
    return Plan(x.stype, lambda: x._with_values(function(x._values)))


def _keeps_zeros(function: Callable[[NDArray], NDArray], x: Any) -> bool:
    with unrecorded(), Watching(None):
        return not function(layout.full((1,), 0, x._type, cpu()))


def _if_zeros_stay(operator: Operator, p: Any, name: str) -> Plan | None:
    is_kept = _keeps_zeros(lambda zero: operator(**{name: published(zero)}, **_settings(p, name)), getattr(p, name))
    return _on_values(operator, p, name) if is_kept else None


@rule(*_UNARY.split(), "_mul_scalar", "_div_scalar")
def _unary(operator: Operator, p: Any) -> Plan:
    return _on_values(operator, p, "data")


@rule("identity")
def _identity(_: Operator, p: Any) -> Plan:
    return Plan(p.data.stype, lambda: p.data._moved(p.data.context), follows_zeros=True)


@rule("BlockGrad")
def _block_grad(_: Operator, p: Any) -> Plan:
    return Plan(p.data.stype, lambda: p.data._frozen(), follows_zeros=True)


@rule("zeros_like")
def _zeros_like(_: Operator, p: Any) -> Plan:
    def run() -> Stored:
        return x._zeros(x.shape, p.dtype or x._type, x.context if p.ctx is None else device(p.ctx))

    x = p.data
    return Plan(x.stype, run, follows_zeros=True)


@rule("_plus_scalar", "_minus_scalar", "clip", *[f"_{name}_scalar" for name in _COMPARISONS])
def _with_numbers(operator: Operator, p: Any) -> Plan | None:
    return _if_zeros_stay(operator, p, "data")


@rule("contrib.quadratic")
def _quadratic(operator: Operator, p: Any) -> Plan | None:
    return _if_zeros_stay(operator, p, "data") if p.data.stype == CSR else None


@rule("add", "subtract", *_COMPARISONS)
def _beside_a_number(operator: Operator, p: Any) -> Plan | None:
    if hasattr(p.lhs, "stype") == hasattr(p.rhs, "stype"):
        return None
    return _if_zeros_stay(operator, p, "lhs" if hasattr(p.lhs, "stype") else "rhs")


# Two arrays.


def _aligned(operands: list[Any]) -> tuple[Any, list[NDArray]]:
    """The pattern that has the elements of all, and the values of each in it."""
    check_same_shape(*operands)
    patterns = [each._pattern for each in operands]
    if all(each is patterns[0] for each in patterns):
        return patterns[0], [each._values for each in operands]
    keys = prim.grouped(layout.concat(*[each.keys for each in patterns], 0), patterns[0].table[0]).distinct
    return patterns[0].with_keys(keys), [each._values_at(keys) for each in operands]


def _on_union(operator: Operator, operands: list[Any]) -> Stored:
    pattern, values = _aligned(operands)
    return type(operands[0])(pattern, operator(*map(published, values)))


@rule("elemwise_add", "elemwise_sub", "_maximum", "_minimum", "_hypot")
def _union(operator: Operator, p: Any) -> Plan | None:
    return Plan(p.lhs.stype, lambda: _on_union(operator, [p.lhs, p.rhs])) if p.lhs.stype == p.rhs.stype else None


@rule("add_n")
def _add_n(operator: Operator, p: Any) -> Plan | None:
    if p.num_args not in (None, len(p.args)) or any(each.stype != ROW_SPARSE for each in p.args):
        return None
    return Plan(ROW_SPARSE, lambda: _on_union(operator, list(p.args)))


def _on_intersection(operator: Operator, a: Any, b: Any) -> Stored:
    if a._pattern is b._pattern:
        return a._with_values(operator(published(a._values), published(b._values)))
    keys = a._pattern.keys
    shared = sort.true_places(b._pattern.find(keys)[1]) if b._pattern.count else b._pattern.keys
    keys = index.gather(keys, shared, 0)
    return a._with_keys(keys, operator(published(index.gather(a._values, shared, 0)), published(b._values_at(keys))))


@rule("elemwise_mul")
def _product(operator: Operator, p: Any) -> Plan | None:
    x, other = (p.rhs, p.lhs) if p.lhs.stype == DENSE else (p.lhs, p.rhs)

    def run() -> Stored:
        check_same_shape(p.lhs, p.rhs)
        if other.stype != DENSE:
            return _on_intersection(operator, x, other)
        return x._with_values(operator(published(x._values), published(prim.stored_in(other, x._pattern))))

    return Plan(x.stype, run) if other.stype in (DENSE, x.stype) else None


def _scaled(operator: Operator, x: Any, factors: NDArray) -> NDArray:
    """By a dense array that broadcasts to the matrix."""
    pattern, (rows, columns) = x._pattern, (1, 1, *factors.shape)[-2:]
    places = pattern.keys if rows != 1 != columns else pattern.rows if rows != 1 else pattern.indices
    picked = prim.flat(factors) if factors.size == 1 else index.gather(prim.flat(factors), places, 0)
    return x._with_values(operator(published(x._values), published(picked)))


@rule("broadcast_mul", "broadcast_div", "multiply", "divide")
def _scale(operator: Operator, p: Any) -> Plan | None:
    if not hasattr(p.rhs, "stype"):
        return _on_values(operator, p, "lhs")
    if not hasattr(p.lhs, "stype"):
        return _on_values(operator, p, "rhs") if operator._name == "multiply" else None
    is_known = isinstance(p.lhs, NDArray)
    if (p.lhs.stype, p.rhs.stype) != (CSR, DENSE) or (
        is_known and broadcast_shapes(p.lhs.shape, p.rhs.shape) != p.lhs.shape
    ):
        return None
    return Plan(CSR, lambda: _scaled(operator, p.lhs, p.rhs))


# Storage types.


def _as_rows(x: Any) -> Stored:
    """A csr matrix, with each row that stores an element."""
    pattern = x._pattern
    _, rows, starts = prim.grouped(pattern.rows, x.shape[0])
    compact = prim.Csr((rows.size, x.shape[1]), indices=pattern.indices, indptr=starts)
    return arrays.RowSparseNDArray(prim.Rows(x.shape, rows), prim.densify(x._values, compact))


def _as_csr(x: Any) -> Stored:
    if x.ndim != 2:
        raise ValueError(f"a csr array has 2 axes, not shape {x.shape}")
    within = prim.Csr(x._values.shape, keys=sort.true_places(layout.astype(x._values, numpy.bool_)))
    keys = index.gather(x._pattern.keys, within.rows, 0) * x.shape[1] + within.indices
    return arrays.CSRNDArray(prim.Csr(x.shape, keys=keys), prim.stored_in(x._values, within))


def converted(x: Any, stype: str) -> NDArray:
    """Any array in any storage type. Where that drops a zero, the history must be the whole array's."""
    if stype == DENSE:
        return as_dense(x)
    if x.stype == DENSE:
        return CLASSES[stype]._from_dense(x)
    if stype == x.stype:
        return x._moved(x.context)
    with unrecorded():
        made = _as_rows(x) if stype == ROW_SPARSE else _as_csr(x)
    return made._following(x)


@rule("cast_storage")
def _cast_storage(_: Operator, p: Any) -> Plan:
    return Plan(p.stype, lambda: converted(p.data, p.stype), True, (p.data,) * (p.data.stype == ROW_SPARSE))
