"""The emulator gives CUDA's results, and each of its guards catches a planted fault."""

import ctypes
import math
import os
import re
import signal
import struct
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

if not os.environ.get("CUDA_EMULATOR"):
    pytest.skip("needs tests/cuda_emulator/run", allow_module_level=True)

import pycuda.driver as cuda
from pycuda.compiler import compile as compile_source

from .support import HERE, Gpu, image_of, operands, read, zeros

NON_BLOCKING = 1


@pytest.fixture(scope="module")
def devices():
    return Gpu(0), Gpu(1)


@pytest.fixture
def gpu(devices, monkeypatch):
    monkeypatch.delenv("CUDA_EMULATOR_REVERSE", raising=False)
    with devices[0]:
        yield devices[0]
        cuda.Context.synchronize()


@pytest.fixture(params=["0", "1"], ids=["forward", "reverse"])
def either_order(gpu, request, monkeypatch):
    monkeypatch.setenv("CUDA_EMULATOR_REVERSE", request.param)


def run_program(text, **environment):
    """Run Python in a process of its own, which a fault may ruin."""
    program = f"import os\nfrom support import *\n{textwrap.dedent(text)}"
    options = dict(cwd=HERE, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    return subprocess.run([sys.executable, "-c", program], **options)


def peek(memory, stream=None):
    """The first float, read through a stream that is not ordered against the default one."""
    out, stream = np.zeros(1, "f4"), stream or cuda.Stream(NON_BLOCKING)
    cuda.memcpy_dtoh_async(out, memory, stream)
    return out[0]


def ready_zeros(count):
    memory = zeros(count)
    cuda.Context.synchronize()
    return memory


@pytest.mark.usefixtures("either_order")
class TestResults:
    @pytest.mark.parametrize(("name", "dtype"), [("add_float", "f4"), ("add_double", "f8")])
    def test_elementwise(self, gpu, name, dtype):
        a, b = np.random.default_rng(0).normal(size=(2, 1001)).astype(dtype)
        memory = cuda.mem_alloc(a.nbytes), cuda.to_device(a), cuda.to_device(b)
        gpu.launch(name, operands(*memory, 1001), grid=(4,), block=(256,))
        assert_array_equal(read(memory[0], 1001, dtype), a + b)

    def test_arguments_of_every_size(self, gpu):
        out = zeros(1)
        gpu.launch("mixed", struct.pack("PbdheP", int(out), 3, 0.25, 100, 0.5, 0))
        assert read(out, 1) == 3 + 0.25 + 100 + 0.5 + 7

    def test_order_of_threads(self, gpu):
        out = zeros(1 + 24 * 60, "i4")
        gpu.launch("coordinates", out, grid=(2, 3, 4), block=(5, 4, 3))
        step = -1 if os.environ["CUDA_EMULATOR_REVERSE"] == "1" else 1
        assert_array_equal(read(out, 1 + 24 * 60, "i4")[1:], np.arange(24 * 60)[::step])

    @pytest.mark.parametrize("threads", [32, 96, 1024])
    def test_reduction(self, gpu, threads):
        values = np.random.default_rng(0).integers(-(2**50), 2**50, (3, threads))
        out, memory = zeros(3, "i8"), cuda.to_device(values)
        gpu.launch("sum", out, memory, grid=(3,), block=(threads,))
        assert_array_equal(read(out, 3, "i8"), values.sum(1))

    @pytest.mark.parametrize("width", [8, 32])
    def test_shuffles(self, gpu, width):
        out, i = zeros(320, "f8"), np.arange(64)
        gpu.launch("shuffles", out, width, block=(64,))
        up, down = np.where(i % width >= 3, i - 3, i), np.where(i % width < width - 3, i + 3, i)
        expected = [i // width * width + 11 % width, up, down, i ^ 5, i // 32 * 32 + 2 - i % 2]
        assert_array_equal(read(out, (5, 64), "f8"), expected)

    def test_votes_leave_out_threads_that_have_ended(self, gpu):
        out = zeros(320, "u4")
        gpu.launch("votes", out, block=(96,))
        expected = [[0x11111111, 0, 1, 14, 1, 0, 1, 0]] * 32 + [[0x11, 1, 0, 14, 1, 0, 1, 0]] * 8
        assert_array_equal(read(out, (40, 8), "u4"), expected)

    def test_dynamic_shared_memory(self, gpu):
        values = np.arange(128, dtype="f4").reshape(2, 8, 8)
        memory = cuda.to_device(values)
        gpu.launch("transpose", memory, grid=(2,), block=(64,), shared=256)
        assert_array_equal(read(memory, (2, 8, 8)), values.swapaxes(1, 2))


def test_half_conversions(gpu):
    values = np.array([0.1, -65504, 6e-8, 1 + 2**-11 + 2**-40, 1 + 3 * 2**-11, np.inf, np.nan])
    memory = zeros(7, "f2"), zeros(7, "f2"), zeros(7), cuda.to_device(values)
    gpu.launch("halves", *memory, block=(7,))
    assert_array_equal(read(memory[0], 7, "f2"), values.astype("f2"))
    assert_array_equal(read(memory[1], 7, "f2"), values.astype("f4").astype("f2"))
    assert_array_equal(read(memory[2], 7), values.astype("f4").astype("f2"))


def test_maths(gpu):
    x = np.array([-1 + 2**-20, -0.75, -0.5, -0.125, 2**-60, 0.3125, 0.5625, 0.96875])
    out, memory = zeros(128, "f8"), cuda.to_device(x)
    gpu.launch("maths", out, memory, block=(8,))
    double, single = read(out, (8, 2, 8), "f8").transpose(1, 2, 0)
    assert_allclose([math.erf(value) for value in double[0]], x, rtol=1e-15)
    assert_allclose([math.erfc(abs(value)) for value in double[0]], 1 - abs(x), rtol=1e-14)
    waves = [np.sin(9 * np.pi * x), np.cos(9 * np.pi * x)]
    assert_allclose(double[1:], [(x + 1) ** -0.5, 1 / np.cbrt(x), *waves, *waves, x], rtol=1e-15, atol=1e-14)
    assert_allclose(single, double, rtol=3e-7)


def test_integer_intrinsics(gpu):
    out, x = zeros(12, "i8"), 0x0123456700ABCDE0
    gpu.launch("integers", out, x)
    expected = [13, 8, 32, 7, 6, 0xABCDE0**2 >> 32, x * x >> 64, x * x >> 70, 0x3F800000, -1, 3, 2**31 - 1]
    assert read(out, 12, "i8").tolist() == expected


def test_atomics(gpu):
    out = zeros(7, "i8")
    gpu.launch("atomics", out, grid=(2,), block=(50,))
    assert read(out, 7, "i8").tolist() == [4950 << 32, -99, 99, 2**40 - 1, 7, 1, 9]


def test_reversing_exposes_a_missing_barrier(gpu, monkeypatch):
    out = zeros(64, "i4")
    gpu.launch("missing_barrier", out, 1, block=(64,))
    assert (read(out, 64, "i4") == 1).all()
    monkeypatch.setenv("CUDA_EMULATOR_REVERSE", "1")
    gpu.launch("missing_barrier", out, 2, block=(64,))
    assert (read(out, 64, "i4")[1:] != 2).all()


def test_fresh_memory_is_nan(gpu):
    memory = cuda.mem_alloc(24)
    assert all(np.isnan(read(memory, 3, dtype)).all() for dtype in ("f2", "f4", "f8"))


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_fills(gpu, bits):
    memory, stream = zeros(4, f"u{bits // 8}"), cuda.Stream()
    getattr(cuda, f"memset_d{bits}")(memory, 200, 3)
    getattr(cuda, f"memset_d{bits}_async")(memory, 7, 1, stream)
    assert read(memory, 4, f"u{bits // 8}").tolist() == [7, 200, 200, 0]


def test_a_missing_wait_shows_as_stale_data(gpu):
    memory, writer, reader = ready_zeros(1), cuda.Stream(), cuda.Stream()
    gpu.launch("store", memory, 0, stream=writer)
    written = cuda.Event().record(writer)
    assert peek(memory, reader) == 0
    reader.wait_for_event(written)
    assert peek(memory, reader) == 1


@pytest.mark.parametrize(("flags", "seen"), [(0, 1), (NON_BLOCKING, 0)])
def test_the_default_stream_is_ordered_against_blocking_ones(gpu, flags, seen):
    first, second, stream = ready_zeros(1), ready_zeros(1), cuda.Stream(flags)
    gpu.launch("store", first, 0)
    assert peek(first, stream) == seen
    gpu.launch("store", second, 0, stream=stream)
    assert read(second, 1) == seen


def test_special_stream_handles(gpu):
    driver = ctypes.CDLL("libcuda.so.1")
    for handle in map(ctypes.c_void_p, (1, 2)):
        memory = ready_zeros(1)
        assert driver.cuMemsetD32Async(ctypes.c_uint64(int(memory)), 0x3F800000, ctypes.c_size_t(1), handle) == 0
        assert peek(memory) == 0
        assert driver.cuStreamSynchronize(handle) == 0
        assert peek(memory) == 1


def test_only_pinned_memory_is_copied_late(gpu):
    memory, stream = ready_zeros(2), cuda.Stream()
    pageable, pinned, out = np.ones(1, "f4"), cuda.pagelocked_zeros(1, "f4"), cuda.pagelocked_zeros(2, "f4")
    cuda.memcpy_htod_async(memory, pageable, stream)
    cuda.memcpy_htod_async(int(memory) + 4, pinned, stream)
    cuda.memcpy_dtoh_async(out, memory, stream)
    pageable[0] = pinned[0] = 5
    assert out.tolist() == [0, 0]
    stream.synchronize()
    assert out.tolist() == [1, 5]


def test_polling_ends(gpu):
    memory, stream = ready_zeros(1), cuda.Stream()
    start = cuda.Event().record(stream)
    gpu.launch("store", memory, 0, stream=stream)
    end = cuda.Event().record(stream)
    assert [end.query(), end.query(), stream.is_done()] == [False, True, True]
    assert peek(memory) == 1 and end.time_since(start) > 0


def test_the_queue_is_bounded(gpu):
    memory, stream = ready_zeros(1), cuda.Stream()
    for _ in range(2000):
        gpu.launch("store", memory, 0, stream=stream)
    assert peek(memory) == 1


def test_copies_between_devices(gpu, devices):
    values = np.arange(3, dtype="f4")
    here, back, stream = cuda.to_device(values), zeros(6), cuda.Stream()
    with devices[1] as other:
        there = zeros(3)
    cuda.memcpy_peer(there, here, 12, other.context, gpu.context)
    cuda.memcpy_peer_async(back, there, 12, gpu.context, other.context, stream)
    cuda.memcpy_dtod(int(back) + 12, back, 12)
    assert_array_equal(read(back, 6), [*values, *values])


def test_host_threads(gpu):
    def work(value):
        with gpu:
            out, ones = zeros(64), cuda.to_device(np.full(64, value, "f4"))
            stream = cuda.Stream()
            for _ in range(200):
                gpu.launch("add_float", operands(out, out, ones, 64), block=(64,), stream=stream)
                stream.synchronize()
            result = read(out, 64)
            del out, ones, stream
        return result

    gpu.launch("insist", 0)  # loads the module
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(4))), [[200 * value] * 64 for value in range(4)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gpu, x: gpu.launch("store", x), "takes 16 bytes of arguments, but was given 8"),
        (lambda gpu, x: gpu.launch("store", x, 0, 0), "takes 16 bytes of arguments, but was given 24"),
        (lambda gpu, x: gpu.launch("store", id(gpu), 0), "argument 0 is .* not device memory"),
        (lambda gpu, x: gpu.launch("store", x, 0, block=(32, 33)), "1056 threads is over its limit of 1024"),
        (lambda gpu, x: gpu.launch("add_float", operands(x, x, x, 0), block=(257,)), "over its limit of 256"),
        (lambda gpu, x: gpu.launch("store", x, 0, grid=(1, 65536)), r"a grid of \(1, 65536, 1\)"),
        (lambda gpu, x: gpu.launch("store", x, 0, grid=(0,)), r"a grid of \(0, 1, 1\)"),
        (lambda gpu, x: gpu.launch("static_shared", x, 0, shared=48 << 10), "shared memory are over its limit"),
        (lambda gpu, x: read(x, 5), "20 bytes at .* not within an allocation"),
        (lambda gpu, x: cuda.memset_d32(int(x) + 2, 0, 1), "cannot set 1 values of 4 bytes"),
        (lambda gpu, x: cuda.mem_alloc(0), "an allocation of 0 bytes"),
        (lambda gpu, x: cuda.module_from_buffer(b"\x7fELF"), "not made by this emulator"),
        (lambda gpu, x: cuda.mem_alloc_pitch(4, 4, 4), "cuMemAllocPitch.* is not emulated"),
    ],
)
def test_a_bad_call_is_refused(gpu, capfd, call, message):
    with pytest.raises(cuda.Error):
        call(gpu, zeros(4))
    assert re.search(message, capfd.readouterr().err)


