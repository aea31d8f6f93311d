from collections.abc import Callable

from ndgrad._core.array import NDArray
from ndgrad.context import Context

def serve(
    run: Callable[[list[NDArray], Context], list[NDArray]], arrays: list[NDArray], context: Context
) -> list[NDArray]: ...
def derived_bytes(array: NDArray) -> int: ...
def shared_cast(cast: Callable[..., NDArray], source: NDArray, dtype: type) -> NDArray: ...
