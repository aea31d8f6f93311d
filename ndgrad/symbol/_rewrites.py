"""Calls of `np` that have no node in MXNet, as calls that do, so that it can load the graph.

Each gets a namespace of the functions on symbols and the call's arguments, and gives None to leave the call as it is.
"""

import numbers
from collections.abc import Callable
from typing import Any

from ndgrad.symbol._symbol import Symbol

Rewrite = Callable[[Any, Any], Any]


def _swapped(other: str) -> Rewrite:
    return lambda np, p: getattr(np, other)(p.x2, p.x1) if isinstance(p.x1, numbers.Real) and not p.dtype else None


def _of_symbols(names: str, rewrite: Rewrite) -> Rewrite:
    """A constant must stay in the call, where it takes its precision from the other arguments."""
    return lambda np, p: rewrite(np, p) if all(isinstance(getattr(p, x), Symbol) for x in names.split()) else None


_MIRRORS = dict(less="greater", less_equal="greater_equal", greater="less", greater_equal="less_equal")
_SYMMETRIC = "add multiply maximum minimum equal not_equal hypot lcm bitwise_and bitwise_or bitwise_xor"
_MIRRORS |= {name: name for name in _SYMMETRIC.split()}

REWRITES: dict[str, Rewrite] = {name: _swapped(other) for name, other in _MIRRORS.items()} | dict(
    append=lambda np, p: np.concatenate([p.arr, p.values], p.axis),
    fliplr=lambda np, p: np.flip(p.m, 1),
    flipud=lambda np, p: np.flip(p.m, 0),
    ones_like=lambda np, p: np.full_like(p.a, 1, p.dtype, shape=p.shape),
    outer=_of_symbols("a b", lambda np, p: np.reshape(p.a, (-1, 1)) * np.reshape(p.b, (1, -1))),
    ravel=lambda np, p: None if p.order == "F" else np.reshape(p.a, -1),
    take=_of_symbols("a", lambda np, p: np.take(np.ravel(p.a), p.indices, 0, mode=p.mode) if p.axis is None else None),
    vdot=_of_symbols("a b", lambda np, p: np.dot(np.ravel(p.a), np.ravel(p.b))),
    vsplit=lambda np, p: np.split(p.ary, p.indices_or_sections, 0),
    zeros_like=lambda np, p: np.full_like(p.a, 0, p.dtype, shape=p.shape),
)


def _randint(np: Any, p: Any) -> Any:
    if p.high is not None and p.size is not None and p.dtype is not None:
        return None
    ends = (0, p.low) if p.high is None else (p.low, p.high)
    return np.random.randint(*ends, () if p.size is None else p.size, "int64" if p.dtype is None else p.dtype)


def _choice(np: Any, p: Any) -> Any:
    # Behind `take`, backward would give an input `p` zeros and not refuse it.
    if not (isinstance(p.a, int) or (isinstance(p.a, Symbol) and not isinstance(p.p, Symbol))):
        return None
    positions = np.random.positions(p.a, p.size, p.replace, p.p)
    return positions if isinstance(p.a, int) else np.take(p.a, positions, 0, mode="clip")


REWRITES |= {
    "random.choice": _choice,
    "random.lognormal": lambda np, p: np.exp(np.random.normal(p.mean, p.sigma, p.size, p.dtype)),
    "random.rand": lambda np, p: np.random.uniform(0, 1, getattr(p, "size", None), p.dtype),
    "random.randint": _randint,
    "random.randn": lambda np, p: np.random.normal(0, 1, getattr(p, "size", None), p.dtype),
    "random.random": lambda np, p: np.random.uniform(0, 1, p.size, p.dtype),
    "random.standard_normal": lambda np, p: np.random.normal(0, 1, p.size, p.dtype),
}