def test_a_handle_is_refused_in_another_context(gpu, devices, capfd):
    module, function, stream = gpu.module, gpu.module.get_function("insist"), cuda.Stream()
    calls = dict(
        module=lambda: module.get_function("insist"),
        function=lambda: function._launch_kernel((1,), (1,), bytes(8), 0, None),
        stream=lambda: devices[1].launch("insist", 0, stream=stream),
    )
    for kind, call in calls.items():
        with devices[1], pytest.raises(cuda.LogicError, match="invalid handle"):
            call()
        assert f"a {kind} of device 0 is used in the context of device 1" in capfd.readouterr().err


# Each row is a statement, its error and its line on stderr. `x` is 64 floats.
MEMORY_FAULTS = dict(
    overrun=(
        "launch('store', x, 60, block=(8,))",
        r"store, block \(0, 0, 0\), thread \(4, 0, 0\): a write .* past the",
    ),
    read_overrun=("launch('load', x, x, 64)", "a read .* offset 256, past the end of an allocation of 256 bytes"),
    padding=("y = zeros(3); launch('store', y, 3)", "store: wrote .* offset 12, past the end"),
    underrun=("launch('store', x, -1)", "store: wrote .* 4 bytes before the start"),
    page_underrun=("y = zeros(1024); launch('store', y, -1)", "a write .* 4 bytes before the start"),
    indirect=("y = cuda.to_device(np.int64([int(x)])); launch('store_through', y, -1); read(x, 1)", "before the start"),
    freed=("launch('store', int(zeros(4)), 0)", "freed memory"),
    null=("launch('store', 0, 0)", "a null pointer"),
    host=("y = np.zeros(4); launch('add_float', operands(x, x, y.ctypes.data, 1))", "a read through a host pointer"),
    peer=("with Gpu(1): y = zeros(4)\nlaunch('store', y, 0)", "memory of device 1, from device 0"),
)
THREAD_FAULTS = dict(
    vector=("launch('load_vector', x, x, 1)", "misaligned address", "a misaligned .*float4"),
    static_shared=("launch('static_shared', x, 32)", "illegal address", r"index 32 is outside an array 'float \[32\]'"),
    dynamic_shared=("launch('transpose', x, block=(64,), shared=240)", "illegal address", "offset 240, outside 240"),
    barrier=("launch('split_barrier', x, block=(32,))", "launch failed", "deadlock: __syncthreads at line"),
    ended_lane=("launch('absent_lane', x, -1, 0, block=(32,))", "launch failed", "names lane 16, which has ended"),
    waiting_lane=("launch('absent_lane', x, -1, 1, block=(32,))", "launch failed", "lane 16, which waits at __sync"),
    own_lane=("launch('absent_lane', x, 2, 0, block=(32,))", "illegal instruction", "leaves out the calling lane, 0"),
    division=("launch('divide', x, 0)", "launch failed", "division by zero"),
    assertion=("launch('insist', 1)", "assert", "the assertion value == 0 failed"),
    stack=("launch('recurse', x, 10**6)", "illegal address", "outside the thread's stack"),
)
FAULTY_PROGRAM = """
import faulthandler
with Gpu() as gpu:
    faulthandler.enable()
    launch, x = gpu.launch, zeros(64)
    for step in {!r}, "cuda.Context.synchronize()", "cuda.mem_alloc(4)":
        try:
            exec(step)
        except cuda.Error as error:
            print(error, flush=True)
    os._exit(0)
"""


