"""Random symbols. With symbols as parameters, each of their elements gets `shape` draws."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._ops.registry import OPERATORS as _OPERATORS
from ndgrad.symbol._compose import function_for as _function_for
from ndgrad.symbol._compose import make as _make
from ndgrad.symbol._symbol import Symbol as _Symbol

if _TYPE_CHECKING:
    from ndgrad._stubs.symbol_random import *  # noqa: F403


def _draw(
    distribution: str, parameters: tuple[_Any, ...], shape: _Any, dtype: _Any, kwargs: dict[str, _Any]
) -> _Symbol:
    kinds = {"sample" if isinstance(each, _Symbol) else "random" for each in parameters}
    if len(kinds) > 1:
        raise _InvalidType(f"random.{distribution}: the parameters must all be symbols, or all be numbers")
    name = f"{kinds.pop()}_{distribution}"
    return _make(
        name, f"_{name}", *parameters, dtype=dtype, **({} if shape in ((), None) else dict(shape=shape)), **kwargs
    )


def uniform(low: _Any = 0, high: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.uniform`."""
    return _draw("uniform", (low, high), shape, dtype, kwargs)


def normal(loc: _Any = 0, scale: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.normal`."""
    return _draw("normal", (loc, scale), shape, dtype, kwargs)


def randn(*shape: int, **kwargs: _Any) -> _Symbol:
    """`normal`, with the shape as separate arguments."""
    return normal(shape=shape, **kwargs)


def exponential(scale: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.exponential`."""
    rate = 1.0 / scale if isinstance(scale, _Symbol) or scale else float("inf")
    return _draw("exponential", (rate,), shape, dtype, kwargs)


def gamma(alpha: _Any = 1, beta: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.gamma`."""
    return _draw("gamma", (alpha, beta), shape, dtype, kwargs)


def poisson(lam: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.poisson`."""
    return _draw("poisson", (lam,), shape, dtype, kwargs)


def negative_binomial(k: _Any = 1, p: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.negative_binomial`."""
    return _draw("negative_binomial", (k, p), shape, dtype, kwargs)


def generalized_negative_binomial(
    mu: _Any = 1, alpha: _Any = 1, shape: _Any = (), dtype: _Any = None, **kwargs: _Any
) -> _Symbol:
    """See `nd.random.generalized_negative_binomial`."""
    return _draw("generalized_negative_binomial", (mu, alpha), shape, dtype, kwargs)


def randint(low: int, high: int, shape: _Any = (), dtype: _Any = None, **kwargs: _Any) -> _Symbol:
    """See `nd.random.randint`."""
    return _draw("randint", (low, high), shape, dtype, kwargs)


def multinomial(
    data: _Symbol, shape: _Any = (), get_prob: bool = True, dtype: _Any = "int32", **kwargs: _Any
) -> _Symbol:
    """See `nd.random.multinomial`. As in MXNet, here `get_prob` is on by default."""
    return _make("sample_multinomial", "_sample_multinomial", data, shape, get_prob, dtype, **kwargs)


def shuffle(data: _Symbol, **kwargs: _Any) -> _Symbol:
    """See `nd.random.shuffle`."""
    return _make("shuffle", "_shuffle", data, **kwargs)


for _name, _operator in _OPERATORS.items():
    if _name.startswith("_random_") and not _name.startswith("_random_pdf_"):
        globals()[_name.removeprefix("_random_")] = _function_for(_name.removeprefix("_random_"), _operator)
