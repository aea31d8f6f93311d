from typing import Any

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._core.declaration import Declaration
from ndgrad.context import Context

class Primitive(Declaration):
    def __call__(self, *args: Any) -> Any: ...

PRIMITIVES: dict[str, Primitive]

def constant(value: float, dtype: DType, context: Context) -> NDArray: ...
def tie(array: NDArray, others: tuple[Any, ...]) -> NDArray: ...
def frozen(array: NDArray) -> NDArray: ...
