"""Python's cycle collector walks all of a growing graph again and again, which can treble the time that it takes."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    try:
        if was_on:  # otherwise another thread may have turned it on since, and it would stay off
            gc.disable()
        yield
    finally:
        if was_on:
            gc.enable()
