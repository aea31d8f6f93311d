"""Missing parts, the cache on disk, threads, forks and exit. Each test has an interpreter of its own."""

import os
import re
import shutil
import textwrap
from pathlib import Path

import pycuda
import pytest

from ndgrad._cuda import driver
from tests.core.support import in_threads, run_alone, run_python
from tests.gpu.support import needs_emulator


def run_quietly(source, **environment):
    """What a script prints, if it ends well and says nothing on stderr, where PyCUDA would complain."""
    imports = "import os, sys, threading, ndgrad as mx\nfrom ndgrad import nd\n"
    done = run_python("-c", imports + textwrap.dedent(source), **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.parametrize(
    "environment, cause",
    [
        (dict(PATH="", CUDA_HOME="", CUDA_PATH=""), "nvcc, which compiles the kernels, is not on PATH"),
        (dict(CUDA_VISIBLE_DEVICES=""), "found no usable GPU"),
        pytest.param(dict(LD_LIBRARY_PATH=""), "cannot load the NVIDIA driver", marks=needs_emulator),
    ],
)
def test_what_is_missing_is_named(environment, cause):
    script = """
        try:
            nd.ones(2, mx.gpu())
        except mx.MXNetError as error:
            import warnings
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                counts = mx.context.num_gpus() + mx.context.num_gpus()
            print(counts, float(nd.ones(2).sum()), error, *[f"WARNING {each.message}" for each in caught])
    """
    printed = run_quietly(script, **environment)
    if printed == "" and "LD_LIBRARY_PATH" in environment:
        pytest.skip("this machine has a real driver too")
    assert printed.startswith("0 2.0 ones(") and cause in printed
    warnings = printed.split("WARNING")[1:]  # only where the driver sees a GPU, and only once
    assert [cause in each for each in warnings] == [True] * ("PATH" in environment)


@pytest.mark.parametrize("in_a_wheel", [False, True])
def test_nvcc_is_found_off_the_path(in_a_wheel, tmp_path, monkeypatch):
    folder = tmp_path / "nvidia/cu13/bin" if in_a_wheel else tmp_path / "bin"
    folder.mkdir(parents=True)
    (folder / "nvcc").touch(0o755)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    assert driver.nvcc_path() == str(folder / "nvcc")


def test_importing_starts_nothing():
    assert run_quietly("nd.waitall(); mx.gpu(); print('pycuda' in sys.modules)") == "False"


COUNT_COMPILES = """
    import pycuda.compiler
    started, start = [], pycuda.compiler.call_capture_output
    pycuda.compiler.call_capture_output = lambda line, **rest: (started.append(line), start(line, **rest))[1]
    print(float(nd.ones(1)), sum("--version" not in line for line in started))
"""


def test_the_cache_is_shared_and_survives_damage(tmp_path):
    def count(folder=tmp_path):
        return run_alone(COUNT_COMPILES, NDGRAD_CACHE_DIR=str(folder))

    assert "1.0 1" in in_threads(lambda _: count(), range(2))
    assert count() == "1.0 0"
    [image] = tmp_path.rglob("*.cubin")
    image.write_bytes(image.read_bytes()[:100])
    assert (count(), count()) == ("1.0 1", "1.0 0")
    assert count(folder=image) == "1.0 1"  # where nothing can be written


def test_an_image_is_not_kept_for_other_settings(tmp_path):
    def count(**settings):
        return run_alone(COUNT_COMPILES, NDGRAD_CACHE_DIR=str(tmp_path), **settings)

    assert count(PYCUDA_DISABLE_CACHE="1") == "1.0 1" and not list(tmp_path.glob("*/*"))
    assert (count(NVCC_APPEND_FLAGS="--use_fast_math"), count()) == ("1.0 1", "1.0 1")


def test_two_environments_share_a_cache(tmp_path):
    (tmp_path / "pycuda").symlink_to(Path(pycuda.__file__).parent)
    scripts = COUNT_COMPILES, f"\n    import sys; sys.path.insert(0, {str(tmp_path)!r}){COUNT_COMPILES}"
    counts = [run_alone(each, NDGRAD_CACHE_DIR=str(tmp_path)) for each in scripts * 2]
    assert counts[2:] == ["1.0 0", "1.0 0"]
    [cache] = tmp_path.glob("cuda-*")
    assert {each.stat().st_mode for each in cache.iterdir()} == {cache.stat().st_mode}


def test_the_cache_may_be_deleted_during_a_compilation(tmp_path):
    script = f"""
        import shutil, pycuda.compiler as compiler
        start = compiler.call_capture_output
        compiler.call_capture_output = lambda *a, **k: shutil.rmtree({str(tmp_path)!r}, True) or start(*a, **k)
        print(float(nd.ones(1)))
    """
    assert run_alone(script, NDGRAD_CACHE_DIR=str(tmp_path)) == "1.0"


def test_a_failing_compiler_is_reported(tmp_path):
    (tmp_path / "nvcc").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec {shutil.which("nvcc")} "$1"\necho no cc1plus >&2\nexit 1\n'
    )
    (tmp_path / "nvcc").chmod(0o755)
    script = """
        try:
            nd.ones(2, mx.gpu())
        except mx.MXNetError as error:
            print("no cc1plus" in str(error), nd.array([3], mx.gpu()).asnumpy())
    """
    environment = dict(PATH=f"{tmp_path}:{os.environ['PATH']}", NDGRAD_CACHE_DIR=str(tmp_path))
    assert run_quietly(script, **environment) == "True [3.]"


