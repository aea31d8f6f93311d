"""Python's operators on arrays."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._core.array import NDArray, define_special
from ndgrad._core.host import from_host
from ndgrad._core.masks import RULES, derived
from ndgrad._core.operator import Infix
from ndgrad._core.watch import is_watched, watched
from ndgrad._ops.nd.elementwise import beside_number, power
from ndgrad._ops.nd.matmul import matmul
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.conversion import check_range
from ndgrad._ops.shared.scalars import with_number
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import layout

Function = Callable[..., NDArray]


def _coerce(value: Any, like: NDArray) -> Any:
    """NumPy's numbers and arrays take the dtype of the other operand."""
    if isinstance(value, numpy.generic | numpy.ndarray):
        if value.ndim == 0:
            value = value.item()
        elif numpy.can_cast(value.dtype, like.dtype, "same_kind"):
            if value.size and value.dtype.kind in "iu":
                check_range(int(value.min()), like.dtype)
                check_range(int(value.max()), like.dtype)
            return from_host(value, like.dtype, like.context)
        else:
            raise TypeError(f"cannot combine {like.dtype.__name__} with {value.dtype}; use astype")
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return NotImplemented


def _logic(bitwise: Function, logical: Function) -> Function:
    """Bitwise on integers, as in NumPy. Floats and bools hold the results of comparisons."""

    def combine(*operands: NDArray | float) -> NDArray:
        array = next(each for each in operands if isinstance(each, NDArray))
        if layout.is_float(array) or array.dtype is numpy.bool_:
            return derived(RULES["compares"], logical(*operands), operands)
        if any(isinstance(each, float) and not each.is_integer() for each in operands):
            raise ValueError("a fraction has no bits to combine with those of integers")
        # Inverting the bits of 0 and 1 gives neither.
        return derived(RULES["multiplies" if len(operands) == 2 else "adds"], bitwise(*operands), operands)

    return combine


def _define_unary(special: str, name: str, function: Callable[[NDArray], NDArray]) -> None:
    define_special(special, lambda x: watched(name, function, (x,)) if is_watched() else function(x))


_COMPARISONS: dict[str, tuple[str, Function]] = {
    "eq": ("equal", prim.equal),
    "ne": ("not_equal", prim.not_equal),
    "lt": ("lesser", prim.less),
    "le": ("lesser_equal", prim.less_equal),
    "gt": ("greater", prim.greater),
    "ge": ("greater_equal", prim.greater_equal),
}
_ARITHMETIC: dict[str, tuple[str, Function]] = {
    "add": ("add", prim.add),
    "sub": ("subtract", prim.subtract),
    "mul": ("multiply", prim.multiply),
    "truediv": ("divide", prim.divide),
    "floordiv": ("floor_divide", prim.floor_divide),
    "mod": ("modulo", prim.modulo),
    "pow": ("power", power),
    "and": ("and", _logic(prim.bitwise_and, prim.logical_and)),
    "or": ("or", _logic(prim.bitwise_or, prim.logical_or)),
    "xor": ("xor", _logic(prim.bitwise_xor, prim.logical_xor)),
}

for _special, (_name, _function) in (_COMPARISONS | _ARITHMETIC).items():
    if _special in ("and", "or", "xor"):
        _infix = Infix(_name, _function, _coerce, None, RULES["multiplies"])
    else:
        _rule = OPERATORS[_name]._mask_rule if _name in OPERATORS else 0
        _infix = Infix(_name, _function, _coerce, with_number, _rule)
    define_special(_special, _infix.compute)
    if _special in _ARITHMETIC and _special != "pow":  # in MXNet, `**=` makes a new array
        define_special(f"i{_special}", _infix.update)

define_special("matmul", Infix("matmul", matmul, _coerce).compute)
_define_unary("neg", "negative", lambda x: prim.negative(beside_number(x)))
_define_unary("abs", "abs", prim.abs)
define_special("pos", OPERATORS["identity"])
_define_unary("invert", "invert", _logic(prim.invert, prim.logical_not))
