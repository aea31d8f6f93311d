"""`autograd.detect_anomaly`."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import numpy

from ndgrad._autograd.sites import described
from ndgrad._base.errors import Clipped, InvalidValue, NotFinite
from ndgrad._base.nests import within
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.dispatch import frozen
from ndgrad._core.dtypes import kind_of
from ndgrad._core.host import to_numpy
from ndgrad._core.watch import Call, Site, Watcher, Watching, users_place
from ndgrad._core.write import are_copies
from ndgrad._primitives import layout, reduce

_KINDS: dict[str, Callable[[Any], Any]] = {"a NaN": numpy.isnan, "an infinity": numpy.isinf}


def detect_anomaly(clipped: str = "raise") -> Watching:
    """A `with` block that stops at the first NaN or infinity that an operator makes, in forward or in backward.

    The error names the operator and the line that called it. For an index that `take`, `pick` or `Embedding` clips,
    `clipped` may 'raise', 'warn' or 'ignore'.
    """
    if clipped not in ("raise", "warn", "ignore"):
        raise InvalidValue(f"detect_anomaly: clipped must be 'raise', 'warn' or 'ignore', got {clipped!r}")
    return Watching(_Detector(clipped))


def _anomalies(value: Any) -> dict[str, numpy.ndarray]:
    """A mask for each kind that an array or a number holds."""
    if isinstance(value, NDArray):
        if not layout.is_float(value := as_nd(frozen(value))):
            return {}
        if math.isfinite(to_numpy(reduce.sum(value, tuple(range(value.ndim)))).item()):
            return {}
        value = to_numpy(value)
    elif kind_of(numpy.asarray(value).dtype) != "f":
        return {}
    return {kind: mask for kind, test in _KINDS.items() if (mask := test(value)).any()}


def _first(mask: numpy.ndarray) -> list[int]:
    return [int(each) for each in numpy.unravel_index(mask.argmax(), mask.shape)]


class _Detector(Watcher):
    def __init__(self, clipped: str) -> None:
        self.clipped = clipped

    def operate(self, call: Call, proceed: Callable[[Call], Any]) -> Any:
        if call.site.name == "array" and not isinstance(call.args[0], NDArray):  # the user's own data
            return proceed(call)
        given = [*call.args, *[value for key, value in call.kwargs.items() if key != "out"]]
        arrays = within(given, NDArray)
        inputs = list(map(frozen, arrays))  # as they are before any write
        result = proceed(call)
        results = [] if call.writes else within(result, NDArray)
        made = [(f"result {at}" if len(results) > 1 else "result", x, None) for at, x in enumerate(results)]
        written = [(f"input {at}", x, at) for at, x in enumerate(arrays) if not are_copies(x, inputs[at])]
        for role, array, position in (*made, *written):
            for kind, mask in _anomalies(array).items():
                if any(kind in _anomalies(each) for each in within(given, numbers.Real | numpy.ndarray)):
                    continue
                sources = [at for at, each in enumerate(inputs) if kind in _anomalies(each)]
                # Masks carry infinities on purpose, and a write may leave what was there.
                if sources and (kind != "a NaN" or position in sources):
                    continue
                what = f"passed on {kind} from its input {sources[0]}" if sources else f"made {kind}"
                where = f"at {_first(mask)} of its {role}"
                raise NotFinite(f"in forward, {call.site.name} {what}, {where}{described(call.site)}")
        return result

    def see_gradient(self, site: Site, gradient: NDArray) -> None:
        for kind, mask in _anomalies(gradient).items():
            if site.name == "head_grads":
                raise NotFinite(f"backward was given a head gradient with {kind} at {_first(mask)}")
            if site.name == "grad_req":
                raise NotFinite(
                    f"with grad_req='add', a grad of shape {gradient.shape} would get {kind} at {_first(mask)}"
                )
            where = f"at {_first(mask)} of the gradient of an input of shape {gradient.shape}"
            raise NotFinite(f"in backward, {site.name} made {kind}, {where}{described(site)}")

    def see_clipping(self, site: Site, indices: NDArray, length: int) -> None:
        if self.clipped == "ignore" or not length:
            return
        values = to_numpy(frozen(indices))
        if (outside := (values <= -1) | (values >= length)).any():
            first = _first(outside)
            message = (
                f"{site.name} clipped {outside.sum()} of its {outside.size} indices to an axis of length {length}; "
                f"the first is {values[tuple(first)].item()}, at {first}{described(site)}"
            )
            if self.clipped == "raise":
                raise Clipped(message)
            warnings.warn_explicit(message, RuntimeWarning, *users_place()[:2])
