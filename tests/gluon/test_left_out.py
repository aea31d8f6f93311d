"""What a loss or a recurrent cell leaves out: negative labels, terms of weight 0, and padding."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.gluon import loss as losses
from tests.optable.spec import normal

both_modes = pytest.mark.parametrize("hybrid", [False, True], ids=["eager", "hybridized"])
INF, NAN = np.inf, np.nan


def run(block, *inputs, hybrid=False, dtype="float32"):
    """The loss, and the gradient of each input."""
    arrays = [each if isinstance(each, nd.NDArray) else nd.array(each, dtype=dtype) for each in inputs]
    for each in arrays:
        each.attach_grad()
    block.hybridize(hybrid)
    with autograd.record():
        loss = block(*arrays)
    loss.backward()
    return loss.asnumpy(), *[each.grad.asnumpy() for each in arrays]


@both_modes
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "int8"])
def test_a_negative_label_is_left_out_whatever_its_logits(dtype, hybrid):
    logits = [[[0, 0], [NAN, 1]], [[-INF, -INF], [5, 1]]]
    loss, gradient, _ = run(losses.SoftmaxCELoss(), logits, nd.array([[1, -1], [-100, -1]], dtype=dtype), hybrid=hybrid)
    assert_allclose(loss, [np.log(2) / 2, 0], rtol=1e-6)
    assert_allclose(gradient, [[[0.25, -0.25], [0, 0]], [[0, 0], [0, 0]]], rtol=1e-6)


@both_modes
@pytest.mark.parametrize("make", [nd.array, mx.np.array])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_label_or_an_id_past_the_last_is_an_error(dtype, make, hybrid):
    loss, table = losses.SoftmaxCELoss(axis=1), gluon.nn.Embedding(4, 2)
    table.initialize()
    for block, given in (loss, [make(normal(2, 4))]), (table, []):
        block.hybridize(hybrid)
        assert np.isfinite(block(*given, make([3, -1], dtype=dtype)).asnumpy()).all()
        with pytest.raises(mx.MXNetError, match=r"index 4\S* is out of range"):
            block(*given, make([0, 4], dtype=dtype))


@pytest.mark.parametrize("layer", [sym.SoftmaxOutput, sym.SVMOutput])
def test_a_bound_loss_layer_checks_its_labels(layer):
    bound = layer(sym.var("x"), sym.var("y")).simple_bind(mx.current_context(), x=(2, 3))
    bound.forward(True, x=nd.array([[NAN, 0, 0], [0, 0, 0]]), y=nd.array([-2, 2]))
    bound.backward()
    assert_array_equal(np.sign(bound.grad_dict["x"].asnumpy()), [[0, 0, 0], [1, 1, -1]])
    assert np.isfinite(bound.forward(False, y=nd.array([0, 3]))[0].asnumpy()[1]).all()
    with pytest.raises(mx.MXNetError, match="one of 3 classes"):
        bound.backward()
    with pytest.raises(mx.MXNetError, match="one of 3 classes"):
        bound.forward(True)


def test_a_saved_loss_has_mxnets_operators_and_keeps_its_meaning():
    graph = losses.SoftmaxCELoss()(*map(sym.var, "xyw"))
    operators = {node["op"] for node in json.loads(graph.tojson())["nodes"]}
    assert operators == {"null", "log_softmax", "pick", "_mul_scalar", "broadcast_mul", "mean"}
    given = dict(x=nd.array([[0, 0], [0, 9], [NAN, 0]]), y=nd.array([1, -1, 0]), w=nd.array([[2], [1], [0]]))
    for loaded in sym.load_json(graph.tojson()), pickle.loads(pickle.dumps(graph)):
        assert_allclose(loaded.eval(**given)[0].asnumpy(), [2 * np.log(2), 0, 0], rtol=1e-6)
    with pytest.raises(mx.MXNetError, match="no variant 'other'"):
        sym.load_json(graph.tojson().replace('"weigh"', '"other"'))


@both_modes
@pytest.mark.parametrize(
    ("block", "inputs", "loss", "gradient"),
    [
        (losses.SoftmaxCELoss(sparse_label=False), ([[0, -INF, 0]], [[1, 0, 0]]), np.log(2), [-0.5, 0, 0.5]),
        (losses.KLDivLoss(), ([[-INF, -1]], [[0, 1]]), 1, [0, -1]),
        (losses.KLDivLoss(from_logits=False), ([[-INF, 3]], [[0, 1]]), 0, [0, 0]),
        (losses.SigmoidBCELoss(), ([[INF, -INF]], [[1, 0]]), 0, [0, 0]),
        (losses.SigmoidBCELoss(), ([[INF, -INF]], [[0, 1]]), INF, [0.5, -0.5]),
        (losses.LogisticLoss(), ([[INF, -INF]], [[1, -1]]), 0, [0, 0]),
        (losses.PoissonNLLLoss(), ([[-INF, 0]], [[0, 3]]), 0.5, [0, -1]),
        (losses.SquaredHingeLoss(), ([[INF, -INF]], [[1, -1]]), 0, [0, 0]),
        (losses.TripletLoss(), ([[1, 2]], [[0, 0]], [[INF, 0]]), 0, [0, 0]),
        (losses.CTCLoss(), ([[[0, 0], [0, 0]]], [[0, 0]]), INF, [[0, 0], [0, 0]]),
        (losses.CTCLoss(), ([[[-INF, 0], [-INF, 0]]], [[0]]), INF, [[0, 0], [0, 0]]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_infinite_logits(block, inputs, loss, gradient, hybrid):
    got, of_first, *_ = run(block, *inputs, hybrid=hybrid)
    assert_allclose(got, [loss], atol=1e-6)
    assert_allclose(of_first, [gradient], atol=1e-6)


@both_modes
@pytest.mark.parametrize(
    "name", ["L2Loss", "L1Loss", "HuberLoss", "SigmoidBCELoss", "LogisticLoss", "KLDivLoss", "HingeLoss",
             "SquaredHingeLoss", "PoissonNLLLoss"],
)  # fmt: skip
def test_a_weight_of_zero_hides_a_missing_target(name, hybrid):
    pred, weight = normal(2, 2), [[1, 0], [0, 2]]
    wanted = run(getattr(losses, name)(), pred, [[1, 1], [1, 1]], weight)
    got = run(getattr(losses, name)(), pred, [[1, NAN], [INF, 1]], weight, hybrid=hybrid)
    assert_allclose(got[0], wanted[0], rtol=1e-6)
    assert_allclose(got[1], wanted[1], rtol=1e-6)
    assert np.isnan(run(getattr(losses, name)(), pred, [[NAN, 1], [1, 1]], weight, hybrid=hybrid)[0]).any()


@both_modes
def test_a_weight_of_zero_still_has_its_gradient(hybrid):
    *_, of_weight = run(losses.L1Loss(), [[3], [3]], [[1], [NAN]], [[0], [0]], hybrid=hybrid)
    assert_array_equal(of_weight, [[2], [0]])


@both_modes
@pytest.mark.numpy_mode
def test_a_mask_of_bools_hides_a_missing_target(hybrid):
    pred, target = mx.np.array([[3.0, 3]]), mx.np.array([[1, NAN]])
    block = losses.L1Loss()
    block.hybridize(hybrid)
    assert block(pred, target, mx.np.isfinite(target)).tolist() == [1]


@both_modes
@pytest.mark.parametrize(
    ("dtype", "size"), [("float16", 6e4), ("float32", 3e38), ("float32", 1e-30), ("float64", 1e308)]
)
def test_the_cosine_of_huge_or_tiny_vectors(dtype, size, hybrid):
    loss, *_ = run(losses.CosineEmbeddingLoss(), [[size, size]], [[size, 0]], [1], hybrid=hybrid, dtype=dtype)
    assert_allclose(loss, [[1 - 0.5**0.5]], rtol=5e-3)


CELLS = dict(
    rnn=lambda: gluon.rnn.RNNCell(2, input_size=2),
    gru=lambda: gluon.rnn.GRUCell(2, input_size=2),
    residual=lambda: gluon.rnn.ResidualCell(gluon.rnn.LSTMCell(2, input_size=2)),
    zoneout=lambda: gluon.rnn.ZoneoutCell(gluon.rnn.GRUCell(2, input_size=2), 0.5, 0.5),
    bidirectional=lambda: gluon.rnn.BidirectionalCell(*[gluon.rnn.GRUCell(2, input_size=2) for _ in range(2)]),
    projected=lambda: gluon.contrib.rnn.LSTMPCell(3, 2, input_size=2),
    variational=lambda: gluon.contrib.rnn.VariationalDropoutCell(gluon.rnn.GRUCell(2, input_size=2), 0.2, 0.2, 0.2),
)


@pytest.mark.parametrize(
    ("name", "form"), [*[(x, form) for x in CELLS for form in ("merged", "list")], ("gru", "loop")]
)
def test_unrolling_ignores_what_the_padding_holds(name, form):
    cell, lengths = CELLS[name](), nd.array([2, 3])
    cell.initialize()

    def gradients(padding):
        mx.random.seed(0)
        x = nd.array(normal(2, 3, 2))
        x[0, 2] = padding
        with autograd.record():
            if form == "loop":
                unroll = gluon.contrib.rnn.rnn_cell.dynamic_unroll
                outputs, states = unroll(cell, x, cell.begin_state(2), layout="NTC", valid_length=lengths)
            else:
                inputs = x if form == "merged" else list(x.swapaxes(0, 1))
                outputs, states = cell.unroll(3, inputs, merge_outputs=True, valid_length=lengths)
            total = outputs.sum() + states[0].sum()
        total.backward()
        return np.concatenate([each.grad().asnumpy().ravel() for each in cell.collect_params().values()])

    assert gradients(1).any()
    assert_array_equal(gradients(NAN), gradients(1))
