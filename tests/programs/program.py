"""A program, as plain data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy


class Step(NamedTuple):
    """The same statements for each way to run them. Only the eager ones share memory or write in place."""

    label: str
    eager: str
    graph: str
    numpy: str
    torch: str


class Pass(NamedTuple):
    """A backward pass. Unless it is `fresh`, it goes through the retained graph of the one before."""

    fresh: bool
    heads: dict[int, numpy.ndarray | None]  # by the output's position; None is the default of ones


@dataclass
class Program:
    seed: int
    interface: str  # "nd" or "np"
    inputs: dict[str, numpy.ndarray]
    requests: dict[str, str]  # the grad_req of the inputs that have one
    steps: list[Step]
    outputs: list[str]
    passes: list[Pass]
    coarse: set[str]  # the inputs whose gradients pass through float16
    overwrites: bool = False  # inputs and outputs change between forward and backward
    carries: bool = False  # a recording reads the outputs of the one before, whose graph was freed
    directions: dict[str, numpy.ndarray] | None = None  # for second order: the head gradients of the first gradients

    @property
    def variables(self):
        return [name for name, request in self.requests.items() if request != "null"]

    def function(self, dialect):
        """The source of `forward`."""
        lines = [line for step in self.steps for line in getattr(step, dialect).splitlines()]
        lines.append(f"return [{', '.join(self.outputs)}]")
        return "\n    ".join([f"def forward({', '.join(self.inputs)}):", *lines])
