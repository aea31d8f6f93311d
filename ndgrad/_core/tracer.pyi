from ndgrad._core.array import NDArray
from ndgrad._core.device import Device
from ndgrad._types import DType, Shape
from ndgrad.context import Context

class Tracer(Device): ...

def placeholder(shape: Shape, dtype: DType, context: Context) -> NDArray: ...
