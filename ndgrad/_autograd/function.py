"""`autograd.Function`: an operation whose gradient the user writes."""

import copy
from typing import Any

import numpy

from ndgrad._autograd.stash import Stash
from ndgrad._base.errors import InvalidType, InvalidValue, MXNetError
from ndgrad._base.nests import mapped, within
from ndgrad._core.array import NDArray, as_nd, as_numpy, ndarray
from ndgrad._core.calls import record_call
from ndgrad._core.dispatch import frozen
from ndgrad._core.operator import published
from ndgrad._core.propagation import Request
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import escape_count, is_recording, is_training
from ndgrad._core.watch import is_watched, watched
from ndgrad._core.write import are_copies, is_live
from ndgrad._ops.precision import wide_inputs
from ndgrad._primitives import layout
from ndgrad.context import Context

State = dict[str, Any]
_ASSIGNED = "_ndgrad_assigned"
_STEPWISE = int | str | type | numpy.integer | numpy.bool_ | numpy.dtype | Context | None  # these have no slope
recorded_calls = 0  # tells `jvp` whether a user's backward lies on its way


class Function:
    """An operation with a gradient of your own: subclass it, and define `forward` and `backward`."""

    __module__ = "ndgrad.autograd"

    saved_tensors: tuple[Any, ...] = ()

    def forward(self, *inputs: Any) -> Any:
        """Return an array or a tuple of arrays. Nothing in here is recorded."""
        raise InvalidType(f"{type(self).__name__} must define forward")

    def backward(self, *output_grads: NDArray) -> Any:
        """Given a gradient for each output, return one for each input; None stands for zeros."""
        raise InvalidType(f"{type(self).__name__} must define backward")

    def save_for_backward(self, *args: Any) -> None:
        """Keep values, as they are now, for `backward` to find in `saved_tensors`."""
        self.saved_tensors = _frozen(args)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if _ASSIGNED in vars(self):
            vars(self)[_ASSIGNED].add(name)

    def __call__(self, *given: Any) -> Any:
        inputs = tuple(wide_inputs(given))
        if is_watched():
            return watched(type(self).__name__, lambda *seen: _call(self, seen), inputs, opaque=False)
        return _call(self, inputs)


def _call(function: Function, inputs: tuple[Any, ...]) -> Any:
    global recorded_calls
    if not is_recording():
        return function.forward(*inputs)
    recorded_calls += 1
    mapped(_refuse_if_live, [each for each in inputs if not isinstance(each, NDArray)], NDArray)
    stash = Stash(function, inputs)
    with ModeScope(False, is_training()):
        returned, state = _run(function, "forward", inputs, {})
    stash.close(list(state.values()))
    vars(function).update(_frozen(state))
    outputs = _arrays(f"{type(function).__name__}.forward", returned, NDArray)
    results = record_call(inputs, outputs, _Call(function, state, stash, inputs, outputs))
    return results[0] if isinstance(returned, NDArray) else results if type(returned) is list else tuple(results)


def _frozen(value: Any) -> Any:
    return mapped(frozen, value, NDArray)


def _refuse_if_live(array: NDArray) -> None:
    if is_live(array):
        raise InvalidType("a Function cannot give a gradient to an array inside a list; pass each as an argument")


def _run(function: Function, method: str, arguments: Any, state: State) -> tuple[Any, State]:
    """The method's result and the attributes that it set. It runs on a copy, so that calls do not mix."""
    instance, assigned = copy.copy(function), set[str]()
    vars(instance).update(state, **{_ASSIGNED: assigned})
    result = getattr(instance, method)(*arguments)
    return result, {name: _frozen(value) for name, value in vars(instance).items() if name in assigned}


def _arrays(source: str, returned: Any, allowed: Any) -> list[Any]:
    arrays = list(returned) if isinstance(returned, list | tuple) else [returned]
    for each in arrays:
        if not isinstance(each, allowed):
            raise InvalidType(f"{source} must return NDArrays, not {type(each).__name__}")
    return arrays


