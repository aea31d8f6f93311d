import copy
import pickle
import runpy
import sys

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._primitives import rnn as sweeps
from ndgrad.gluon import rnn
from tests.core.support import ROOT, variable
from tests.optable.rnn import GATES, inputs, reference
from tests.optable.spec import normal

FILES = ROOT.parent / "shared/mxnet-files"
KINDS = dict(rnn_relu=(rnn.RNN, lambda n: rnn.RNNCell(n, "relu")), lstm=(rnn.LSTM, rnn.LSTMCell))
KINDS["gru"] = rnn.GRU, rnn.GRUCell
LENGTHS = [2, 4, 1]
each_kind = pytest.mark.parametrize("kind", KINDS)
eager_and_hybrid = pytest.mark.parametrize("hybrid", [False, True])


def close(got, want, tolerance=2e-5):
    got, want = (each.asnumpy() if isinstance(each, nd.NDArray) else each for each in (got, want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, tolerance, tolerance, equal_nan=False)


def ready(block, hybrid=False):
    block.initialize()
    for name, each in block.collect_params().items():
        each.initialize(mx.init.Normal(0.5), force_reinit=True) if name.endswith(("bias", "weight")) else None
    block.hybridize(hybrid)
    return block


def with_gradients(block, function, values):
    x = nd.array(values)
    x.attach_grad()
    with autograd.record():
        results = function(x)
    autograd.backward(results, [nd.array(normal(each.size, key=3).reshape(each.shape)) for each in results])
    named = block._collect_params_with_prefix()
    return [*results, x.grad, *[named[key].grad() for key in sorted(named)]]


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell, length=4, **options):
        super().__init__()
        self.cell, self.length, self.options = cell, length, options

    def hybrid_forward(self, F, x, lengths=None):
        return self.cell.unroll(self.length, x, valid_length=lengths, **self.options)


def stack(*cells, kind=rnn.HybridSequentialRNNCell):
    made = kind()
    for cell in cells:
        made.add(cell)
    return made


@each_kind
@eager_and_hybrid
def test_a_stacked_layer_has_the_right_values_and_gradients(kind, hybrid):
    layer = ready(KINDS[kind][0](2, num_layers=2), hybrid)
    values, head = normal(4, 2, 3), normal(16, key=3).reshape(4, 2, 2)
    out, gradient = with_gradients(layer, lambda x: [layer(x)], values)[:2]
    parameters = sorted(layer.collect_params().values(), key=lambda each: each.name.endswith("bias"))
    flat = np.concatenate([each.data().asnumpy().ravel() for each in parameters]).astype(float)
    slopes = np.concatenate([each.grad().asnumpy().ravel() for each in parameters])

    def right(x, flat):
        return reference(x, flat, *np.zeros((2, 2, 2, 2)), mode=kind, state_size=2, num_layers=2)

    def slope(dx, dflat):
        return ((right(values + dx, flat + dflat) - right(values - dx, flat - dflat)) * head).sum() / 2e-6

    close(out, right(values, flat))
    close(slopes, np.array([slope(0, each) for each in np.eye(flat.size) * 1e-6]), 1e-4)
    close(gradient.reshape(-1), np.array([slope(each.reshape(4, 2, 3), 0) for each in np.eye(24) * 1e-6]), 1e-4)


@each_kind
@eager_and_hybrid
@pytest.mark.parametrize("layout", ["TNC", "NTC"])
def test_a_layer_equals_the_cells_that_load_its_file(kind, hybrid, layout, tmp_path):
    make_layer, make_cell = KINDS[kind]
    layer = ready(make_layer(2, 2, layout=layout, bidirectional=True, use_sequence_length=True), hybrid)
    values, lengths = normal(*(4, 3, 5) if layout == "TNC" else (3, 4, 5)), nd.array(LENGTHS)

    def fused(x):
        out, states = layer(x, layer.begin_state(3), lengths)
        return [out, *[each[at] for at in range(4) for each in states]]

    want = with_gradients(layer, fused, values)
    layer.save_parameters(tmp_path / "file")
    cells = stack(*[rnn.BidirectionalCell(make_cell(2), make_cell(2)) for _ in range(2)])
    holder, net = gluon.Block(), Unrolled(cells, layout=layout, merge_outputs=True)
    holder._unfused = cells
    holder.load_parameters(tmp_path / "file", mx.current_context())
    net.hybridize(hybrid)

    def stepped(x):
        out, states = net(x, lengths)
        return [out, *states]

    for pair in zip(with_gradients(holder, stepped, values), want, strict=True):
        close(*pair, 1e-4)


