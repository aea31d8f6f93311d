"""What can be said of the GPU back end with no CUDA at all."""

import pytest

from ndgrad._core.dispatch import PRIMITIVES
from ndgrad._core.kernels import KERNELS
from ndgrad._cuda import driver
from tests.core.support import run_alone

pytestmark = pytest.mark.cpu_only


def test_every_primitive_has_a_gpu_kernel_for_every_dtype():
    on_gpu = driver.kernels()
    assert len(KERNELS) > 100
    optional = {name for name, each in PRIMITIVES.items() if each.falls_back}
    optional.update(("cumprod_grad", "correlate_grad", "resample_transposed"))
    optional.update(("spread_points", "points_grad", "roi_spread", "roi_slopes"))
    optional.update(name for name in PRIMITIVES if name.endswith("_nhwc"))  # the compiler calls them only on the CPU
    optional.update(("placed_attention", "placed_attention_grad", "product_plus", "product_and_sums"))  # or on a GPU
    on_cpu = {name: set(each.dtypes) for name, each in KERNELS.items() if name not in optional}
    assert {name: set(each.dtypes) for name, each in on_gpu.items() if name not in optional} == on_cpu


def test_without_pycuda_only_allocating_fails():
    script = """
        import sys
        sys.modules["pycuda"] = None
        print(mx.context.num_gpus(), mx.gpu(1), nd.waitall(), mx.gpu().empty_cache())
        for use in lambda: nd.ones(2, mx.gpu()), lambda: nd.ones(2).copyto(mx.gpu()), mx.context.gpu_memory_info:
            try:
                use()
            except mx.MXNetError as error:
                print("PyCUDA is not installed" in str(error), "ndgrad[gpu]" in str(error))
    """
    assert run_alone(script).splitlines() == ["0 gpu(1) None None", *["True True"] * 3]
