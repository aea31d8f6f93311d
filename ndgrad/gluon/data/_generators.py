"""The random generators that a dataset or a transform owns. Each epoch's workers would get them in the same state."""

import gc
import itertools
import random
from types import FunctionType, ModuleType
from typing import Any

import numpy

from ndgrad._base.bytecode import is_library, names_in

_KINDS = random.Random, numpy.random.RandomState, numpy.random.Generator, numpy.random.BitGenerator
_MOST_ITEMS = 1024  # of a container; a longer one holds samples, which take seconds to walk


def _used_by(function: FunctionType) -> list[Any]:
    """What it has captured, and the globals that it names, also as `module.name`."""
    used = [function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)]
    if not is_library(function.__globals__.get("__name__")):
        names, spaces = names_in(function.__code__), [function.__globals__]
        for space in spaces:
            for value in [space[name] for name in names if name in space]:
                if not isinstance(value, ModuleType):
                    used.append(value)
                elif not is_library(vars(value).get("__name__")) and all(vars(value) is not x for x in spaces):
                    spaces.append(vars(value))
    return used


def _held_by(owner: Any) -> list[Any]:
    kind = type(owner)  # a proxy may answer isinstance by running code
    if kind is FunctionType:
        return _used_by(owner)
    if issubclass(kind, type):
        return [] if is_library(vars(owner).get("__module__", "builtins")) else [*vars(owner).values(), owner.__mro__]
    if kind in (list, tuple, dict):
        return list(itertools.islice(owner.values() if kind is dict else owner, _MOST_ITEMS))
    return [] if issubclass(kind, ModuleType) else gc.get_referents(owner)


def reachable_from(root: Any) -> list[Any]:
    """The generators that calling `root` can draw from, apart from the global ones."""
    seen = {id(each): each for each in (random.random.__self__, numpy.random.random.__self__)}  # type: ignore[attr-defined]
    found, pending = [], [root]
    while pending:
        if id(owner := pending.pop()) in seen:
            continue
        seen[id(owner)] = owner
        if not issubclass(type(owner), _KINDS):
            pending += filter(gc.is_tracked, _held_by(owner))
        elif not isinstance(owner, random.SystemRandom):
            found.append(owner)
    return found


def _bits_of(generator: Any) -> Any:
    if isinstance(generator, numpy.random.RandomState):
        return generator._bit_generator
    return generator.bit_generator if isinstance(generator, numpy.random.Generator) else generator


def draw_seed(generator: Any) -> int:
    if isinstance(generator, random.Random):
        return generator.getrandbits(64)
    return int.from_bytes(numpy.random.Generator(_bits_of(generator)).bytes(8), "little")


def reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(seed)
        return
    bits = _bits_of(generator)
    state = type(bits)(seed).state
    if isinstance(generator, numpy.random.RandomState):
        generator.set_state(state)  # which also drops a spare normal draw
    else:
        bits.state = state
