from typing import Any

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._core.kernels import Kernel
from ndgrad.context import Context

class RegisterView:
    def __init__(self, register: int, dtype: DType, shape: Shape, strides: Shape | None, offset: int) -> None: ...

class RuntimeArgument:
    def __init__(self, index: int) -> None: ...

class Step:
    kernel: Kernel
    def __init__(
        self,
        kernel: Kernel,
        outs: tuple[RegisterView, ...],
        returns_tuple: bool,
        args: tuple[Any, ...],
        base: RegisterView | None,
        overwritten: tuple[int | None, ...],
        cleared: tuple[int, ...],
    ) -> None: ...

class Program:
    steps: tuple[Step, ...]
    def __init__(self, registers: list[Any], steps: tuple[Step, ...], outputs: tuple[RegisterView, ...]) -> None: ...
    def run(self, inputs: list[NDArray], arguments: list[int], context: Context) -> list[NDArray]: ...

def kernel_named(name: str, context: Context) -> Kernel: ...
def literal(data: bytes, dtype: DType, context: Context) -> NDArray: ...
def signature(arrays: list[NDArray], context: Context) -> tuple[Any, ...] | None: ...
def without_shapes(signature: tuple[Any, ...]) -> tuple[Any, ...]: ...
