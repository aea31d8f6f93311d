import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.gluon import loss as losses
from tests.core.support import ROOT, assert_strictly_close, run_alone
from tests.gluon.loss_cases import BCE, CALLS, CE, Call, X

both_modes = pytest.mark.parametrize("hybrid", [False, True], ids=["eager", "hybridized"])
each_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)


def run(name, *inputs, hybrid=False, dtype="float32", **options):
    return Call(name, inputs, None, options).run(mx, hybrid, dtype)


def test_every_loss_has_a_case_and_nothing_else_is_public():
    assert {each for name, each in vars(losses).items() if name[0] != "_"} == {
        getattr(losses, name) for name in ["Loss", *(call.name for call in CALLS)]
    }


@both_modes
@each_call
def test_values_and_gradients(call, hybrid):
    first, *rest = call.inputs
    value, gradient = call.run(mx, hybrid, "float64")
    assert_strictly_close(value, np.array(call.formula(*call.inputs)), rtol=1e-8, atol=1e-10)
    for step in np.random.default_rng(0).standard_normal((3, *first.shape)) * 1e-6:
        change = np.sum(call.formula(first + step, *rest)) - np.sum(call.formula(first - step, *rest))
        assert_allclose((gradient * step).sum(), change / 2, rtol=1e-5, atol=1e-13)


@each_call
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 2e-2)])
def test_narrow_dtypes(call, dtype, tolerance):
    value, gradient = call.run(mx, dtype=dtype)
    assert value.dtype == gradient.dtype == dtype
    assert_allclose(value, call.formula(*call.inputs), rtol=tolerance, atol=tolerance)


@both_modes
@pytest.mark.parametrize(
    ("name", "inputs", "options", "value", "gradient"),
    [
        (BCE, ([0, 0], [1, 0]), {}, [np.log(2)] * 2, [-0.5, 0.5]),
        (BCE, ([0, 0], [1, 0], None, [3]), {}, np.log([8, 2]), [-1.5, 0.5]),
        (BCE, ([1e4, -1e4, 1e4], [0, 1, 1]), {}, [1e4, 1e4, 0], [1, -1, 0]),
        (BCE, ([0, 1], [0, 1]), dict(from_sigmoid=True), [0, 0], [1, -1]),
        ("LogisticLoss", ([0, 0, -1e4], [1, -1, 1]), {}, [np.log(2), np.log(2), 1e4], [-0.5, 0.5, -1]),
        (CE, ([[1e4, 0]], [1]), {}, [1e4], [[1, -1]]),
        ("KLDivLoss", ([[-3, -1]], [[0, 1]]), {}, [1], [[0, -1]]),
        ("PoissonNLLLoss", ([0, 0], [0, 1]), dict(compute_full=True), [1], [0.5, 0]),
        ("PoissonNLLLoss", ([0], [0]), dict(from_logits=False), [0], [1]),
        ("CosineEmbeddingLoss", ([[0, 0], [3, 4]], [[3, 4], [0, 0]], [1, 1]), {}, [[1], [1]], [[-0.6, -0.8], [0, 0]]),
        ("HuberLoss", ([0, 1, -1, 1000], [0, 0, 0, 0]), {}, [0, 0.5, 0.5, 999.5], [0, 1, -1, 1]),
        ("L1Loss", ([2], [2]), {}, [0], [0]),
        ("HingeLoss", ([1], [1]), {}, [0], [0]),
        ("SDMLLoss", ([[1, 2]], [[1, 2]]), dict(smoothing_parameter=0), [0], [[0, 0]]),
    ],
)
def test_special_points(name, inputs, options, value, gradient, hybrid):
    for dtype, tolerance in ("float32", 1e-6), ("float16", 2e-3):
        got = run(name, *inputs, hybrid=hybrid, dtype=dtype, **options)
        assert_allclose(got[0], value, rtol=tolerance, atol=tolerance)
        assert_allclose(got[1], gradient, rtol=tolerance, atol=tolerance)


def test_a_confident_right_answer_keeps_its_small_loss():
    assert_allclose(run(BCE, [30, -30], [1, 0])[0], np.exp(-30), rtol=1e-5)


