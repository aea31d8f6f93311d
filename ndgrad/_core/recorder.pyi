from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import Device

class Recorder(Device):
    real: Device | None
    def __init__(self, real: Device | None, listener: Any) -> None: ...

def layout_of(array: NDArray) -> tuple[int | bytes, int, Shape | None]: ...
def identity_of(array: NDArray) -> tuple[Any, ...] | None: ...
