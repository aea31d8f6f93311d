"""The calls to cuBLAS. The emulator cannot run the real library, so a small one stands in."""

import pytest

from ndgrad import nd
from ndgrad._cuda import cublas, matmul
from tests.core.support import run_python
from tests.gpu.support import EMULATED, needs_emulator, stand_in

PRODUCT = (
    "from ndgrad import gpu, nd\nfor _ in 0, 1: print(nd.dot(nd.ones((1, 2), gpu()), nd.ones((2, 3), gpu())).asnumpy())"
)
CHECK = ["product"] * 2  # one with a stride between the matrices, and one with a list of their addresses


@needs_emulator
def test_every_layout_reaches_cublas_rightly(tmp_path):
    chosen = "(dot or FullyConnected or Convolution) and (values or narrow) or strided"
    command = [
        "-m",
        "pytest",
        "-qxs",
        "-p",
        "no:cacheprovider",
        "-Werror::RuntimeWarning",
        "--context=gpu",
        "-k",
        chosen,
    ]
    done = run_python(*command, "tests/optable", "tests/core/test_matmul.py", NDGRAD_CUBLAS=stand_in(tmp_path, False))
    assert done.returncode == 0, done.stdout[-3000:]
    assert done.stdout.count("product\n") > 300


@needs_emulator
def test_with_cublas_no_data_goes_through_the_host(tmp_path):
    """Some float32 operators multiply in float64, whose first product is checked apart from float32's."""
    command = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", "--context=gpu", "tests/gpu/test_devices.py"]
    done = run_python(*command, "-k", "through_the_host", NDGRAD_CUBLAS=stand_in(tmp_path, False))
    assert done.returncode == 0, done.stdout[-3000:]


@needs_emulator
def test_a_wrong_cublas_is_dropped_with_a_warning(tmp_path):
    done = run_python("-c", PRODUCT, NDGRAD_CUBLAS=stand_in(tmp_path, True))
    assert done.stdout.splitlines() == ["product", "[[2. 2. 2.]]", "[[2. 2. 2.]]"]
    assert done.stderr.count("RuntimeWarning: cuBLAS differs") == 1


@needs_emulator
def test_cublas_gets_its_workspace_from_a_full_pool(tmp_path):
    script = f"from ndgrad import gpu, nd\nnd.zeros(11 << 20, gpu())\n{PRODUCT}"
    small = dict(NDGRAD_GPU_POOL="1", CUDA_EMULATOR_MEMORY=str(48 << 20))
    done = run_python("-c", script, NDGRAD_CUBLAS=stand_in(tmp_path, False), **small)
    assert done.stdout.splitlines() == [*CHECK, *["product", "[[2. 2. 2.]]"] * 2]


@needs_emulator
def test_no_layout_is_left_to_our_own_product(tmp_path):
    script = """
from ndgrad import gluon, gpu, nd
from ndgrad._cuda import gemm
import numpy as np

def attend(F, x):
    heads = x.reshape((0, 0, 3, -1)).transpose((0, 2, 1, 3))
    return F.linalg.gemm2(heads, F.reverse(heads, 3), False, True) + F.linalg.gemm2(heads, heads, False, True)

for dtype in "float32", "float16":
    nd.dot(*[nd.ones(2, gpu(), dtype)] * 2)
gemm.multiply = None
for dtype, width in ("float32", 15), ("float16", 15), ("float16", 24):
    block, x = gluon.nn.HybridLambda(attend), nd.arange(8 * width, dtype=dtype).reshape((2, 4, -1)) % 5
    block.hybridize()
    assert np.array_equal(block(x.copyto(gpu())).asnumpy(), attend(nd, x).asnumpy())
"""
    done = run_python("-c", script, NDGRAD_CUBLAS=stand_in(tmp_path, False))
    assert (done.returncode, done.stderr) == (0, "")


@needs_emulator
def test_tf32_is_used_only_on_request(tmp_path):
    script = f"{PRODUCT}\nimport ndgrad\nprint(ndgrad.runtime.allow_tf32())\n{PRODUCT}"
    said = run_python("-c", script, NDGRAD_CUBLAS=stand_in(tmp_path, False)).stdout.splitlines()
    assert [each for each in said if each[0] != "["] == [*CHECK, "product", "product", "False", "TF32", "TF32"]


def test_a_cublas_newer_than_the_driver_is_passed_over(monkeypatch):
    monkeypatch.setattr(cublas.driver, "driver_version", lambda: (12, 4))
    assert {path[-3:] for path in cublas._candidates()} == {".12"}


@pytest.mark.parametrize("setting, warned", [("0", False), ("/no/such/library.so", True)])
def test_without_cublas_our_product_is_used(setting, warned):
    done = run_python("-c", PRODUCT, NDGRAD_CUBLAS=setting)
    assert (done.stdout, "cannot load NDGRAD_CUBLAS" in done.stderr) == ("[[2. 2. 2.]]\n" * 2, warned)


@pytest.mark.skipif(EMULATED, reason="needs a real GPU")
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_the_real_cublas_agrees_with_our_product(dtype):
    if cublas.library()[0] is None:
        pytest.skip("cuBLAS is not installed")
    assert matmul.uses_cublas(nd.ones(1, dtype=dtype))
