"""How far quantizing moved a model's outputs, and which layers moved them most."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy

from ndgrad._base.errors import MXNetError
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.host import host_view
from ndgrad._graph.interpret import Interpreter, run_steps
from ndgrad._graph.ir import Entry, Graph, Node
from ndgrad.context import Context
from ndgrad.contrib.quantization._calibration import arrays_for
from ndgrad.contrib.quantization._layers import Layer, Model
from ndgrad.contrib.quantization._rewrite import Rewriter

Named = Mapping[str, NDArray]
_FEW_EXAMPLES = 4  # on which each layer is tried alone
_SHOWN = 5


class Report(NamedTuple):
    """A move is the norm of a change, over the norm of the float32 result."""

    examples: int
    outputs: dict[str, float]  # each one's move, on that many of the calibration examples
    layers: dict[str, float]  # the greatest move of an output when only that layer is quantized; the largest first

    def __str__(self) -> str:
        outputs = ", ".join(f"{name} by {move:.2%}" for name, move in self.outputs.items())
        lines = [f"On {self.examples} calibration examples, quantizing moved {outputs}."]
        lines.append("These layers moved the outputs most, each quantized alone; to keep one in float32, exclude it:")
        return "\n".join(lines + [f"  {move:8.2%}  {name}" for name, move in list(self.layers.items())[:_SHOWN]])


def _squares(before: NDArray, after: NDArray) -> numpy.ndarray:
    """Of the change, and of the result. An element that is not finite counts only if it has changed."""
    if before.shape != after.shape:
        return numpy.array([math.inf, 1])
    old, new = (host_view(each).astype(numpy.float64) for each in (before, after))
    counted = numpy.isfinite(old) | ((old != new) & ~(numpy.isnan(old) & numpy.isnan(new)))
    return numpy.nan_to_num([((new[counted] - old[counted]) ** 2).sum(), (old[counted] ** 2).sum()], nan=math.inf)


def _move(squares: numpy.ndarray) -> float:
    return math.sqrt(squares[0] / squares[1]) if squares[1] else math.inf if squares[0] else 0


def _on(context: Context, params: Named) -> Named:
    return {name: each.as_in_context(context) for name, each in params.items()}


def _all_values(interpreter: Interpreter, arrays: list[NDArray]) -> tuple[list[NDArray], Mapping]:
    values, completions = interpreter.start(arrays)
    run_steps([step._replace(last_used=()) for step in interpreter.steps], values, completions)
    return values, completions


def _effects(
    model: Model, layers: list[Layer], new_rewriter: Callable[[], Rewriter], batch: Named, context: Context
) -> dict[str, float]:
    graph, interpreter, params = model.graph, Interpreter(model.graph), _on(context, model.params)
    try:
        few = {name: each[:_FEW_EXAMPLES] for name, each in batch.items()}
        values, completions = _all_values(interpreter, arrays_for(graph, params, few))
    except MXNetError:  # its inputs have no common batch axis, or the graph has a batch size of its own
        values, completions = _all_values(interpreter, arrays_for(graph, params, batch))
    heads = [each for each in interpreter.heads if values[each]._type in FLOATS] or interpreter.heads
    effects: dict[str, float] = {}
    for layer in layers:
        given = [each for each in (layer.data, layer.residual) if each]
        stand_ins: dict[Entry, Entry] = {each: (Node(f" input {at}", {}), 0) for at, each in enumerate(given)}
        inputs = {stand_ins[each][0].name: values[graph.values([each])[0]] for each in given}
        rewriter = new_rewriter()
        alone = Graph((rewriter.layer(layer, stand_ins, {}),))
        changed, [result] = list(values), graph.values([layer.result])
        arrays = arrays_for(alone, _on(context, rewriter.builder.params), inputs)
        [changed[result]] = Interpreter(alone).run(arrays, context)
        moved, later = {result}, []
        for step in interpreter.steps:
            if not moved.isdisjoint(step.inputs):
                moved.update(step.outputs)
                later.append(step)
        run_steps(later, changed, completions)
        effect = max(_move(_squares(values[each], changed[each])) for each in heads)
        effects[layer.name] = max(effect, effects.get(layer.name, 0))
    return dict(sorted(effects.items(), key=lambda item: -item[1]))


def measured(
    model: Model, layers: list[Layer], new_rewriter: Callable[[], Rewriter], quantized: Graph, params: Named,
    batches: Sequence[Named], context: Context,
) -> Report:  # fmt: skip
    runs = [(Interpreter(model.graph), _on(context, model.params)), (Interpreter(quantized), _on(context, params))]
    totals = numpy.zeros((len(quantized.heads), 2))
    for batch in batches:
        before, after = (each.run(arrays_for(each.graph, held, batch), context) for each, held in runs)
        totals += list(map(_squares, before, after))
    outputs = {node.output_name(at): _move(total) for (node, at), total in zip(model.graph.heads, totals, strict=True)}
    with context:
        effects = _effects(model, layers, new_rewriter, batches[0], context)
    return Report(sum(len(next(iter(batch.values()))) for batch in batches), outputs, effects)
