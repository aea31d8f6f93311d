from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray

def record_call(
    inputs: tuple[Any, ...], outputs: list[NDArray], backward: Callable[..., Any], constant: tuple[int, ...] = ()
) -> list[NDArray]: ...
