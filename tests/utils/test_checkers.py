"""What `test_utils` does beyond MXNet's; the rest is in `portable.py`."""

import os
import re
from types import SimpleNamespace

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import test_utils as t
from tests.core.support import ROOT
from tests.utils.portable import A, B, product


def test_a_failure_shows_the_worst_element_first():
    with pytest.raises(AssertionError, match=r"2 of 3 differ.*\n  at \(2,\): got=9, wanted=3"):
        t.assert_almost_equal([1, 3, 9], [1, 2, 3], atol=0.5, names=("got", "wanted"))


def test_large_integers_are_compared_exactly():
    assert not t.almost_equal(np.array([2**60 + 1]), np.array([2**60]))
    assert t.almost_equal(np.int8([-128]), np.int8([127]), atol=255)
    assert not t.almost_equal(np.int8([-128]), np.int8([127]), atol=254)


def test_infinities_and_nans():
    assert not t.almost_equal([1.0], [np.inf]) and not t.almost_equal([np.inf], [1.0])
    assert t.almost_equal_ignore_nan([np.nan, 1.0], [2.0, 1.0]) and not t.almost_equal_ignore_nan([np.nan, 1], [2, 2])
    draws = np.array([0, 1] * 500 + [np.nan])
    assert t.chi_square_check(lambda n: draws, [0, 1], [0.5, 0.5], 1001)[0] == 0


@pytest.mark.parametrize("count", [2, 3, 4, 7, 400])
def test_the_p_value_is_scipys(count):
    stats = pytest.importorskip("scipy.stats")
    draw = np.random.default_rng(0)
    p, observed, _ = t.chi_square_check(lambda n: draw.integers(count, size=n), range(count), [1 / count] * count, 4000)
    assert p == pytest.approx(stats.chisquare(observed).pvalue)


def test_finite_differences_cover_every_output_and_change_no_input():
    a, states = mx.sym.var("a"), [mx.nd.zeros(2), mx.nd.ones(2)]
    with pytest.raises(AssertionError, match="NUMERICAL_a"):
        t.check_numeric_gradient(mx.sym.Group([a * 2, mx.sym.BlockGrad(a)]), [A])
    location = [mx.nd.array(np.r_[A, B]), mx.nd.ones(2), mx.nd.ones(2)]
    t.check_numeric_gradient(mx.sym.BatchNorm(a, fix_gamma=False), location, states)
    assert t.same(location[0], np.r_[A, B]) and t.same(states[0], [0, 0])
    t.check_numeric_gradient(mx.sym.take(a, mx.sym.var("at")), [A, mx.nd.array([1, 1], dtype="int32")])


@pytest.mark.parametrize(("asked", "done"), [("write", "add"), ("add", "write"), ("null", "write"), ("write", "null")])
def test_an_executor_that_ignores_the_request_is_caught(asked, done, monkeypatch):
    bind = mx.sym.Symbol.bind
    monkeypatch.setattr(
        mx.sym.Symbol, "bind", lambda self, ctx, args, grads, _, aux: bind(self, ctx, args, grads, done)
    )
    with pytest.raises(AssertionError, match="BACKWARD_a"):
        t.check_symbolic_backward(product(mx), [A, B], [np.ones((2, 2))], [B, A], grad_req=asked)


def test_a_gradient_that_differs_once_hybridized_is_caught():
    class Net(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return x + (F.BlockGrad(x) if F is mx.sym else x)

    t.check_gluon_hybridize_consistency(Net, [mx.nd.array(A)], test_grad=False)
    with pytest.raises(AssertionError, match="hybridized gradient0"):
        t.check_gluon_hybridize_consistency(Net, [mx.nd.array(A)])


def test_a_misspelt_name_is_refused():
    with pytest.raises(ValueError, match="expected has 'c'"):
        t.check_symbolic_backward(product(mx), [A, B], [A], dict(c=A))
    with pytest.raises(ValueError, match="grad_nodes has 'c'"):
        t.check_numeric_gradient(product(mx), [A, B], grad_nodes=["c"])


def test_stderr_is_discarded(capfd):
    with t.discard_stderr():
        os.write(2, b"lost")
    os.write(2, b"kept")
    assert capfd.readouterr().err == "kept"


def test_a_dummy_iterator_repeats_one_batch():
    class Counting(mx.io.DataIter):
        provide_data = provide_label = ()

        def next(self):
            return SimpleNamespace()

    dummy = t.DummyIter(Counting(4))
    assert next(dummy) is next(dummy) and dummy.batch_size == 4


def test_a_star_import_brings_the_modules():
    names = {}
    exec("from ndgrad.test_utils import *", names)
    assert (names["mx"], names["np"], names["os"], names["array"]) == (mx, np, os, mx.nd.array)


def test_the_example_in_the_docs_passes_and_can_fail():
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.S)[1]
    exec(code, {})
    with pytest.raises(AssertionError):
        exec(code.replace("2 * x", "3 * x"), {})


def test_a_longer_graph_has_another_structure():
    assert not t.same_symbol_structure(product(mx), -product(mx))


def test_float32_gradients_of_a_float16_run_get_its_tolerance():
    data = np.random.default_rng(0).normal(size=(64, 2, 8))
    setups = [dict(ctx=mx.current_context(), x=data.shape, type_dict=dict(x=each)) for each in ("float16", "float64")]
    values = dict(x=data, n_gamma=np.ones(2), n_beta=np.zeros(2))
    truth = t.check_consistency(mx.sym.BatchNorm(mx.sym.var("x"), name="n"), setups, arg_params=values)
    assert truth["n_beta"].dtype == np.float64
