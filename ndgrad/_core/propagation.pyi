from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray

class Request:
    wanted: tuple[bool, ...]
    link: Callable[[list[NDArray]], list[NDArray]] | None
    retained: bool
    used: dict[int, NDArray]
    steep: tuple[bool, ...]
    input_uses: list[NDArray | None] | None
    def pull_back(self, outputs: list[NDArray], gradients: dict[int, NDArray], inputs: list[Any]) -> list[Any]: ...

def pull_back(heads: list[NDArray], head_grads: list[Any], inputs: list[Any], linked: bool) -> list[Any]: ...
def pull_back_uses(
    heads: list[NDArray],
    head_grads: list[Any],
    inputs: list[Any],
    linked: bool,
    head_uses: list[Any] | None,
    steep: tuple[bool, ...],
) -> tuple[list[Any], list[Any]]: ...
def has_poles(heads: list[NDArray], inputs: list[NDArray]) -> bool: ...
