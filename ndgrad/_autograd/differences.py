"""Finds an element whose gradient finite differences do not bear out.

Whole ranges of an input move at once, along a random direction, and only a range that disagrees is split. So a
function that is right costs a few dozen runs for each input, whatever its size.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

Vector = numpy.ndarray
_FIRST_RANGES = 16
_ROUNDING = 4 * numpy.finfo(numpy.float64).eps


class Tolerance(NamedTuple):
    eps: float
    rtol: float
    atol: float


class Fault(NamedTuple):
    """`output` is None if only a weighted sum of the outputs shows it."""

    element: int
    output: int | None
    by_backward: float
    by_differences: float


def random_weights(count: int, seed: int | Sequence[int]) -> Vector:
    """None is near zero, which would hide its element."""
    numbers = numpy.random.default_rng(seed)
    return numbers.uniform(0.5, 1.5, count) * numbers.choice([-1.0, 1.0], count)


class FaultSearch:
    """For one flat input `x`: `forward(x)` gives all outputs, `y` here, and `backward(head)` the gradient of `x`."""

    def __init__(
        self, forward: Callable[[Vector], Vector], backward: Callable[[Vector], Vector], x: Vector, y: Vector,
        tolerance: Tolerance,
    ) -> None:  # fmt: skip
        self.forward, self.backward, self.x, self.y, self.tolerance = forward, backward, x, y, tolerance
        self.met_kink = False  # where no slope can be called wrong

    def fault(self, head: Vector, gradient: Vector) -> Fault | None:
        """The first one. `gradient` is `backward(head)`."""
        directions = random_weights(self.x.size, 1) * numpy.maximum(1, abs(self.x))
        movable = numpy.flatnonzero(numpy.isfinite(self.x))
        pending = numpy.array_split(movable, _FIRST_RANGES)[::-1]
        while pending:
            part = pending.pop()
            if part.size == 1:
                if found := self._at_element(int(part[0]), head, gradient[part[0]]):
                    return found
            elif part.size:
                terms = gradient[part] * directions[part]
                below, above, noise = self._slopes(part, directions[part], self.tolerance.eps)
                slope = head @ (below + above) / 2
                if not self._close(terms.sum(), slope, abs(head) @ noise, float(numpy.linalg.norm(terms))):
                    pending += numpy.array_split(part, 2)[::-1]
        return None

    def _slopes(self, part: Any, direction: Any, step: float) -> tuple[Vector, Vector, Vector]:
        """Of each output: from below, from above, and how much of that may be rounding."""
        slopes = []
        for signed in -step, step:
            moved = self.x.copy()
            moved[part] += signed * direction
            y = self.forward(moved)
            slopes.append(numpy.where(y == self.y, 0, y - self.y) / signed)  # an infinity may stay as it is
        changed = (slopes[0] != 0) | (slopes[1] != 0)
        return slopes[0], slopes[1], numpy.where(changed, _ROUNDING * abs(self.y) / step, 0)

    def _close(self, a: float, b: float, noise: float, scale: float = 0) -> bool:
        limit = self.tolerance.atol + self.tolerance.rtol * max(abs(b), scale) + noise
        return bool(numpy.isfinite([a, b]).all() and abs(a - b) <= limit)

    def _at_element(self, at: int, head: Vector, claimed: float) -> Fault | None:
        size, eps = abs(self.x[at]), self.tolerance.eps
        step = eps * max(1, size)
        below, above, noise = self._slopes(at, 1, step)
        sides = numpy.array([head @ below, head @ above])
        if numpy.isnan(sides).all() or any(
            self._close(claimed, side, abs(head) @ noise) for side in (*sides, sides.mean())
        ):
            return None  # it cannot move, as a label cannot; or it is the slope of one side
        for other in step * 100, eps * size or step, step / 100:  # for rounding, for a pole at zero, and for a bend
            low, high, noise = self._slopes(at, 1, other)
            if self._close(claimed, head @ (low + high) / 2, abs(head) @ noise):
                return None
        # Where the function is smooth, the gap between the sides shrinks with the step.
        gap = abs(head @ (high - low))
        is_smooth = gap <= abs(sides[1] - sides[0]) / 2 + 10 * (abs(head) @ noise) or self._close(sides[0], sides[1], 0)
        if numpy.isfinite(claimed) and not is_smooth:
            self.met_kink = True
            return None
        slopes = numpy.where(numpy.isfinite(below + above), (below + above) / 2, numpy.fmax(below, above))
        output = self._worst_output(at, head, slopes)
        alone = self.backward(1.0 * (numpy.arange(head.size) == output))[at]
        if self._close(alone, slopes[output], 0):
            return Fault(at, None, claimed, head @ slopes)
        return Fault(at, output, alone, slopes[output])

    def _worst_output(self, at: int, head: Vector, slopes: Vector) -> int:
        def miss(part: Vector) -> tuple[float, float]:
            masked = numpy.zeros_like(head)
            masked[part] = head[part]
            error = abs(self.backward(masked)[at] - head[part] @ slopes[part])
            return numpy.nan_to_num(error, nan=numpy.inf), abs(slopes[part]).sum()

        part = numpy.arange(head.size)
        while part.size > 1:
            part = max(numpy.array_split(part, 2), key=miss)
        return int(part[0])
