"""Python runs a signal's handler between any two of its own instructions, which some work cannot allow."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def handlers_deferred() -> Iterator[None]:
    """They run when the block ends. Only the main thread runs any."""
    numbers = signal.valid_signals() if threading.current_thread() is threading.main_thread() else ()
    handlers: dict[int, Any] = {each: handler for each in numbers if callable(handler := signal.getsignal(each))}
    arrived: list[tuple[int, Any]] = []
    try:
        for number in handlers:
            signal.signal(number, lambda number, frame: arrived.append((number, frame)))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in arrived:
            handlers[number](number, frame)
