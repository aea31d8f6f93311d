"""Runs a function in float64 whatever dtypes it names, and the same way each time, for `gradcheck`."""

from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._base.nests import mapped, within
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.dispatch import frozen
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.operator import published
from ndgrad._core.tape import is_recording
from ndgrad._core.watch import Call, Watcher, Watching
from ndgrad._core.write import is_live
from ndgrad._primitives import layout
from ndgrad._primitives.streams import fixed_while

_NARROW = tuple(each for each in FLOATS if each is not numpy.float64)
_MASKING = "Dropout", "LeakyReLU", "RNN", "npx.dropout", "npx.leaky_relu", "npx.rnn"


def widened(value: Any) -> Any:
    """An array or a dtype of floats as float64, and anything else as it is."""
    if isinstance(value, NDArray):
        return published(layout.cast(as_nd(value), numpy.float64), value) if value._type in _NARROW else value
    if isinstance(value, str | type | numpy.dtype) and value in (*_NARROW, *[each.__name__ for each in _NARROW]):
        return numpy.float64
    return value


class Widener(Watcher):
    """With `noting`, `calls` gets for each operator a copy of its call, which arrays are recorded, and its results."""

    def __init__(self, noting: bool = False) -> None:
        self.noting, self.calls = noting, list[tuple[Call, list[bool], list[NDArray]]]()
        self._is_masking = False

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        with Watching(self), fixed_while(lambda: self._is_masking):
            return function(*args)

    def operate(self, call: Call, proceed: Callable[[Call], Any]) -> Any:
        is_view = call.site.name == "getitem"  # a copy would lose the writes through it
        args = call.args if is_view else call.args[: call.writes] + mapped(widened, call.args[call.writes :], None)
        kwargs = {key: each if key == "out" else mapped(widened, each, None) for key, each in call.kwargs.items()}
        call = call._replace(args=args, kwargs=kwargs)
        if self.noting:
            copy = call._replace(args=mapped(frozen, args, NDArray), kwargs=mapped(frozen, kwargs, NDArray))
            recorded = [is_recording() and is_live(each) for each in within((args, kwargs), NDArray)]
        self._is_masking = call.site.name in _MASKING
        result = proceed(call)
        if call.site.name == "array" and result._type in _NARROW:  # it has rounded the values already
            result = like(proceed(call._replace(kwargs=kwargs | dict(dtype=numpy.float64))), result)
        elif not (is_view or call.writes or kwargs.get("out") is not None):
            result = mapped(widened, result, NDArray)
        if self.noting:
            self.calls.append((copy, recorded, [frozen(each) for each in within(result, NDArray)]))
        return result