@eager_and_hybrid
def test_a_bidirectional_cell_ignores_padding(hybrid):
    pair = rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.LSTMCell(2))
    x = nd.array(normal(4, 3, 3))
    out, states = ready(Unrolled(pair, layout="TNC"), hybrid)(x, nd.array(LENGTHS))
    for at, length in enumerate(LENGTHS):
        alone, lasts = pair.unroll(length, x[:length, at : at + 1], layout="TNC", merge_outputs=True)
        close(out[:length, at : at + 1], alone)
        assert not out.asnumpy()[length:, at].any()
        for state, last in zip(states, lasts, strict=True):
            close(state[at : at + 1], last)


@each_kind
def test_padding_may_hold_nan(kind):
    layer = ready(KINDS[kind][0](2, bidirectional=True, use_sequence_length=True))
    values = normal(4, 3, 2)
    spoiled = np.where(np.arange(4)[:, None, None] < np.array(LENGTHS)[:, None], values, np.nan)
    got, want = (
        [each.copy() for each in with_gradients(layer, lambda x: [layer(x, None, nd.array(LENGTHS))], given)]
        for given in (spoiled, values)
    )
    for pair in zip(got, want, strict=True):
        close(*pair)


@eager_and_hybrid
@pytest.mark.parametrize("merge", [None, False, True])
@pytest.mark.parametrize("length", [1, 3])
def test_unrolling_equals_stepping(hybrid, merge, length):
    cells = [rnn.LSTMCell(3), rnn.DropoutCell(0.5), rnn.ResidualCell(rnn.GRUCell(3))]
    cell = stack(*cells, rnn.ZoneoutCell(rnn.RNNCell(2), 0.5, 0.5))
    x = nd.array(normal(2, length, 4))
    outputs, lasts = ready(Unrolled(cell, length, merge_outputs=merge), hybrid)(x)
    assert isinstance(outputs, nd.NDArray if merge else list)
    cell.reset()
    states = cell.begin_state(2)
    for at in range(length):
        output, states = cell(x[:, at], states)
        close(outputs[:, at] if merge else outputs[at], output)
    for pair in zip(lasts, states, strict=True):
        close(*pair)
    close(cell.unroll(length, [x[:, at] for at in range(length)])[0][-1], output)


def test_a_plain_stack_of_cells():
    first, second = rnn.GRUCell(3), rnn.LSTMCell(2)
    cell, x = ready(stack(first, second, kind=rnn.SequentialRNNCell)), nd.array(normal(2, 4))
    assert (len(cell), cell[0], cell[-1]) == (2, first, second)
    states = cell.begin_state(2)
    close(cell(x, states)[0], second(first(x, states[:1])[0], states[1:])[0])


@eager_and_hybrid
def test_zoneout_keeps_old_values_in_training(hybrid):
    base = rnn.RNNCell(200)
    cell = ready(stack(rnn.ZoneoutCell(base, 0.5, 1)), hybrid)
    x, states = nd.array(normal(2, 3)), [nd.zeros((2, 200))]
    with autograd.train_mode():
        first, kept = cell(x, states)
        second = cell(-x, states)[0].asnumpy()
    close(kept[0], states[0])
    held = second == first.asnumpy()
    assert 0.3 < held.mean() < 0.7 and second[held].any()
    close(second[~held], base(-x, states)[0].asnumpy()[~held])


