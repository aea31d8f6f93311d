"""A graph's gradients, against finite differences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._core.dtypes import kind_of
from ndgrad.context import Context, current_context
from ndgrad.executor import Executor
from ndgrad.symbol import Symbol
from ndgrad.test_utils._compare import on_host
from ndgrad.test_utils._symbolic import GradientBuffers, _parse_aux_states, _parse_location, as_array, by_name
from ndgrad.test_utils._tolerances import Tolerance, default_numeric_eps, effective_dtype


def _is_float(array: Any) -> bool:
    return kind_of(effective_dtype(array)) == "f"


def _differences(
    executor: Executor, names: Iterable[str], weights: Sequence[Any], eps: float, is_train: bool
) -> dict[str, numpy.ndarray]:
    """Central differences of the weighted sum of the outputs, which leave the executor's inputs as they were."""
    states = [(array, array.copy()) for array in executor.aux_arrays]

    def outputs_at(name: str, point: numpy.ndarray) -> list[numpy.ndarray]:
        executor.arg_dict[name][...] = point
        outputs = [each.asnumpy().astype(numpy.float64) for each in executor.forward(is_train)]
        for array, kept in states:
            array[...] = kept
        return outputs

    def slope(name: str, point: numpy.ndarray, at: tuple[int, ...]) -> float:
        centre = point[at]
        high, low = (point.dtype.type(float(centre) + sign * eps / 2) for sign in (1, -1))
        if high == low:  # the step is lost in rounding
            high, low = (numpy.nextafter(centre, point.dtype.type(sign * numpy.inf)) for sign in (1, -1))
        point[at] = high
        above = outputs_at(name, point)
        point[at] = low
        below = outputs_at(name, point)
        point[at] = centre
        # Subtracting before summing keeps the rounding of the outputs that did not move out of it.
        rise = sum(((up - down) * weight).sum() for up, down, weight in zip(above, below, weights, strict=False))
        return rise / (float(high) - float(low))

    gradients = {}
    for name in names:
        point = executor.arg_dict[name].asnumpy()
        slopes = [slope(name, point, at) if _is_float(point) else 0 for at in numpy.ndindex(point.shape)]
        gradients[name] = numpy.array(slopes, point.dtype).reshape(point.shape)
        executor.arg_dict[name][...] = point
    return gradients


def _step(eps: float | None, dtype: Any) -> float:
    steps = default_numeric_eps()
    if numpy.dtype(dtype) not in steps:
        raise InvalidValue(f"finite differences need the dtype float16, float32 or float64, got {dtype!r}")
    if eps is not None and not eps > 0:
        raise InvalidValue(f"the step of finite differences must be positive, got {eps}")
    return eps or steps[numpy.dtype(dtype)]


def numeric_grad(
    executor: Executor, location: Mapping[str, Any], aux_states: Mapping[str, Any] | None = None, eps: float = 1e-4,
    use_forward_train: bool = True, dtype: Any = numpy.float32,
) -> dict[str, numpy.ndarray]:  # fmt: skip
    """The gradient of the sum of the first output, for each array in `location`. That of integers is 0."""
    for arrays, given in (executor.arg_dict, location), (executor.aux_dict, aux_states or {}):
        for name, value in by_name("the values", given, list(arrays)).items():
            arrays[name][...] = on_host(value)
    moved = [name for name, value in location.items() if _is_float(value)]
    found = _differences(executor, moved, [1], _step(eps, dtype), use_forward_train)
    return {name: found.get(name, numpy.zeros(executor.arg_dict[name].shape)).astype(dtype) for name in location}


def check_numeric_gradient(
    sym: Symbol, location: Any, aux_states: Any = None, numeric_eps: float | None = None, rtol: Tolerance = None,
    atol: Tolerance = None, grad_nodes: Any = None, use_forward_train: bool = True, ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None, dtype: Any = numpy.float32,
) -> None:  # fmt: skip
    """Compare backward, from random head gradients, with central differences that are `numeric_eps` wide.

    `grad_nodes` lists the arguments to check, by default all those of floats, or maps them to a `grad_req`.
    """
    ctx, eps = ctx or current_context(), _step(numeric_eps, dtype)
    arguments, states = (
        {name: array.copy() for name, array in (arrays or {}).items()}
        for arrays in (_parse_location(sym, location, ctx, dtype), _parse_aux_states(sym, aux_states, ctx, dtype))
    )
    if grad_nodes is None:
        grad_nodes = [name for name, array in arguments.items() if _is_float(array)]
    requests = grad_nodes if isinstance(grad_nodes, Mapping) else dict.fromkeys(grad_nodes, "write")
    buffers = GradientBuffers(arguments, by_name("grad_nodes", requests, list(arguments)), grad_stype_dict, noise=0.01)

    executor = sym.bind(ctx, arguments, buffers.arrays, buffers.requests, {k: v.copy() for k, v in states.items()})
    outputs = executor.forward(is_train=use_forward_train)
    heads = [as_array(numpy.random.uniform(0.1, 1.1, each.shape), each.context, each.dtype) for each in outputs]
    executor.backward(heads, is_train=use_forward_train)

    moved = [name for name, request in requests.items() if request != "null"]
    forward_only = sym.bind(ctx, arguments, aux_states=states)
    found = _differences(forward_only, moved, list(map(on_host, heads)), eps, use_forward_train)
    for name in requests:
        buffers.check(name, found.get(name), "NUMERICAL", rtol, atol, equal_nan=False)
