"""The likelihood of marked Hawkes processes whose memory decays exponentially."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.nn._checks import check_float
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import index, reduce
from ndgrad._primitives.layout import astype, concat, narrow, reshape


def _recurrence(kept: NDArray, added: NDArray) -> NDArray:
    """`s[t] = kept[t] * s[t - 1] + added[t]` along axis 1 from 0, over spans that double."""
    steps, span = added.shape[1], 1
    while span < steps:
        rest = steps - span
        later = narrow(kept, 1, span, rest)
        added = concat(narrow(added, 1, 0, span), later * narrow(added, 1, 0, rest) + narrow(added, 1, span, rest), 1)
        kept = concat(narrow(kept, 1, 0, span), later * narrow(kept, 1, 0, rest), 1)
        span *= 2
    return added


@operator("_contrib_hawkesll", "contrib.hawkesll")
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

    def exact(x: NDArray, *shape: int) -> NDArray:
        """The last gap is a difference of long sums. Axes are (batch, events, marks)."""
        return reshape(astype(x, numpy.float64), shape or x.shape)

    lda, state, end = exact(lda, batch, 1, kinds), exact(state, batch, 1, kinds), exact(max_time, batch, 1, 1)
    alpha, beta, column = exact(alpha), exact(beta), (batch, events, 1)
    counts = reshape(index.as_index(valid_length, events + 1, "raise"), (batch, 1, 1))
    valid = exact(prim.less(index.positions(column, 1, lags), counts))
    lags = prim.where(valid, exact(lags, *column), 0)
    marks = index.as_index(prim.where(valid, exact(marks, *column), 0), kinds, "raise")
    hits = exact(prim.equal(marks, index.iota(kinds, marks.context))) * valid

    decay = prim.exp(-beta * concat(lags, end - reduce.sum(lags, (1,)), 1))
    rises = concat(state, hits, 1)
    memory = _recurrence(decay, decay * rises)  # just before each event, and at the end
    final = narrow(memory, 1, events, 1)
    intensity = reduce.sum(hits * (lda + alpha * beta * narrow(memory, 1, 0, events)), (2,))
    expected = reduce.sum(lda * end + alpha * (reduce.sum(rises, (1,)) - final), (2,))
    likelihood = reduce.sum(prim.log(prim.where(valid, intensity, 1)), (1,)) - expected
    return [astype(reshape(likelihood, (batch,)), dtype), astype(reshape(final, (batch, kinds)), dtype)]
