"""BatchNorm by the statistics of a batch that is spread over devices, and over the ranks of a job."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import MXNetError, NeedsValues
from ndgrad._base.nests import mapped, within
from ndgrad._compiler.stand_in import TRACING, StandIn
from ndgrad._core.array import NDArray, guard_grads
from ndgrad._core.calls import record_call
from ndgrad._core.dispatch import tie
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.operator import published
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_training
from ndgrad._core.tracer import placeholder
from ndgrad._ops.nn.norm import BATCH_NORM, batch_norm, move
from ndgrad._ops.registry import Operator, operator
from ndgrad._ops.shared.checks import check_rank
from ndgrad._ops.shared.pending import BACKLOG, Pending, deferred, settled
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import norm as prim

OVER_RANKS = "@ranks"  # ends the key of a layer that the ranks share. MXNet would refuse an attribute of its own.


class Ranks(NamedTuple):
    size: int
    summed: Callable[[str, NDArray], NDArray]  # takes a layer's key, which the ranks compare


ranks = Ranks(1, lambda key, array: array)  # a distributed store replaces it


def _shares_batch(p: Any) -> bool:
    return not p.use_global_stats and (p.ndev > 1 or p.key.endswith(OVER_RANKS))


class _Part(NamedTuple):
    """One device's call."""

    data: NDArray
    gamma: NDArray
    beta: NDArray
    moving_mean: NDArray
    moving_var: NDArray
    eps: float
    momentum: float
    fix_gamma: bool
    use_global_stats: bool
    output_mean_var: bool
    ndev: int
    key: str


def _totals(key: str, terms: list[NDArray]) -> list[NDArray]:
    """The sum of the devices' `terms`, also over the ranks, on each device. Its gradient is such a sum too."""

    def backward(gradients: dict[int, NDArray], request: Any) -> list[NDArray]:
        if len(gradients) < len(terms):
            raise MXNetError(
                f"the devices of the SyncBatchNorm {key!r} share their gradients, so one backward pass must start from "
                "the losses of all: call autograd.backward(losses)"
            )
        return _totals(key, list(gradients.values()))

    with ModeScope(False, is_training()):
        first, *others = [layout.transfer(each, terms[0].context) for each in terms]
        total = published(sum(others, first))
        if key.endswith(OVER_RANKS):
            total = ranks.summed(key, total)
        totals = [published(layout.transfer(total, each.context)) for each in terms]
    return record_call(tuple(terms), totals, backward)


def _statistics(parts: list[_Part]) -> tuple[list[NDArray], list[NDArray]]:
    """The whole batch's mean and variance on each device, in float64. Each part counts by its size."""
    sizes, means, variances = [], [], []
    for part in parts:
        shape = part.data.shape
        x = layout.reshape(part.data, (shape[0], shape[1], math.prod(shape[2:])))
        mean, rest, variance, _ = (layout.astype(each, numpy.float64) for each in prim.channel_moments(x, part.eps))
        sizes.append(shape[0] * x.shape[2])
        means.append(mean + rest)
        variances.append(variance)
    key, channels = parts[0].key, means[0].size
    counted = [
        layout.concat(size * mean, layout.full((1,), size, numpy.float64, mean.context), 0)
        for size, mean in zip(sizes, means, strict=True)
    ]
    sums = _totals(key, counted)
    counts = [layout.stop_gradient(layout.narrow(each, 0, channels, 1)) for each in sums]
    whole_means = [layout.narrow(each, 0, 0, channels) / count for each, count in zip(sums, counts, strict=True)]
    squares = [
        size * (variance + elementwise.square(mean - whole))
        for size, mean, variance, whole in zip(sizes, means, variances, whole_means, strict=True)
    ]
    return whole_means, [each / count for each, count in zip(_totals(key, squares), counts, strict=True)]


def _normalized(part: _Part, mean: NDArray, variance: NDArray) -> list[NDArray]:
    x, dtype = layout.widened(part.data), compute_dtype(part.data.dtype)
    gamma = tie(layout.full(mean.shape, 1, dtype, x.context), (part.gamma,)) if part.fix_gamma else part.gamma
    scale = layout.astype(gamma, numpy.float64) * elementwise.rsqrt(variance + part.eps)
    rounded = layout.astype(mean, dtype)
    shift = layout.astype(part.beta, numpy.float64) - (mean - layout.astype(rounded, numpy.float64)) * scale
    column = mean.shape + (1,) * (x.ndim - 2)
    centre, scale, shift = (layout.reshape(layout.astype(each, dtype), column) for each in (rounded, scale, shift))
    results = [layout.astype(elementwise.multiply_add(x - centre, scale, shift), part.data.dtype)]
    statistics = [rounded, layout.astype(variance, dtype)]
    with ModeScope(False, True):
        for moving, batch in zip((part.moving_mean, part.moving_var), statistics, strict=True):
            move(moving, batch, part.momentum)
    return [published(each) for each in results + statistics * part.output_mean_var]


