import enum
from collections.abc import Iterable, Sequence
from typing import Any

from ndgrad._core.array import NDArray

class Kind(enum.IntEnum):
    ABSENT = ...
    NUMBER = ...
    DECAY = ...
    ARRAY = ...
    ELEMENT = ...
    BOUND = ...

def check_step(weight: NDArray, grad: NDArray, states: tuple[NDArray | None, ...], wide: bool) -> None: ...

class Stepper:
    def __init__(self, state_count: int, kinds: Iterable[Kind]) -> None: ...
    def step(
        self,
        weight: NDArray,
        grad: NDArray,
        master: NDArray | None,
        states: Any,
        settings: tuple[Any, ...] | None,
        in_place: bool = True,
        follows: bool = False,
    ) -> NDArray: ...
    def step_all(
        self,
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        masters: Sequence[NDArray | None],
        states: Sequence[Any],
        settings: Iterable[tuple[Any, ...] | None],
        in_place: bool = True,
        follows: bool = False,
        marks_stale: bool = False,
    ) -> list[NDArray]: ...
