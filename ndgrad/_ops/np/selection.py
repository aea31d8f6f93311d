"""Taking each element from one of several arrays."""

from typing import Literal

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.shapes import broadcast
from ndgrad._ops.np import choices as elementwise
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.index import inside
from ndgrad._ops.np.promotion import BOOL, Operand, promoted
from ndgrad._ops.np.registry import function
from ndgrad._ops.signature import Arrays
from ndgrad._primitives import index, layout


@function("select", dtypes=rules.promoted("default choicelist"), stand_in_dtypes=lambda p: dict(condlist=BOOL))
def select(condlist: Arrays, choicelist: Arrays, default: Operand = 0) -> NDArray:
    """Each element from the first choice whose condition holds there, or else from `default`. All broadcast."""
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError(f"needs one or more conditions and as many choices, got {len(condlist)} and {len(choicelist)}")
    if any(each.dtype is not BOOL for each in condlist):
        raise TypeError("the conditions must be bools")
    result, *choices = promoted(default, *choicelist)
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        result = elementwise.choose(condition, choice, result)
    return result


@function("choose", method=True, dtypes=rules.promoted("choices"), stand_in_dtypes=lambda p: dict(a=numpy.int64))
def choose(a: NDArray, choices: Arrays, out: None = None, mode: Literal["raise", "wrap", "clip"] = "raise") -> NDArray:
    """Each element from the choice that `a` numbers there. All broadcast."""
    if not choices:
        raise ValueError("needs at least one choice")
    if layout.is_float(a):
        raise TypeError(f"needs integers, not {a.dtype.__name__}")
    shape = broadcast(*choices)
    shape = (1,) * (1 + len(broadcast(a, *choices)) - len(shape)) + shape
    table = layout.concat(*[layout.broadcast_to(each, shape) for each in promoted(*choices)], 0)
    chosen = index.take_along(table, inside(a, len(choices), mode), 0)
    return layout.reshape(chosen, broadcast(a, *choices))
