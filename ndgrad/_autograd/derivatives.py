"""Derivatives of whole functions. Under `record` they are recorded too, so each can be applied to the others."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad._autograd import function
from ndgrad._base.errors import InvalidType, InvalidValue, MXNetError
from ndgrad._base.nests import as_arguments, mapped, rebuilt, within
from ndgrad._core import engine, propagation
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.dispatch import Primitive, constant, frozen, tie
from ndgrad._core.host import to_numpy
from ndgrad._core.operator import published
from ndgrad._core.scopes import ModeScope
from ndgrad._core.segments import survey
from ndgrad._core.tape import has_chosen_mode, is_recording, is_training, node_count
from ndgrad._core.watch import is_watched, watched
from ndgrad._core.write import is_live, needs_gradient
from ndgrad._primitives import layout

Function = Callable[..., Any]
Argnums = int | Sequence[int]
_STEP = Primitive | type


def filled(array: NDArray, value: float) -> NDArray:
    return layout.full(array.shape, value, array._type, array.context)


def variable(array: NDArray, linked: bool) -> NDArray:
    """A copy with a node of its own, so that other uses of `array` count as constants."""
    if is_watched():  # `gradcheck` widens it
        array = watched("identity", lambda x: x, (array,))
    if linked and needs_gradient(array):
        return published(tie(array, ()), array)
    engine.mark_variable(copy := frozen(array), frozen(array), False)
    return copy


def pulled(heads: list[NDArray], gradients: Sequence[Any], inputs: list[NDArray], linked: bool) -> list[NDArray]:
    """Zeros for an input that no head depends on."""
    pairs = [pair for pair in zip(heads, gradients, strict=True) if is_live(pair[0]) and pair[1] is not None]
    found = propagation.pull_back([head for head, _ in pairs], [each for _, each in pairs], inputs, linked)
    with ModeScope(linked, is_training()):
        anchor = (tie(constant(0, numpy.float32, inputs[0].context), tuple(inputs)),) if inputs else ()
        return [published(tie(filled(x, 0) if g is None else g, anchor), x) for x, g in zip(inputs, found, strict=True)]


def _has_any(sources: dict[int, NDArray], inputs: list[NDArray], count: int) -> bool:
    """Whether any input is among the `sources` of a survey. The inputs are the newest of the first `count` nodes."""
    return bool(sources.keys() & survey(inputs, count)[0].keys())


def _any_nonzero(arrays: list[NDArray]) -> bool:
    return any((abs(to_numpy(frozen(each))) > 0).any() for each in arrays)


def _float_arrays(nest: Any) -> list[NDArray]:
    return [each for each in within(nest, NDArray) if layout.is_float(as_nd(each))]


def shaped(nest: Any, items: Sequence[Any]) -> Any:
    """`nest` with `items` in place of its floating-point arrays, and None for all else."""
    rest = iter(items)
    return mapped(lambda each: next(rest) if _float_arrays(each) else None, nest, None)


class Recorded:
    """One call of a function. `inputs` and `outputs` are its floating-point arrays, in order.

    `steps` has the primitives between them, the types of the other calls, and any dtypes that those were given.
    """

    def __init__(self, name: str, f: Function, arguments: Any, train_mode: bool | None) -> None:
        self.name, self.linked = name, is_recording()
        self.training = (is_training() or not has_chosen_mode()) if train_mode is None else train_mode
        if not _float_arrays(arguments):
            raise InvalidType(f"{name}: there is no floating-point NDArray among the inputs")
        with ModeScope(True, self.training):
            arguments = mapped(lambda x: variable(x, self.linked) if _float_arrays(x) else x, arguments, NDArray)
            self.inputs, count = _float_arrays(arguments), node_count()
            self.returned = f(*as_arguments(arguments))
        self.outputs = _float_arrays(self.returned)
        if not self.outputs:
            raise InvalidType(f"{name}: the function must return a floating-point NDArray, or several")
        sources, contents = survey(self.outputs, count)
        self.steps = {each for each in contents if isinstance(each, _STEP)}
        if name != "gradcheck" and not _has_any(sources, self.inputs, count):  # which compares the zeros
            raise MXNetError(f"{name}: the result was not computed from the function's arguments by recorded operators")

    def value(self) -> Any:
        return self.returned if self.linked else mapped(frozen, self.returned, NDArray)

    def pull(self, gradients: Sequence[Any], linked: bool) -> list[NDArray]:
        with ModeScope(None, self.training):
            return pulled(self.outputs, gradients, self.inputs, linked)

    def matching(self, role: str, given: Any, arrays: list[NDArray]) -> list[NDArray]:
        found = within(given, NDArray)
        if (shapes := [x.shape for x in found]) != (wanted := [x.shape for x in arrays]):
            raise InvalidValue(f"{self.name}: {role} must be NDArrays of the shapes {wanted}, got {shapes}")
        return found

    def check_linear(self, of_zeros: list[NDArray] | None = None) -> None:
        """`of_zeros` are the gradients for heads of zeros, if they are known."""
        if _any_nonzero(of_zeros or self.pull([filled(each, 0) for each in self.outputs], False)):
            raise MXNetError(f"{self.name}: a backward pass ignores its head gradient, as that of a loss layer does")

    def check_proportional(self, of_ones: list[NDArray]) -> None:
        """`of_ones` are the gradients for heads of ones. A power of two scales each rounding exactly."""
        scaled = self.pull([filled(each, -0.125) for each in self.outputs], False)
        for pair in zip(of_ones, scaled, strict=True):
            whole, part = (to_numpy(frozen(each)).astype(float) for each in pair)
            if (abs(whole + 8 * part) > 0.01 * abs(whole) + 1e-6).any():
                raise MXNetError(f"{self.name}: a backward pass is not linear in its head gradient")

    def check_scalar(self) -> None:
        if [each.size for each in self.outputs] != [1]:
            shapes = ", ".join(str(each.shape) for each in self.outputs)
            raise InvalidValue(f"{self.name}: the function must return one element, not {shapes}; sum it, or use vjp")


def now_or_later(compute: Callable[[Function, Any], Any], f: Function, inputs: Any, argnums: Argnums | None) -> Any:
    def later(*args: Any, **kwargs: Any) -> Any:
        chosen = as_arguments(0 if argnums is None else argnums)
        if not all(type(at) is int and -len(args) <= at < len(args) for at in chosen):
            raise InvalidValue(f"argnums is {argnums}, but the function was given {len(args)} argument(s)")
        if len({at % len(args) for at in chosen}) < len(chosen):
            raise InvalidValue(f"argnums names an argument twice: {argnums}")
        several = isinstance(argnums, list | tuple)

        def of_chosen(*given: Any) -> Any:
            replaced = {at % len(args): each for at, each in zip(chosen, given, strict=True)}
            return f(*[replaced.get(at, each) for at, each in enumerate(args)], **kwargs)

        if several:
            return compute(of_chosen, tuple([args[at] for at in chosen]))
        if isinstance(only := args[chosen[0]], list | tuple):  # one argument, though it looks like a list of them
            return compute(lambda *items: of_chosen(rebuilt(only, items)), only)
        return compute(of_chosen, only)

    if inputs is None:
        return functools.wraps(f, updated=())(later)
    return compute(f, inputs) if argnums is None else later(*as_arguments(inputs))


def value_and_grad(
    f: Function, inputs: Any = None, *, argnums: Argnums | None = None, train_mode: bool | None = None
) -> Any:
    """What `f` returns, which must be one element, and its gradient, in the form of `inputs`.

    `inputs` is an array, or a list of the arguments. Without it, the result is a function that takes the arguments of
    `f`, and differentiates for those at `argnums`: by default the first.
    """

    def compute(f: Function, inputs: Any) -> Any:
        call = Recorded("value_and_grad", f, inputs, train_mode)
        call.check_scalar()
        return call.value(), shaped(inputs, call.pull([filled(call.outputs[0], 1)], call.linked))

    return now_or_later(compute, f, inputs, argnums)


def vjp(f: Function, inputs: Any, head_grads: Any = None, *, train_mode: bool | None = None) -> tuple[Any, Any]:
    """What `f` returns, and the gradients of `inputs` for the `head_grads` of that.

    Without `head_grads`, the second result is a function of them, which can be called many times.
    """
    call = Recorded("vjp", f, inputs, train_mode)

    def pull_back(head_grads: Any) -> Any:
        return shaped(inputs, call.pull(call.matching("head_grads", head_grads, call.outputs), is_recording()))

    return call.value(), pull_back if head_grads is None else pull_back(head_grads)


def jvp(f: Function, inputs: Any, tangents: Any, *, train_mode: bool | None = None) -> tuple[Any, Any]:
    """What `f` returns, and how fast that changes as `inputs` move along `tangents`."""
    calls = function.recorded_calls
    call = Recorded("jvp", f, inputs, train_mode)
    has_function = function.recorded_calls != calls
    tangents = call.matching("tangents", tangents, call.inputs)
    # Backward is linear in the head gradients, so its own backward pass is the transpose of the transpose.
    call.check_linear()
    heads = [variable(published(filled(each, 1), each), False) for each in call.outputs]
    count, gradients = node_count(), call.pull(heads, True)
    if not _has_any(survey(gradients, count)[0], heads, count) and _any_nonzero(gradients):
        raise MXNetError("jvp: a backward pass hides its head gradient from the tape, so it cannot be transposed")
    if has_function:
        call.check_proportional(gradients)
    return call.value(), shaped(call.returned, pulled(gradients, tangents, heads, call.linked))
