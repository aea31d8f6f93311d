"""Products, convolutions and attention that read float16, bfloat16 or int8 as it is stored."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad._core.derived import derived_bytes

random = np.random.default_rng(0)
each_narrow = pytest.mark.parametrize("dtype", [np.float16, bfloat16])
SHAPES = [(1, 1, 1), (1, 300, 771), (3, 259, 300), (9, 40, 130), (14, 300, 400), (70, 3, 50), (600, 1, 333)]
SHAPES += [(33, 65, 64), (130, 100, 1000), (40, 40, 33), (2, 20, 5000)]


def whole(*shape):
    """Their sums are exact in float32, in any order."""
    return random.integers(-8, 9, shape).astype("float64")


@each_narrow
@pytest.mark.parametrize("m, n, k", SHAPES)
def test_a_product_is_rounded_once(dtype, m, n, k):
    for batch, transpose_a, transpose_b in itertools.product([1, 2], [False, True], [False, True]):
        a, b = whole(batch, m, k), whole(batch, k, n)
        given = [nd.array(x.swapaxes(1, 2) if t else x, dtype=dtype) for x, t in [(a, transpose_a), (b, transpose_b)]]
        got = nd.batch_dot(*given, transpose_a, transpose_b).asnumpy()
        np.testing.assert_array_equal(got.astype("float32"), (a @ b).astype(dtype).astype("float32"))


@each_narrow
@pytest.mark.parametrize("m, n, k", SHAPES)
def test_a_served_weight_gives_the_same_and_stays_narrow(dtype, m, n, k):
    layer = gluon.nn.Dense(n, "relu", in_units=k, dtype=dtype)
    layer.initialize()
    x = nd.array(random.normal(size=(m, k)), dtype=dtype)
    want = layer(x).asnumpy()
    layer.hybridize()
    for _ in range(3):
        np.testing.assert_allclose(layer(x).asnumpy().astype("float32"), want.astype("float32"), rtol=1e-2, atol=1e-4)
    assert derived_bytes(layer.weight.data()) <= 2 * k * (n + 64)


@pytest.mark.parametrize("m, n, k", SHAPES)
def test_an_int8_weight_beside_float32(m, n, k):
    x, weight, vectors = whole(m, k), random.integers(-128, 128, (n, k)), whole(2, n)
    block = gluon.nn.HybridLambda(lambda F, *given: F._internal._ndgrad_v1_int8_weight_dense(*given, num_hidden=n))
    given = nd.array(x), nd.array(weight, dtype="int8"), *map(nd.array, vectors)
    for call in range(4):
        np.testing.assert_array_equal(block(*given).asnumpy(), x @ weight.T * vectors[0] + vectors[1])
        if not call:
            block.hybridize()


@each_narrow
@pytest.mark.parametrize("queries, keys, width", [(1, 100, 64), (3, 300, 20), (30, 7, 8), (70, 70, 16)])
def test_attention_reads_narrow_keys_and_values(dtype, queries, keys, width):
    given = [nd.array(random.normal(size=(2, 3, n, width)), dtype=dtype) for n in (queries, keys, keys)]
    want = nd.scaled_dot_product_attention(*[each.astype("float32") for each in given], causal=queries <= keys).astype(
        dtype
    )
    got = nd.scaled_dot_product_attention(*given, causal=queries <= keys)
    # A GPU's tensor cores round each weight to 16 bits. Everywhere else only the result is rounded.
    rounds_weights = got.context.device_type == "gpu" and width % 8 == 0
    bound = rounds_weights * float(finfo(dtype).eps) * float(abs(given[2]).max())
    np.testing.assert_allclose(got.astype("float32").asnumpy(), want.astype("float32").asnumpy(), 0, bound)


@each_narrow
@pytest.mark.cpu_only
def test_spelled_out_attention_is_fused_with_its_scale_unrounded(dtype):
    block = gluon.nn.HybridLambda(
        lambda F, q, k, v: F.batch_dot(F.softmax(F.batch_dot(q, k, transpose_b=True) * 1.0039), v)
    )
    given = [nd.array(random.normal(size=(2, n, 16)) * 2, dtype=dtype) for n in (5, 40, 40)]
    want = block(*[each.astype("float32") for each in given]).asnumpy()
    block.hybridize()
    np.testing.assert_allclose(block(*given).asnumpy().astype("float32"), want, rtol=2**-8, atol=1e-4)


@each_narrow
@pytest.mark.cpu_only
def test_served_layers_round_only_at_their_end(dtype):
    net = mx.gluon.model_zoo.vision.resnet18_v1(thumbnail=True).features[:3]
    net.initialize(mx.init.Xavier())
    x = nd.array(random.normal(size=(1, 3, 12, 12)), dtype=dtype)
    net.cast(dtype)
    net.hybridize()
    got = [net(x).astype("float32").asnumpy() for _ in range(3)]
    net.cast("float32")
    want = net(x.astype("float32")).asnumpy()
    for each in got:
        np.testing.assert_allclose(each, want, rtol=2**-8, atol=1e-4)
