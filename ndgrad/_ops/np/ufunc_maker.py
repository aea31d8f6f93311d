"""Makes the body and the record of an elementwise function from its line in `ufuncs.py`."""

import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._ops.definition import FIRST
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.promotion import BOOL, Operand, converted, float_dtype, result_dtype
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, node
from ndgrad._ops.shared.conversion import fits
from ndgrad._ops.shared.scalars import Relation, compared
from ndgrad._primitives import layout

Function = Callable[..., NDArray]
Chooser = Callable[[DType, tuple[Operand, ...]], DType]  # the dtype to compute in, from the promoted one

# Which dtypes a function computes in.


def as_given(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return dtype


def floats(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return float_dtype(dtype)


def numeric(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return numpy.int8 if dtype is BOOL else dtype


def no_bools(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    if dtype is BOOL:
        raise TypeError("bools have no such arithmetic; use ~, ^ or astype")
    return dtype


def bits(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    if dtype in FLOATS:
        raise TypeError(f"needs integers or bools, not {dtype.__name__}")
    return dtype


def integers(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return numeric(bits(dtype, operands), operands)


def exactly(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    """For comparisons, which must not round or wrap an integer."""
    for each in operands:
        if isinstance(each, NDArray):
            if dtype in FLOATS and each.dtype in (numpy.int32, numpy.int64):
                return numpy.float64
        elif not fits(each, dtype):
            return numpy.int64 if fits(each, numpy.int64) else numpy.float64
        elif dtype in FLOATS and not any(isinstance(x, NDArray) and x.dtype in FLOATS for x in operands):
            return numpy.float64
    return dtype


def bools(dtype: DType, operands: tuple[Operand, ...]) -> DType:
    return BOOL


def are_numbers(*operands: Operand) -> bool:
    return not any(isinstance(each, NDArray) for each in operands)


_RELATIONS: dict[str, Relation] = dict(
    equal=operator.eq, not_equal=operator.ne, less=operator.lt, less_equal=operator.le, greater=operator.gt,
    greater_equal=operator.ge,
)  # fmt: skip


def _meets_odd_number(a: Operand, b: Operand) -> bool:
    """Whether int64, which float64 would round, meets a number that is not an int64 too."""
    array, number = (a, b) if isinstance(a, NDArray) else (b, a)
    if isinstance(number, NDArray) or array.dtype is not numpy.int64:  # type: ignore[union-attr]
        return False
    return type(number) is float or not fits(number, numpy.int64)


# Bodies.


def _runner(name: str, compute: Function, choose: Chooser) -> Callable[..., Any]:
    def run(dtype: DType | None, *operands: Operand) -> Any:
        if are_numbers(*operands):
            return getattr(numpy, name)(*operands, **{} if dtype is None else dict(dtype=dtype))
        common = result_dtype(operands)
        if dtype is None or choose in (exactly, bools):
            if dtype not in (None, BOOL):
                raise TypeError(f"gives bools, not {dtype.__name__}")
            if name in _RELATIONS and _meets_odd_number(*operands):
                return layout.astype(compared(_RELATIONS[name], *operands), BOOL)
            dtype = choose(common, operands)
        elif choose(dtype, operands) is not dtype or not numpy.can_cast(common, dtype, "same_kind"):
            raise TypeError(f"cannot compute on {common.__name__} in {dtype.__name__}")
        return compute(*[converted(each, dtype) for each in operands])

    return run


# Records.


def chosen_dtype(choose: Chooser, names: str) -> rules.Rule:
    def dtype(p: Any) -> DType:
        operands = tuple(rules.operands(p, names))
        return choose(result_dtype(operands), operands)

    return dtype


def _facts(compute: Function, choose: Chooser, operands: str, gives_bools: bool) -> dict[str, Any]:
    refuses_floats = choose in (bits, integers)
    return dict(
        takes_numbers=True,
        direct=None if refuses_floats or choose is bools else compute,
        floats=numpy.float64 if choose is exactly else numpy.float32,
        dtypes=rules.BOOL if gives_bools else rules.stated_or(chosen_dtype(choose, operands)),
        stand_in_dtypes=lambda p: dict.fromkeys(
            operands.split(), p.dtype or (numpy.int64 if refuses_floats else numpy.float32)
        ),
    )


def _with_number(name: str, array: str, number: str) -> StoredForm:
    def write(p: Any) -> Values | None:
        value = getattr(p, number)
        is_held = type(value) is float or (type(value) is int and abs(value) < 2**63)  # MXNet would wrap a larger one
        return dict(scalar=value, is_int=type(value) is int) if is_held else None

    def read(scalar: float = 1, is_int: bool = True) -> Values:
        return {array: INPUT, number: int(scalar) if is_int and float(scalar).is_integer() else float(scalar)}

    return StoredForm(name, write, read)


def binary_forms(name: str, reflected: bool) -> list[StoredForm]:
    """MXNet's nodes for two arrays, for a number on the right, and if `reflected` for one on the left."""
    forms = [node(name, "x1 x2"), _with_number(f"{name}_scalar", "x1", "x2")]
    if reflected:
        forms.append(_with_number(f"_npi_r{name.removeprefix('_npi_')}_scalar", "x2", "x1"))
    return forms


def _number_to_the_right(mirror: str) -> Callable[[Any, Any], Any]:
    return lambda np, p: getattr(np, mirror)(p.x2, p.x1) if isinstance(p.x1, numbers.Real) and not p.dtype else None


def unary(
    names: str,
    compute: Function,
    choose: Chooser,
    meaning: str,
    stored_as: str = "",
    gives_bools: bool = False,
    **facts: Any,
) -> Function:
    """Register a function under its `names`. `stored_as` has the names of MXNet's node, if there is one."""
    run = _runner(names.split()[0], compute, choose)

    def body(x: Operand, *, dtype: DType | None = None) -> NDArray:
        return run(dtype, x)

    body.__doc__ = f"For each element: {meaning}."
    stored = [node(stored_as, "x")] if stored_as else []
    facts |= _facts(compute, choose, "x", gives_bools)
    return function(*names.split(), **facts, same_shape=FIRST, stored=stored)(body)


predicate = functools.partial(unary, gives_bools=True)


def binary(
    names: str, compute: Function, choose: Chooser, meaning: str, stored_as: str = "", mirror: str = "", **facts: Any
) -> Function:
    """Like `unary`. If MXNet has no node for a number on the left, `mirror` takes the operands in reverse."""
    run = _runner(names.split()[0], compute, choose)

    def body(x1: Operand, x2: Operand, *, dtype: DType | None = None) -> NDArray:
        return run(dtype, x1, x2)

    body.__doc__ = f"For each pair of elements, after broadcasting: {meaning}."
    return function(
        *names.split(),
        **facts | _facts(compute, choose, "x1 x2", gives_bools=choose in (exactly, bools)),
        broadcasts=True,
        stored=binary_forms(stored_as, reflected=not mirror) if stored_as else [],
        rewrite=_number_to_the_right(mirror) if mirror else None,
    )(body)
