"""Kernels that normalise the lines along an axis, or the channels of (outer, channels, inner).

The compiler may give those for channels a `bias` for each, which they add to `x` as they read it.
"""

from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._cuda import lines
from ndgrad._cuda.launch import clear, divider, empty, kernel

_FAMILY = lines.family("norm", FLOATS)
_LEAST_ROWS = 8  # in a block, whose sums for gamma and beta then take less memory than reading the rows again


def _over_channels(outer: int, channels: int, inner: int) -> list[lines.Run]:
    down = (1, outer if inner else 0, channels)
    return [(outer * channels, inner, 1), down] if inner > 1 and outer else [down]


def _parameter_grads(job: lines.Job, shape: Any) -> None:
    if job.inputs[-1].size:
        lines.reduce(_FAMILY, "parameter_grads", _over_channels(*shape), job)
    else:
        for each in job.outs:
            clear(each)


@kernel("layer_norm", FLOATS)
def layer_norm(out: NDArray, x: NDArray, gamma: NDArray, beta: NDArray, axis: int, eps: float) -> None:
    lines.rewrite(
        _FAMILY, "layer_norm", lines.around(x.shape, axis), lines.Job((out,), (x,), (gamma, beta, float(eps)))
    )


@kernel("layer_norm_grad", FLOATS)
def layer_norm_grad(
    outs: tuple[NDArray, ...], head: NDArray, x: NDArray, gamma: NDArray, axis: int, eps: float
) -> None:
    outer, length, inner = run = lines.around(x.shape, axis)
    mean, rest, deviation = (empty((outer, inner), gamma) for _ in range(3))
    statistics = None, mean, rest, deviation, float(eps), True
    steps, job = lines.plan(*run), lines.Job(outs[:1], (head, x), (gamma, statistics, length))
    of_parameters = lines.Job(outs[1:], (head, x), (statistics, divider(length), inner))
    if x.size and steps.segments == inner == 1 and steps.teams >= _LEAST_ROWS:
        summaries = empty((steps.blocks, length, 2), gamma)
        _FAMILY.run("short_layer_norm_grad", x, steps.blocks, steps.lines, job, summaries)
        lines.merge(_FAMILY, "parameter_grads", summaries, [(1, steps.blocks, length)], of_parameters)
        return
    if x.size and steps.segments == 1:
        _FAMILY.run("short_layer_norm_grad", x, steps.blocks, steps.lines, job, None)
    elif x.size:
        settings = float(eps), None, divider(1)
        lines.reduce(_FAMILY, "moments", [run], lines.Job((mean, rest, None, deviation), (x,), settings))
        lines.rewrite(_FAMILY, "layer_norm_grad", run, job)
    _parameter_grads(of_parameters, run)


@kernel("channel_moments", FLOATS)
def channel_moments(outs: tuple[NDArray, ...], x: NDArray, eps: float, bias: NDArray | None = None) -> None:
    if x.shape[1]:
        job = lines.Job(outs, (x,), (float(eps), bias, divider(x.shape[1])))
        lines.reduce(_FAMILY, "moments", _over_channels(*x.shape), job)


def _map_channels(name: str, x: NDArray, *args: Any) -> None:
    steps = lines.plan(*_over_channels(*x.shape)[0])
    _FAMILY.run(name, x, steps.blocks, steps.lines, divider(x.shape[1]), *args)


@kernel("batch_norm", FLOATS)
def batch_norm(out: NDArray, x: NDArray, gamma: NDArray, beta: NDArray, *rest: Any) -> None:
    *vectors, eps, own = rest
    _map_channels("batch_norm", x, out, x, gamma, beta, None, *vectors, float(eps), own)


@kernel("batch_norm_grad", FLOATS)
def batch_norm_grad(
    outs: tuple[NDArray, ...], head: NDArray, x: NDArray, gamma: NDArray, mean: NDArray, rest: NDArray,
    spread: NDArray, eps: float, own: bool, bias: NDArray | None = None,
) -> None:  # fmt: skip
    statistics, (outer, channels, inner) = (bias, mean, rest, spread, float(eps), own), x.shape
    _parameter_grads(lines.Job(outs[1:], (head, x), (statistics, divider(channels), 0)), x.shape)
    _map_channels("batch_norm_grad", x, outs[0], head, x, gamma, statistics, *outs[1:], outer * inner if own else 0)
