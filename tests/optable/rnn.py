import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal

GATES = dict(rnn_relu=1, rnn_tanh=1, gru=3, lstm=4)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(mode, fed, recurrent, h, c, bounds):
    if mode == "lstm":
        i, f, g, o = np.split(fed + recurrent, 4)
        c = np.clip(sigmoid(f) * c + sigmoid(i) * np.tanh(g), *bounds)
        return sigmoid(o) * np.tanh(c), c
    if mode == "gru":
        r, z, _ = np.split(sigmoid(fed + recurrent), 3)
        return (1 - z) * np.tanh(np.split(fed, 3)[2] + r * np.split(recurrent, 3)[2]) + z * h, c
    return np.tanh(fed + recurrent) if mode == "rnn_tanh" else np.maximum(fed + recurrent, 0), c


def reference(x, flat, h, *rest, mode, state_size, num_layers, bidirectional=False, state_outputs=False, **params):
    """One sequence and one step at a time."""
    h, c = h.copy(), (rest[0] if mode == "lstm" else h).copy()
    lengths = rest[-1].astype(int) if params.get("use_sequence_length") else [len(x)] * x.shape[1]
    bounds = params.get("lstm_state_clip_min", -np.inf), params.get("lstm_state_clip_max", np.inf)
    rows, width, sides, values = GATES[mode] * state_size, h.shape[2], 1 + bidirectional, iter(flat)
    biases = flat[-len(h) * 2 * rows :].reshape(len(h), 2, rows)

    def matrix(height, length):
        return np.fromiter(values, float, height * length).reshape(height, length)

    for layer in range(num_layers):
        out = np.zeros((*x.shape[:2], sides, width))
        for side in range(sides):
            at, wi, wh = layer * sides + side, matrix(rows, x.shape[2]), matrix(rows, width)
            projection = matrix(width, state_size) if params.get("projection_size") else np.eye(width)
            for n, length in enumerate(lengths):
                for t in range(length)[:: -1 if side else 1]:
                    terms = wi @ x[t, n] + biases[at, 0], wh @ h[at, n] + biases[at, 1]
                    new, c[at, n] = step(mode, *terms, h[at, n], c[at, n], bounds)
                    out[t, n, side] = h[at, n] = projection @ new
        x = out.reshape(*x.shape[:2], -1)
    return [x, h, c][: 2 + (mode == "lstm")] if state_outputs else x


def inputs(mode, steps=3, batch=2, width=3, size=2, layers=1, sides=1, projection=None):
    out, rows = projection or size, GATES[mode] * size
    count = rows * (width + (layers - 1) * sides * out) + layers * (rows * (out + 2) + (projection or 0) * size)
    states = [normal(layers * sides, batch, out), *[normal(layers * sides, batch, size, key=1)] * (mode == "lstm")]
    return [normal(steps, batch, width, key=2), normal(sides * count) * 0.7 / size**0.5, *states]


def case(mode, lengths=None, shape=(3, 2, 3), size=2, layers=1, sides=1, **params):
    given = inputs(mode, *shape, size, layers, sides, params.get("projection_size"))
    if lengths:
        given += [None] * (mode != "lstm") + [Fixed(lengths, "int32")]
        params |= dict(use_sequence_length=True, differs="ignores the lengths on a CPU")
    return Case(*given, mode=mode, state_size=size, num_layers=layers, bidirectional=sides == 2, **params)


def refused(text, *given, **params):
    return Raises(text, *given or inputs("gru"), **dict(mode="gru", state_size=2, num_layers=1) | params)


X, FLAT, H = inputs("gru")
CLIPPED = dict(lstm_state_clip_min=-0.3, lstm_state_clip_max=0.4, differs="does not clip on a CPU")

ROWS = [
    Op(
        "RNN",
        reference,
        [
            *[case(mode, state_outputs=True) for mode in GATES],
            *[case(mode, layers=2, sides=2, state_outputs=mode != "gru") for mode in GATES],
            *[case(mode, [2, 0, 5], (5, 3, 2), sides=2, state_outputs=True) for mode in ("rnn_tanh", "gru", "lstm")],
            case("lstm", shape=(1, 1, 1), layers=2, p=0.5),
            case("lstm", shape=(6, 5, 9), size=19, smooth=False),
            case("lstm", size=3, projection_size=2, state_outputs=True),
            case("lstm", [3, 1], size=3, layers=2, sides=2, projection_size=1, state_outputs=True),
            case("lstm", state_outputs=True, **CLIPPED),
        ],
        [
            refused("parameters must have shape (42,)", X, FLAT[1:], H),
            refused("state must have shape (1, 2, 2)", X, FLAT, H[:, :1]),
            refused("state is float64", X, FLAT, Fixed(H, "float64")),
            refused("state_cell must have shape", *inputs("lstm")[:3], mode="lstm"),
            refused("(time, batch, features)", X[0], FLAT, H),
            refused("not empty", X[:0], FLAT, H),
            refused("only mode 'lstm'", projection_size=1),
            refused("clipping needs", *inputs("lstm"), mode="lstm", lstm_state_clip_min=1),
            refused("from 0 to 3", X, FLAT, H, Fixed([1, 4]), use_sequence_length=True),
            refused("together", use_sequence_length=True),
            refused("num_layers must be at least 1", num_layers=0),
            refused("p must be", p=2),
            refused("mode", mode="elman"),
        ],
        slack=4,
    ),
    Op(
        "_internal._rnn_param_concat",
        lambda *pieces, dim: np.concatenate(pieces, dim),
        [Case(normal(6), normal(4), normal(2), dim=0)],
    ),
]
