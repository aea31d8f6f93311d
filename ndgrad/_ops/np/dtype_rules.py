"""How a record states the dtype of a result, for graphs to infer it without running the body.

A rule takes `p`, which has the arguments as the body would get them, though of an array only the dtype is true. Reading
one whose dtype is not known ends the rule, and the result's stays unknown. So a rule reads only what matters.
"""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._ops.np.promotion import Operand, float_dtype, result_dtype, total_dtype

Rule = Callable[[Any], Any]  # gives a dtype, or a list with one for each output


def operands(p: Any, names: str) -> list[Operand]:
    """Those of the named arguments that were given, and the elements of any that are lists."""
    given = [getattr(p, name) for name in names.split()]
    return [each for x in given for each in (x if isinstance(x, tuple) else [x]) if each is not None]


def fixed(dtype: DType) -> Rule:
    return lambda p: dtype


def like(name: str) -> Rule:
    return lambda p: getattr(p, name).dtype


def each_like(name: str) -> Rule:
    """For a result from each array of a list."""
    return lambda p: [each.dtype for each in getattr(p, name)]


def promoted(names: str) -> Rule:
    return lambda p: result_dtype(operands(p, names))


def float_of(names: str) -> Rule:
    return lambda p: float_dtype(result_dtype(operands(p, names)))


def total_of(name: str) -> Rule:
    return lambda p: total_dtype(getattr(p, name).dtype)


def stated_or(otherwise: Rule) -> Rule:
    """The `dtype` argument, if there is one."""
    return lambda p: p.dtype or otherwise(p)


BOOL, INT32, INT64, FLOAT32 = map(fixed, (numpy.bool_, numpy.int32, numpy.int64, numpy.float32))
STATED = stated_or(FLOAT32)
