from collections.abc import Iterable
from typing import Any, TypeVar

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad.context import Context

_Item = TypeVar("_Item")

class Composite(NDArray):
    def __init__(self, shape: Shape, dtype: DType, context: Context) -> None: ...

def first_composite(items: Iterable[Any]) -> Any: ...
def is_sparse(item: Any) -> bool: ...
def as_dense(item: _Item) -> _Item: ...