def check_fault(statement, error, message, **environment):
    done = run_program(FAULTY_PROGRAM.format(statement), CUDA_EMULATOR_REVERSE="0", **environment)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-2:] == [f"cuCtxSynchronize failed: {error}", f"cuMemAlloc failed: {error}"]
    assert re.fullmatch(f"cuda emulator: kernel .*{message}.*\n", done.stderr)


@pytest.mark.parametrize("keys", ["0", "1"])
@pytest.mark.parametrize("name", MEMORY_FAULTS)
def test_a_memory_fault_is_sticky(name, keys):
    statement, message = MEMORY_FAULTS[name]
    check_fault(statement, "illegal address", message, CUDA_EMULATOR_PKEYS=keys)


@pytest.mark.parametrize("name", THREAD_FAULTS)
def test_a_thread_fault_is_sticky(name):
    check_fault(*THREAD_FAULTS[name])


@pytest.mark.parametrize("keys", ["0", "1"])
def test_kernels_follow_pointers_that_the_host_cannot(keys):
    program = """
        import ctypes, faulthandler, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with Gpu() as gpu:
            faulthandler.enable()
            x = zeros(2)
            table = cuda.to_device(np.int64([int(x)]))
            gpu.launch("store_through", table, 1)
            print(read(x, 2), flush=True)
            ctypes.string_at(int(x), 4)
    """
    done = run_program(program, CUDA_EMULATOR_PKEYS=keys)
    assert (done.stdout, done.returncode) == ("[0. 1.]\n", -signal.SIGSEGV)
    assert "the host touched device memory" in done.stderr and "in string_at" in done.stderr


