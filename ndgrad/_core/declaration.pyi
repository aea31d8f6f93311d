from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray

ANY_DTYPE: Any
_DtypeRule = DType | Callable[..., DType] | None

def unchanged(g: NDArray) -> NDArray: ...

class Declaration:
    name: str
    inputs: tuple[str, ...]
    params: tuple[str, ...]
    outputs: tuple[str, ...]
    residuals: tuple[str, ...]
    composition: Callable[..., Any] | None
    first_order: bool
    falls_back: bool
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
        shape: Callable[..., Shape | Sequence[Shape | None]] | None = None,
        view: Callable[..., NDArray] | None = None,
        forward: Callable[..., Any] | None = None,
        vjp: Mapping[str, Callable[..., Any] | None] | Callable[..., Any] | None = None,
        composition: Callable[..., Any] | None = None,
        inputs: tuple[str, ...] | None = None,
        optional: tuple[str, ...] = (),
        params: tuple[str, ...] = (),
        outputs: tuple[str, ...] = ("out",),
        residuals: tuple[str, ...] = (),
        dtypes: dict[str, _DtypeRule] | None = None,
        dtype: _DtypeRule | list[_DtypeRule] = None,
        first_order: bool | None = None,
        updates: bool = False,
        smooth: bool = False,
        compares: bool = False,
        linear: bool | tuple[str, ...] = (),
        pole: Mapping[str, Callable[..., Any]] | None = None,
        uses: Mapping[str, Callable[..., NDArray]] | None = None,
        elementwise: bool = False,
        raises: bool = False,
        accumulates: bool = False,
        epilogue_row: Callable[[Shape], int] | None = None,
        expansion: Callable[..., NDArray] | None = None,
        identity: float | None = None,
    ) -> None: ...
