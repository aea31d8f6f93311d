from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray

def surround_passes(scope: Callable[..., Any] | None) -> None: ...
def backward(heads: list[NDArray], head_grads: list[Any], retain: bool, training: bool) -> None: ...
def grad(
    heads: list[NDArray],
    variables: list[NDArray],
    head_grads: list[Any],
    retain: bool,
    create_graph: bool,
    training: bool,
) -> list[NDArray]: ...
def mark_variable(array: NDArray, buffer: NDArray | None, adds: bool) -> None: ...
