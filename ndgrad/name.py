"""Automatic names for symbols."""

from ndgrad._core.current import Scope as _Scope

__all__ = ["NameManager", "Prefix"]


class NameManager(_Scope):
    """Numbers the unnamed symbols of each kind. Inside `with NameManager():` the counts start again."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name`, or if there is none, `hint` and its next number."""
        if name:
            return name
        self._counter.setdefault(hint, -1)
        number = self._counter[hint] = self._counter[hint] + 1  # no call in this line, so no other thread comes between
        return f"{hint}{number}"


class Prefix(NameManager):
    """Puts `prefix` before every operator's name, given or automatic."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)
