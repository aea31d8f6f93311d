"""Attributes for all the symbols that are made in a `with` block."""

from collections.abc import Mapping as _Mapping

from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.current import Scope as _Scope

__all__ = ["AttrScope"]


def _checked(attrs: _Mapping[str, str]) -> dict[str, str]:
    for key, value in attrs.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise _InvalidValue(f"attributes must be strings, got {key!r}: {value!r}")
    return dict(attrs)


class AttrScope(_Scope):
    """Gives its keyword arguments, which are strings, to each new symbol. Inner scopes add to outer ones."""

    def __init__(self, **kwargs: str) -> None:
        self._own = _checked(kwargs)

    def get(self, attr: _Mapping[str, str] | None) -> dict[str, str]:
        """The attributes of the scope and of those around it on this thread, overridden by `attr`."""
        entered, found = self._stack.entered, dict[str, str]()
        for scope in entered[1 : len(entered) - entered[::-1].index(self)] if self in entered else [self]:
            found |= scope._own
        return found | {key: str(value) for key, value in attr.items()} if attr else found
