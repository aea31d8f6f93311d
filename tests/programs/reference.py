"""Programs in NumPy, and their derivatives by finite differences.

The first run notes each choice: the side of a kink, the winners of a tie, an index. Later runs repeat those choices, so
they evaluate a smooth function, whose derivative is the one that docs/autograd.md states.
"""

import math

import numpy
from numpy.lib.stride_tricks import sliding_window_view

MARGIN = 1e-5
STEP = 2.0**-13, 2.0**-10  # for first and for second derivatives


class Unfit(Exception):
    """The generator must draw another step."""


class Choices:
    """The functions through which the NumPy form of a step makes its choices."""

    def __init__(self):
        self.made, self.repeated = [], None

    def namespace(self):
        own = "held", "side", "floor", "index", "order", "extreme", "root", "first_largest"
        erf, lgamma = (numpy.vectorize(each, otypes=[float]) for each in (math.erf, math.lgamma))
        plain = dict(np=numpy, erf=erf, lgamma=lgamma, windows=windows, standard=standard, softmax=softmax, put=put)
        return plain | {name: getattr(self, name) for name in own}

    def check(self, distance, margin=MARGIN, zero=True):
        """A hook for the generator."""

    def held(self, value):
        if self.repeated is not None:
            return next(self.repeated)
        self.made.append(value)
        return value

    def side(self, distance):
        self.check(distance)
        return self.held(numpy.sign(distance))

    def floor(self, x):
        self.check(x - numpy.rint(x))
        return self.held(numpy.floor(x))

    def index(self, x):
        self.check(x - numpy.rint(x))
        return self.held(numpy.asarray(x).astype(int))

    def order(self, x, axis):
        self.check(numpy.diff(numpy.sort(x, axis), axis=axis))
        return self.held(numpy.argsort(x, axis, kind="stable"))

    def extreme(self, x, axis, keepdims):
        """The maximum, which ties share equally."""
        winners = self.side(x - x.max(axis, keepdims=True)) == 0
        change = ((x - self.held(x)) * winners).sum(axis, keepdims=keepdims) / winners.sum(axis, keepdims=keepdims)
        return self.held(x.max(axis, keepdims=keepdims)) + change

    def first_largest(self, x):
        return numpy.take_along_axis(x, self.order(-x, -1)[..., :1], -1)[..., 0]

    def root(self, square, extent):
        """A norm, with slope 0 where the `extent` of its elements is 0."""
        self.check(extent, 0.2, zero=False)
        away = self.held(extent > 0)
        return numpy.sqrt(numpy.where(away, square, 0))


def windows(x, size, stride, pad=0):
    """Over the last two axes, as two more axes."""
    padded = numpy.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)]) if pad else x
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def standard(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / numpy.sqrt(x.var(axis, keepdims=True) + eps)


def softmax(x, axis):
    return numpy.exp(x) / numpy.exp(x).sum(axis, keepdims=True)


def put(base, index, rows):
    result = base.copy()
    result[index] = rows
    return result


def _slope(function, step):
    """At 0, to fourth order; and how far that is from the second-order figure."""
    near, far = ((function(h) - function(-h)) / (2 * h) for h in (step, 2 * step))
    return near + (near - far) / 3, abs(near - far)


class Reference:
    def __init__(self, program):
        self.program, self._choices = program, Choices()
        namespace = self._choices.namespace()
        exec(program.function("numpy"), namespace)
        self._forward = namespace["forward"]
        self.outputs = [numpy.asarray(each) for each in self._forward(**program.inputs)]

    def _losses(self, inputs):
        """For each pass, the sum of the outputs times their head gradients."""
        self._choices.repeated = iter(self._choices.made)
        outputs = self._forward(**inputs)
        return numpy.array(
            [
                sum((outputs[at] if head is None else outputs[at] * head).sum() for at, head in each.heads.items())
                for each in self.program.passes
            ],
            float,
        )

    def slopes(self, name, direction, shrink=1):
        """For each pass, the gradient of one variable times `direction`, and a measure of that figure's doubt."""
        inputs, directions = self.program.inputs, self.program.directions

        def moved(by):
            return inputs | {name: inputs[name] + by * direction}

        def first(start):
            def losses(by):
                return self._losses(start | {key: start[key] + by * each for key, each in directions.items()})

            return numpy.stack(_slope(losses, STEP[1] / shrink))

        if directions is None:
            return _slope(lambda by: self._losses(moved(by)), STEP[0] / shrink)
        (slopes, inner), (outer, _) = _slope(lambda by: first(moved(by)), STEP[1] / shrink)
        return slopes, outer + abs(inner)
