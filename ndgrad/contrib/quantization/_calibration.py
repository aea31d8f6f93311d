"""What the values of a graph are like on real data, and the int8 form that suits each."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.host import host_view
from ndgrad._graph.interpret import Interpreter
from ndgrad._graph.ir import Entry, Graph, Node
from ndgrad.context import Context

Array = numpy.ndarray
Place = tuple[Entry, int]  # a value, and the axis of its channels
_MOST_SAMPLED = 1 << 19  # elements of each value, for its histogram
_LEVELS, _BINS_PER_LEVEL = 255, 8
_LEAST_KEPT = 0.9995  # of the values that are not 0, since the divergence alone may cut far into a spiky histogram


class Form(NamedTuple):
    """An int8 `q` stands for `scale * (q - zero)`, with a scale for each channel."""

    scale: Array
    zero: int


class Statistics:
    """For each channel. With `samples`, it also keeps some of the pixels, each as likely as any other."""

    def __init__(self, name: str, samples: bool) -> None:
        self.name, self._samples, self._random = name, samples, numpy.random.default_rng(0)
        self.low: Any = 0.0
        self.high: Any = 0.0
        self._total: Any = 0.0
        self._count = 0
        self._kept: Any = None
        self._lots = numpy.empty(0)

    @property
    def mean(self) -> Array:
        return self._total / self._count

    def add(self, values: Array, axis: int) -> None:
        if not values.size:
            return
        others = tuple([each for each in range(values.ndim) if each != axis])
        self.low, self.high = numpy.minimum(self.low, values.min(others)), numpy.maximum(self.high, values.max(others))
        if not (numpy.isfinite(self.low).all() and numpy.isfinite(self.high).all()):
            raise InvalidValue(f"with the calibration data, {self.name!r} holds NaN or infinity")
        self._total = self._total + values.sum(others, numpy.float64)
        self._count += values.size // values.shape[axis]
        if self._samples:
            self._sample(numpy.moveaxis(values, axis, -1))

    def _sample(self, values: Array) -> None:
        """Each pixel draws a lot, and those with the least stay."""
        room, lots = max(_MOST_SAMPLED // values.shape[-1], 16), self._random.random(math.prod(values.shape[:-1]))
        chosen = numpy.argsort(lots)[:room]
        pixels = values[numpy.unravel_index(chosen, values.shape[:-1])] if values.ndim > 1 else values[None]
        pixels = pixels if self._kept is None else numpy.concatenate([self._kept, pixels])
        lots = numpy.concatenate([self._lots, lots[chosen]])
        least = numpy.argsort(lots)[:room]
        self._kept, self._lots = pixels[least], lots[least]

    def form(self, ceiling: float = math.inf) -> Form:
        """No int8 stands for more than `ceiling`.

        A small channel gets a finer scale, by the square root of its size. The next layer's weights take on the
        difference, so they and the data share the error; and new data finds room in a channel that was quiet.
        """
        if not self._count:
            raise InvalidValue(f"the calibration data leaves {self.name!r} empty")
        sizes = numpy.maximum(-self.low, self.high).astype(numpy.float64)
        if not sizes.any():
            return Form(numpy.full(len(sizes), min(ceiling, 1) / _LEVELS), -128)
        relative = numpy.sqrt(numpy.maximum(sizes, numpy.median(sizes[sizes > 0]) / 4) / sizes.max())
        low, high = (self.low / relative).min(), (self.high / relative).max()
        if self._samples:
            limit = _least_divergent(abs(self._kept / relative), max(-low, high), _LEVELS // (2 if low < 0 else 1))
            low, high = max(low, -limit), min(high, limit)
        step = (high - low) / _LEVELS
        return Form(numpy.minimum(relative * step, ceiling / _LEVELS), -128 - round(low / step))


def _least_divergent(sizes: Array, most: float, levels: int) -> float:
    """The limit at which clipping and rounding change the histogram least, by Kullback and Leibler's divergence."""
    sizes = numpy.sort(sizes[sizes > 0], axis=None)  # 0 itself is exact
    if len(sizes) < 4 * levels:
        return most

    def divergence(limit: float) -> float:
        edges = numpy.linspace(0, limit, levels * _BINS_PER_LEVEL + 1)
        counts = numpy.diff(numpy.searchsorted(sizes, edges, "right")).astype(numpy.float64)
        # Rounding spreads a level's count evenly over its bins, and clipping adds the rest to the last.
        rounded = numpy.repeat(counts.reshape(levels, -1).mean(1), _BINS_PER_LEVEL)
        counts[-1] += len(sizes) - counts.sum()
        p, q = counts / len(sizes), numpy.maximum(rounded, 1e-4) / len(sizes)
        return float((p[p > 0] * numpy.log(p[p > 0] / q[p > 0])).sum())

    return float(min(numpy.geomspace(most, sizes[int(_LEAST_KEPT * len(sizes))], 48), key=divergence))


def arrays_for(graph: Graph, *named: Mapping[str, NDArray]) -> list[NDArray]:
    merged = {name: array for each in named for name, array in each.items()}
    return [merged[node.name] for node in graph.variables]


def collect(
    graph: Graph, params: Mapping[str, NDArray], batches: Iterable[Mapping[str, NDArray]], places: Iterable[Place],
    samples: bool, context: Context,
) -> dict[Place, Statistics]:  # fmt: skip
    found = {place: Statistics(place[0][0].output_name(place[0][1]), samples) for place in places}
    by_entry: dict[Entry, list[Place]] = {}
    for place in found:
        by_entry.setdefault(place[0], []).append(place)

    def watch(node: Node, inputs: list[NDArray], outputs: list[NDArray]) -> None:
        for entry, array in zip(node.outputs(), outputs, strict=True):
            for place in by_entry.get(entry, ()):
                found[place].add(host_view(array), place[1])

    interpreter = Interpreter(graph)
    for batch in batches:
        arrays = arrays_for(graph, params, batch)
        for node, array in zip(graph.variables, arrays, strict=True):
            watch(node, [], [array])
        interpreter.run(arrays, context, watch=watch)
    return found
