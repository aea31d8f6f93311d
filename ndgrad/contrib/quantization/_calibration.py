"""What the values of a graph are like on real data, and the int8 form that suits each."""

import collections
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense
from ndgrad._core.host import host_view
from ndgrad._graph.interpret import Interpreter
from ndgrad._graph.ir import Entry, Graph, Node
from ndgrad._ops.nn.conv import geometry_of
from ndgrad.context import Context, cpu
from ndgrad.contrib.quantization._layers import Layer

Array = numpy.ndarray
Place = tuple[Entry, int]  # a value, and the axis of its channels
_MOST_SAMPLED = 1 << 19  # elements of each value, for its histogram
_MOST_CORRELATED = 1152  # weights of a filter that make up for each other's rounding
_WINDOWS_PER_EXAMPLE, _MOST_WINDOWS = 256, 1 << 14
_DOUBT = 0.25
_WELL_SEEN = 56 * 56  # pixels of an example, from which on a few examples show the range of a channel
_LEVELS, _BINS_PER_LEVEL = 255, 8
_LEAST_KEPT = 0.9995  # of the values that are not 0, since the divergence alone may cut far into a spiky histogram


class Form(NamedTuple):
    """An int8 `q` stands for `scale * (q - zero)`, with a scale for each channel."""

    scale: Array
    zero: int


def _typical(sizes: Array) -> float:
    return float(numpy.median(sizes[sizes > 0])) if sizes.any() else 1


