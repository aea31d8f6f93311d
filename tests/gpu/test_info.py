"""`python -m ndgrad info` names the real cause, whichever part of CUDA is missing."""

import os
import shutil
import subprocess

import pytest

import ndgrad as mx
from ndgrad._cuda import driver
from tests.core.support import run_python
from tests.cuda_emulator.toolkit import driver_declarations, driver_functions, find_nvcc, include_folders
from tests.gpu.support import needs_emulator, stand_in


def info(**environment):
    done = run_python("-m", "ndgrad", "info", **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return " ".join(done.stdout.split())


def test_each_gpu_is_tried():
    said, count = info(NDGRAD_CUBLAS="0"), mx.context.num_gpus()
    assert f"gpu({count - 1}) {driver.start().Device(count - 1).name()}, compute capability" in said
    assert said.count(" usable, with ") == said.count("cuBLAS is turned off") == count
    assert f"at {shutil.which('nvcc')}" in said


@pytest.mark.parametrize(
    "environment, cause",
    [
        (dict(PATH="", CUDA_HOME="", CUDA_PATH=""), "GPU unusable: nvcc, which compiles the kernels, is not on PATH"),
        (dict(CUDA_VISIBLE_DEVICES=""), "); CUDA_VISIBLE_DEVICES is ''"),
        (dict(CUDA_VISIBLE_DEVICES="99"), "); CUDA_VISIBLE_DEVICES is '99'"),
        (dict(NDGRAD_CUBLAS="/no/such.so"), "cannot load NDGRAD_CUBLAS, and uses its own product: /no/such.so"),
        (dict(NVCC_CCBIN="/no/such/g++"), "/no/such/g++: No such file"),
    ],
)
def test_a_setting_is_at_fault(environment, cause):
    assert cause in info(**environment)


@pytest.mark.parametrize(
    "script, cause",
    [
        ("echo release 99.0", "nvcc makes code for CUDA 99, but the NVIDIA driver runs only up to CUDA 1"),
        ("echo broken >&2; exit 1", "nvcc --version': broken"),
        ("echo hello", "names no release"),
    ],
)
def test_nvcc_is_at_fault(script, cause, tmp_path):
    (tmp_path / "nvcc").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvcc").chmod(0o755)
    assert cause in info(PATH=f"{tmp_path}:{os.environ['PATH']}")


@needs_emulator
@pytest.mark.parametrize(
    "status, cause",
    [(None, "cannot load the NVIDIA driver (libcuda.so.1"), (34, "is the toolkit's stub, not a driver")],
)
def test_the_driver_is_at_fault(status, cause, tmp_path):
    if status:  # as in the toolkit's stubs folder, every call returns this and does nothing else
        names = driver_functions(driver_declarations(include_folders(find_nvcc())[0]))
        source = "".join(f"int {name}(void) {{ return {status}; }}\n" for name in names)
        command = ["g++", "-xc", "-", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source, text=True, check=True)
    said = info(LD_LIBRARY_PATH=str(tmp_path))
    if not status and "NVIDIA driver for CUDA" in said:
        pytest.skip("this machine has a real driver too")
    assert cause in said


@needs_emulator
@pytest.mark.parametrize(
    "wrong, memory, cause",
    [
        (False, 16, "cuBLAS is /"),
        (True, 16, "cuBLAS differs from ndgrad's own float32 product"),
        (False, 1, "cuBLAS failed to start with status 3 (no memory)"),
    ],
)
def test_cublas_is_tried(wrong, memory, cause, tmp_path):
    assert cause in info(NDGRAD_CUBLAS=stand_in(tmp_path, wrong), CUDA_EMULATOR_MEMORY=str(memory << 20))


def test_cublas_is_missing():
    script = "from ndgrad._cuda import cublas; cublas._candidates = lambda: ['libnone.so']; import ndgrad.__main__ as m"
    done = run_python("-c", f"{script}; m._main(['info'])", NDGRAD_CUBLAS="")
    assert " usable, with " in done.stdout and "no cuBLAS for this driver was found" in done.stdout
