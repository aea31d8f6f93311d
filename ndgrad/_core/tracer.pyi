from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.device import Device
from ndgrad.context import Context

class Tracer(Device):
    allocated: float

def placeholder(shape: Shape, dtype: DType, context: Context) -> NDArray: ...
