"""The fused recurrent operator."""

import functools
import math
from typing import Any, Literal

from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.definition import Definition, Partial, Settings
from ndgrad._ops.drawing import RandomOperator, random_operator
from ndgrad._ops.nd.layout import concat
from ndgrad._ops.nn.dropout import dropout
from ndgrad._ops.nn.sequence import _lengths
from ndgrad._ops.registry import OPERATORS, operator
from ndgrad._ops.shared.checks import check_float
from ndgrad._primitives import elementwise, index, layout
from ndgrad._primitives.cells import CELLS, Arrays, Cell, lstm_step
from ndgrad._primitives.matmul import matmul
from ndgrad._primitives.rnn import sweep


def piece_shapes(mode: str, width: int, size: int, projection: int | None) -> dict[str, Shape]:
    """The parameters of one direction of a layer whose input has `width` features."""
    rows = CELLS[mode].gates * size
    shapes: dict[str, Shape] = dict(
        i2h_weight=(rows, width), h2h_weight=(rows, projection or size), i2h_bias=(rows,), h2h_bias=(rows,)
    )
    return shapes | dict(h2r_weight=(projection, size)) if projection else shapes


def flat_order(sweeps: int, projection: int | None) -> list[tuple[int, str]]:
    """The pieces of the flat vector. Sweeps count by layer, and then by direction."""
    weights = "i2h_weight", "h2h_weight", *["h2r_weight"] * bool(projection)
    return [(at, name) for names in (weights, ("i2h_bias", "h2h_bias")) for at in range(sweeps) for name in names]


def parameter_count(mode: str, width: int, size: int, projection: int | None, layers: int, directions: int) -> int:
    first, later = (
        sum(map(math.prod, piece_shapes(mode, each, size, projection).values()))
        for each in (width, directions * (projection or size))
    )
    return directions * (first + (layers - 1) * later)


def state_shapes(mode: str, sweeps: int, batch: int, size: int, projection: int | None) -> list[Shape]:
    return [(sweeps, batch, projection or size), *[(sweeps, batch, size)] * (mode == "lstm")]


def _unpack(flat: Any, shapes: list[dict[str, Shape]], projection: int | None) -> list[dict[str, NDArray]]:
    """In the dtype to compute in. `flat` may be a tuple of its pieces."""
    pieces: list[dict[str, NDArray]] = [{} for _ in shapes]
    start, whole = 0, None if isinstance(flat, tuple) else layout.widened(flat)
    for number, (at, name) in enumerate(flat_order(len(shapes), projection)):
        length = math.prod(shapes[at][name])
        piece = layout.widened(flat[number]) if whole is None else layout.narrow(whole, 0, start, length)
        pieces[at][name] = layout.reshape(piece, shapes[at][name])
        start += length
    return pieces


def _clipped(low: float, high: float, also_nan: bool, c: NDArray) -> NDArray:
    return elementwise.clip(elementwise.replace_nan(c, low) if also_nan else c, low, high)


def _cell(mode: str, projection: NDArray | None, clipping: tuple[float, float, bool] | None) -> Cell:
    if projection is None and clipping is None:
        return CELLS[mode]

    def step(i2h: NDArray, h2h: NDArray, states: Arrays) -> tuple[Arrays, None]:
        h, c = lstm_step(i2h, h2h, states, functools.partial(_clipped, *clipping) if clipping else None)[0]
        return (h if projection is None else matmul(h, projection, False, True), c), None

    return Cell(CELLS[mode].gates, step)


def _clipping(low: float | None, high: float | None, also_nan: bool) -> tuple[float, float, bool] | None:
    if low is None and high is None and not also_nan:
        return None
    if low is None or high is None or not low <= high:
        raise ValueError(f"clipping needs lstm_state_clip_min <= lstm_state_clip_max, got {low} and {high}")
    return low, high, also_nan


def _check_inputs(data: NDArray, given: dict[str, NDArray | None], shapes: list[Shape]) -> None:
    for (name, array), shape in zip(given.items(), shapes, strict=False):
        if array is None or array.shape != shape:
            found = "none" if array is None else array.shape
            raise ValueError(f"for data of shape {data.shape}, {name} must have shape {shape}, got {found}")
        if array.dtype is not data.dtype:
            raise TypeError(f"{name} is {array.dtype.__name__}, but data is {data.dtype.__name__}")


def _input_shapes(p: Any, data: Partial) -> dict[str, Partial]:
    batch: Any = data[1]
    sizes, directions = (p.state_size, p.projection_size), 1 + p.bidirectional
    states = state_shapes(p.mode, p.num_layers * directions, batch, *sizes)
    count = data[2] and parameter_count(p.mode, data[2], *sizes, p.num_layers, directions)
    return dict(parameters=(count,), state=states[0], state_cell=states[-1], sequence_length=(batch,))


def _outputs(p: Any) -> list[str]:
    states = ["state_output", "statecell_output"] if p.mode == "lstm" else ["state_output"]
    return ["output", *states] if p.state_outputs else ["output"]


def _in_mode(p: Any, training: bool) -> Settings | None:
    return {} if p.p == 0 or p.num_layers == 1 else None if training else dict(p=0.0)


