"""The products of multi-head attention."""

import numpy as np

from tests.optable.contrib import named
from tests.optable.spec import Case, Fixed, Op, Raises, normal


def parts(sequence, heads, count):
    """Each has the axes time, batch, head and width."""
    return np.moveaxis(sequence.reshape(*sequence.shape[:2], heads, count, -1), 3, 0)


def scores(queries, keys):
    products = np.einsum("qbhd,kbhd->bhqk", queries, keys) / np.sqrt(keys.shape[-1])
    return products.reshape(-1, len(queries), len(keys))


def mixed(attention, values):
    weights = attention.reshape(*values.shape[1:3], *attention.shape[1:])
    return np.einsum("bhqk,kbhd->qbhd", weights, values).reshape(attention.shape[1], values.shape[1], -1)


def attended(q, k, v, *others, scale=None, causal=False, use_mask=False, use_bias=False, use_length=False, dropout=0):
    others, (queries, keys) = list(others), (q.shape[-2], k.shape[-2])
    logits = q @ k.swapaxes(-1, -2) * (1 / np.sqrt(q.shape[-1]) if scale is None else scale)
    seen = np.broadcast_to(np.tri(queries, keys, keys - queries if causal else keys) > 0, logits.shape)
    if use_mask:
        seen = seen & (others.pop(0) != 0)
    if use_bias:
        logits = logits + others.pop(0)
    if use_length:
        seen = seen & (np.arange(keys) < others[0].reshape(others[0].shape + (1,) * (logits.ndim - others[0].ndim)))
    with np.errstate(invalid="ignore"):
        weights = np.exp(
            logits - logits.max(-1, keepdims=True, where=seen, initial=-np.inf), where=seen, out=seen * 0.0
        )
        return np.divide(weights, weights.sum(-1, keepdims=True), where=seen, out=weights) @ v


QKV = normal(2, 2, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3)
MASK = Fixed([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 2, 1, 1, 1]])
ATTENTION = Op(
    "scaled_dot_product_attention",
    attended,
    [
        Case(*QKV),
        Case(normal(3, 2), normal(2, 2), normal(2, 1), causal=True, scale=-1.5, dropout=0.5),
        Case(QKV[0], normal(2, 1, 5, 4), normal(5, 3), causal=True),
        Case(*QKV, MASK, use_mask=True),
        Case(*QKV, MASK, normal(2, 1, 5), Fixed([4, 0]), use_mask=True, use_bias=True, use_length=True),
        Case(normal(2, 3), normal(0, 3), normal(0, 2)),
    ],
    [
        Raises("do not fit", normal(3, 4), normal(5, 3), normal(5, 2)),
        Raises("does not broadcast", normal(2, 3, 4), normal(3, 5, 4), normal(3, 5, 2)),
        Raises("use_mask=True", *QKV, MASK),
        Raises("dropout must", *QKV, dropout=2),
    ],
    in_mxnet=False,
)

ROWS = [
    ATTENTION,
    Op(named("div_sqrt_dim"), lambda x: x / np.sqrt(x.shape[-1]), [Case(normal(2, 3, 5)), Case(normal(4))]),
    Op(
        named("interleaved_matmul_selfatt_qk"),
        lambda x, heads: scores(*parts(x, heads, 3)[:2]),
        [Case(normal(4, 3, 12), heads=2), Case(normal(1, 1, 9), heads=1)],
        [Raises("multiple of 6", normal(2, 1, 9), heads=2), Raises("positive", normal(2, 1, 9), heads=0)],
    ),
    Op(
        named("interleaved_matmul_selfatt_valatt"),
        lambda x, attention, heads: mixed(attention, parts(x, heads, 3)[2]),
        [Case(normal(4, 3, 12), normal(6, 4, 4), heads=2)],
        [Raises("(6, queries, 4)", normal(4, 3, 12), normal(3, 4, 4), heads=2)],
    ),
    Op(
        named("interleaved_matmul_encdec_qk"),
        lambda queries, x, heads: scores(parts(queries, heads, 1)[0], parts(x, heads, 2)[0]),
        [Case(normal(5, 2, 6), normal(4, 2, 12), heads=3)],
        [Raises("twice their width", normal(5, 2, 6), normal(4, 2, 6), heads=3)],
    ),
    Op(
        named("interleaved_matmul_encdec_valatt"),
        lambda x, attention, heads: mixed(attention, parts(x, heads, 2)[1]),
        [Case(normal(4, 2, 12), normal(6, 5, 4), heads=3)],
        [Raises("(time, batch", normal(4, 12), normal(6, 5, 4), heads=3)],
    ),
]
