"""The compiler's passes for a GPU: each does what it says, and changes no result."""

import numpy as np
import pytest

from ndgrad import autograd, gluon, nd
from ndgrad._cuda import chain
from tests.core.support import run_python
from tests.gpu.support import assert_devices_agree, needs_emulator, stand_in
from tests.graph.support import block_of


@pytest.fixture(autouse=True)
def no_wait_for_nvcc(monkeypatch):
    monkeypatch.setattr(chain, "PATIENCE", 1 << 30)


def results(block, inputs):
    for each in inputs:
        each.attach_grad()
    with autograd.record():
        out = block(*inputs)
        out.backward(nd.arange(out.size, dtype=out.dtype).reshape(out.shape) % 3 - 1)
    return [each.asnumpy() for each in (out, *[x.grad for x in inputs])]


def kernels_of(function, shapes, dtype="float32", tolerance=0.0):
    """The names in both programs, once they have given the results of eager code."""
    random, block = np.random.default_rng(0), block_of(function)
    inputs = [nd.array(random.integers(-2, 3, shape) / 2, dtype=dtype) for shape in shapes]
    for got, want in zip(results(block, inputs), results(gluon.nn.HybridLambda(function), inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    with autograd.record():
        [segment] = block.explain(*inputs).segments
    return [each.name for each in (*segment.forward, *segment.backward)]


def attend(F, q, k, v):
    out = F.batch_dot(F.softmax(F.batch_dot(q, k, transpose_b=True)), v)
    return out.reshape((-4, -1, 3, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -1))


def packed(F, x):
    stacked = x.reshape((0, 0, 3, 3, -1)).transpose((2, 0, 3, 1, 4)).reshape((3, -3, 0, 0))
    return attend(F, *F.split(stacked, 3, axis=0, squeeze_axis=True))


def separate(F, *inputs):
    return attend(F, *[x.reshape((0, 0, 3, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0)) for x in inputs])


@pytest.mark.parametrize(
    "function, shapes", [(packed, [(2, 70, 45)]), (separate, [(2, 5, 12), (2, 7, 12), (2, 7, 18)])]
)
def test_attention_needs_no_copy(function, shapes):
    assert kernels_of(function, shapes, tolerance=2e-5) == ["placed_attention", "placed_attention_grad"]


@pytest.mark.parametrize("width, is_fused", [(8, True), (5, False)])
def test_narrow_attention_keeps_the_tensor_cores(width, is_fused):
    found = kernels_of(packed, [(2, 20, 9 * width)], "float16", tolerance=2e-2)
    assert (found == ["placed_attention", "placed_attention_grad"]) == is_fused


def test_attention_with_another_reader():
    def twice(F, q, k, v):
        out = F.batch_dot(F.softmax(F.batch_dot(q, k, transpose_b=True)), v)
        return F.concat(out.transpose((1, 0, 2)).reshape(-1), F.sum(out, axis=1).reshape(-1), dim=0)

    assert "placed_attention" in kernels_of(twice, [(3, 5, 4)] * 3, tolerance=2e-5)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", [(3, 4, 24), (40, 4, 1), (2, 4, 9000)])
def test_batch_norm_adds_the_bias_before_it(shape, dtype):
    class Normed(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.norm = gluon.nn.BatchNorm(in_channels=4)
            self.initialize()

        def hybrid_forward(self, F, x, bias):
            return self.norm(F.broadcast_add(x, bias))

    eager, hybrid = Normed(), Normed()
    hybrid.hybridize()
    inputs = [nd.random.normal(1, 1, each).astype(dtype) for each in (shape, (1, 4, 1))]
    for got, want in zip(results(hybrid, inputs), results(eager, inputs), strict=True):
        np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(hybrid.norm.running_mean.data().asnumpy(), eager.norm.running_mean.data().asnumpy())
    with autograd.record():
        first = hybrid.explain(*inputs).segments[0].forward[0]
    assert (first.name, first.inputs) == ("channel_moments", (shape, (4, 1)))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("rows, width", [(12, 8), (1, 8), (5, 7)])
def test_a_dense_layer(rows, width, dtype):
    def function(F, x, weight, bias):
        return F.FullyConnected(x, weight, bias, num_hidden=width) + x

    names = kernels_of(function, [(rows, width), (width, width), (width,)], dtype)
    print(*names)  # for the next test
    assert {"matmul", "product_plus"} & set(names)


@needs_emulator
@pytest.mark.parametrize("wrong", [0, 2])
def test_cublas_lt_takes_the_epilogues_unless_it_is_wrong(wrong, tmp_path):
    options = "-qxs", "-pno:cacheprovider", "--context=gpu", "-k", "a_dense_layer"
    done = run_python("-m", "pytest", *options, __file__, NDGRAD_CUBLAS=stand_in(tmp_path, wrong))
    assert done.returncode == 0 and "invalid" not in done.stdout, done.stdout[-3000:]
    assert ("cuBLASLt differs" in done.stdout) == bool(wrong)
    assert ("product_plus product_plus product_and_sums" in done.stdout) != bool(wrong), done.stdout[-3000:]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 5), (700, 33), (21, 1000), (3, 3000)])
def test_layer_norm_sums_its_parameters_gradients(shape, dtype):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=each).astype(dtype) for each in (shape, shape[1:], shape[1:])]
    assert_devices_agree(nd.LayerNorm, *inputs, tolerance=40 * np.finfo(dtype).eps)
