"""What a program adds to its own profile."""

from typing import TypeVar

from ndgrad._base.errors import InvalidValue, MXNetError
from ndgrad.profiler._recorder import RECORDER, now

_Self = TypeVar("_Self", bound="Event")


class Domain:
    """A section of the table, and a category of the trace."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return str(self.name)

    def new_task(self, name: str) -> "Task":
        return Task(self, name)

    def new_frame(self, name: str) -> "Frame":
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> "Counter":
        return Counter(self, name, value)

    def new_marker(self, name: str) -> "Marker":
        return Marker(self, name)


class _Mark:
    def __init__(self, category: str, name: str) -> None:
        self._category, self.name = category, str(name)

    def __str__(self) -> str:
        return self.name


class Event(_Mark):
    """The time from `start` to `stop`, or that of a `with` block."""

    _start: float | None = None

    def __init__(self, name: str) -> None:
        super().__init__("event", name)

    def start(self) -> None:
        self._start = now()

    def stop(self) -> None:
        if self._start is None:
            raise MXNetError(f"{type(self).__name__} {self.name!r} was not started")
        if RECORDER.active:
            RECORDER.add("X", self._category, self.name, self._start, dur=now() - self._start)
        self._start = None

    def __enter__(self: _Self) -> _Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class Task(Event):
    """An `Event` in a domain."""

    def __init__(self, domain: Domain, name: str) -> None:
        _Mark.__init__(self, str(domain), name)


class Frame(Event):
    """A `Task` that comes again and again, such as a batch."""

    def __init__(self, domain: Domain, name: str) -> None:
        _Mark.__init__(self, f"{domain},frame", name)


class Counter(_Mark):
    """A whole number that the trace plots over time."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(str(domain), name)
        self._value = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        with RECORDER.lock:
            self._value = int(value)
            if RECORDER.active:
                RECORDER.add("C", self._category, self.name, now(), args={self.name: self._value})

    def increment(self, delta: int = 1) -> None:
        with RECORDER.lock:
            self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        self.increment(-delta)

    def __iadd__(self, delta: int) -> "Counter":
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> "Counter":
        self.decrement(delta)
        return self


class Marker(_Mark):
    """An instant in the trace."""

    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(str(domain), name)

    def mark(self, scope: str = "process") -> None:
        """`scope` says across which rows it is drawn: 'global', 'process', or for 'thread' and 'task' the thread's."""
        if scope not in ("global", "process", "thread", "task", "marker"):
            raise InvalidValue(f"scope must be 'global', 'process', 'thread', 'task' or 'marker', got {scope!r}")
        if RECORDER.active:
            RECORDER.add("i", self._category, self.name, now(), s=scope[0] if scope[0] in "gp" else "t")
