"""A program in the making, with the values that its steps give so far.

Those values are shaken wherever a step rounds. So a tie that is left holds in any arithmetic, and one that rounding
could break shows as a near miss, whose step is drawn again.
"""

import math
import random
from dataclasses import dataclass

import numpy

from tests.programs.program import Step
from tests.programs.reference import MARGIN, Choices, Unfit

LARGEST, MOST_ELEMENTS, SHAKE = 60, 500, 1e-10
_GRID = numpy.array([-2, -1, -0.5, 0, 0, 0.5, 1, 1, 1.5, 2])
_LENGTHS = [1] * 5 + [2] * 10 + [3] * 9 + [4] * 4 + [5, 9, 18, 0]

# A step only picks values, is exact on short binary fractions, or rounds. A FLAT one has no slope.
PICKS, EXACT, ROUNDS, FLAT = range(4)


@dataclass(eq=False)
class Value:
    name: str
    live: bool  # a gradient passes through it
    places: numpy.ndarray  # of its elements in its memory
    memory: str  # views share it
    assigned: bool = False  # its history comes from a write

    def __post_init__(self):
        self.shape, self.ndim, self.size = self.places.shape, self.places.ndim, self.places.size

    def __format__(self, _):
        return self.name


class _Guard(Choices):
    def __init__(self, second_order):
        super().__init__()
        self.second_order = second_order

    def check(self, distance, margin=MARGIN, zero=True):
        """`zero` says whether the point itself has a stated second derivative."""
        near = abs(distance) < margin
        if (near if self.second_order and not zero else near & (distance != 0)).any():
            raise Unfit


def _is_short(array):
    scaled = array * 4096
    return (scaled == numpy.rint(scaled)).all()


class Draft:
    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), numpy.random.default_rng(seed)
        self.interface, self.second_order = self.rng.choice(["nd", "np"]), self.rng.random() < 0.15
        self.on_grid = self.rng.random() < 0.5
        self.inputs, self.requests, self.steps, self.values = {}, {}, [], []
        self.coarse, self.copied_slices, self.finished = set(), set(), []  # see halves.py and writes.py
        self.namespace, self._count = _Guard(self.second_order).namespace(), 0

    def name(self, letter):
        self._count += 1
        return f"{letter}{self._count}"

    def data(self, shape):
        """Many zeros and ties."""
        grid = _GRID[self.numbers.integers(len(_GRID), size=shape)]
        if self.on_grid:
            return numpy.asarray(grid)
        return numpy.where(self.numbers.random(shape) < 0.25, grid, self.numbers.normal(size=shape).round(2))

    def shape(self, rank=None):
        rank = self.rng.choice([self.interface == "nd", 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        shape = tuple(self.rng.choices(_LENGTHS, k=rank))
        return shape if math.prod(shape) <= 100 else self.shape(rank)

    def constant(self, array):
        """An input that no other step will use."""
        name = self.name("k")
        self.inputs[name] = self.namespace[name] = numpy.array(array, order="C")
        return name

    def new_input(self, shape, plain=False):
        name = self.name("x")
        self.inputs[name] = self.namespace[name] = self.data(shape)
        request = self.rng.choice(["write", "write", "add", "add", *["null", None] * bool(self.requests)])
        if request and not plain:
            self.requests[name] = request
        return self.note(name, self.requests.get(name, "null") != "null")

    def note(self, name, live):
        shape = self.namespace[name].shape
        self.values.append(Value(name, live, numpy.arange(math.prod(shape)).reshape(shape), name))
        return self.values[-1]

    def pick(self, fits=None, otherwise=None):
        """A value that `fits`, most often the newest. If there is none, an input of the shape `otherwise`."""
        found = [each for each in self.values if fits is None or fits(each)]
        if found:
            return found[-1] if self.rng.random() < 0.6 else self.rng.choice(found)
        if otherwise is None:
            raise Unfit
        return self.new_input(otherwise)

    def shaped(self, *shape):
        found = [each for each in self.values if each.shape == shape]
        return self.rng.choice(found) if found and self.rng.random() < 0.8 else self.new_input(shape)

    def thin(self, shape):
        """A value that broadcasts to `shape`."""
        if self.rng.random() < 0.4:
            return self.shaped(*shape)
        kept = shape[self.rng.randrange(len(shape) + (self.interface == "np")) :] if self.rng.random() < 0.4 else shape
        return self.shaped(*[self.rng.choice([1, length, length]) for length in kept])

    def evaluate(self, text, kind, operands=()):
        with numpy.errstate(all="ignore"):
            result = numpy.asarray(eval(text, self.namespace), float)
        if result.size > MOST_ELEMENTS or result.ndim > 5 or not (abs(result) <= LARGEST).all():
            raise Unfit
        exact = kind == EXACT and all(map(_is_short, [result, *[self.namespace[each.name] for each in operands]]))
        if kind in (PICKS, FLAT) or exact:
            return result
        return numpy.asarray(result + SHAKE * self.numbers.standard_normal(result.shape))

    def add(self, step, kind, operands):
        """Name the result of a step whose texts are expressions. A gradient can pass to the `operands`."""
        result = self.evaluate(step.numpy, kind, operands)
        if result.ndim == 0 and self.interface == "nd":
            result = result.reshape(1)
            step = step._replace(numpy=f"np.reshape({step.numpy}, 1)", torch=f"({step.torch}).reshape(1)")
        name = self.name("v")
        self.namespace[name] = result
        self.steps.append(Step(step.label, *[f"{name} = {text}" for text in step[1:]]))
        return self.note(name, kind != FLAT and any(each.live for each in operands))
