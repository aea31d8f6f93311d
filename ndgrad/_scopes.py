"""Objects of which each thread has a current one."""

import threading
from typing import Any, ClassVar, TypeVar

Self = TypeVar("Self", bound="Scope")


class _Stack(threading.local):
    def __init__(self) -> None:
        self.entered: list[Any] = []
        self.default: Any = None


class _Current:
    def __init__(self, kind: type["Scope"]) -> None:
        self.kind = kind

    def __get__(self, instance: object, owner: object) -> Any:
        stack = self.kind._stack
        if stack.entered:
            return stack.entered[-1]
        stack.default = stack.default or self.kind()
        return stack.default


class Scope:
    """In each direct subclass, `current` is the innermost one entered on this thread, or else the thread's default."""

    current: ClassVar[Any]
    _stack: ClassVar[_Stack]

    def __init_subclass__(cls) -> None:
        if Scope in cls.__bases__:
            cls.current, cls._stack = _Current(cls), _Stack()

    def __enter__(self: Self) -> Self:
        self._stack.entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.entered.pop()
