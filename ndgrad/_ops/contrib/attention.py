"""The products of multi-head attention.

A sequence has shape (time, batch, width), and its last axis holds each head's projections in turn: query, key and value
for self-attention, and key and value for attention to an encoder. Scores have shape (batch * heads, queries, keys).
"""

import math

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import FIRST
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_float, check_rank
from ndgrad._ops.shared.scalars import dtypes_with_number
from ndgrad._primitives.layout import narrow, reshape, transpose
from ndgrad._primitives.matmul import matmul


@operator("_contrib_div_sqrt_dim", "contrib.div_sqrt_dim", same_shape=FIRST, result_dtypes=dtypes_with_number)
def div_sqrt_dim(data: NDArray) -> NDArray:
    """Divide by the square root of the length of the last axis."""
    check_rank(data, 1)
    return data / math.sqrt(data.shape[-1] or 1)


def _projection(name: str, sequence: NDArray, heads: int, at: int, count: int) -> NDArray:
    """Number `at` of the `count` that are interleaved, with shape (batch * heads, time, width of a head)."""
    check_float(sequence)
    if heads < 1:
        raise ValueError(f"heads must be positive, got {heads}")
    if sequence.ndim != 3 or sequence.shape[2] % (heads * count):
        raise ValueError(f"{name} must have shape (time, batch, a multiple of {heads * count}), got {sequence.shape}")
    time, batch, width = sequence.shape
    size = width // (heads * count)
    return transpose(narrow(reshape(sequence, (time, batch * heads, count * size)), 2, at * size, size), (1, 0, 2))


def _scores(queries: NDArray, keys: NDArray) -> NDArray:
    if queries.shape[::2] != keys.shape[::2]:
        raise ValueError("keys_values must have the batch of the queries, and twice their width")
    return matmul(div_sqrt_dim(queries), keys, False, True)


def _mixed(attention: NDArray, values: NDArray, heads: int) -> NDArray:
    lines, keys, size = values.shape
    if attention.ndim != 3 or attention.shape[::2] != (lines, keys):
        raise ValueError(f"attention must have shape ({lines}, queries, {keys}), got {attention.shape}")
    mixed = transpose(matmul(attention, values, False, False), (1, 0, 2))
    return reshape(mixed, (attention.shape[1], lines // heads, heads * size))


@operator("_contrib_interleaved_matmul_selfatt_qk", "contrib.interleaved_matmul_selfatt_qk")
def selfatt_qk(queries_keys_values: NDArray, heads: int) -> NDArray:
    """The scores of self-attention: the products of queries and keys, over the root of a head's width."""
    return _scores(*[_projection("queries_keys_values", queries_keys_values, heads, at, 3) for at in range(2)])


@operator("_contrib_interleaved_matmul_selfatt_valatt", "contrib.interleaved_matmul_selfatt_valatt")
def selfatt_valatt(queries_keys_values: NDArray, attention: NDArray, heads: int) -> NDArray:
    """The values, weighted by `attention`, as a sequence with the heads side by side."""
    return _mixed(attention, _projection("queries_keys_values", queries_keys_values, heads, 2, 3), heads)


@operator("_contrib_interleaved_matmul_encdec_qk", "contrib.interleaved_matmul_encdec_qk")
def encdec_qk(queries: NDArray, keys_values: NDArray, heads: int) -> NDArray:
    """The scores of attention to another sequence."""
    return _scores(_projection("queries", queries, heads, 0, 1), _projection("keys_values", keys_values, heads, 0, 2))


@operator("_contrib_interleaved_matmul_encdec_valatt", "contrib.interleaved_matmul_encdec_valatt")
def encdec_valatt(keys_values: NDArray, attention: NDArray, heads: int) -> NDArray:
    """The other sequence's values, weighted by `attention`."""
    return _mixed(attention, _projection("keys_values", keys_values, heads, 1, 2), heads)
