"""The values to try for a parameter, from its annotation and from what the row's cases give it."""

import contextlib
import re
import types
import typing

import numpy as np

from ndgrad._base.types import DType
from ndgrad.context import Context
from tests.compat.differential.worker import CPU, Array
from tests.optable.spec import EVERY_DTYPE

_AXIS = re.compile(r"axis|axes|^dim\d?$|^source$|^destination$|^[lr]hs_(begin|end)$")


def members(annotation):
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _axes(rank, rng):
    order = rng.sample(range(rank), rank)
    some = tuple(x - rank * rng.randrange(2) for x in order[: rng.randint(1, max(rank, 1))])
    return [(), [], -1, 0, (0,), (-1,), tuple(order), tuple(x - rank for x in order), some, list(some)]


def _sequences(item, given, arguments, rng):
    """As long as the given one, or as another argument, such as `kernel` for `stride`."""
    given = list(given) if isinstance(given, list | tuple) else []
    lengths = [len(x) for x in arguments.values() if isinstance(x, tuple) and x] or [1, 2]
    length = len(given) or rng.choice(lengths)
    pool = [0.25, 0.5, 1.0, 2.0] if item is float else [0, 1, 1, 2, 2, 3, -1]
    pool += [None, -2] if types.NoneType in members(item) else []
    found = [(), rng.choice(pool), (pool[1],) * length, [rng.choice(pool) for _ in range(length)]]
    found += [tuple(rng.choice(pool[1:4]) for _ in range(length)), tuple(given[:-1]), (*given, 1), given]
    for at in rng.sample(range(len(given)), min(len(given), 2)):
        found.append((*given[:at], rng.choice(pool), *given[at + 1 :]))
    return found


def _of_type(name, kind, arguments, rng):
    given, origin = arguments.get(name), typing.get_origin(kind)
    rank = next((x.values.ndim for x in arrays_in(arguments)), 2)
    if origin is typing.Literal:
        return list(typing.get_args(kind))
    if origin is tuple:
        item = typing.get_args(kind)[0]
        if item is int and _AXIS.search(name):
            return _axes(rank, rng)
        return _sequences(item, given, arguments, rng) if {int, float} & set(members(item)) else []
    if kind is int:
        nearby = [given - 1, given + 1] if type(given) is int else []
        return list(range(-rank - 1, rank + 1)) if _AXIS.search(name) else [-1, 0, 1, 2, 3, *nearby]
    if kind is float:
        return [0, 1, -1, 2.5, round(rng.uniform(0.05, 0.95), 2), -0.4]
    if kind == DType:
        return [*EVERY_DTYPE, np.float64, np.dtype("float16"), np.int32, float, int]
    return {bool: [True, False, 1, 0], Context: [CPU]}.get(kind, [])


def arrays_in(value):
    if isinstance(value, dict | list):
        return [x for each in (value.values() if isinstance(value, dict) else value) for x in arrays_in(each)]
    return [value] if isinstance(value, Array) else []


def choices(name, annotation, arguments, others, rng):
    """`others` are the arguments of the row's other cases."""
    found = [None]
    with contextlib.suppress(TypeError):  # an annotation that cannot be hashed offers nothing
        found += [x for kind in members(annotation) for x in _of_type(name, kind, arguments, rng)]
    found += [each[name] for each in others if name in each and not arrays_in(each[name])]
    return list({repr(each): each for each in found}.values())