def test_the_second_derivative_at_a_logit_of_zero():
    x = nd.zeros(1)
    x.attach_grad()
    with autograd.record():
        [slope] = autograd.grad(losses.SigmoidBCELoss()(x, nd.ones(1)), x, create_graph=True)
    slope.backward()
    assert x.grad.asscalar() == 0.25


@both_modes
def test_poisson_takes_its_epsilon(hybrid):
    class Floored(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, rate, count):
            return losses.PoissonNLLLoss(from_logits=False)(rate, count, None, 0.5)

    block = Floored()
    block.hybridize(hybrid)
    assert_allclose(block(nd.zeros(1), nd.ones(1)).asnumpy(), np.log(2), rtol=1e-6)


def test_ctc_survives_long_inputs_and_impossible_classes():
    logits = np.random.default_rng(0).standard_normal((1, 200, 4)) * 100
    logits[:, :, 2] = -np.inf
    value, gradient = run("CTCLoss", logits, [[0, 1, 1, 0]])
    assert 1000 < value[0] < np.inf
    assert_allclose(gradient.sum(2), 0, atol=1e-6)
    value, gradient = run("CTCLoss", logits, [[2]])
    assert value[0] == np.inf and not gradient.any()


def test_ctc_passes_on_nan():
    assert np.isnan(run("CTCLoss", np.full((1, 2, 3), np.nan), [[0]])[0]).all()


def test_ctc_takes_label_lengths_in_the_third_place():
    x, label = nd.array(X), nd.array([[1, 2]] * 3)
    sized = nd.CTCLoss(x, label, nd.ones(3), use_label_lengths=True)
    assert_allclose(sized.asnumpy(), nd.CTCLoss(x, label[:, :1]).asnumpy())


@pytest.mark.parametrize("old", ["_contrib_CTCLoss", "_contrib_ctc_loss"])
def test_ctc_loads_under_its_old_names(old):
    graph = json.loads(mx.sym.CTCLoss(name="c").tojson())
    graph["nodes"][-1]["op"] = old
    assert mx.sym.load_json(json.dumps(graph)).infer_shape(c_data=(5, 2, 4), c_label=(2, 3))[1] == [(2,)]


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: losses.LogisticLoss(label_format="odd"), "label_format"),
        (lambda: losses.CTCLoss("NCT"), "layout"),
        (lambda: losses.CTCLoss(label_layout="T"), "label_layout"),
        (lambda: losses.HuberLoss(0), "rho"),
        (lambda: losses.L1Loss(nd.ones(1))(nd.ones(1), nd.ones(1)), "sample_weight"),
        (lambda: losses.L2Loss()(nd.ones((2, 3)), nd.ones(2)), r"\(2, 3\)"),
    ],
)
def test_refusals(make, text):
    with pytest.raises(mx.MXNetError, match=text):
        make()


@pytest.mark.parametrize(("steps", "batch", "width"), [(0, 2, 1), (3, 0, 1), (3, 2, 0)])
def test_ctc_with_an_empty_axis(steps, batch, width):
    loss = nd.CTCLoss(nd.zeros((steps, batch, 4)), nd.zeros((batch, width)))
    assert_strictly_close(loss.asnumpy(), np.full(batch, steps * np.log(4), "float32"), rtol=1e-6)


@pytest.mark.cpu_only
def test_the_manuals_example_prints_what_it_says():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/losses.md").read_text(), re.S)[1]
    assert run_alone(code).splitlines() == re.findall(r"print\(.*# (.*)", code)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("dtype", [bool, "int32", "float64"])
def test_labels_of_any_dtype_in_numpy_mode(dtype, hybrid):
    with mx.np_shape(), mx.np_array():
        for block in mx.gluon.loss.SigmoidBCELoss(), mx.gluon.loss.SoftmaxCELoss(sparse_label=False):
            block.hybridize(hybrid)
            got, wanted = (block(mx.np.array([[0.3, 0.6]]), mx.np.array([[1, 0]], each)) for each in (dtype, "float32"))
            assert float(got[0]) == pytest.approx(float(wanted[0]))
