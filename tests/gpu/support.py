"""Shared code for the tests that need a GPU, real or emulated."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd

EMULATED = "CUDA_EMULATOR" in os.environ
needs_emulator = pytest.mark.skipif(not EMULATED, reason="needs the emulator")
needs_two_gpus = pytest.mark.skipif(mx.context.num_gpus() < 2, reason="needs two GPUs")


def stand_in(folder, wrong, name="cublas"):
    """The path of a cuBLAS or a cuDNN that runs on the emulator. Its source says what `wrong` does."""
    library, source = folder / f"lib{name}.so", Path(__file__).with_name(f"fake_{name}.cpp")
    driver = os.environ["LD_LIBRARY_PATH"].split(":")[0]
    flags = ["-O2", "-shared", "-fPIC", f"-DWRONG={wrong:d}", f"{driver}/libcuda.so.1"]
    subprocess.run(["g++", source, *flags, "-o", library], check=True)
    return str(library)


def results_on(context, program, inputs, backward):
    arrays = [nd.array(each, context, each.dtype) for each in inputs]
    floats = [each for each in arrays if backward and np.dtype(each.dtype).kind == "f"]
    for each in floats:
        each.attach_grad()
    mx.random.seed(3)
    with context, autograd.record():
        out = program(*arrays)
    assert out.context == context
    if floats:
        out.backward(nd.array(np.random.default_rng(1).integers(-2, 3, out.shape), context, out.dtype))
    return [each.asnumpy() for each in (out, *[array.grad for array in floats])]


def assert_devices_agree(program, *inputs, tolerance=0.0, backward=True):
    """The result, and the gradients of the floats among the inputs. The tolerance is relative to a typical element."""
    on_cpu, on_gpu = (results_on(context, program, inputs, backward) for context in (mx.cpu(), mx.gpu()))
    for got, want in zip(on_gpu, on_cpu, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if tolerance:
            typical = np.abs(want[np.isfinite(want)], dtype="float64").mean()
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * typical)
        else:
            np.testing.assert_array_equal(got, want)
