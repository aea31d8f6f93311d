from collections.abc import Callable, Iterable
from typing import Any

from ndgrad._types import DType

def kernel(
    name: str, dtypes: Iterable[DType] = ..., strided: bool = False, literals: bool = False, table: dict[str, Any] = ...
) -> Callable[[Any], Any]: ...
