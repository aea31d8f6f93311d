"""A graph's outputs and gradients, against values that the test supplies."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray, as_nd
from ndgrad.context import Context, current_context
from ndgrad.symbol import Symbol
from ndgrad.test_utils._compare import assert_almost_equal, on_host
from ndgrad.test_utils._tolerances import Tolerance

Arrays = dict[str, NDArray]


def by_name(role: str, given: Any, names: Sequence[str], complete: bool = False) -> dict[str, Any]:
    """From a dict, or a list in the order of `names`. As in MXNet, what a list has too much is left out."""
    named = dict(given) if isinstance(given, Mapping) else dict(zip(names, given, strict=False))
    if unknown := [name for name in named if name not in names]:
        raise InvalidValue(f"{role} has {unknown[0]!r}, which is not among the symbol's {', '.join(names)}")
    if complete and (missing := [name for name in names if name not in named]):
        raise InvalidValue(f"{role} lacks {', '.join(missing)}")
    return named


def as_array(value: Any, ctx: Context, dtype: Any) -> NDArray:
    """An array of ours keeps its dtype, and so does a NumPy array if `dtype` is 'asnumpy'."""
    if isinstance(value, NDArray):
        return as_nd(value).as_in_context(ctx)
    value = numpy.asarray(value)
    return nd.array(value, ctx, value.dtype if isinstance(dtype, str) and dtype == "asnumpy" else dtype)


def _parse_location(sym: Symbol, location: Any, ctx: Context, dtype: Any = numpy.float32) -> Arrays:
    named = by_name("location", location, sym.list_arguments(), complete=True)
    return {name: as_array(value, ctx, dtype) for name, value in named.items()}


def _parse_aux_states(sym: Symbol, aux_states: Any, ctx: Context, dtype: Any = numpy.float32) -> Arrays | None:
    if aux_states is None:
        return None
    named = by_name("aux_states", aux_states, sym.list_auxiliary_states(), complete=True)
    return {name: as_array(value, ctx, dtype) for name, value in named.items()}


class GradientBuffers:
    """They start as noise, which shows a gradient that is added but should be written, or the reverse."""

    def __init__(self, arguments: Arrays, requests: Mapping[str, str], stypes: Any, noise: float = 1.0) -> None:
        self.requests = dict(requests)
        self.arrays = {
            name: nd.array(numpy.random.normal(0, noise, like.shape), like.context, like.dtype)
            for name, like in arguments.items()
            if name in requests
        }
        for name, stype in by_name("the gradients' stypes", stypes or {}, list(arguments)).items():
            if name in self.arrays:
                self.arrays[name] = self.arrays[name].tostype(stype or "default")
        self._before = {name: array.asnumpy() for name, array in self.arrays.items()}

    def check(self, name: str, expected: Any, label: str, rtol: Tolerance, atol: Tolerance, equal_nan: bool) -> None:
        request, before, after = self.requests[name], self._before[name], self.arrays[name].asnumpy()
        if request == "null":
            expected, label = before, "UNTOUCHED"
        got = after - before if request == "add" else after
        assert_almost_equal(expected, got, rtol, atol, (f"{label}_{name}", f"BACKWARD_{name}"), equal_nan)


def simple_forward(sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any) -> Any:
    """The output as a NumPy array, or a list of them."""
    ctx = ctx or current_context()
    arrays = {name: nd.array(value, ctx) for name, value in inputs.items()}
    states = {name: arrays.pop(name) for name in sym.list_auxiliary_states() if name in arrays}
    outputs = [each.asnumpy() for each in sym.bind(ctx, arrays, aux_states=states).forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol, location: Any, expected: Any, rtol: Tolerance = None, atol: Tolerance = None, aux_states: Any = None,
    ctx: Context | None = None, equal_nan: bool = False, dtype: Any = numpy.float32,
) -> list[NDArray]:  # fmt: skip
    """Compare the outputs of inference with `expected`, and return them.

    `location` holds the arguments. It, `expected` and `aux_states` are lists, or dicts by name.
    """
    ctx, names = ctx or current_context(), sym.list_outputs()
    arguments, states = _parse_location(sym, location, ctx, dtype), _parse_aux_states(sym, aux_states, ctx, dtype)
    if isinstance(expected, Mapping):
        named = by_name("expected", expected, names, complete=True)
        expected = [named[name] for name in names]
    outputs = sym.bind(ctx, arguments, aux_states=states).forward(is_train=False)
    for name, wanted, output in zip(names, expected, outputs, strict=False):
        assert_almost_equal(wanted, on_host(output), rtol, atol, (f"EXPECTED_{name}", f"FORWARD_{name}"), equal_nan)
    return outputs


def _head_gradients(sym: Symbol, given: Any, outputs: list[NDArray]) -> list[Any] | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        named = by_name("out_grads", given, sym.list_outputs())
        given = [named.get(name) for name in sym.list_outputs()]
    elif not isinstance(given, list | tuple):
        given = [given]
    pairs = zip(given, outputs, strict=False)
    return [None if each is None else as_array(on_host(each), like.context, like.dtype) for each, like in pairs]


def check_symbolic_backward(
    sym: Symbol, location: Any, out_grads: Any, expected: Any, rtol: Tolerance = None, atol: Tolerance = None,
    aux_states: Any = None, grad_req: Any = "write", ctx: Context | None = None, grad_stypes: Any = None,
    equal_nan: bool = False, dtype: Any = numpy.float32,
) -> Arrays:  # fmt: skip
    """Compare the gradients that `expected` names with it, and return their buffers by name.

    `grad_req` is one request for all, a list or a dict. Under 'add' a buffer must grow by what is expected, and under
    'null' stay as it was.
    """
    ctx, names = ctx or current_context(), sym.list_arguments()
    arguments, states = _parse_location(sym, location, ctx, dtype), _parse_aux_states(sym, aux_states, ctx, dtype)
    expected = by_name("expected", expected, names)
    requests = by_name("grad_req", [grad_req] * len(names) if isinstance(grad_req, str) else grad_req, names)
    buffers = GradientBuffers(arguments, {name: requests.get(name, "null") for name in expected}, grad_stypes)
    executor = sym.bind(ctx, arguments, buffers.arrays, buffers.requests, states)
    executor.backward(_head_gradients(sym, out_grads, executor.forward(is_train=True)))
    for name, wanted in expected.items():
        buffers.check(name, wanted, "EXPECTED", rtol, atol, equal_nan)
    return buffers.arrays


def check_speed(
    sym: Symbol, location: Mapping[str, Any] | None = None, ctx: Context | None = None, N: int = 20,
    grad_req: Any = None, typ: str = "whole", **kwargs: Any,
) -> float:  # fmt: skip
    """The mean seconds of `N` passes: 'forward', or the 'whole' of forward and backward.

    The arguments are those in `location`, or else random with the shapes in `kwargs`.
    """
    if typ not in ("whole", "forward") or N < 1:
        raise Mismatch(f"typ must be 'whole' or 'forward' and N at least 1, got {typ!r} and {N}")
    shapes = kwargs | {name: value.shape for name, value in (location or {}).items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **shapes)
    for name, array in executor.arg_dict.items():
        array[...] = location[name] if location and name in location else numpy.random.normal(size=array.shape)

    def seconds(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            outputs = executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(outputs)
        nd.waitall()
        return time.perf_counter() - start

    seconds(1)  # this one compiles
    return seconds(N) / N
