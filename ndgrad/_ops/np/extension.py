"""The operators that only `npx` has. The others are those of `nd` whose records give them a name there."""

import math
from typing import Any, Literal

import numpy

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.index import argwhere
from ndgrad._ops.np.reduce import all_
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.reshape import at_least, completed
from ndgrad._ops.np.reshape import reshape as np_reshape
from ndgrad._ops.np.stored import INPUT, StoredForm, Values, node
from ndgrad._primitives import elementwise, layout

_KEEP, _DROP, _KEEP_REST, _MERGE, _SPLIT = -2, -3, -4, -5, -6


def _decoded(shape: Shape, codes: Shape) -> Shape:
    rest, pending, lengths = list(shape), list(codes), []
    while pending:
        code = pending.pop(0)
        needed = {_KEEP_REST: len(rest), _MERGE: 2}.get(code, 1)
        taken, rest = rest[:needed], rest[needed:]
        if code >= -1:
            lengths.append(code)
        elif code < _SPLIT or len(taken) < needed or (code == _DROP and taken != [1]):
            raise ValueError(f"the code {code} does not fit what is left of shape {shape}, {tuple(taken)}")
        elif code == _SPLIT:
            pair, pending = completed(taken[0], tuple(pending[:2])), pending[2:]
            if len(pair) != 2 or math.prod(pair) != taken[0]:
                raise ValueError(f"an axis of length {taken[0]} does not split into {pair}")
            lengths += pair
        elif code != _DROP:
            lengths += taken if code == _KEEP_REST else [math.prod(taken)]
    return tuple(lengths)


@function(
    "reshape",
    module="npx",
    dtypes=rules.like("a"),
    stored=[node("_npx_reshape _npi_reshape", "a", "newshape reverse", order="C")],
)
def reshape(a: NDArray, newshape: Shape, reverse: bool = False, order: Literal["C", "F"] = "C") -> NDArray:
    """`np.reshape`, with codes that refer to the old axes in turn, or with `reverse` from the last one back.

    -2 keeps an axis, -3 drops one of length 1, -4 keeps all the rest, -5 merges two, and -6 splits one into the next
    two lengths.
    """
    step = -1 if reverse else 1
    return np_reshape(a, _decoded(a.shape[::step], newshape[::step])[::step], order)


@function("nonzero", module="npx", dtypes=rules.INT64, stored=[node("_npx_nonzero _npi_nonzero", "a")])
def nonzero(a: NDArray) -> NDArray:
    """A row of coordinates for each element that is not zero."""
    return argwhere(at_least(a, 1))


def _read_check(**attrs: Any) -> Values:
    return dict(data=INPUT) | {key: str(text) for key, text in attrs.items()}


@function(
    "constraint_check",
    module="npx",
    first="x",
    dtypes=rules.BOOL,
    stored=[StoredForm("_npx_constraint_check", lambda p: dict(msg=p.msg), _read_check)],
)
def constraint_check(data: NDArray, msg: str = "Constraint violated.") -> NDArray:
    """True if no element is zero; otherwise a ValueError with `msg`."""
    if elementwise.logical_not(all_(data)):  # the tracer reads every flag as False
        raise ValueError(msg)
    return layout.full((), True, numpy.bool_, data.context)
