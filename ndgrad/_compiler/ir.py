"""What the compiler works on: launches of kernels, which read views of numbered values. A value never changes."""

import math
from typing import Any, NamedTuple

from ndgrad._base.types import DType, Shape
from ndgrad._core.dispatch import PRIMITIVES

PRODUCTS = "matmul", "conv", "conv_input_grad"  # on the CPU, these can run a chain on their results


class View(NamedTuple):
    value: int
    dtype: DType
    shape: Shape
    strides: Shape | None = None  # None if it is contiguous
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Op:
    """An updating kernel starts from the elements of `base`. Each operand of an elementwise one has the result's size,
    and as few axes as its strides allow."""

    __slots__ = ("args", "base", "elementwise", "name", "number", "outs", "reads", "recipe", "several")

    def __init__(
        self, name: str, outs: tuple[View, ...], args: tuple[Any, ...], base: View | None = None, several: bool = False
    ) -> None:
        self.name, self.outs, self.args, self.base, self.several = name, outs, args, base, several
        self.reads: list[View] = [each for each in (*args, base) if type(each) is View]
        self.elementwise, self.number = is_elementwise(name), 0
        self.recipe: Any = None


def is_elementwise(name: str) -> bool:
    return name == "cast" or (name in PRIMITIVES and PRIMITIVES[name].broadcasts)
