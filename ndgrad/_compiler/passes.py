"""The pipeline from a trace to programs. A pass is a function from one graph to another, with the same results."""

from collections.abc import Callable, Iterable, Sequence

from ndgrad._compiler.channels_last import keep_channels_last
from ndgrad._compiler.copies import propagate_copies
from ndgrad._compiler.epilogues import defer_biases, fuse_products
from ndgrad._compiler.fuse import fuse_chains
from ndgrad._compiler.gradients import defer_accumulations
from ndgrad._compiler.ir import Graph
from ndgrad._compiler.joins import join_depthwise, read_parts
from ndgrad._compiler.layers import fuse_layers, unfold_transposed
from ndgrad._compiler.lower import Trace, expand
from ndgrad._compiler.pieces import forward_pieces, join_narrow_pieces
from ndgrad._compiler.placing import place_attention
from ndgrad._compiler.simplify import drop_dead_code, fold_constants, merge_common_subexpressions
from ndgrad._compiler.split import backward_part, choose_saved, forward_part
from ndgrad._compiler.widening import widen_layers
from ndgrad._core.device import device_of

Pass = Callable[[Graph], Graph]

# These see forward and backward together.
BEFORE_SPLITTING: tuple[Pass, ...] = (
    propagate_copies,
    forward_pieces,
    join_narrow_pieces,
    propagate_copies,  # a piece may be a copy
    drop_dead_code,
    merge_common_subexpressions,
    fold_constants,  # last, since a folded copy could not be read through
)
# These follow in inference on the CPU, where there is no backward.
FOR_INFERENCE: tuple[Pass, ...] = (
    widen_layers,
    unfold_transposed,
    fuse_layers,
    expand,
    keep_channels_last,
    read_parts,
    propagate_copies,
    drop_dead_code,
    join_depthwise,
)
# These follow on a GPU.
FOR_GPU: tuple[Pass, ...] = (
    place_attention,
    propagate_copies,
    drop_dead_code,
    defer_biases,
    fuse_products,  # last, since other passes take a launch of `matmul` for a plain product
)
# These see each by itself. Then `plan_memory` makes a program of it.
AFTER_SPLITTING: tuple[Pass, ...] = (fuse_chains,)


def _after(passes: Iterable[Pass], graph: Graph) -> Graph:
    for each in passes:
        graph = each(graph)
    return graph


def for_replay(graph: Graph, folds: bool) -> Graph:
    """Only the passes that change no bit. A product may sum in another order once it reads through a copy."""
    if any(launch.primitive.epilogue_row for launch in graph.launches):
        return drop_dead_code(graph)
    return _after([each for each in BEFORE_SPLITTING + AFTER_SPLITTING if folds or each is not fold_constants], graph)


class Optimized:
    """A trace after the passes. Forward gives the `saved` values after its outputs, and backward takes them last.

    For a further backward pass of a forward program that exists, give what that one saves.
    """

    def __init__(self, trace: Trace, saved: Sequence[int] | None = None) -> None:
        self._input_count = trace.input_count
        on_gpu = device_of(trace.graph.values.context) is not None
        graph = _after(BEFORE_SPLITTING + FOR_INFERENCE * trace.is_inference + FOR_GPU * on_gpu, trace.graph)
        self._graph, self.gradient_forms = defer_accumulations(graph, trace.has_gradient)
        if saved is None:
            self.saved = choose_saved(self._graph)
        else:  # a value that a pass made may have another number this time, so its register gets one that none reads
            self.saved = [value if value < trace.forward_value_count else -value for value in saved]

    def forward(self) -> Graph:
        return _after(AFTER_SPLITTING, forward_part(self._graph, self._input_count, self.saved))

    def backward(self) -> Graph:
        return _after(AFTER_SPLITTING, backward_part(self._graph, self.saved))
