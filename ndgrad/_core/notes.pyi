from typing import Any, NamedTuple

from ndgrad._core.array import NDArray

class Input:
    serial: int
    version: int
    constant: object
    in_numpy: bool

class Note:
    maker: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] | None
    def attach(self, result: Any) -> Any: ...

class Step(NamedTuple):
    is_variable: bool
    primitive: Any
    params: tuple[Any, ...] | None
    parents: list[int | None]
    operand: Input | float | None
    shape: tuple[int, ...]
    dtype: Any
    note: Note | None
    output: int | None

def new_note(maker: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Note: ...
def steps_behind(head: NDArray) -> dict[int, Step]: ...
