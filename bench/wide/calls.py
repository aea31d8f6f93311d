"""What is timed. A call is source text, which each library's process compiles, so no wrapper is timed with it.

This module also runs in MXNet's environment, so it imports NumPy alone.
"""

import random
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

SIZES = "small", "medium", "large"
ELEMENTS = dict(small=40, medium=50_000, large=1_500_000)  # of a call's largest array, roughly
NAMES = "abcdefghij"  # of the inputs

# The range of each length, by size: a matrix, one for cubic work, a batch of images, and steps of a sequence.
_RANGES = dict(
    m=((3, 9), (150, 300), (900, 1500)),
    n=((3, 9), (150, 300), (900, 1500)),
    k=((3, 9), (60, 120), (400, 600)),
    B=((1, 3), (4, 8), (12, 16)),
    C=((3, 5), (16, 24), (32, 48)),
    H=((6, 10), (20, 30), (44, 56)),
    W=((6, 10), (20, 30), (44, 56)),
    T=((6, 10), (30, 50), (150, 200)),
)


def lengths_for(name: str, size: str, seed: int) -> dict[str, int]:
    draw = random.Random(f"{seed} {name} {size}")
    return {letter: draw.randint(*ranges[SIZES.index(size)]) for letter, ranges in _RANGES.items()}


@dataclass
class Call:
    """`inputs` is a tuple's source, in the methods of Inputs. `forms` has an expression of a, b, ... for each library
    that can make the call, the best rival first. Before "=>" it may have one for `net`, which is evaluated once."""

    group: str
    name: str
    size: str
    inputs: str
    forms: dict[str, str]
    lengths: dict[str, int] = field(default_factory=dict)
    comparable: bool = True  # whether the libraries should give the same values
    in_numpy: bool = False


class Input(NamedTuple):
    values: np.ndarray
    has_gradient: bool = False


class Inputs:
    """Makes the same arrays in every process."""

    def __init__(self, dtype: str) -> None:
        self._random, self._dtype = np.random.default_rng(0), dtype

    def uniform(self, low: float, high: float, *shape: int) -> Input:
        unit = self._random.random(shape, "float32").astype(self._dtype)
        return Input(np.asarray(unit * (high - low) + low, self._dtype), True)

    def real(self, *shape: int) -> Input:
        return self.uniform(-2, 2, *shape)

    def unit(self, *shape: int) -> Input:
        return self.uniform(0.05, 0.95, *shape)

    def index(self, length: int, *shape: int, dtype: str = "int64") -> Input:
        return Input(self._random.integers(length, size=shape).astype(dtype))

    def among(self, values: list[Any], dtype: str, *shape: int) -> Input:
        return Input(np.asarray(self._random.choice(np.array(values, dtype or self._dtype), shape)))

    def fixed(self, given: Input, dtype: str = "") -> Input:
        return Input(given.values.astype(dtype or self._dtype))

    def ordered(self, length: int) -> Input:
        return Input(np.sort(self.real(length).values))

    def definite(self, *shape: int) -> Input:
        """Symmetric matrices with eigenvalues near 1, so that a determinant is finite. The last length counts twice."""
        noise = self.real(*shape, shape[-1]).values * (0.1 / shape[-1] ** 0.5)
        return Input(noise + noise.swapaxes(-1, -2) + np.eye(shape[-1], dtype=self._dtype), True)

    def lower(self, length: int) -> Input:
        return Input(np.tril(self.definite(length).values), True)

    def regions(self, count: int, batch: int, height: int, width: int) -> Input:
        corners = self._random.random((count, 2)) * (width / 2, height / 2)
        sides = (0.2 + 0.25 * self._random.random((count, 2))) * (width, height)
        images = self._random.integers(batch, size=(count, 1))
        return Input(np.hstack([images, corners, corners + sides]).astype(self._dtype))

    def made(self, source: str, lengths: dict[str, int]) -> list[Input]:
        names = {name: getattr(self, name) for name in dir(self) if name[0] != "_"}
        return list(eval(f"[{source}]", names | lengths))