class _Call:
    """One recorded call of a Function, with the attributes that its `forward` set and the values that it stashed.

    For higher orders, those regain their history as further results of the call: one for each input, which passes
    straight through, and a last one that stands for whatever else `forward` computed, and refuses a gradient.
    """

    def __init__(
        self, function: Function, state: State, stash: Stash, inputs: tuple[Any, ...], outputs: list[NDArray]
    ) -> None:
        self.function, self.stash, self.kept = function, stash, (state, stash.values)
        self.outputs = [(each.shape, each.dtype, each.context) for each in outputs]
        self.is_numpy = any(isinstance(each, ndarray) for each in outputs)
        self.is_array = [isinstance(each, NDArray) for each in inputs]
        self.origins = [_origin(each, outputs, inputs) for each in within(self.kept, None)]

    def __repr__(self) -> str:
        return f"{type(self.function).__name__}.backward"

    def __call__(self, gradients: dict[int, NDArray], request: Request) -> list[NDArray | None]:
        count = len(self.outputs)
        if count + len(self.is_array) in gradients:
            raise MXNetError(
                f"{self} cannot be differentiated, since it uses values that forward computed unrecorded; "
                "save only inputs and outputs, and compute the rest in backward"
            )
        found = self._backward(gradients, request) if min(gradients) < count else [None] * len(self.is_array)
        for at, gradient in gradients.items():
            if at >= count:
                found[at - count] = gradient if (own := found[at - count]) is None else as_nd(own) + gradient
        return found

    def _backward(self, gradients: dict[int, NDArray], request: Request) -> list[Any]:
        heads = [
            published(gradients[at] if at in gradients else layout.full(shape, 0, dtype, context))
            for at, (shape, dtype, context) in enumerate(self.outputs)
        ]
        heads = [as_numpy(each) if self.is_numpy else each for each in heads]
        if request.link is None:
            with self.stash.restored():
                return _frozen(self._run_backward(heads, _frozen(self.kept[0])))
        (state, stashed), unknown, is_known = self._linked(request.link)
        escapes = escape_count()
        with self.stash.restored(stashed):
            found = self._run_backward(heads, state)
        if escape_count() != escapes:
            [unknown] = record_call((unknown, *heads), [unknown], self._refuse_escape)
        elif is_known:
            return found
        return [x if x is None else as_nd(x) + layout.transfer(layout.cast(unknown, x._type), x.context) for x in found]

    def _run_backward(self, heads: list[NDArray], state: State) -> list[Any]:
        returned, changes = _run(self.function, "backward", heads, state)
        vars(self.function).update(changes)
        return self._one_for_each_input(returned)

    def _refuse_escape(self, *_: Any) -> None:
        raise MXNetError(
            f"{self} cannot be differentiated, since it takes values off the tape, "
            "with pause, detach, BlockGrad or asnumpy"
        )

    def _linked(self, link: Any) -> tuple[Any, NDArray, bool]:
        """What `forward` kept, with its history; a zero that refuses a gradient; and whether all history is known."""
        zero = layout.full((), 0, numpy.float64, self.outputs[0][2])
        results = [zero] * (len(self.outputs) + len(self.is_array) + 1)
        pairs = list(zip(within(self.kept, None), self.origins, strict=True))
        for value, origin in pairs:
            if origin is not None and isinstance(value, NDArray):
                results[origin] = value
        results, origins = link(results), iter(self.origins)

        def linked(value: Any) -> Any:
            origin = next(origins)
            return results[origin] if origin is not None and isinstance(value, NDArray) else _frozen(value)

        is_known = not any(_has_slope(value) for value, origin in pairs if origin is None)
        return mapped(linked, self.kept, None), results[-1], is_known

    def _one_for_each_input(self, given: Any) -> list[Any]:
        returned = _arrays(repr(self), given, NDArray | None)
        if len(returned) == sum(self.is_array):
            remaining = iter(returned)
            returned = [next(remaining) if is_array else None for is_array in self.is_array]
        if len(returned) != len(self.is_array):
            raise InvalidValue(f"{self} returned {len(returned)} gradients for {len(self.is_array)} inputs")
        return returned


def _origin(value: Any, outputs: list[NDArray], inputs: tuple[Any, ...]) -> int | None:
    """Its position among the outputs and then the inputs. Equal inputs may differ in history, and then it has none."""

    def matches(known: Any) -> bool:
        return are_copies(value, known) if isinstance(value, NDArray) and isinstance(known, NDArray) else value is known

    found = {id(each): at for at, each in enumerate(inputs, len(outputs)) if matches(each)}
    if found:
        return found.popitem()[1] if len(found) == 1 else None
    return next((at for at, each in enumerate(outputs) if matches(each)), None)


def _has_slope(value: Any) -> bool:
    if isinstance(value, NDArray | numpy.ndarray):
        return numpy.dtype(value.dtype).kind not in "biu"
    return not isinstance(value, _STEPWISE)