def column_units(sizes: Array, weight: Array) -> Array:
    """For a dense layer whose data's channels have these `sizes`: what to divide each column of the data by, and to
    multiply that of the weight by, so that the two share the burden of a large channel."""
    sizes = numpy.maximum(sizes, _typical(sizes) / 2)  # a channel that was quiet may not stay so
    columns = numpy.maximum(weight.max(0), -weight.min(0))
    columns = numpy.maximum(columns, 1e-6 * columns.max() or 1)
    return numpy.sqrt(numpy.repeat(sizes, len(columns) // len(sizes)) / columns)


class Statistics:
    """For each channel. With `samples`, it also keeps some of the pixels, each as likely as any other."""

    def __init__(self, place: Place, samples: bool) -> None:
        (node, at), self._axis = place
        self.name, self._samples, self._random = node.output_name(at), samples, numpy.random.default_rng(0)
        self.low: Any = 0.0
        self.high: Any = 0.0
        self._total: Any = 0.0
        self._count = self._examples = 0
        self._kept: Any = None
        self._lots = numpy.empty(0)

    @property
    def mean(self) -> Array:
        return self._total / self._count

    def add(self, values: Array) -> None:
        axis = self._axis
        if not values.size:
            return
        others = tuple([each for each in range(values.ndim) if each != axis])
        self.low, self.high = numpy.minimum(self.low, values.min(others)), numpy.maximum(self.high, values.max(others))
        if not (numpy.isfinite(self.low).all() and numpy.isfinite(self.high).all()):
            raise InvalidValue(f"with the calibration data, {self.name!r} holds NaN or infinity")
        self._total = self._total + values.sum(others, numpy.float64)
        self._count += values.size // values.shape[axis]
        self._examples += len(values) if axis else 1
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

    def _sizes(self) -> Array:
        """Of each channel."""
        if not self._count:
            raise InvalidValue(f"the calibration data leaves {self.name!r} empty")
        return numpy.maximum(-self.low, self.high).astype(numpy.float64)

    def form(self, ceiling: float = math.inf) -> Form:
        """No int8 stands for more than `ceiling`.

        A small channel gets a finer scale, which the next layer's weights take on. But clipping costs far more than
        rounding, and a channel of a small image answers to rare things. So the fewer its pixels, the more room it has.
        """
        sizes, area = self._sizes(), self._count / self._examples
        if not sizes.any():
            return Form(numpy.full(len(sizes), min(ceiling, 1) / _LEVELS), -128)
        room = max(_WELL_SEEN / area, 1) ** 0.35
        relative = numpy.minimum(room * numpy.maximum(sizes, _typical(sizes) * min(room, 2) / 2) / sizes.max(), 1)
        low, high = (self.low / relative).min(), (self.high / relative).max()
        if self._samples:
            limit = _least_divergent(abs(self._kept / relative), max(-low, high), _LEVELS // (2 if low < 0 else 1))
            low, high = max(low, -limit), min(high, limit)
        step = (high - low) / _LEVELS
        return Form(numpy.minimum(relative * step, ceiling / _LEVELS), -128 - round(low / step))

    def units(self, weight: Array) -> Array:
        return column_units(self._sizes(), weight)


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


class Moments:
    """The mean of x x', for some of the inputs x that a layer's filters see. Only blocks on its diagonal are kept."""

    def __init__(self, layer: Layer) -> None:
        self._layer, self._random, self._count = layer, numpy.random.default_rng(0), 0
        width, taps = layer.weight[0].size, layer.weight[0, 0].size
        step = max(_MOST_CORRELATED // (2 * taps), 1) * 2 * taps  # whole kernels, of whole pairs of channels
        self._spans = [slice(start, start + step) for start in range(0, width, step)]
        self._totals: list[Any] = [0] * len(self._spans)

    def _windows(self, x: Array) -> Array:
        """With a window's place along the first axes, and then its channels and taps."""
        if not self._layer.is_conv:
            return x.reshape(-1, self._layer.weight.shape[1])
        p = self._layer.settings
        stride, pad, dilate, _ = geometry_of(p.kernel, p.stride, p.dilate, p.pad)
        padded = numpy.pad(x, [(0, 0), (0, 0), *[(each, each) for each in pad]])
        reach = [(taps - 1) * gap + 1 for taps, gap in zip(p.kernel, dilate, strict=True)]
        windows: Any = sliding_window_view(padded, reach, tuple(range(2, x.ndim)))
        windows = windows[(..., *[slice(None, None, step) for step in (*stride, *dilate)])]
        return numpy.moveaxis(windows, 1, x.ndim - 1)

    def add(self, x: Array) -> None:
        if self._count >= _MOST_WINDOWS or not x.size:
            return
        windows = self._windows(x)
        places = windows.shape[: windows.ndim - self._layer.weight.ndim + 1]
        count = min(math.prod(places), _WINDOWS_PER_EXAMPLE * len(x), _MOST_WINDOWS)
        chosen = numpy.unravel_index(self._random.choice(math.prod(places), count, replace=False), places)
        rows = windows[chosen].reshape(count, -1)
        for at, span in enumerate(self._spans):
            some = nd.array(rows[:, span], cpu())
            self._totals[at] += nd.dot(some, some, transpose_a=True)  # NumPy's threads would fight with ours
        self._count += count

    def blocks(self, units: Array) -> list[Array] | None:
        """Of the inputs over their `units`. The fewer were seen, the less their correlations count."""
        found = []
        for total, span in zip(self._totals, self._spans, strict=True) if self._count else ():
            block = total.asnumpy() / (self._count * numpy.outer(units[span], units[span]))
            if not numpy.isfinite(block).all():
                return None
            found.append(block + numpy.diag(block.diagonal() * _DOUBT * len(block) / self._count))
        return found or None


def arrays_for(graph: Graph, *named: Mapping[str, NDArray]) -> list[NDArray]:
    merged = {name: array for each in named for name, array in each.items()}
    return [merged[node.name] for node in graph.variables]


def collect(
    graph: Graph, params: Mapping[str, NDArray], batches: Iterable[Mapping[str, NDArray]],
    takers: Iterable[tuple[Entry, Callable[[Array], None]]], context: Context,
) -> None:  # fmt: skip
    """Run the graph on each batch, and give each taker the values of its entry."""
    by_entry = collections.defaultdict(list)
    for entry, take in takers:
        by_entry[entry].append(take)

    def watch(node: Node, inputs: list[NDArray], outputs: list[NDArray]) -> None:
        for entry, array in zip(node.outputs(), outputs, strict=True):
            for take in by_entry.get(entry, ()):
                take(host_view(as_dense(array)))

    interpreter = Interpreter(graph)
    for batch in batches:
        arrays = arrays_for(graph, params, batch)
        for node, array in zip(graph.variables, arrays, strict=True):
            watch(node, [], [array])
        interpreter.run(arrays, context, watch=watch)
