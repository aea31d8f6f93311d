"""The products of multi-head attention."""

import numpy as np

from tests.optable.contrib import named
from tests.optable.spec import Case, Op, Raises, normal


def parts(sequence, heads, count):
    """Each has the axes time, batch, head and width."""
    return np.moveaxis(sequence.reshape(*sequence.shape[:2], heads, count, -1), 3, 0)


def scores(queries, keys):
    products = np.einsum("qbhd,kbhd->bhqk", queries, keys) / np.sqrt(keys.shape[-1])
    return products.reshape(-1, len(queries), len(keys))


def mixed(attention, values):
    weights = attention.reshape(*values.shape[1:3], *attention.shape[1:])
    return np.einsum("bhqk,kbhd->qbhd", weights, values).reshape(attention.shape[1], values.shape[1], -1)


ROWS = [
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
