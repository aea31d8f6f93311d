from collections.abc import Callable
from typing import Any

from ndgrad.context import Context

class Device:
    number: int
    observer: Callable[[Any, tuple[Any, ...], Any], Any] | None
    def synchronize(self) -> None: ...

OPENED: dict[int, Any]

def provide_gpus(opener: Callable[[int], Device]) -> None: ...
def device_of(context: Context) -> Any: ...
