"""Kernels that normalise the lines along an axis, or the channels of (outer, channels, inner)."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import constant
from ndgrad._cuda import lines
from ndgrad._cuda.launch import assign, divider, empty, kernel

_DTYPES = numpy.float32, numpy.float64
_FAMILY = lines.family("norm", _DTYPES)


def _over_channels(outer: int, channels: int, inner: int) -> list[lines.Run]:
    down = (1, outer if inner else 0, channels)
    return [(outer * channels, inner, 1), down] if inner > 1 and outer else [down]


def _parameter_grads(outs: tuple[NDArray, ...], head: NDArray, x: NDArray, shape: Any, *statistics: Any) -> None:
    if x.size == 0:
        for each in outs[1:]:
            assign(each, constant(0, x.dtype, x.context))
        return
    lines.reduce(_FAMILY, "parameter_grads", _over_channels(*shape), lines.Job(outs[1:], (head, x), statistics))


@kernel("layer_norm", _DTYPES)
def layer_norm(out: NDArray, x: NDArray, gamma: NDArray, beta: NDArray, axis: int, eps: float) -> None:
    lines.rewrite(
        _FAMILY, "layer_norm", lines.around(x.shape, axis), lines.Job((out,), (x,), (gamma, beta, float(eps)))
    )


@kernel("layer_norm_grad", _DTYPES)
def layer_norm_grad(
    outs: tuple[NDArray, ...], head: NDArray, x: NDArray, gamma: NDArray, axis: int, eps: float
) -> None:
    outer, length, inner = run = lines.around(x.shape, axis)
    mean, rest, deviation = (empty((outer, inner), x) for _ in range(3))
    statistics = mean, rest, deviation, float(eps), True
    steps, job = lines.plan(*run), lines.Job(outs[:1], (head, x), (gamma, statistics, length))
    if x.size and steps.segments == 1:
        _FAMILY.run("short_layer_norm_grad", x, steps.blocks, steps.lines, job)
    elif x.size:
        lines.reduce(_FAMILY, "moments", [run], lines.Job((mean, rest, None, deviation), (x,), (float(eps),)))
        lines.rewrite(_FAMILY, "layer_norm_grad", run, job)
    _parameter_grads(outs, head, x, run, statistics, divider(length), inner)


@kernel("channel_moments", _DTYPES)
def channel_moments(outs: tuple[NDArray, ...], x: NDArray, eps: float) -> None:
    if x.shape[1]:
        lines.reduce(_FAMILY, "moments", _over_channels(*x.shape), lines.Job(outs, (x,), (float(eps),)))


def _map_channels(name: str, x: NDArray, *args: Any) -> None:
    steps = lines.plan(*_over_channels(*x.shape)[0])
    _FAMILY.run(name, x, steps.blocks, steps.lines, divider(x.shape[1]), *args)


@kernel("batch_norm", _DTYPES)
def batch_norm(out: NDArray, x: NDArray, gamma: NDArray, beta: NDArray, *rest: Any) -> None:
    *statistics, eps, own = rest
    _map_channels("batch_norm", x, out, x, gamma, beta, *statistics, float(eps), own)


@kernel("batch_norm_grad", _DTYPES)
def batch_norm_grad(outs: tuple[NDArray, ...], head: NDArray, x: NDArray, gamma: NDArray, *rest: Any) -> None:
    *vectors, eps, own = rest
    statistics, (outer, channels, inner) = (*vectors, float(eps), own), x.shape
    _parameter_grads(outs, head, x, x.shape, statistics, divider(channels), 0)
    _map_channels("batch_norm_grad", x, outs[0], head, x, gamma, statistics, *outs[1:], outer * inner if own else 0)