def test_memory_is_counted_for_each_device():
    program = """
        with Gpu():
            x = cuda.mem_alloc(3072)
            print(cuda.mem_get_info())
            try:
                cuda.mem_alloc(1025)
            except cuda.MemoryError:
                with Gpu(1):
                    print(cuda.mem_get_info())
            x.free()
            print(cuda.mem_get_info())
    """
    done = run_program(program, CUDA_EMULATOR_MEMORY="4096")
    assert (done.stdout, done.stderr) == ("(1024, 4096)\n(4096, 4096)\n(4096, 4096)\n", "")


@pytest.mark.parametrize(
    ("environment", "said"),
    [
        (dict(CUDA_VISIBLE_DEVICES="1,0"), "2 CUDA emulator 1 (9, 0)"),
        (dict(CUDA_VISIBLE_DEVICES="0,7,1"), "1 CUDA emulator 0 (9, 0)"),
        (dict(CUDA_VISIBLE_DEVICES=""), "cuInit failed: no device"),
        (dict(CUDA_EMULATOR_MEMORY="4G"), "CUDA_EMULATOR_MEMORY must be a count of bytes"),
    ],
)
def test_settings(environment, said):
    program = "cuda.init(); first = cuda.Device(0); print(first.count(), first.name(), first.compute_capability())"
    done = run_program(program, **environment)
    assert said in done.stdout + done.stderr