def test_arrays_may_die_on_any_thread_and_outlive_their_own():
    script = """
        made, given = [], [nd.ones(3, mx.gpu())]
        for work in lambda: made.append(given.pop() * 2), lambda: print(made.pop().asnumpy()), mx.gpu().empty_cache:
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
        kept = nd.from_dlpack(nd.ones(3, mx.gpu()) + 1)
    """
    assert run_quietly(script) == "[2. 2. 2.]"


@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)"])
def test_exit_while_daemon_threads_work(ending):
    script = f"""
        import atexit
        atexit.register(lambda: print(float(x.sum())))  # runs after ndgrad's own handler
        x, running = nd.ones(1 << 16, mx.gpu()), threading.Barrier(4)
        def work():
            (x + x).sum().asnumpy()
            running.wait()
            while True:
                (x + x).sum().asnumpy()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        running.wait()
        {ending}
    """
    assert run_quietly(script) == "65536.0"


def test_a_forked_child_gets_an_error_and_ends_well():
    script = """
        x = nd.ones(3, mx.gpu()) * 2
        shared = nd.from_dlpack(x + 1)
        if os.fork() == 0:
            for use in x.asnumpy, lambda: x + 1, lambda: nd.ones(1, mx.gpu(1)):
                try:
                    use()
                except mx.MXNetError as error:
                    print("spawn" in str(error), end=" ")
            nd.waitall()
            del x, shared
            print(mx.context.num_gpus(), float(nd.ones(2).sum()))
            sys.exit(0)
        print(os.wait()[1], x.asnumpy())
    """
    assert run_quietly(script, PYTHONWARNINGS="ignore:This process").splitlines() == [
        "True True True 0 2.0",
        "0 [2. 2. 2.]",
    ]


def test_a_child_forked_after_another_library_started_cuda_is_told():
    script = """
        import ctypes
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        if os.fork() == 0:
            try:
                nd.ones(1, mx.gpu())
            except mx.MXNetError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "use the 'spawn' start method" in run_quietly(script, PYTHONWARNINGS="ignore:This process")


@needs_emulator
def test_a_context_that_cannot_be_entered_is_reported():
    script = """
        import ctypes
        x, cuda, context = nd.array([1], mx.gpu()), ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        while cuda.cuCtxPushCurrent_v2(context) == 0:  # until the emulator's stack is full
            pass
        try:
            x.asnumpy()
        except mx.MXNetError as error:
            print(error)
    """
    assert "gpu(0): cuCtxPushCurrent failed" in run_alone(script)


def test_a_child_forked_before_any_gpu_work_has_the_gpu():
    script = """
        if os.fork():
            os.wait()
        print(float(nd.ones(3, mx.gpu()).sum()))
    """
    assert run_quietly(script, PYTHONWARNINGS="ignore:This process").split() == ["3.0", "3.0"]


def test_the_digits_example_learns_on_a_gpu():
    pytest.importorskip("sklearn")
    done = run_python("-m", "examples.digits", "--gpu", "--epochs=2", NDGRAD_GPU_POOL="1")
    assert done.returncode == 0, done.stderr
    assert "gpu(0)" in done.stdout and float(re.search(r"held-out digits: ([\d.]+)%", done.stdout)[1]) >= 93
