"""`autograd.Function`: an operation whose gradient the user writes."""

import copy
from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray, as_numpy, ndarray
from ndgrad._core.engine import Request, frozen, record_call
from ndgrad._core.operator import published
from ndgrad._core.tape import is_recording, set_recording
from ndgrad._core.write import is_live
from ndgrad._errors import InvalidType, InvalidValue, MXNetError
from ndgrad._primitives import layout

State = dict[str, Any]
_ASSIGNED = "_ndgrad_assigned"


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
        self.saved_tensors = _each_array(frozen, args)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if _ASSIGNED in vars(self):
            vars(self)[_ASSIGNED].add(name)

    def __call__(self, *inputs: Any) -> Any:
        if not is_recording():
            return self.forward(*inputs)
        _each_array(_refuse_if_live, [each for each in inputs if not isinstance(each, NDArray)])
        set_recording(False)
        try:
            returned, state = _run(self, "forward", inputs, {})
        finally:
            set_recording(True)
        outputs = _arrays(f"{type(self).__name__}.forward", returned, NDArray)
        results = record_call(inputs, outputs, _Call(self, state, inputs, outputs))
        return results[0] if isinstance(returned, NDArray) else results if type(returned) is list else tuple(results)


def _each_array(function: Callable[[NDArray], Any], value: Any) -> Any:
    """`value` with `function` applied to each array in it, through lists, tuples and dicts."""
    if isinstance(value, NDArray):
        return function(value)
    if type(value) is dict:
        return {key: _each_array(function, each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_each_array(function, each) for each in value])
    return value


def _refuse_if_live(array: NDArray) -> None:
    if is_live(array):
        raise InvalidType("a Function cannot give a gradient to an array inside a list; pass each as an argument")


def _run(function: Function, method: str, arguments: Any, state: State) -> tuple[Any, State]:
    """The method's result and the attributes that it set. It runs on a copy, so that calls do not mix."""
    instance, assigned = copy.copy(function), set[str]()
    vars(instance).update(_each_array(frozen, state), **{_ASSIGNED: assigned})
    result = getattr(instance, method)(*arguments)
    changes = {name: _each_array(frozen, value) for name, value in vars(instance).items() if name in assigned}
    vars(function).update(_each_array(frozen, changes))
    return result, changes


def _arrays(source: str, returned: Any, allowed: Any) -> list[Any]:
    arrays = list(returned) if isinstance(returned, list | tuple) else [returned]
    for each in arrays:
        if not isinstance(each, allowed):
            raise InvalidType(f"{source} must return NDArrays, not {type(each).__name__}")
    return arrays


class _Call:
    """One recorded call of a Function, with the attributes that its `forward` set."""

    def __init__(self, function: Function, state: State, inputs: tuple[Any, ...], outputs: list[NDArray]) -> None:
        self.function, self.state = function, state
        self.outputs = [(each.shape, each.dtype, each.context) for each in outputs]
        self.is_numpy = any(isinstance(each, ndarray) for each in outputs)
        self.is_array = [isinstance(each, NDArray) for each in inputs]

    def __repr__(self) -> str:
        return f"{type(self.function).__name__}.backward"

    def __call__(self, gradients: dict[int, NDArray], request: Request) -> list[NDArray | None]:
        if request.link:
            raise MXNetError(f"create_graph cannot pass through {self}, since its forward was not recorded")
        heads = [
            gradients[at] if at in gradients else published(layout.full(shape, 0, dtype, context))
            for at, (shape, dtype, context) in enumerate(self.outputs)
        ]
        heads = [as_numpy(each) if self.is_numpy else each for each in heads]
        returned = _arrays(repr(self), _run(self.function, "backward", heads, self.state)[0], NDArray | None)
        if len(returned) == sum(self.is_array):
            remaining = iter(returned)
            returned = [next(remaining) if is_array else None for is_array in self.is_array]
        if len(returned) != len(self.is_array):
            raise InvalidValue(f"{self} returned {len(returned)} gradients for {len(self.is_array)} inputs")
        return _each_array(frozen, returned)