def test_a_forked_child_has_no_driver():
    program = """
        cuda.init()
        if not os.fork():
            try:
                cuda.Device.count()
            except cuda.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(cuda.Device.count())
    """
    assert run_program(program).stdout == "cuDeviceGetCount failed: not initialized\n2\n"


def test_compiler_options(gpu, tmp_path):
    (tmp_path / "factor.h").write_text("constexpr int FACTOR = 7;")
    (tmp_path / "term.h").write_text("constexpr int TERM = 100;")
    source = '#include "term.h"\nextern "C" __global__ void set(ITEM* out) { *out = FACTOR * COUNT + TERM + ONE; }'
    image = image_of(source, "-DITEM=int", "-D", "COUNT=3,ONE", f"-I{tmp_path}", "--pre-include=factor.h")
    out = zeros(1, "i4")
    cuda.module_from_buffer(image).get_function("set")(out, block=(1, 1, 1))
    assert read(out, 1, "i4") == 122


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('int host(); extern "C" __global__ void f() { host(); }', "calling a __host__ function"),
        ('extern "C" __global__ void f(int* x) { __shared__ int s[20000]; s[*x] = 1; *x = s[1]; }', "too much shared"),
        ("__global__ void f() {}", 'must be extern "C"'),
        ('extern "C" __global__ void f(long long* x) { *x = clock64(); }', "the emulator cannot build it"),
    ],
)
def test_a_source_is_refused(source, message):
    with pytest.raises(cuda.CompileError, match=message):
        image_of(source)


def test_run_can_be_nested(tmp_path):
    def version(*command):
        return subprocess.check_output([*command, "--version"], cwd=tmp_path, text=True)

    nested = version(HERE / "run", HERE / "run", "nvcc")
    assert nested == version("nvcc") != version(os.environ["CUDA_EMULATOR_NVCC"])


@pytest.mark.parametrize(("tool", "nvcc"), [("nvcc", ""), ("g++", os.environ["CUDA_EMULATOR_NVCC"])])
def test_run_names_a_missing_tool(tmp_path, tool, nvcc):
    environment = dict(os.environ, PATH=str(tmp_path), CUDA_EMULATOR_NVCC=nvcc)
    done = subprocess.run([sys.executable, HERE / "run", "true"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and f"{tool} was not found" in done.stderr


@pytest.mark.parametrize(
    "product, option, fused",
    [("x[0] * x[1]", "true", True), ("x[0] * x[1]", "false", False), ("__fmul_rn(x[0], x[1])", "true", False)],
)
def test_multiply_adds_are_fused_as_nvcc_fuses_them(gpu, product, option, fused):
    if "fma" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this processor has no fused multiply-add")
    source = f'extern "C" __global__ void step(float* x) {{ x[0] = {product} + x[2]; }}'
    image = compile_source(source, options=[f"--fmad={option}"], no_extern_c=True, arch="sm_90")
    x = cuda.to_device(np.float32([1 + 2**-13, 1 - 2**-13, -1]))
    cuda.module_from_buffer(image).get_function("step")(x, block=(1, 1, 1))
    assert read(x, 1) == [-(2**-26) if fused else 0]