def _meet(part: _Part, results: list[Pending]) -> None:
    """Join the oldest meeting that lacks this device, as a layer may be called twice. The last to come computes."""
    if part.ndev > 1:
        BACKLOG.is_in_use = True
        guard_grads(BACKLOG.check_backward_is_done)
    meetings, context = BACKLOG.meetings.setdefault(part.key, []), part.data.context
    if (meeting := next((each for each in meetings if context not in each), None)) is None:
        if not BACKLOG.is_running and any(not isinstance(settled(head), Pending) for head, _ in BACKLOG.heads):
            raise MXNetError("for the last batch, backward was called on only some of the devices of a SyncBatchNorm")
        meetings.append(meeting := {})
    meeting[context] = part, results
    if len(meeting) < part.ndev:
        return
    meetings[:] = [each for each in meetings if each is not meeting]
    if not meetings:
        del BACKLOG.meetings[part.key]
    parts, waiting = zip(*meeting.values(), strict=True)
    if len({each.data.shape[1] for each in parts}) > 1:
        raise MXNetError(f"the devices give the SyncBatchNorm {part.key!r} different numbers of channels")
    for each, pending, mean, variance in zip(parts, waiting, *_statistics(list(parts)), strict=True):
        for result, value in zip(pending, _normalized(each, mean, variance), strict=True):
            result.value = BACKLOG.shared(value, set(meeting))


class _Synchronized(Operator):
    """Its body only checks a part of a shared batch. What the other devices had put off must run outside any body."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Devices pair their calls of a layer by order, so none may pass an earlier one that waits for its input."""
        given = dict(zip(self._definition.signature.positional, args, strict=False)) | kwargs
        data = given.get("data")
        if not (is_training() and isinstance(data, NDArray) and given.get("ndev", 1) != 1):
            return self._join(*args, **kwargs)

        def after(earlier: Any, /, *args: Any, **kwargs: Any) -> Any:
            return self._join(*args, **kwargs)

        args, kwargs = mapped(lambda x: x.copy() if x is data else x, (args, kwargs), NDArray)  # as it is now
        turn = str(given.get("key", "")), data.context
        result = deferred(after, (BACKLOG.latest.get(turn), *args), kwargs, writes=True)
        if waiting := within(result, Pending):
            BACKLOG.latest[turn] = waiting[0]
        return result

    def _join(self, *args: Any, **kwargs: Any) -> Any:
        part = super().__call__(*args, **kwargs)
        if not isinstance(part, _Part):
            return part
        x = part.data
        results = [Pending(x.shape, x._type, x.context)]
        results += [Pending(x.shape[1:2], compute_dtype(x._type), x.context) for _ in range(2 * part.output_mean_var)]
        with BACKLOG.changed:
            try:
                _meet(part, results)
            except BaseException:
                BACKLOG.clear()
                raise
            if results[0].value is not None:
                BACKLOG.run_ready()
        return list(map(settled, results)) if part.output_mean_var else settled(results[0])


@operator(
    "_contrib_SyncBatchNorm",
    "contrib.SyncBatchNorm",
    kind=_Synchronized,
    replays=False,
    shares_batch=_shares_batch,
    **BATCH_NORM,
)
def sync_batch_norm(
    data: NDArray, gamma: NDArray, beta: NDArray, moving_mean: NDArray, moving_var: NDArray, eps: float = 1e-3,
    momentum: float = 0.9, fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False,
    ndev: int = 1, key: str = "",
) -> NDArray | list[NDArray]:  # fmt: skip
    """`BatchNorm` along axis 1 of a batch that is spread over calls on `ndev` contexts with one `key`.

    If that ends in '@ranks', the batch is also spread over a job's ranks. `output_mean_var` adds the mean and the
    variance.
    """
    check_rank(data, 2)
    if ndev < 1:
        raise ValueError(f"ndev must be at least 1, got {ndev}")
    inputs, own = (data, gamma, beta, moving_mean, moving_var), is_training() and not use_global_stats
    part = _Part(*inputs, eps, momentum, fix_gamma, use_global_stats, output_mean_var, ndev, key)
    if own and _shares_batch(part) and data.context is not TRACING:
        if isinstance(data.context, StandIn):
            raise NeedsValues("it shares a batch with other devices")
        if not data.size:
            raise ValueError("each device needs a sample of the batch")
        with ModeScope(False, False):  # for its checks alone
            x, scale, shift, mean, variance = (placeholder(each.shape, each._type, TRACING) for each in inputs)
            batch_norm(x, scale, shift, mean, variance, eps)
        return part._replace(data=published(tie(data, ())))  # type: ignore[return-value]
    result: Any = batch_norm(*inputs, eps, momentum, fix_gamma, use_global_stats)
    if not output_mean_var:
        return result
    if not own:
        return [result, *[layout.stop_gradient(layout.widened(each)) for each in (moving_mean, moving_var)]]
    mean, rest, variance, _ = prim.moments(layout.widened(data), (0, *range(2, data.ndim)), eps)
    return [result, *[layout.reshape(each, gamma.shape) for each in (mean + rest, variance)]]
