"""Keeps the channels last from one layer to the next.

`layers` leaves each result as a transposed copy of a value whose channels are last: its *source*. Here a launch that
reads such a copy runs on the source instead, if it can, and its own result becomes such a copy. Those that nothing
reads in the end are dead code.
"""

import math

from ndgrad._base.types import Shape
from ndgrad._compiler import strides
from ndgrad._compiler.copies import is_copy
from ndgrad._compiler.ir import Graph, Launch, Rewriter, Values, View
from ndgrad._primitives import reduce
from ndgrad._primitives.int8 import int8_layer, int8_max_pool, quantize
from ndgrad._primitives.layout import cast, concat
from ndgrad._primitives.nhwc import conv_nhwc, pool_nhwc
from ndgrad._primitives.pool import Axis, max_pool, sum_pool

_LAYERS = conv_nhwc, int8_layer, int8_max_pool, quantize
_REDUCTIONS = reduce.sum, reduce.max, reduce.min


def as_image(view: View) -> View:
    """A contiguous (batch, channels, width) has one row."""
    return view if len(view.shape) == 4 else view._replace(shape=(*view.shape[:2], 1, view.shape[2]))


def permuted(view: View, order: Shape) -> View:
    steps = view.strides or strides.dense(view.shape)
    return view._replace(shape=tuple([view.shape[at] for at in order]), strides=tuple([steps[at] for at in order]))


def last_view(view: View) -> View:
    """With axis 1 moved to the end."""
    return permuted(view, (0, *range(2, len(view.shape)), 1))


def copy_of(source: View, value: int) -> Launch:
    return Launch(cast, (View(value, source.dtype, (source.size,)),), (strides.merged(source, source.shape),))


def copied_to_last(view: View, values: Values) -> Launch:
    return copy_of(last_view(view), values.new(view.dtype, (view.size,)).value)


def copied_to_first(source: View, value: int, axis: int = 1) -> Launch:
    """Makes `value` of a contiguous source, whose last axis moves to `axis`."""
    last = len(source.shape) - 1
    return copy_of(permuted(source, (*range(axis), last, *range(axis, last))), value)


def keep_channels_last(graph: Graph) -> Graph:
    return _Sinking(graph).finished()


