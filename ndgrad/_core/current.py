"""Objects of which each thread has a current one."""

from typing import Any, ClassVar

from ndgrad._core.scopes import Stack, Stacked


class _Current:
    def __init__(self, kind: type["Scope"]) -> None:
        self.kind = kind

    def __get__(self, instance: object, owner: object) -> Any:
        entered = self.kind._stack.entered
        entered[0] = entered[0] or self.kind()
        return entered[-1]


class Scope(Stacked):
    """In each direct subclass, `current` is the innermost one entered on this thread, or else the thread's default."""

    current: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        if Scope in cls.__bases__:
            cls.current, cls._stack = _Current(cls), Stack(None)
