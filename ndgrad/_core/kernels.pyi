from collections.abc import Callable, Iterable
from typing import Any

from ndgrad._base.types import DType

class Kernel:
    function: Callable[..., None] | None
    takes_literals: bool

KERNELS: dict[str, Any]

def has_kernel(name: str, context: Any, dtype: DType) -> bool: ...
def kernel(
    name: str, dtypes: Iterable[DType] = ..., strided: bool = False, literals: bool = False, table: dict[str, Any] = ...
) -> Callable[[Any], Any]: ...
def is_listening() -> bool: ...
