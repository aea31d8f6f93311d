from typing import Any

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive

class Deferred:
    def __init__(self, prim: Primitive, *rest: Any) -> None: ...

class DeferredSum(list[Deferred]): ...

class Updated:
    def __init__(self, prim: Primitive, *rest: Any) -> None: ...

def unbroadcast(gradient: NDArray, shape: Shape) -> NDArray: ...