@eager_and_hybrid
def test_dropout_acts_between_layers_in_training(hybrid):
    x = nd.array(normal(3, 2, 4))
    single, double = (ready(rnn.GRU(8, count, dropout=0.5), hybrid) for count in (1, 2))
    with autograd.train_mode():
        trained = single(x), double(x)
    close(trained[0], single(x))
    assert trained[1].asnumpy().all() and not np.allclose(trained[1].asnumpy(), double(x).asnumpy())


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-12), ("float32", 2e-5), ("float16", 2e-2)])
@pytest.mark.parametrize("batch, size", [(1, 3), (5, 16), (19, 37), (3, 130)])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("mode", GATES)
def test_the_kernel_of_a_long_sweep_agrees_with_its_steps(mode, masked, batch, size, dtype, tolerance, monkeypatch):
    results = []
    for few in 0, 99:
        monkeypatch.setattr(sweeps, "FEW_STEPS", few)
        given = [variable(each, dtype=dtype) for each in inputs(mode, 7, batch, 4, size, sides=2)]
        options = dict(mode=mode, state_size=size, num_layers=1, bidirectional=True, state_outputs=True)
        if masked:
            options |= dict(use_sequence_length=True, sequence_length=nd.array((np.arange(batch) * 3 + 4) % 8))
        with autograd.record():
            outputs = nd.RNN(*given, **options)
        autograd.backward(outputs, [nd.array(normal(*each.shape), dtype=dtype) for each in outputs])
        results.append([*nd.RNN(*given, **options), *outputs, *[each.grad for each in given]])
    for got, want in zip(*results, strict=True):
        np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), atol=tolerance * np.abs(want.asnumpy()).max())


def test_clipping_can_replace_nan():
    layer = ready(rnn.LSTM(2, state_clip_min=-0.5, state_clip_max=0.5, state_clip_nan=True))
    memory = layer(nd.ones((1, 1, 2)), [nd.zeros((1, 1, 2)), nd.array([[[np.nan, np.inf]]])])[1][1]
    close(memory, np.array([[[-0.5, 0.5]]]))


def test_backward_sees_what_forward_saw():
    layer, gradients = ready(rnn.LSTM(2, input_size=2)), []
    for change in False, True:
        states = layer.begin_state(1, nd.ones)
        with autograd.record():
            out, lasts = layer(nd.ones((3, 1, 2)), states)
        for each in [*states, *lasts, layer.l0_h2h_weight.data()] * change:
            each[:] = 9
        out.backward()
        gradients.append(layer.l0_h2h_weight.grad().copy())
    close(*gradients)


def test_second_derivatives_when_only_the_input_is_a_variable():
    layer = ready(rnn.LSTM(2, input_size=1, dtype="float64"))
    layer.collect_params().setattr("grad_req", "null")

    def derivatives(value):
        x = nd.full((1, 1, 1), value, dtype="float64")
        x.attach_grad()
        with autograd.record():
            [first] = autograd.grad(layer(nd.tile(x, (3, 1, 1))), [x], create_graph=True)
        first.backward()
        return first, x.grad

    close(derivatives(0.3)[1], (derivatives(0.3 + 1e-5)[0] - derivatives(0.3 - 1e-5)[0]) / 2e-5, 1e-7)


@eager_and_hybrid
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_dtypes_and_contexts(hybrid, dtype):
    x = nd.array(normal(4, 4, 3))
    for net in rnn.LSTM(2), Unrolled(rnn.GRUCell(2), merge_outputs=True):
        want = ready(net, hybrid)(x)[0]
        net.cast(dtype)
        net.collect_params().reset_ctx(mx.cpu(1))
        got = net(x.astype(dtype).as_in_context(mx.cpu(1)))[0]
        assert (got.dtype, got.context) == (np.dtype(dtype), mx.cpu(1))
        close(got, want, 1e-2)


@pytest.mark.parametrize("options", [{}, dict(bidirectional=True, layout="NTC", projection_size=2)])
def test_a_graph_infers_a_deferred_input_size(options, tmp_path):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(6, flatten=False), rnn.LSTM(3, 2, **options), gluon.nn.Dense(2, flatten=False))
    x = nd.array(normal(4, 5, 7))
    want = ready(net, True)(x)
    assert net[1].l0_i2h_weight.shape == (12, 6)
    net.export(tmp_path / "net")
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    for twin in (
        gluon.SymbolBlock.imports(*files, mx.current_context()),
        copy.deepcopy(net),
        pickle.loads(pickle.dumps(net)),
    ):
        close(twin(x), want)
    shorter = net(x[:2, :3])
    net.hybridize(False)
    close(shorter, net(x[:2, :3]))


