from collections.abc import Callable, Sequence
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad.context import Context

def arrays_for(sources: list[Any], flat: Sequence[Any], context: Context) -> list[NDArray]: ...

class Shortcut:
    def __init__(
        self, trace: Any, args: tuple[Any, ...], finish: Callable[[list[NDArray]], Any] | None, in_numpy: bool
    ) -> None: ...
    def result(self, x: Any, others: tuple[Any, ...]) -> Any: ...

def eager_arguments(parameters: dict[str, Any], like: Any) -> dict[str, Any]: ...
