"""Copy propagation. Eager code makes a transpose, a broadcast or a slice contiguous, which few kernels need."""

import math
from typing import NamedTuple

from ndgrad._base.types import Shape
from ndgrad._compiler import strides
from ndgrad._compiler.ir import Graph, Launch, Rewriter, Values, View
from ndgrad._primitives.attention import MOST_RANK, attention, attention_grad
from ndgrad._primitives.layout import cast
from ndgrad._primitives.matmul import matmul

LEAST_ROW = 16  # shorter rows would leave the vectors empty
LEAST_NARROWED = 1 << 12  # elements; a smaller result is computed as quickly as it is copied

Sources = dict[int, View]  # what each copy was made from, by its value


def propagate_copies(graph: Graph) -> Graph:
    """Launches read through copies where they can, and those that change nothing are dropped."""
    rewriter, sources = Rewriter(graph), Sources()
    for launch in rewriter:
        if _reads_a_copy(launch, sources):
            launch = _reading_sources(launch, sources, graph.values)
        if (
            launch.elementwise
            and launch.outs[0].size >= LEAST_NARROWED
            and (narrowed := _narrowed(launch, graph.values))
        ):
            rewriter.keep(narrowed[0])
            launch = narrowed[1]
        if operand := _unchanged_operand(launch, graph.values):
            rewriter.replace(launch, [operand])
            continue
        if is_copy(launch):
            sources[launch.outs[0].value] = launch.args[0]
        rewriter.keep(launch)
    return rewriter.finished()


def is_copy(launch: Launch) -> bool:
    return launch.primitive is cast and launch.args[0].dtype is launch.outs[0].dtype


def _reads_a_copy(launch: Launch, sources: Sources) -> bool:
    return not sources.keys().isdisjoint([view.value for view in launch.reads])


def _reading_sources(launch: Launch, sources: Sources, values: Values) -> Launch:
    if launch.elementwise:
        return _elementwise_on_sources(launch, sources)
    if launch.primitive is matmul:
        return _product_on_sources(launch, sources)
    if launch.primitive in (attention, attention_grad):
        return _attention_on_sources(launch, sources)
    return _update_of_scalar(launch, sources, values)


def _unchanged_operand(launch: Launch, values: Values) -> View | None:
    """The operand that is also the result: of a plain copy, or of a product with one."""
    identity = launch.primitive.identity
    if identity is not None:
        operands = [view for view in launch.reads if values.numbers.get(view.value) != identity]
    elif launch.primitive is cast:
        operands = launch.reads
    else:
        return None
    if len(operands) == 1 and operands[0].strides is None and operands[0].dtype is launch.outs[0].dtype:
        return operands[0]
    return None


def _update_of_scalar(launch: Launch, sources: Sources, values: Values) -> Launch:
    """An update of an array that was filled with one number does the filling itself."""
    base = launch.base
    source = base and sources.get(base.value)
    if base and source and source.strides == (0,) and values.is_whole(base):
        return launch.with_operands(launch.args, strides.laid_on(source, base.shape))
    return launch


# Elementwise launches.


def _elementwise_on_sources(launch: Launch, sources: Sources) -> Launch:
    args = tuple([_operand_on_source(launch, view, sources) for view in launch.args])
    if args == launch.args or strides.common_shape(args) is None:
        return launch
    return launch.with_operands(args)


def _operand_on_source(launch: Launch, view: View, sources: Sources) -> View:
    source = sources.get(view.value)
    found = source and strides.composed(view, source)
    if not (source and found):
        return view
    direct = strides.along(source, found.walk, found.offset)
    has_long_rows = strides.is_in_rows(direct) and direct.shape[-1] >= min(LEAST_ROW, view.shape[-1])
    gathers_anyway = launch.primitive is cast and view.strides is not None
    return direct if has_long_rows or gathers_anyway else view


def _narrowed(launch: Launch, values: Values) -> tuple[Launch, Launch] | None:
    """If all its operands repeat along some axes: the launch without those, and a copy that repeats its result."""
    if is_copy(launch) or not all(view.strides and 0 in view.strides for view in launch.args):
        return None
    shape = strides.common_shape(launch.args)
    assert shape
    steps = [strides.split(strides.walk_of(view), shape) for view in launch.args]
    small = tuple([length if any(along) else 1 for length, *along in zip(shape, *steps, strict=True)])
    if small == shape:
        return None
    args = [view._replace(shape=small, strides=each) for view, each in zip(launch.args, steps, strict=True)]
    result = values.new(launch.outs[0].dtype, (math.prod(small),))
    narrow = Launch(
        launch.primitive, (result,), tuple([strides.merged(x, small) for x in args]), None, launch.in_backward
    )
    return narrow, Launch(
        cast, launch.outs, (strides.merged(result._replace(shape=small), shape),), None, launch.in_backward
    )


# Matrix products.


class _Matrices(NamedTuple):
    """An operand of a product. Its walk goes along a row, down a column, and then over the batch."""

    view: View
    walk: strides.Walk
    offset: int

    @property
    def batch_shape(self) -> Shape:
        return tuple([length for length, _ in reversed(self.walk[2:])])

    def in_batch(self, batch: Shape) -> View:
        (columns, across), (rows, down), *outer = self.walk
        steps = (*strides.split(outer, batch), down, across)
        return View(self.view.value, self.view.dtype, (*batch, rows, columns), steps, self.offset)


def _product_on_sources(launch: Launch, sources: Sources) -> Launch:
    """A product reads a transposed operand where it lies. That may split its batch axes."""
    a, b, *transposes = launch.args
    left, right = _matrices(a, sources), _matrices(b, sources)
    if (left.view is a and right.view is b) or not (a.size and b.size):
        return launch
    batch = strides.refined(strides.cuts_of([left.batch_shape, right.batch_shape]) - {1})
    if batch is None:
        return launch
    [out] = launch.outs
    args = (left.in_batch(batch), right.in_batch(batch), *transposes)
    return Launch(matmul, (View(out.value, out.dtype, batch + out.shape[-2:]),), args, None, launch.in_backward)


def _matrices(view: View, sources: Sources) -> _Matrices:
    source = sources.get(view.value)
    found = source and strides.composed(view, source)
    if source and found and _suits_gemm(*found.walks[:2]):
        return _Matrices(source, found.walk, found.offset)
    return _Matrices(view, strides.walk_of(view), view.offset)


def _suits_gemm(row: strides.Walk, column: strides.Walk) -> bool:
    """Whether each axis of a matrix has one stride, which does not run backward, and one of them is contiguous."""
    steps = [stride for _, stride in row + column]
    return len(steps) == 2 and 1 in steps and min(steps) >= 0


def _attention_on_sources(launch: Launch, sources: Sources) -> Launch:
    def on_source(view: View) -> View:
        source = sources.get(view.value)
        return (source and matrices_on(view, source)) or view

    return launch.with_each_read(on_source)


def matrices_on(view: View, source: View) -> View | None:
    """`view`, over a copy of `source`, as attention takes it: with any strides, and with batch axes of its own."""
    found = strides.composed(view, source)
    if not found or len(found.walks[0]) > 1 or len(found.walks[1]) > 1 or len(found.walk) > MOST_RANK:
        return None
    shape, steps = zip(*found.walk[::-1], strict=True)
    return View(source.value, source.dtype, shape, steps, found.offset)
