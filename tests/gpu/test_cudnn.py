"""The calls to cuDNN. The emulator cannot run the real library, so a small one stands in."""

import warnings

import pytest

from ndgrad import autograd, nd
from ndgrad._core.device import device_of
from ndgrad._cuda import cudnn
from tests.core.support import run_python
from tests.gpu.support import EMULATED, needs_emulator, stand_in

CONVOLUTION = """
from ndgrad import gpu, nd, runtime
def convolve(dtype="float32", **options):
    x, w = nd.ones((1, 2, 3), gpu(), dtype), nd.ones((1, 2, 2), gpu(), dtype)
    print(nd.Convolution(x, w, kernel=2, num_filter=1, no_bias=True, **options).max().asscalar())
"""


def said(calls, tmp_path, wrong=False):
    done = run_python("-c", CONVOLUTION + calls, NDGRAD_CUDNN=stand_in(tmp_path, wrong, "cudnn"))
    return done.stdout.splitlines(), done.stderr


@needs_emulator
def test_every_pass_reaches_cudnn_rightly(tmp_path):
    options = "-qxs", "-pno:cacheprovider", "-Werror::RuntimeWarning", "--context=gpu", "-k", "each_way_to_convolve"
    library = stand_in(tmp_path, False, "cudnn")
    done = run_python("-m", "pytest", *options, "tests/gpu/test_kernels.py", NDGRAD_CUDNN=library)
    assert done.returncode == 0, done.stdout[-3000:]
    assert done.stdout.count("convolution\n") > 50 and done.stdout.count("tensor cores\n") > 25
    assert "TF32" not in done.stdout


@needs_emulator
def test_a_wrong_cudnn_is_dropped_with_a_warning(tmp_path):
    lines, complaints = said("convolve(); convolve()", tmp_path, wrong=True)
    assert lines == ["convolution", "4.0", "4.0"] and complaints.count("RuntimeWarning: cuDNN differs") == 1


@needs_emulator
def test_what_cudnn_refuses_is_left_to_ours_and_tf32_is_a_choice(tmp_path):
    calls = "convolve(); convolve(dilate=2); runtime.allow_tf32(); convolve()"
    assert said(calls, tmp_path) == (["convolution", "convolution", "4.0", "4.0", "TF32", "4.0"], "")


@pytest.mark.skipif(EMULATED, reason="needs a real GPU")
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_the_real_cudnn_agrees_with_our_convolution(dtype):
    if cudnn.library()[0] is None:
        pytest.skip("cuDNN is not installed")
    x, w = nd.ones((2, 8, 6, 6), dtype=dtype), nd.ones((8, 8, 3, 3), dtype=dtype)
    x.attach_grad(), w.attach_grad()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        with autograd.record():
            y = nd.Convolution(x, w, kernel=(3, 3), num_filter=8, no_bias=True)
        y.backward()
    passes = cudnn.FORWARD, cudnn.INPUT_GRAD, cudnn.WEIGHT_GRAD
    assert all(device_of(x.context).cache["cudnn", each, x.dtype] for each in passes)
