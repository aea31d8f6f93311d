"""The real nvcc on every kernel, for the oldest supported architecture and a recent one."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

import pytest

import ndgrad as mx
from ndgrad._core.device import device_of
from ndgrad._cuda import compile, driver
from tests.graph.support import block_of, versions_of

driver.kernels()
NVCC = os.environ.get("CUDA_EMULATOR_NVCC", "nvcc")
every_architecture = pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
every_module = pytest.mark.parametrize(
    "source, dtype",
    [pytest.param(each, dtype, id=f"{each.name}-{dtype}") for each in compile.SOURCES for dtype in each.dtypes],
)


@every_module
def test_it_loads(source, dtype):
    """Run first and in parallel, this also fills the cache for the other tests."""
    assert type(compile.module(device_of(mx.gpu()), source, dtype)).__name__ == "SourceModule"


def report_of(source, dtype, architecture, tmp_path):
    """What nvcc says. The emulator, which is an sm_90, has kept that for each module that it loaded."""
    text, options = source.text(dtype), source.options(dtype)
    macros = "".join(each[2:] for each in options if each.startswith("-D"))
    kept = Path(os.environ.get("CUDA_EMULATOR_REPORTS", tmp_path), hashlib.sha256((text + macros).encode()).hexdigest())
    if architecture == "sm_90" and kept.exists():
        return kept.read_text()
    (tmp_path / "kernel.cu").write_text(text)
    command = [NVCC, "--cubin", f"-arch={architecture}", "-Xptxas=-v", *options, "kernel.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def check_report(source, dtype, architecture, tmp_path):
    report = report_of(source, dtype, architecture, tmp_path)
    assert "warning" not in report, report
    spills = re.findall(r"properties for (\S+)\s.*?(\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert spills and [each for each in spills if each[1:] != ("0", "0")] == []


@every_module
@every_architecture
def test_no_warnings_and_no_spills(source, dtype, architecture, tmp_path):
    check_report(source, dtype, architecture, tmp_path)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@every_architecture
def test_a_generated_chain(dtype, architecture, tmp_path):
    def chain(F, x, row):
        y = F.sigmoid(F.broadcast_mul(x, row) + 1)
        return F.where(y > x, F.tanh(y), x), F.cast(y * 9, "int32")

    block = block_of(chain)
    block(*[mx.nd.ones(shape, mx.gpu(), dtype) for shape in ((20, 30), (1, 30))])
    [step] = versions_of(block)[0].forward.steps
    source = step.kernel.function.family.source
    check_report(source, dtype, architecture, tmp_path)
    subprocess.run(
        [NVCC, "--ptx", f"-arch={architecture}", *source.options(dtype), "kernel.cu"], cwd=tmp_path, check=True
    )
    widths = re.findall(r"(ld|st)\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", (tmp_path / "kernel.ptx").read_text())
    most = {way: max(int(n or 1) * int(bits) for each, n, bits in widths if each == way) for way in ("ld", "st")}
    assert most == dict(ld=64 if dtype == "float16" else 128, st=128)  # beside float16, the int32 is the widest
