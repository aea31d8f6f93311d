from collections.abc import Callable
from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray

class Launch:
    name: str
    elementwise: bool
    changes_dtype: bool
    vary: tuple[bool, ...]
    shape: Shape
    def run(self, shape: Shape, *args: Any) -> NDArray: ...

class Trace:
    launches: list[Launch]
    results: list[NDArray]
    is_complete: bool
    bytes_made: int
    bytes_held: int
    def __init__(self, function: Callable[[NDArray], list[NDArray]], example: NDArray) -> None: ...
    def replay(self, rows: NDArray, rules: dict[str, Callable[..., NDArray | None]]) -> list[NDArray]: ...

def write_rows(whole: NDArray, start: int, count: int, rows: NDArray) -> None: ...
