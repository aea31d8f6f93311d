"""bfloat16 in each family of kernels and in NVIDIA's libraries, and int8 layers, against the CPU."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ndgrad as mx
from ndgrad import autograd, nd
from tests.core.support import run_python
from tests.gpu.support import needs_emulator, stand_in
from tests.optable.spec import normal
from tests.precision.support import convnet
from tests.precision.test_quantization import quantized

PROGRAMS = {
    "formulas": lambda x, w: nd.tanh(x * 1e30 / 1e30 + 0.1) * (x > 0),
    "sums": lambda x, w: x.sum((0, 2)) + x.max((0, 2)) + nd.cumsum(x, 3).mean((0, 2)),
    "moves": lambda x, w: nd.concat(x.T, nd.take(x, nd.array([1, 1])).T, dim=3),
    "sorts": lambda x, w: nd.sort(x),
    "products": lambda x, w: nd.FullyConnected(x.reshape((-1, 36)), w.flatten(), num_hidden=6, no_bias=True),
    "convolutions": lambda x, w: nd.Convolution(x, w, kernel=(3, 3), num_filter=6, no_bias=True),
    "pooling": lambda x, w: nd.Pooling(x, (2, 2), "avg") + nd.Pooling(x, (2, 2)),
    "norms": lambda x, w: nd.softmax(nd.LayerNorm(x, x[0, 0, 0], x[0, 0, 1])),
    "attention": lambda x, w: nd.scaled_dot_product_attention(x, x, x, causal=True),
}


def results(name, context):
    with context:
        x, w = (nd.array(normal(*shape), dtype="bfloat16") for shape in [(2, 4, 6, 9), (6, 4, 3, 3)])
        x.attach_grad()
        with autograd.record():
            y = PROGRAMS[name](x, w)
        y.backward(nd.array(normal(*y.shape), dtype="bfloat16"))
        return y.asnumpy(), x.grad.asnumpy()


@pytest.mark.parametrize("name", PROGRAMS)
def test_bfloat16(name):
    for got, want in zip(results(name, mx.gpu()), results(name, mx.cpu()), strict=True):
        assert got.dtype == bfloat16
        np.testing.assert_allclose(np.float32(got), np.float32(want), 2**-6, 2**-6 * np.float32(abs(want)).mean())


@needs_emulator
def test_bfloat16_reaches_the_libraries(tmp_path):
    script = "from tests.gpu.test_fewer_bits import test_bfloat16 as test; test('products'); test('convolutions')"
    libraries = dict(NDGRAD_CUBLAS=stand_in(tmp_path, False), NDGRAD_CUDNN=stand_in(tmp_path, False, "cudnn"))
    done = run_python("-c", script, **libraries)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("product\n") >= 6 and done.stdout.count("tensor cores\n") >= 4


@pytest.mark.parametrize("form", ["naive", "none"])
def test_int8_layers_give_the_cpus_bits(form):
    with mx.cpu():
        net, x = convnet()[1:], nd.array(normal(2, 8, 8, 8))
        block = quantized(net, form, calib_data=[x])
        want = block(x).asnumpy()
    block.collect_params().reset_ctx(mx.gpu())
    np.testing.assert_array_equal(block(x.copyto(mx.gpu())).asnumpy(), want)
