"""Programs that MXNet's `np` gets wrong or refuses."""

import numpy as onp
import pytest

from ndgrad import autograd, gluon, np
from tests.core.support import assert_values
from tests.optable.spec import normal

pytestmark = pytest.mark.numpy_mode


def assert_like_numpy(function, *values):
    """`function` takes a module and arrays. Its slope under NumPy is found by differences."""
    inputs = [np.array(each, "float64") for each in values]
    for each in inputs:
        each.attach_grad()
    with autograd.record():
        out = function(np, *inputs)
    assert_values(out, function(onp, *values))
    head = normal(*out.shape, key=3)
    out.backward(np.array(head))
    for at, each in enumerate(inputs):
        for index in onp.ndindex(each.shape):
            step = onp.zeros(each.shape)
            step[index] = 1e-6
            above, below = (function(onp, *values[:at], values[at] + x, *values[at + 1 :]) for x in (step, -step))
            assert each.grad[index].item() == pytest.approx(((above - below) * head).sum() / 2e-6, abs=1e-6)


@pytest.mark.parametrize("factors, gradient", [([1, 0], [0, 1]), ([0, 0, 3], [0, 0, 0]), ([2, 0, 3], [0, 6, 0])])
def test_prod_at_a_zero(factors, gradient):
    x = np.array(factors)
    x.attach_grad()
    with autograd.record():
        product = np.prod(x)
    product.backward()
    assert x.grad.tolist() == gradient


@pytest.mark.parametrize("key", [np.s_[2:3:5, 1:2:2], np.s_[::-2, 0], np.s_[None, -2, ...]])
def test_strided_slices_of_strided_slices(key):
    assert_like_numpy(lambda _, x: (x[::-1, 3::-2] * x[:, :2])[key], normal(3, 4))


def test_tensordot_over_an_empty_axis():
    assert_like_numpy(lambda module, a, b: module.tensordot(a, b, 1), normal(3, 0), normal(0, 2))


def test_stacking_arrays_without_axes():
    assert_like_numpy(lambda module, a, b: module.stack([a * b, b, a]), normal(), normal(key=1))


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "true_divide"])
def test_floats_broadcast_against_integers(name):
    assert_like_numpy(lambda module, x: getattr(module, name)(x, module.array([2, 3, 7], "int64")), normal(2, 1))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pad(mode):
    assert_like_numpy(lambda module, x: module.pad(x, ((0, 2), (1, 1)), mode), normal(3, 3))


def test_where_with_a_number():
    assert_like_numpy(lambda module, x: module.where(x > 0, 2.0, x), normal(6))
    assert_like_numpy(lambda module, x: module.where(x > 0, x, 2.0), normal(6))


@pytest.mark.parametrize("name, extreme", [("argmin", -1), ("argmax", 1)])
def test_a_position_does_not_pass_through_float16(name, extreme):
    x = np.zeros(70_000, "float16")
    x[66_001] = extreme
    assert getattr(np, name)(x).item() == 66_001


@pytest.mark.parametrize("name, result", [("add", [1.5, 4.5]), ("multiply", [0.5, 2]), ("power", [1, 2])])
def test_integers_with_a_fraction(name, result):
    assert_values(getattr(np, name)(np.array([1, 4], "int32"), 0.5), result)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_the_mean_of_integers_whose_sum_does_not_fit(dtype):
    most = onp.iinfo(dtype).max
    assert_values(np.array([most, most - 2], dtype).mean(), most - 1.0, 1e-7)


def test_an_exported_block_imports_and_gives_np_arrays(tmp_path):
    net, x = gluon.nn.Dense(2, "tanh"), np.ones((3, 4))
    net.initialize()
    net.hybridize()
    want = net(x).asnumpy()
    net.export(str(tmp_path / "net"))
    out = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", ["data"], tmp_path / "net-0000.params")(x)
    assert type(out) is np.ndarray
    assert_values(out, want)
