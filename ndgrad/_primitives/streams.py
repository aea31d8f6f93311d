"""The state behind random operators: for each context, a key and a count of the calls made with it."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ndgrad._core.device import device_of
from ndgrad._core.scopes import Pushed, Stack
from ndgrad._core.tracer import Tracer
from ndgrad.context import Context

# Philox needs keys to be distinct, not scrambled. These odd numbers keep derived keys away from small seeds.
_DEVICE_STEP, _FORK_STEP = 0x9E3779B97F4A7C15, 0xD1342543DE82EF95
_KEYS = 2**64


class _Generator:
    __slots__ = ("calls", "forks", "key")

    def __init__(self, key: int) -> None:
        self.key, self.calls, self.forks = key % _KEYS, 0, 0


class _Taken(threading.local):
    """The streams that this thread's present operator has taken."""

    streams: list[tuple[_Generator, int]] | None = None


_lock = threading.RLock()
_taken = _Taken()
_generators: dict[tuple[int, int], _Generator] = {}
_root = _Generator(int.from_bytes(os.urandom(8), "little"))  # for contexts that have not drawn yet


def seed(value: int, context: Context | None) -> None:
    """Restart one context's generator, or with None every context's, each device number on a stream of its own."""
    global _root
    with _lock:
        if context is None:
            _root = _Generator(value)
            _generators.clear()
        else:
            _generators[context.device_typeid, context.device_id] = _Generator(value)


def next_stream(context: Context) -> tuple[int, int]:
    """The `key` and `call` for one random primitive."""
    if type(device_of(context)) is Tracer:  # shapes are inferred in some runs only, so that must not shift later draws
        return 0, 0
    return _supplies.entered[-1](context)


def next_streams(count: int, context: Context) -> list[int]:
    """Those of `count` primitives, in one flat list."""
    return [each for _ in range(count) for each in next_stream(context)]


def _generated(context: Context) -> tuple[int, int]:
    place = context.device_typeid, context.device_id
    with _lock:
        generator = _generators.get(place)
        if generator is None:
            # gpu(i) draws what cpu(i) draws, so that a seeded program can move between them.
            kind = 0 if context.device_type == "gpu" else place[0] - 1
            generator = _generators[place] = _Generator(_root.key + _DEVICE_STEP * ((kind << 32) + place[1]))
        call = generator.calls
        generator.calls = call + 1
    if (streams := _taken.streams) is not None:
        streams.append((generator, call))
    return generator.key, call


_supplies = Stack(_generated)


def supplied(numbers: Iterator[Any] | None) -> Pushed:
    """A block in which this thread takes each `key` and `call` from `numbers`; with None, from the generators again."""
    return Pushed(_supplies, _generated if numbers is None else lambda _: (next(numbers), next(numbers)))


def noted(numbers: list[int]) -> Pushed:
    """A block whose draws are added to `numbers`, so that they can be `supplied` later."""
    outer = _supplies.entered[-1]

    def supply(context: Context) -> tuple[int, int]:
        numbers.extend(stream := outer(context))
        return stream

    return Pushed(_supplies, supply)


def fixed_while(condition: Callable[[], bool]) -> Pushed:
    """A block whose draws are the same in every such block, as long as `condition()` holds."""
    outer, calls = _supplies.entered[-1], itertools.count()
    return Pushed(_supplies, lambda context: (0, next(calls)) if condition() else outer(context))


def _count_fork() -> None:
    for generator in _root, *_generators.values():
        generator.forks += 1


def _branch_off() -> None:
    """A child's keys follow from its parent's, and from its rank among the forks since each was seeded."""
    global _lock
    _lock = threading.RLock()
    for generator in _root, *_generators.values():
        generator.key, generator.forks = ((generator.key + 1) * _FORK_STEP + generator.forks) % _KEYS, 0


os.register_at_fork(before=_count_fork, after_in_child=_branch_off)


def returned_on_failure(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function`, and give back the streams that it took if it fails."""
    streams = _taken.streams = []
    try:
        return function(*args, **kwargs)
    except Exception:
        with _lock:
            for generator, call in reversed(streams):
                if generator.calls == call + 1:  # unless another thread has drawn since
                    generator.calls = call
        raise
    finally:
        _taken.streams = None
