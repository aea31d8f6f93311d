from collections.abc import Callable, Mapping
from typing import Any

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad.context import Context

def unchanged(g: NDArray) -> NDArray: ...

class Primitive:
    name: str
    broadcasts: bool
    updates: bool
    elementwise: bool
    raises: bool
    accumulates: bool
    epilogue_row: Callable[[Shape], int] | None
    expansion: Callable[..., NDArray] | None
    identity: float | None
    def __init__(
        self,
        name: str,
        *,
        shape: Callable[..., Shape | list[Shape]] | None = None,
        view: Callable[..., NDArray] | None = None,
        vjp: Mapping[str, Callable[..., Any] | None] | Callable[..., Any] | None = None,
        composition: Callable[..., Any] | None = None,
        inputs: tuple[str, ...] | None = None,
        params: tuple[str, ...] = (),
        dtype: DType | None = None,
        updates: bool = False,
        smooth: bool = False,
        compares: bool = False,
        linear: bool | tuple[str, ...] = (),
        pole: dict[str, Callable[..., NDArray]] | None = None,
        uses: dict[str, Callable[..., NDArray]] | None = None,
        elementwise: bool = False,
        raises: bool = False,
        accumulates: bool = False,
        epilogue_row: Callable[[Shape], int] | None = None,
        expansion: Callable[..., NDArray] | None = None,
        identity: float | None = None,
    ) -> None: ...
    def __call__(self, *args: Any) -> Any: ...

PRIMITIVES: dict[str, Primitive]

def constant(value: float, dtype: DType, context: Context) -> NDArray: ...
def tie(array: NDArray, others: tuple[Any, ...]) -> NDArray: ...
