"""The layers on values at the ends of a dtype's range, and on NaN and infinities that the loss does not use."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ndgrad import autograd, gluon, nd
from ndgrad._ops.nn.rnn import parameter_count
from tests.optable.spec import normal

each_way = pytest.mark.parametrize("way", ["eager", "hybridized", "create_graph"])


def differentiated(function, inputs, head, way="eager", dtype="float32", train=True, count=3):
    """The result of `function(F, *inputs)`, and then the gradients of the first `count` inputs."""
    arrays = [nd.array(each, dtype=dtype) for each in inputs]
    for each in arrays[:count]:
        each.attach_grad()
    block = gluon.nn.HybridLambda(function)
    block.hybridize(way == "hybridized")
    with autograd.record(train_mode=train):
        result = block(*arrays)
        head = nd.array(head, dtype=dtype)
        gradients = autograd.grad(result, arrays[:count], head, create_graph=way == "create_graph")
    return [each.asnumpy() for each in (result, *gradients)]


def layer_norm(axis):
    return lambda F, x, gamma, beta, eps=0: F.LayerNorm(x, gamma, beta, axis=axis, eps=eps)


def batch_norm(F, x, gamma, beta, mean, variance):
    return F.BatchNorm(x, gamma, beta, mean, variance, eps=0, fix_gamma=False)


# The function, the shape of the data, the parameters' length, and elements that share their statistics.
NORMS = dict(
    rows=(layer_norm(-1), (5, 70), 70, np.s_[0]),
    later_row=(layer_norm(-1), (5, 70), 70, np.s_[3]),
    short_rows=(layer_norm(-1), (70, 5), 5, np.s_[69]),
    long_rows=(layer_norm(-1), (2, 9000), 9000, np.s_[1]),
    columns=(layer_norm(1), (2, 6, 19), 6, np.s_[1, :, 17]),
    instance=(lambda F, *inputs: F.InstanceNorm(*inputs, eps=0), (2, 3, 11), 3, np.s_[1, 2]),
    group=(lambda F, *inputs: F.GroupNorm(*inputs, num_groups=2, eps=0), (2, 4, 5), 2, np.s_[0, 2:]),
    batch=(batch_norm, (4, 3, 5), 3, np.s_[:, 1]),
    batch_of_vectors=(batch_norm, (9, 3), 3, np.s_[:, 2]),
)


def norm_inputs(name):
    function, shape, length, part = NORMS[name]
    states = [np.zeros(length), np.ones(length)] * (function is batch_norm)
    return function, [normal(*shape) + 1, normal(length, key=1), normal(length, key=2), *states], part


@each_way
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(("dtype", "power"), [("float32", 100), ("float32", -90), ("float64", 900), ("float64", -900)])
def test_a_norm_is_blind_to_the_scale_of_its_data(name, dtype, power, way):
    function, (x, *parameters), part = norm_inputs(name)
    head, scale = normal(*x.shape, key=3), np.ones(x.shape)
    scale[part] = 2.0**power
    wanted = differentiated(function, [x, *parameters], head, dtype="float64")
    got = differentiated(function, [x * scale, *parameters], head, way, dtype)
    got[1] = got[1] * scale
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    for ours, want in zip(got, wanted, strict=True):
        assert_allclose(ours, want, rtol=tolerance, atol=tolerance)


@each_way
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_an_unused_part_of_a_norm_contributes_nothing(name, junk, way):
    function, (x, *parameters), part = norm_inputs(name)
    head, spoiled = normal(*x.shape, key=3), x.copy()
    head[part], spoiled[part].flat[1] = 0, junk
    wanted = differentiated(function, [x, *parameters], head)
    for got, want in zip(differentiated(function, [spoiled, *parameters], head, way)[1:], wanted[1:], strict=True):
        assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    head[part].flat[0] = 1
    gradient = differentiated(function, [spoiled, *parameters], head, way)[1]
    assert np.isnan(gradient[part]).all() and np.isnan(gradient).sum() == gradient[part].size


@each_way
def test_batch_norm_in_inference_ignores_unused_elements(way):
    x, head = normal(3, 2, 4), normal(3, 2, 4, key=1)
    parameters = [normal(2), normal(2, key=1), normal(2, key=2), [2, 3]]
    head[1, 0, 2] = 0
    wanted = differentiated(batch_norm, [x, *parameters], head, train=False)
    x[1, 0, 2] = np.nan
    for got, want in zip(
        differentiated(batch_norm, [x, *parameters], head, way, train=False)[1:], wanted[1:], strict=True
    ):
        assert_allclose(got, want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_moving_variance_that_overflowed_gives_nan(hybrid):
    layer, x = gluon.nn.BatchNorm(in_channels=2), nd.array([[1e25, 1], [-1e25, -1]])
    layer.initialize()
    layer.hybridize(hybrid)
    with autograd.train_mode():
        assert_allclose(layer(x).asnumpy(), [[1, 1], [-1, -1]], rtol=1e-4)
    assert_array_equal(np.isnan(layer(x).asnumpy()), [[True, False]] * 2)


def test_the_statistics_of_huge_values():
    _, mean, deviation = nd.LayerNorm(nd.array([[1e30, 3e30]]), nd.ones(2), nd.zeros(2), output_mean_var=True)
    assert_allclose([mean.asscalar(), deviation.asscalar()], [2e30, 1e30], rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "size"), [("float16", 1e4), ("float32", 1e30), ("float32", 1e-30), ("float64", 1e300)]
)
def test_l2_normalization_of_huge_or_tiny_values(dtype, size):
    assert_allclose(
        nd.L2Normalization(nd.array([[3 * size, 4 * size]], dtype=dtype), eps=0).asnumpy(), [[0.6, 0.8]], 1e-3
    )


def test_a_divisor_past_the_range_gives_nan():
    assert np.isnan(nd.L2Normalization(nd.full((1, 4), 3e38)).asnumpy()).all()
    assert np.isnan(nd.LRN(nd.full((1, 1, 1, 1), 1e200, dtype="float64"), nsize=1).asscalar())


def test_lrn_of_huge_values():
    x = np.full((1, 1, 1, 1), 1e24)
    value, gradient = differentiated(lambda F, x: F.LRN(x, alpha=1, nsize=1), [x], np.ones(x.shape))
    assert_allclose([value.item(), gradient.item()], [1e-12, -0.5e-36], rtol=1e-5)


@pytest.mark.parametrize(("size", "most"), [(1e30, 1), (3e38, 1), (1e35, 1e-12), (1e-12, 1e-13)])
def test_clipping_a_norm_at_the_ends_of_the_range(size, most):
    arrays = [nd.full((2,), size), nd.full((2,), -size)]
    assert_allclose(gluon.utils.clip_global_norm(arrays, most), 2 * size, rtol=1e-6)
    assert_allclose([each.asnumpy() for each in arrays], [[most / 2] * 2, [-most / 2] * 2], rtol=1e-6)


def test_clipping_unchecked_does_not_give_zeros():
    huge, tiny = nd.full((4,), 3e38), nd.full((4,), 1e-12)
    for each in huge, tiny:
        gluon.utils.clip_global_norm([each], 1e-10, check_isfinite=False)
    assert np.isnan(huge.asnumpy()).all()
    assert_allclose(tiny.asnumpy(), 1e-12, rtol=1e-6)


@each_way
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(("shape", "axis"), [((70, 5), 1), ((4, 50), 1), ((3, 20000), 1), ((6, 19), 0), ((600, 3), 0)])
def test_an_unused_line_of_a_softmax_contributes_nothing(name, shape, axis, way):
    def function(F, x):
        return getattr(F, name)(x, axis=axis)

    x, head = normal(*shape), normal(*shape, key=1)
    lines, heads = np.moveaxis(x, axis, 1), np.moveaxis(head, axis, 1)
    heads[1:3] = 0
    wanted = differentiated(function, [x], head)[1]
    lines[1], lines[2, 3] = -np.inf, np.nan
    assert_allclose(differentiated(function, [x], head, way)[1], wanted, rtol=1e-4, atol=1e-5)
    heads[2, -2:] = 1, -1
    np.moveaxis(wanted, axis, 1)[2] = np.nan
    assert_allclose(differentiated(function, [x], head, way)[1], wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "function", [nd.softmax, nd.log_softmax, lambda x: nd.LayerNorm(x, nd.arange(3) + 1, nd.zeros(3))]
)
def test_a_gradient_keeps_its_derivative_in_a_head_of_zeros(function):
    x, head, direction = nd.array([[1, 2, 4]]), nd.zeros((1, 3)), nd.array([[1, -2, 0.5]])
    for each in x, head:
        each.attach_grad()
    with autograd.record():
        gradient = autograd.grad(function(x), [x], head, create_graph=True)[0]
    gradient.backward(direction)
    change = (function(x + direction / 128) - function(x - direction / 128)) * 64
    assert_allclose(head.grad.asnumpy(), change.asnumpy(), atol=1e-3)


@pytest.mark.parametrize("options", [dict(p=0.5), dict(p=0.5, axes=(0,)), dict(p=1)])
def test_dropout_drops_infinities(options):
    infinities = np.full((2, 64), np.inf)
    value, gradient = differentiated(lambda F, x: F.Dropout(x, **options), [infinities], infinities)
    assert set(value.flat) == ({0} if options["p"] == 1 else {0, np.inf})
    assert_array_equal(gradient, value)


@each_way
@pytest.mark.parametrize(
    "function",
    [
        *[lambda F, x, kind=kind: F.LeakyReLU(x, act_type=kind) for kind in ("leaky", "elu", "selu", "gelu")],
        *[lambda F, x, kind=kind: F.Activation(x, act_type=kind) for kind in ("sigmoid", "softrelu", "softsign")],
        *[
            lambda F, x, kind=kind: F.Pooling(x, kernel=(1,), pool_type=kind, p_value=2)
            for kind in ("max", "avg", "lp")
        ],
        lambda F, x: F.hard_sigmoid(x),
        lambda F, x: F.LRN(x, nsize=3),
    ],
)
def test_unused_elements_get_no_gradient(function, way):
    gradient = differentiated(function, [[[[np.nan, np.inf, -np.inf, 1]]]], [[[0, 0, 0, 1]]], way)[1]
    assert_array_equal(np.sign(gradient), [[[0, 0, 0, 1]]])


def test_a_leaky_slope_of_zero_blocks_minus_infinity():
    assert_array_equal(nd.LeakyReLU(nd.array([-np.inf, np.nan, 2]), slope=0).asnumpy(), [0, np.nan, 2])


@each_way
@pytest.mark.parametrize("steps", [3, 7])
@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "lstm", "gru"])
def test_a_fused_rnn_keeps_nan_to_the_steps_that_read_it(mode, steps, way):
    def function(F, *inputs):
        return F.RNN(*inputs, mode=mode, state_size=5, num_layers=2)

    states = [normal(2, 3, 5, key=key) for key in range(1 + (mode == "lstm"))]
    x, weights = normal(steps, 3, 4), normal(parameter_count(mode, 4, 5, None, 2, 1)) / 3
    head = normal(steps, 3, 5)
    head[2:, 0] = head[:, 1] = 0
    _, of_x, _, *of_states = differentiated(function, [x, weights, *states], head, count=4)
    x[2, 0, 1] = x[0, 1] = np.nan
    _, got, _, *got_states = differentiated(function, [x, weights, *states], head, way, count=4)
    assert_allclose(got, of_x, rtol=1e-4, atol=1e-5)
    assert_allclose(got_states, of_states, rtol=1e-4, atol=1e-5)
