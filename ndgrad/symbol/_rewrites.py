"""Calls of `np` that have no node in MXNet, as calls that do, so that it can load the graph.

Each gets a namespace of the functions on symbols and the call's arguments, and gives None to leave the call as it is.
"""

import numbers
from collections.abc import Callable
from typing import Any

Rewrite = Callable[[Any, Any], Any]


def _swapped(other: str) -> Rewrite:
    return lambda np, p: getattr(np, other)(p.x2, p.x1) if isinstance(p.x1, numbers.Real) and not p.dtype else None


_MIRRORS = dict(less="greater", less_equal="greater_equal", greater="less", greater_equal="less_equal")
_SYMMETRIC = "add multiply maximum minimum equal not_equal hypot lcm bitwise_and bitwise_or bitwise_xor"
_MIRRORS |= {name: name for name in _SYMMETRIC.split()}

REWRITES: dict[str, Rewrite] = {name: _swapped(other) for name, other in _MIRRORS.items()} | dict(
    append=lambda np, p: np.concatenate([p.arr, p.values], p.axis),
    fliplr=lambda np, p: np.flip(p.m, 1),
    flipud=lambda np, p: np.flip(p.m, 0),
    ones_like=lambda np, p: np.full_like(p.a, 1, p.dtype, shape=p.shape),
    outer=lambda np, p: np.tensordot(np.ravel(p.a), np.ravel(p.b), 0),
    ravel=lambda np, p: None if p.order == "F" else np.reshape(p.a, -1),
    take=lambda np, p: np.take(np.ravel(p.a), p.indices, 0, mode=p.mode) if p.axis is None else None,
    vdot=lambda np, p: np.dot(np.ravel(p.a), np.ravel(p.b)),
    vsplit=lambda np, p: np.split(p.ary, p.indices_or_sections, 0),
    zeros_like=lambda np, p: np.full_like(p.a, 0, p.dtype, shape=p.shape),
)