def test_the_operator_infers_its_inputs():
    node = sym.RNN(mode="lstm", state_size=4, num_layers=2, projection_size=2, use_sequence_length=True, name="r")
    assert node.infer_shape(r_data=(5, 3, 7))[:2] == ([(5, 3, 7), (288,), (2, 3, 2), (2, 3, 4), (3,)], [(5, 3, 2)])


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("layout", lambda: rnn.GRU(2, layout="CNT")),
        ("hidden_size", lambda: rnn.LSTMCell(0)),
        ("activation", lambda: rnn.RNN(2, activation="sigmoid")),
        ("C = 3", lambda: ready(rnn.GRU(2, input_size=3))(nd.ones((2, 2, 4)))),
        ("2 states", lambda: ready(rnn.LSTM(2))(nd.ones((2, 2, 4)), nd.ones((1, 2, 2)))),
        ("state must have shape", lambda: ready(rnn.GRU(2))(nd.ones((2, 2, 4)), nd.ones((1, 3, 2)))),
        ("use_sequence_length", lambda: ready(rnn.GRU(2))(nd.ones((2, 2, 4)), None, nd.ones(2))),
        ("have 2 steps", lambda: ready(rnn.GRUCell(2)).unroll(3, nd.ones((3, 2, 4)))),
        ("list of 1 states", lambda: ready(rnn.GRUCell(2))(nd.ones((1, 4)), nd.ones((1, 2)))),
    ],
)
def test_errors_name_their_cause(text, call):
    with pytest.raises(mx.MXNetError, match=text):
        call()


@pytest.mark.skipif(not FILES.exists(), reason="the sample files are absent")
def test_files_that_mxnet_wrote():
    recorded, context = np.load(FILES / "lstm.npz"), mx.current_context()
    net = gluon.nn.HybridSequential()
    net.add(rnn.LSTM(8, num_layers=2), gluon.nn.Dense(3, flatten=False))
    net.load_parameters(FILES / "lstm.params", context)
    for each in net, gluon.SymbolBlock.imports(FILES / "lstm-symbol.json", "data", FILES / "lstm-0000.params", context):
        close(each(nd.array(recorded["input"])), recorded["output"])


EXAMPLE = ROOT / "examples/char_lstm.py"
TEXT = "a café by the quay\n" * 4


def run_example(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(each) for each in (EXAMPLE, *arguments)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")


def test_the_example_learns(tmp_path, monkeypatch, capsys):
    (tmp_path / "text").write_text(TEXT, "utf-8")
    on_gpu = mx.current_context().device_type == "gpu"
    options = ["--gpu", "--updates=2", "--hidden=4"] if on_gpu else ["--updates=150", "--hidden=48"]
    run_example(monkeypatch, tmp_path / "text", "--sample=60", *options)
    progress, sample = capsys.readouterr().out.split("Sample:\n")
    assert "bits per character" in progress and len(sample) == 35 + 60 + 1
    assert on_gpu or "café by the quay" in sample[35:]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_the_example_reads_any_usual_file(encoding, ending, tmp_path):
    (tmp_path / "text").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert runpy.run_path(str(EXAMPLE))["read_text"](tmp_path / "text") == TEXT


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("empty", b""),
        ("too short", b"hello"),
        ("binary", bytes(range(256)) * 4),
        ("binary", np.random.default_rng(0).bytes(5000)),
        ("binary", np.arange(100.0).tobytes()),
        ("No such file", None),
    ],
    ids=range(6),
)
def test_the_example_refuses_other_files(text, content, tmp_path, monkeypatch):
    if content is not None:
        (tmp_path / "text").write_bytes(content)
    with pytest.raises(SystemExit, match=text):
        run_example(monkeypatch, tmp_path / "text", "--updates=1")
