"""Mixed precision: what each operator's inputs are cast to, and the casts of eager calls.

Graphs hold their casts as nodes (`_graph/casts.py`), so nothing is cast here while one runs.
"""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.derived import shared_cast
from ndgrad._core.dtypes import FLOATS, NARROW_FLOATS, row_of
from ndgrad._core.operator import is_beyond_float16, set_autocast
from ndgrad._core.replay import restart
from ndgrad._core.tape import is_recording
from ndgrad._ops.definition import Definition, GraphFacts, Precision, WideIf
from ndgrad._ops.registry import OPERATORS, Arguments, Keywords, Operator, recast_bits
from ndgrad._primitives import layout

_NUMBERS_AS_SETTINGS = "scalar", "a_min", "a_max"


def widest(dtypes: Collection[DType]) -> DType:
    """Of some floats. Neither 16-bit one holds the other's values."""
    if len(set(dtypes)) > 1 and all(each in NARROW_FLOATS for each in dtypes):
        return numpy.float32
    return max(dtypes, key=lambda each: row_of(each).size)


@dataclass(frozen=True)
class Policy:
    """The user's lists of operators, by their definitions' names. Each that is not None replaces the records' own."""

    dtype: DType
    narrow: Collection[str] | None = None
    wide: Collection[str] | None = None
    wide_if: Mapping[str, WideIf] | None = None

    def declared(self, facts: GraphFacts) -> Precision | WideIf:
        if not isinstance(facts, Definition):
            return facts.precision
        name, own = facts.name, facts.precision
        if name in (self.narrow or ()):
            return "narrow"
        if name in (self.wide or ()):
            return "wide"
        if self.wide_if and name in self.wide_if:
            return self.wide_if[name]
        given = self.wide_if if isinstance(own, WideIf) else dict(narrow=self.narrow, wide=self.wide).get(own)
        return own if given is None else "widest"

    def precision(self, facts: GraphFacts, setting: Callable[[str], Any]) -> Precision:
        """Of a call, whose `setting` gives each by its name."""
        found = self.declared(facts)
        if isinstance(found, WideIf):
            return "wide" if str(setting(found.setting)) in found.values else "widest"
        if found == "widest" and isinstance(facts, Definition):
            numbers = map(setting, [*facts.signature.arrays, *_NUMBERS_AS_SETTINGS])
            return "wide" if any(map(self.is_out_of_range, numbers)) else found
        return found

    def is_out_of_range(self, operand: Any) -> bool:
        """Whether it is a number such as 1e-12 or -1e18, which float16 would turn into 0 or infinity."""
        return self.dtype is numpy.float16 and is_beyond_float16(operand)


def is_cast(facts: GraphFacts, role: str, precision: Precision) -> bool:
    """Whether that input is. A state is written where it lies, and an index keeps its digits."""
    if precision == "own" or role in facts.auxiliary:
        return False
    if facts.own_dtype == "all" or getattr(facts, "dtypes", None):  # as with `np`, which promotes for itself
        return precision != "widest"
    return precision == "wide" or role not in facts.own_dtype


def _as(value: Any, dtype: DType) -> Any:
    """Whoever chose float64 keeps it."""
    if not isinstance(value, NDArray) or value._type not in FLOATS or value._type in (dtype, numpy.float64):
        return value
    # Or the tape would hold a copy for each layer that reads an input, and for each step of a recurrent cell.
    if dtype in NARROW_FLOATS and is_recording() and value.stype == "default":
        return shared_cast(layout.cast, value, dtype)
    return value.astype(dtype)


def _float_dtypes(values: Sequence[Any]) -> list[DType]:
    return [each._type for each in values if isinstance(each, NDArray) and each._type in FLOATS]


class _Autocast(threading.local):
    """What `_core/operator.pyx` calls."""

    policy: Policy | None = None  # set on the class, for all threads
    is_suspended = False

    def arguments(self, operator: Operator, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        if self.is_suspended or self.policy is None:
            return args, kwargs
        facts, signature = operator._definition, operator._definition.signature
        roles = [
            *signature.positional[: len(args)],
            *[f"arg{at}" for at in range(len(signature.positional), len(args))],
        ]
        given = dict(zip(roles, args, strict=True)) | kwargs
        precision = self.policy.precision(facts, (signature.defaults | given).get)
        out = given.pop("out", None)
        chosen = [role for role in given if is_cast(facts, role, precision)]
        dtypes = _float_dtypes([given[role] for role in chosen])
        if not dtypes:
            return args, kwargs
        dtype = dict(narrow=self.policy.dtype, wide=numpy.float32).get(precision) or widest(dtypes)
        if isinstance(out, NDArray) and out._type in FLOATS and precision != "widest":
            dtype = out._type
        cast = {role: _as(given[role], dtype) for role in chosen}
        args = tuple([cast.get(role, value) for role, value in zip(roles, args, strict=True)])
        return args, {role: cast.get(role, value) for role, value in kwargs.items()}

    def operands(self, a: Any, b: Any, is_steep: bool) -> tuple[Any, Any]:
        """Of an infix operator. It `is_steep` if it is a power, or divides a number."""
        dtypes = _float_dtypes((a, b))
        if self.is_suspended or self.policy is None or not dtypes:
            return a, b
        is_steep = is_steep and self.policy.declared(OPERATORS["_power_scalar"]._definition) == "wide"
        if is_steep or self.policy.is_out_of_range(a) or self.policy.is_out_of_range(b):
            dtypes.append(numpy.float32)
        return _as(a, widest(dtypes)), _as(b, widest(dtypes))

    @staticmethod
    def like(value: NDArray, target: NDArray) -> NDArray:
        return value.astype(target._type, copy=False)


_AUTOCAST = _Autocast()


def current_policy() -> Policy | None:
    return _Autocast.policy


def set_policy(policy: Policy | None) -> None:
    """For every thread."""
    for each in OPERATORS.values():
        each._recast = recast_bits(policy.declared(each._definition) if policy else each._definition.precision)
    _Autocast.policy = policy
    set_autocast(policy and _AUTOCAST)
    restart()  # a program may hold the calls of several operators


@contextlib.contextmanager
def _suspended() -> Iterator[None]:
    before, _AUTOCAST.is_suspended = _AUTOCAST.is_suspended, True
    try:
        yield
    finally:
        _AUTOCAST.is_suspended = before


_AS_IT_IS = contextlib.nullcontext()


def without_autocast() -> contextlib.AbstractContextManager[None]:
    return _AS_IT_IS if _Autocast.policy is None else _suspended()


def wide_inputs(arrays: Sequence[NDArray]) -> list[NDArray]:
    """For an operator in Python, which may know no 16-bit float."""
    if _AUTOCAST.is_suspended or _Autocast.policy is None:
        return list(arrays)
    return [_as(each, numpy.float32) for each in arrays]
