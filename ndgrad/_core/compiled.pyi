from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.program import Program
from ndgrad.context import Context

class Version:
    forward: Program
    backwards: dict[tuple[Any, ...], Any]
    result_marks: tuple[Any, ...]
    written: tuple[int, ...]
    without_gradient: tuple[int, ...]
    result_count: int
    stream_count: int
    has_poles: bool
    is_closed: bool
    def run(self, arrays: list[NDArray], context: Context) -> list[NDArray]: ...

class RecordedCall:
    inputs: list[NDArray]
    draws: list[int]

def held(arrays: list[NDArray]) -> list[NDArray]: ...
def can_write(arrays: list[NDArray], positions: tuple[int, ...]) -> bool: ...