@random_operator(
    "RNN",
    npx="rnn",
    precision="narrow",
    in_mode=_in_mode,
    required=("state_size", "num_layers", "mode"),
    optional=dict(state_cell=lambda p: p.mode == "lstm", sequence_length=lambda p: p.use_sequence_length),
    outputs=_outputs,
    input_shapes=_input_shapes,
    own_dtype=("sequence_length",),
    input_dtypes=lambda p, data: dict(sequence_length=data),
)
def rnn(
    data: NDArray,
    parameters: NDArray,
    state: NDArray,
    state_cell: NDArray | None = None,
    sequence_length: NDArray | None = None,
    state_size: int | None = None,
    num_layers: int | None = None,
    bidirectional: bool = False,
    mode: Literal["rnn_relu", "rnn_tanh", "lstm", "gru"] | None = None,
    p: float = 0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
) -> NDArray | list[NDArray]:
    """Run recurrent layers over `data`, which is (time, batch, features); with `state_outputs`, also give the states.

    `parameters` holds all weights and then all biases, each by layer and then by direction. `p` is the dropout between
    layers. Past its `sequence_length`, a sequence gives zeros and keeps its states.
    """
    if mode is None or state_size is None or num_layers is None:
        raise TypeError("needs the arguments mode, state_size and num_layers")
    for name, count in dict(state_size=state_size, num_layers=num_layers, projection_size=projection_size).items():
        if count is not None and count < 1:
            raise ValueError(f"{name} must be at least 1, got {count}")
    if not 0 <= p <= 1:
        raise ValueError(f"p must be from 0 to 1, got {p}")
    check_float(data)
    if data.ndim != 3 or not data.size:
        raise ValueError(f"data must be (time, batch, features) and not empty, got shape {data.shape}")
    if mode != "lstm" and use_sequence_length and sequence_length is None:  # it was given as the fourth input
        state_cell, sequence_length = None, state_cell
    clipping = _clipping(lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    if mode != "lstm" and (state_cell is not None or projection_size or clipping):
        raise ValueError(f"only mode 'lstm' takes state_cell, projection_size and clipping, not {mode!r}")
    (steps, batch, width), directions = data.shape, 1 + bidirectional
    sizes, sweeps = (state_size, projection_size), num_layers * directions
    if isinstance(parameters, NDArray):
        count = parameter_count(mode, width, *sizes, num_layers, directions)
        _check_inputs(data, dict(parameters=parameters), [(count,)])
    _check_inputs(data, dict(state=state, state_cell=state_cell), state_shapes(mode, sweeps, batch, *sizes))

    x, inside = layout.reshape(layout.widened(data), (steps * batch, width)), None
    if (lengths := _lengths(data, sequence_length, use_sequence_length, 0, steps)) is not None:
        inside = layout.astype(index.positions((steps, batch), 0, data) < lengths, x.dtype)
        inside = layout.reshape(inside, (steps * batch, 1))
        x = elementwise.where(inside, x, 0)  # padding may hold NaN
    out_width = directions * (projection_size or state_size)
    shapes = [piece_shapes(mode, width if at < directions else out_width, *sizes) for at in range(sweeps)]
    pieces = _unpack(parameters, shapes, projection_size)
    firsts = [layout.widened(each) for each in (state, state_cell) if each is not None]
    lasts = []
    for layer in range(num_layers):
        x, outputs = dropout(x, p) if layer else x, []
        for at in range(layer * directions, (layer + 1) * directions):
            own = pieces[at]
            # Only the GRU's reset gate comes between the two biases.
            bias, inner = (
                (own["i2h_bias"], own["h2h_bias"]) if mode == "gru" else (own["i2h_bias"] + own["h2h_bias"], None)
            )
            cell, i2h = _cell(mode, own.get("h2r_weight"), clipping), matmul(x, own["i2h_weight"], False, True) + bias
            states = [layout.reshape(layout.part(each, 0, at, 1), each.shape[1:]) for each in firsts]
            output, *last = sweep(cell, i2h, own["h2h_weight"], inner, states, inside, at % directions == 1)
            outputs.append(output)
            lasts.append(last)
        x = layout.concat(*outputs, 1) if bidirectional else outputs[0]
    x = x if inside is None else elementwise.where(inside, x, 0)
    result = layout.astype(layout.reshape(x, (steps, batch, out_width)), data.dtype)
    if not state_outputs:
        return result
    stacked = [
        layout.reshape(layout.concat(*last, 0), first.shape)
        for first, last in zip(firsts, zip(*lasts, strict=True), strict=True)
    ]
    return [result, *[layout.astype(each, data.dtype) for each in stacked]]


def _rnn_of_pieces(*arrays: NDArray, **settings: Any) -> Any:
    """`rnn`, with the pieces of its parameters after its other arrays."""
    count = len(flat_order(settings["num_layers"] * (1 + settings["bidirectional"]), settings["projection_size"]))
    pieces: Any = arrays[-count:]
    others: Any = arrays[1:-count]
    for each in pieces:
        _check_inputs(arrays[0], dict(parameters=each), [each.shape])
    return rnn(arrays[0], pieces, *others, **settings)


class _WithSettingsOfRnn(RandomOperator):
    def _describe(self) -> tuple[Any, Any, int, Any]:
        return *super()._describe()[:3], OPERATORS["RNN"]._describe()[3]


# For eager Gluon layers. Joining their parameters, and taking the gradient apart, would copy each of them four times.
rnn_of_pieces = _WithSettingsOfRnn(
    Definition(name="RNN", body=_rnn_of_pieces, own_dtype=("sequence_length",), precision="narrow")
)


@operator("_rnn_param_concat", joins_along=lambda p: p.dim)
def rnn_param_concat(*data: NDArray, dim: int = 1, num_args: int | None = None) -> NDArray:
    """`concat`, under the name by which a Gluon layer joins its parameters."""
    return concat(*data, dim=dim, num_args=num_args)
