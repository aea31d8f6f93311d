"""Finding the subclasses of a base class by name.

A base class has one table. So for `Initializer`, `Optimizer` and `EvalMetric`, these see the built-in subclasses, and
what they register can be named wherever those can.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from ndgrad._base.registry import Registry as _Registry

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the table, by lower-case name."""
    return dict(_Registry(base_class, "class").classes)


def _as_function(method: _Callable[..., _Any]) -> _Callable[..., _Any]:
    """Libraries set `__doc__` on what they are given, which a bound method does not allow."""

    def function(*args: _Any, **kwargs: _Any) -> _Any:
        return method(*args, **kwargs)

    function.__name__, function.__doc__ = method.__name__, method.__doc__
    return function


def get_register_func(base_class: type, nickname: str) -> _Callable[..., _Any]:
    """`register(klass, name=None)`, which can decorate the class. Messages call a subclass a `nickname`."""
    return _as_function(_Registry(base_class, nickname).register)


def get_alias_func(base_class: type, nickname: str) -> _Callable[..., _Any]:
    """`alias(*names)`, which gives a decorator that registers a class under those names."""
    return _as_function(_Registry(base_class, nickname).alias)


def get_create_func(base_class: type, nickname: str) -> _Callable[..., _Any]:
    """`create(name, *args, **kwargs)`. The name may also come as the keyword `nickname`, or in JSON or a dict."""
    return _as_function(_Registry(base_class, nickname).create)
