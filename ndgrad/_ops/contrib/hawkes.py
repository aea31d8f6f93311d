"""The likelihood of marked Hawkes processes whose memory decays exponentially."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import index, reduce, sort
from ndgrad._primitives.layout import astype, broadcast_to, concat, full, narrow, reshape, set_window, stop_gradient


def _recurrence(follows: NDArray, kept: NDArray, added: NDArray) -> NDArray:
    """`s[t] = kept[t] * s[t - 1] + added[t]` along each row, starting anew from 0 wherever `follows` is 0.

    Pairs of steps make a recurrence half as long. A mask, unlike a factor of 0, keeps a NaN out of the next run.
    """
    steps = added.shape[1]
    if steps < 2:
        return added

    def every_second(start: int, count: int) -> list[NDArray]:
        return [narrow(each, 1, start, count, 2) for each in (follows, kept, added)]

    pairs, rest = steps // 2, (steps - 1) // 2
    follows_even, kept_even, added_even = every_second(0, pairs)
    follows_odd, kept_odd, added_odd = every_second(1, pairs)
    odd = _recurrence(
        follows_odd * follows_even,
        kept_odd * prim.where(follows_odd, kept_even, 0),
        kept_odd * prim.where(follows_odd, added_even, 0) + added_odd,
    )
    result = set_window(added, odd, (0, 1), (1, 2))
    if not rest:
        return result
    follows_even, kept_even, added_even = every_second(2, rest)
    even = kept_even * prim.where(follows_even, narrow(odd, 1, 0, rest), 0) + added_even
    return set_window(result, even, (0, 2), (1, 2))


def _previous(x: NDArray, first: int = 0) -> NDArray:
    """The element before each in its row."""
    return narrow(concat(full((x.shape[0], 1), first, x.dtype, x.context), x, 1), 1, 0, x.shape[1])


def _memories(beta: NDArray, state: NDArray, lags: NDArray, marks: NDArray, rises: NDArray) -> NDArray:
    """The memory of each event's own mark, just before it. Sorted by mark, an event follows the last of its mark."""
    order = sort.order(marks, marks.shape[1], False)
    marks = index.take_along(marks, order, 1)
    follows = astype(prim.equal(marks, _previous(marks, -1)), lags.dtype)

    def since_last(times: NDArray) -> NDArray:
        times = index.take_along(times, order, 1)
        return times - prim.where(follows, _previous(times), 0)

    # The times' rounding errors are added up apart, or a long wait would swallow the short gaps after it.
    rounded = reduce.cumsum(stop_gradient(lags), 1, False)
    errors = reduce.cumsum(lags - (rounded - _previous(rounded)), 1, False)
    decay = prim.exp(-index.gather(beta, marks, 0) * (since_last(rounded) + since_last(errors)))
    risen = prim.where(follows, _previous(index.take_along(rises, order, 1)), index.take_along(state, marks, 1))
    memories = _recurrence(follows, decay, decay * risen)
    return index.put(stop_gradient(memories), index.flat_index(order.shape, order, 1), memories)


@operator(
    "_contrib_hawkesll",
    "contrib.hawkesll",
    outputs=["output", "out_state"],
    input_shapes=lambda p, lda: dict(alpha=lda[1:], beta=lda[1:], state=lda, valid_length=lda[:1], max_time=lda[:1]),
    own_dtype=("marks", "valid_length"),
    input_dtypes=lambda p, data: dict(marks=numpy.int32, valid_length=data),
    precision="wide",
)
def hawkesll(
    lda: NDArray, alpha: NDArray, beta: NDArray, state: NDArray, lags: NDArray, marks: NDArray, valid_length: NDArray,
    max_time: NDArray,
) -> list[NDArray]:  # fmt: skip
    """Each sequence's log-likelihood up to `max_time`, and its memory then.

    Mark `k` has the intensity `lda[k] + alpha[k] * beta[k] * memory[k]`. The memory starts as `state`, decays at the
    rate `beta[k]`, and rises by 1 at each event of that mark. Events come `lags` apart, and `valid_length` count.
    """
    check_float(lda)
    if lda.ndim != 2 or lags.ndim != 2:
        raise ValueError(
            f"lda must have shape (batch, marks) and lags (batch, events), got {lda.shape} and {lags.shape}"
        )
    (batch, kinds), events, dtype = lda.shape, lags.shape[1], lda.dtype
    for name, array, shape in [
        ("alpha", alpha, (kinds,)), ("beta", beta, (kinds,)), ("state", state, lda.shape),
        ("lags", lags, (batch, events)), ("marks", marks, (batch, events)), ("valid_length", valid_length, (batch,)),
        ("max_time", max_time, (batch,)),
    ]:  # fmt: skip
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}")

    # The last gap is a difference of long sums.
    lda, alpha, beta, state, lags, marks, end = (
        astype(each, numpy.float64) for each in (lda, alpha, beta, state, lags, marks, reshape(max_time, (batch, 1)))
    )
    counts = reshape(index.as_index(valid_length, events + 1, "raise"), (batch, 1))
    valid = astype(prim.less(index.positions(lags.shape, 1, lags), counts), numpy.float64)
    lags, marks = prim.where(valid, lags, 0), index.as_index(prim.where(valid, marks, 0), kinds, "raise")

    # At the end, an event of each mark reads its final memory.
    every_mark = broadcast_to(index.positions(lda.shape, 1, lda), lda.shape)
    last_lags = prim.where(astype(every_mark, numpy.float64), 0, end - reduce.sum(lags, (1,)))
    rises = concat(valid, full(lda.shape, 0, numpy.float64, lda.context), 1)
    memories = _memories(beta, state, concat(lags, last_lags, 1), concat(marks, every_mark, 1), rises)
    before, final = narrow(memories, 1, 0, events), narrow(memories, 1, events, kinds)

    intensity = index.take_along(lda, marks, 1) + index.gather(alpha * beta, marks, 0) * before
    terms = prim.log(prim.where(valid, intensity, 1)) - prim.where(valid, index.gather(alpha, marks, 0), 0)
    likelihood = reduce.sum(terms, (1,)) - reduce.sum(lda * end + alpha * (state - final), (1,))
    return [astype(reshape(likelihood, (batch,)), dtype), astype(final, dtype)]
