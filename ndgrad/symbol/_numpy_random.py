"""The functions of `sym.np.random`. Those that MXNet has no node for are composed from those that it has."""

import types
from typing import Any

from ndgrad.symbol._compose import make
from ndgrad.symbol._numpy import find, functions
from ndgrad.symbol._symbol import Symbol

_NODES = functions("np.random")


def random(*args: Any, **kwargs: Any) -> Symbol:
    return _NODES["uniform"](0, 1, *args, **kwargs)


def standard_normal(*args: Any, **kwargs: Any) -> Symbol:
    return _NODES["normal"](0, 1, *args, **kwargs)


def rand(*size: int, **kwargs: Any) -> Symbol:
    return random(size, **kwargs)


def randn(*size: int, **kwargs: Any) -> Symbol:
    return standard_normal(size, **kwargs)


def lognormal(mean: Any = 0.0, sigma: Any = 1.0, *args: Any, name: str | None = None, **kwargs: Any) -> Symbol:
    return find("exp")(_NODES["normal"](mean, sigma, *args, **kwargs), name=name)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> Symbol:
    ends = (0, low) if high is None else (low, high)
    return _NODES["randint"](*ends, () if size is None else size, "int64" if dtype is None else dtype, *args, **kwargs)


def choice(a: Any, *args: Any, **kwargs: Any) -> Symbol:
    positions = find("_positions", "np.random")
    if isinstance(a, Symbol):
        name = kwargs.pop("name", None)
        return make("take", "take", a, positions(a, *args, **kwargs), name=name)
    return (positions if isinstance(a, int) else _NODES["choice"])(a, *args, **kwargs)


_COMPOSED = {each.__name__: each for each in (random, standard_normal, rand, randn, lognormal, randint, choice)}
for _name, _function in _COMPOSED.items():
    _function.__doc__ = _NODES[_name].__doc__
NAMESPACE = types.SimpleNamespace(**_NODES | _COMPOSED | dict(random_sample=random))