class _Sinking:
    def __init__(self, graph: Graph) -> None:
        self._values, self._rewriter = graph.values, Rewriter(graph)
        self._sources: dict[int, View] = {}  # by the value of each transposed copy
        self._are_last = {launch.outs[0].value for launch in graph.launches if launch.primitive in _LAYERS}

    def finished(self) -> Graph:
        for launch in self._rewriter:
            if is_copy(launch) and launch.args[0].value in self._are_last:
                self._are_last.remove(launch.args[0].value)
                self._keep_copy(launch)
            elif not (any(view.value in self._sources for view in launch.reads) and self._moved(launch)):
                self._rewriter.keep(launch)
        return self._rewriter.finished()

    def _keep_copy(self, launch: Launch) -> None:
        [source] = launch.args
        if source.strides is None:  # as with one channel, or one pixel
            self._rewriter.replace(launch, [source])
        else:
            self._sources[launch.outs[0].value] = source
            self._rewriter.keep(launch)

    def _on_source(self, view: View) -> View | None:
        """The same elements in the same order, with the fewest axes."""
        source = self._sources.get(view.value)
        found = source and strides.composed(view, source)
        return strides.along(source, found.walk, found.offset) if source and found else None

    def _moved(self, launch: Launch) -> bool:
        """Whether it could be replaced by launches on the sources."""
        if launch.elementwise:
            return self._moved_elementwise(launch)
        if launch.primitive is concat:
            return self._moved_concat(launch)
        if launch.primitive in (max_pool, sum_pool):
            return self._moved_pool(launch)
        return launch.primitive in _REDUCTIONS and self._moved_reduction(launch)

    def _new(self, launch: Launch, shape: Shape) -> View:
        return self._values.new(launch.outs[0].dtype, shape)

    def _in_rows(self, view: View) -> View:
        """An elementwise launch's operand, as the vector loops can read it."""
        view = strides.merged(view, view.shape)
        return view if strides.is_in_rows(view) else self._copied(view)

    def _copied(self, view: View) -> View:
        copy = self._values.new(view.dtype, (view.size,))
        self._rewriter.keep(copy_of(view, copy.value))
        return copy

    def _moved_elementwise(self, launch: Launch) -> bool:
        on_sources = list(map(self._on_source, launch.args))
        args = [source or view for source, view in zip(on_sources, launch.args, strict=True)]
        leader, shape = next(filter(None, on_sources), None), strides.common_shape(args)
        if leader is None or shape is None:
            return False
        if launch.primitive is cast and leader.strides is None and leader.dtype is launch.outs[0].dtype:
            self._rewriter.replace(launch, [leader])
            return True
        # The axis along which the leader's source is dense goes last.
        laid = [
            view._replace(shape=shape, strides=strides.split(strides.walk_of(view), shape)) for view in (leader, *args)
        ]
        steps = laid[0].strides or ()
        if 1 not in steps:
            return False
        axis = steps.index(1)
        order = (*range(axis), *range(axis + 1, len(shape)), axis)
        operands = [permuted(view, order) for view in laid[1:]]
        out = self._new(launch, (launch.outs[0].size,))
        self._rewriter.keep(Launch(launch.primitive, (out,), tuple(map(self._in_rows, operands))))
        self._keep_copy(copied_to_first(out._replace(shape=operands[0].shape), launch.outs[0].value, axis))
        return True

    def _source_of(self, view: View) -> View | None:
        """Its elements with axis 1 last, if they lie so."""
        turned = last_view(view)
        found = self._on_source(turned)
        return found._replace(shape=turned.shape) if found and found.strides is None else None

    def _moved_concat(self, launch: Launch) -> bool:
        *parts, axis = launch.args
        [out] = launch.outs
        if axis != 1 or len(out.shape) < 3 or not all(part.size for part in parts):
            return False
        sources = list(map(self._source_of, parts))
        if not any(sources):
            return False
        for at, turned in enumerate(map(last_view, parts)):
            sources[at] = sources[at] or self._copied(turned)._replace(shape=turned.shape)
        joined = self._new(launch, last_view(out).shape)
        self._rewriter.keep(Launch(concat, (joined,), (*sources, len(out.shape) - 1)))
        self._keep_copy(copied_to_first(joined, out.value))
        return True

    def _moved_pool(self, launch: Launch) -> bool:
        x, axes, *average = launch.args
        source = self._source_of(as_image(x)) if len(x.shape) == len(axes) + 2 <= 4 else None
        if source is None or source.dtype.__name__ != "float32":
            return False
        kind = "max" if launch.primitive is max_pool else "mean" if average[0] else "sum"
        out = self._new(launch, last_view(as_image(launch.outs[0])).shape)
        axes = (Axis(1, 1, 1, 1, 0, 0), *axes)[-2:]
        self._rewriter.keep(Launch(pool_nhwc, (out,), (source, axes, kind)))
        self._keep_copy(copied_to_first(out, launch.outs[0].value))
        return True

    def _moved_reduction(self, launch: Launch) -> bool:
        """Over the whole of each plane, so that the result has one order either way."""
        x, axes = launch.args
        if len(x.shape) < 3 or sorted(axes) != list(range(2, len(x.shape))):
            return False
        source = self._source_of(x._replace(shape=(*x.shape[:2], math.prod(x.shape[2:]))))
        if source:
            out = launch.outs[0]._replace(shape=(x.shape[0], 1, x.shape[1]))
            self._rewriter.keep(Launch(launch.primitive, (out,), (source, (1,))))
        return bool(source)
