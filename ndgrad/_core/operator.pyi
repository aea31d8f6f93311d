from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.replay import Replayable

def set_autocast(policy: Any) -> None: ...

class Parameter:
    def __init__(
        self,
        plain: object,
        convert: Callable[..., Any],
        placed: bool = False,
        several: bool = False,
        numbers: bool = False,
    ) -> None: ...

class Operator(Replayable):
    _name: str
    _extracts: bool
    _mask_rule: int
    _recast: int
    _around: Callable[..., Any] | None
    _first: str | None
    def __init__(self, name: str, body: Callable[..., Any], numpy: bool = False, direct: Any = None) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _evaluate(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any: ...
    def _on_converted(self, arrays: list[NDArray], params: dict[str, Any]) -> Any: ...

class Infix:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        coerce: Callable[[Any, NDArray], Any],
        with_number: Callable[..., NDArray] | None = None,
        mask_rule: int = 0,
    ) -> None: ...
    def compute(self, a: Any, b: Any) -> Any: ...
    def update(self, target: NDArray, b: Any) -> Any: ...

def published(array: NDArray, like: NDArray | None = None) -> NDArray: ...
def is_beyond_float16(value: object) -> bool: ...
