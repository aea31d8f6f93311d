"""Attributes for all the symbols that are made in a `with` block."""

from collections.abc import Mapping as _Mapping

from ndgrad._errors import InvalidValue as _InvalidValue
from ndgrad._scopes import Scope as _Scope

__all__ = ["AttrScope"]


def _checked(attrs: _Mapping[str, str]) -> dict[str, str]:
    for key, value in attrs.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise _InvalidValue(f"attributes must be strings, got {key!r}: {value!r}")
    return dict(attrs)


class AttrScope(_Scope):
    """Gives its keyword arguments, which are strings, to each new symbol. Inner scopes add to outer ones."""

    def __init__(self, **kwargs: str) -> None:
        self._own = self._attr = _checked(kwargs)

    def __enter__(self) -> "AttrScope":
        self._attr = AttrScope.current.get(self._own)
        return super().__enter__()

    def get(self, attr: _Mapping[str, str] | None) -> dict[str, str]:
        """The scope's attributes, overridden by `attr`."""
        return self._attr | {key: str(value) for key, value in attr.items()} if attr else dict(self._attr)
