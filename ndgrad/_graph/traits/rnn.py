"""The traits of the fused recurrent operator."""

from typing import Any

from ndgrad._graph.traits import Partial, describe
from ndgrad._ops.nn.rnn import parameter_count, state_shapes


def _input_shapes(p: Any, data: Partial) -> dict[str, Partial]:
    batch: Any = data[1]
    sizes, directions = (p.state_size, p.projection_size), 1 + p.bidirectional
    states = state_shapes(p.mode, p.num_layers * directions, batch, *sizes)
    count = data[2] and parameter_count(p.mode, data[2], *sizes, p.num_layers, directions)
    return dict(parameters=(count,), state=states[0], state_cell=states[-1], sequence_length=(batch,))


def _outputs(p: Any) -> list[str]:
    return ["output", "state_output", "statecell_output"][: 1 + p.state_outputs * (1 + (p.mode == "lstm"))]


describe(
    "RNN",
    required=("state_size", "num_layers", "mode"),
    uses=dict(state_cell=lambda p: p.mode == "lstm", sequence_length=lambda p: p.use_sequence_length),
    outputs=_outputs,
    input_shapes=_input_shapes,
    apart=("sequence_length",),
    input_dtypes=lambda p, data: dict(sequence_length=data),
)
describe("_rnn_param_concat", joins_along=lambda p: p.dim)
