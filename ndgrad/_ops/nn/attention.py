"""Scaled dot-product attention."""

import math
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import compute_dtype
from ndgrad._core.tape import is_training
from ndgrad._core.write import needs_gradient
from ndgrad._ops.definition import Settings
from ndgrad._ops.drawing import random_operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import attention as prim
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives.streams import next_stream

_FLAGS = dict(mask="use_mask", bias="use_bias", valid_length="use_length")


def _spread(name: str, array: NDArray, shape: Shape) -> NDArray:
    if array.ndim > len(shape) or any(n not in (1, m) for n, m in zip(array.shape[::-1], shape[::-1], strict=False)):
        raise ValueError(f"{name} of shape {array.shape} does not broadcast to {shape}")
    return layout.broadcast_to(layout.reshape(array, (1,) * (len(shape) - array.ndim) + array.shape), shape)


def _ends(shape: Shape, valid_length: NDArray | None, causal: bool, like: NDArray) -> NDArray | None:
    """How many keys each query sees, for scores of this `shape`."""
    *_, queries, keys = shape
    ends = index.positions(shape, len(shape) - 2, like) + (1 + keys - queries) if causal else None
    if valid_length is not None:
        if valid_length.shape != shape[:-1][: valid_length.ndim]:
            raise ValueError(f"the shape of valid_length must be a start of {shape[:-1]}, got {valid_length.shape}")
        lengths = index.as_index(valid_length, keys + 1, "clip")
        lengths = layout.reshape(lengths, lengths.shape + (1,) * (len(shape) - lengths.ndim))
        ends = lengths if ends is None else elementwise.minimum(ends, lengths)
    return None if ends is None else layout.broadcast_to(elementwise.relu(ends), (*shape[:-1], 1))


def _in_mode(p: Any, training: bool) -> Settings | None:
    return {} if p.dropout == 0 else None if training else dict(dropout=0.0)


@random_operator(
    "scaled_dot_product_attention",
    npx="scaled_dot_product_attention",
    optional=dict(mask=lambda p: p.use_mask, bias=lambda p: p.use_bias, valid_length=lambda p: p.use_length),
    own_dtype=("mask", "valid_length"),
    in_mode=_in_mode,
)
def scaled_dot_product_attention(
    query: NDArray,
    key: NDArray,
    value: NDArray,
    mask: NDArray | None = None,
    bias: NDArray | None = None,
    valid_length: NDArray | None = None,
    scale: float | None = None,
    causal: bool = False,
    dropout: float = 0.0,
    use_mask: bool = False,
    use_bias: bool = False,
    use_length: bool = False,
) -> NDArray:
    """`softmax(scale * query @ key.T + bias) @ value` over the last two axes, in memory linear in the length.

    `query` is (..., queries, width), `key` is (..., keys, width) and `value` is (..., keys, any width). The leading
    axes of the last two broadcast to those of `query`. `scale` defaults to `1 / sqrt(width)`.

    A query sees a key only if all of these allow it, and one that sees none gives zeros:

    - `mask`, which broadcasts to (..., queries, keys), is not zero there.
    - `bias`, which broadcasts likewise, is not -inf there.
    - The key is among the first `valid_length`. Its shape is a start of (..., queries), such as (batch,).
    - With `causal`, the key does not come after the query. The last query counts as being at the last key, so the keys
      may begin with a cache.

    `mask`, `bias` and `valid_length` each need their flag: `use_mask`, `use_bias` and `use_length`. In training, each
    weight is dropped with probability `dropout`. The gradient of `bias` takes memory for all the scores, as do
    higher derivatives.
    """
    given = dict(mask=mask, bias=bias, valid_length=valid_length)
    for (name, flag), is_set in zip(_FLAGS.items(), (use_mask, use_bias, use_length), strict=True):
        if is_set != (given[name] is not None):
            raise ValueError(f"{name} and {flag}=True must be given together")
    check_float(query)
    for name, array in ("key", key), ("value", value), ("bias", bias):
        if array is not None and array.dtype is not query.dtype:
            raise TypeError(f"{name} must be {query.dtype.__name__}, got {array.dtype.__name__}")
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise ValueError(f"a query, key and value of shapes {query.shape}, {key.shape} and {value.shape} do not fit")
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout must be from 0 to 1, got {dropout}")
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale
    if not math.isfinite(scale):
        raise ValueError(f"scale must be finite, got {scale}")

    (q, k, v), batch, wide = prim.for_kernel(query, key, value), query.shape[:-2], compute_dtype(query.dtype)
    k, v = _spread("key", k, batch + k.shape[-2:]), _spread("value", v, batch + v.shape[-2:])
    shape = (*q.shape[:-1], k.shape[-2])

    def filled(number: float) -> NDArray:
        return layout.full(shape, number, wide, q.context)

    steps, operands = list[str](), list[Any]()
    if bias is not None or not 1e-30 < scale <= 1:  # or else the softmax scales, at no cost
        steps, operands, scale = ["multiply"], [filled(scale)], 1
    if bias is not None:
        steps.append("add")
        operands.append(_spread("bias", layout.widened(bias), shape))
    if mask is not None:
        steps.append("keep_if")
        operands += _spread("mask", layout.astype(elementwise.is_not_equal(mask, 0), wide), shape), filled(-math.inf)
    bias_step = steps.index("add") if needs_gradient(bias) else None
    may_be_blind = mask is not None or bias is not None
    scoring = prim.Scoring(tuple(steps), scale, (), dropout if is_training() else 0, bias_step, may_be_blind)
    stream = next_stream(q.context) if scoring.dropout else (0, 0)

    fuses = q.size and v.size and q.ndim <= prim.MOST_RANK
    operands += [None] * (len(prim.OPERANDS) - len(operands))
    attend = prim.attention if fuses else prim.composed
    return layout.astype(
        attend(q, k, v, _ends(shape, valid_length, causal, q), *operands, scoring, *stream), query.dtype
    )
