from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray

def record_call(
    inputs: tuple[Any, ...], outputs: list[NDArray], backward: Callable[..., Any], constant: tuple[int, ...] = ()
) -> list[NDArray]: ...
def recorded_as(result: Any, prim: Any, *args: Any) -> Any: ...
def share_history(fresh: NDArray, source: NDArray) -> None: ...
