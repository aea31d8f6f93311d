"""Arrays on several devices, memory, and exchange with other libraries."""

import copy
import gc
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.device import device_of
from tests.core.support import assert_values, in_threads, run_alone, variable
from tests.gpu.support import EMULATED, needs_emulator, needs_two_gpus
from tests.optable import rows
from tests.optable.spec import EVERY_DTYPE, FLOATS, arrays, call
from tests.optable.test_table import backward, variables

others = pytest.mark.parametrize("other", [mx.cpu(), pytest.param(mx.gpu(1), marks=needs_two_gpus)], ids=str)


@others
@pytest.mark.parametrize("dtype", EVERY_DTYPE)
def test_copies_both_ways(other, dtype):
    host = np.arange(12).reshape(4, 3).astype(dtype)
    x = nd.array(host, dtype=dtype)
    there = x[1:].as_in_context(other)
    back = there.copyto(nd.zeros((3, 3), dtype="float64"))
    there[:] = 0
    assert (there.context, back.context, x.as_in_context(mx.gpu()) is x) == (other, mx.gpu(), True)
    assert_values(back, host[1:])
    assert_values(x, host)
    assert nd.zeros((0, 2)).as_in_context(other).as_in_context(mx.gpu()).shape == (0, 2)


@others
def test_gradients_of_every_order_cross_devices(other):
    x = variable([1, 2])
    with autograd.record():
        y = (x.as_in_context(other) ** 3).sum().as_in_context(mx.gpu()) + x.sum()
        [slope] = autograd.grad(y, [x], create_graph=True)
    slope.backward()
    assert (slope.context, x.grad.context) == (mx.gpu(), mx.gpu())
    assert_values(slope, [4, 13])
    assert_values(x.grad, [6, 12])


@others
def test_operands_on_different_devices_are_refused(other):
    x, y = variable([1, 2]), nd.ones(2, other)
    moving = nd.zeros(2)

    class Strays(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, g):
            return g.as_in_context(other)

    with autograd.record():
        z, strayed = x * 2, Strays()(x)
    for use in [
        lambda: x + y,
        lambda: y.__iadd__(x),
        lambda: nd.take(x, y),
        lambda: nd.concat(x, y, dim=0),
        lambda: nd.exp(x, out=y),
        lambda: nd.zeros(0) + nd.zeros(0, other),
        lambda: z.backward(y),
        lambda: strayed.backward(),
        lambda: autograd.mark_variables(x, y),
        lambda: nd.BatchNorm(x.reshape((1, 2)), x, x, moving, y),
    ]:
        with pytest.raises(mx.MXNetError) as raised, autograd.train_mode():
            use()
        assert "gpu(0)" in str(raised.value) and str(other) in str(raised.value)
    z.backward()
    assert [each.asnumpy().tolist() for each in (x, y, moving, x.grad)] == [[1, 2], [1, 1], [0, 0], [2, 2]]


@others
def test_an_index_or_an_assigned_value_may_come_from_elsewhere(other):
    x = nd.arange(4)
    x[nd.array([0, 3], other)] = nd.array([7, 8], other)
    assert_values(x[nd.array([1, 0, 0, 1], other, "bool")], [7, 8])


def test_pickles_and_copies_keep_their_device():
    x = nd.array([1, 2])
    with mx.cpu():
        for each in pickle.loads(pickle.dumps(x)), copy.deepcopy(x):
            assert repr(each) == "\n[1. 2.]\n<NDArray 2 @gpu(0)>"


def test_a_wrong_device_number():
    for number in mx.context.num_gpus(), -1:
        with pytest.raises(mx.MXNetError, match=rf"gpu\({number}\): there are \d+ GPU"):
            nd.ones(2, mx.gpu(number))


def test_running_out_of_memory_leaves_the_gpu_usable():
    x, total = nd.ones(3), mx.context.gpu_memory_info()[1]
    with pytest.raises(mx.MXNetError, match=r"out of memory on gpu\(0\)") as raised:
        nd.zeros(total + 1, dtype="int8")
    assert isinstance(raised.value, MemoryError)
    assert_values(x + x, [2, 2, 2])


@needs_emulator
def test_the_pool_reuses_memory_and_gives_it_back():
    script = """
        used = lambda: -int(np.subtract(*mx.context.gpu_memory_info())) >> 20
        for _ in range(10):
            x = nd.zeros(1 << 20)
        print(used())
        cycle = [x]
        cycle.append(cycle)
        del x, cycle
        x = nd.zeros(7 << 19)  # fits only once the pool and the cycle are emptied
        print(used())
        del x
        mx.gpu().empty_cache()
        print(used())
    """
    assert run_alone(script, NDGRAD_GPU_POOL="1", CUDA_EMULATOR_MEMORY=str(16 << 20)).split() == ["8", "14", "0"]


@needs_emulator
def test_the_pool_gives_way_to_the_drivers_own_needs():
    script = """
        gpu = mx._core.device.device_of(mx.gpu())
        nd.zeros(3 << 20)
        gpu.call(lambda: gpu.driver.mem_alloc(8 << 20).free())  # as loading a module would
        print(float(nd.ones(1)))
    """
    assert run_alone(script, NDGRAD_GPU_POOL="1", CUDA_EMULATOR_MEMORY=str(16 << 20)) == "1.0"


def test_launches_do_not_wait_and_waits_do():
    x, gpu = nd.ones(8), device_of(mx.gpu())
    for wait in nd.waitall, x.wait_to_read:
        x += 1
        wait()
        assert gpu.call(gpu.stream.is_done)
    if EMULATED:  # a real GPU may have finished already
        script = "x = nd.ones(8); nd.waitall(); y = nd.dot(nd.exp(x), x); gpu = mx._core.device.device_of(x.context)\n"
        assert (
            run_alone(script + "print(gpu.call(gpu.stream.is_done))", NDGRAD_GPU_POOL="1", NDGRAD_CUBLAS="0") == "False"
        )


@pytest.fixture
def downloads(monkeypatch):
    """The bytes in each copy to the host."""
    driver, sizes = device_of(mx.gpu()).driver, []
    for dtype in FLOATS:  # cuBLAS's first product in each is checked on the host
        nd.dot(nd.ones(2, dtype=dtype), nd.ones(2, dtype=dtype))
    monkeypatch.setitem(device_of(mx.gpu()).cache, "cudnn", None)  # and so is each of cuDNN's passes
    download = driver.memcpy_dtoh_async
    monkeypatch.setattr(driver, "memcpy_dtoh_async", lambda to, *rest: (sizes.append(to.nbytes), download(to, *rest)))
    return sizes


def calls_lapack(name):
    """As docs/linalg.md lists them."""
    legacy = "trsm", "potrf", "potri", "inverse", "det", "slogdet", "gelqf", "syevd"
    if name.startswith("np.linalg."):
        return name != "np.linalg.multi_dot"
    return name in (*[f"linalg.{each}" for each in legacy], "np.poly", "np.roots", "np.polyfit")


@pytest.mark.parametrize("op", [op for op in rows() if not calls_lapack(op.name)], ids=lambda op: op.name)
def test_no_operator_takes_its_data_through_the_host(op, downloads):
    for case in op.cases:
        if "float32" in (case.dtypes or op.dtypes):
            host = case.host_inputs("float32")
            backward(op, case, variables(host)) if case.data else call(op.name, case, arrays(host))
    assert max(downloads, default=0) <= 8  # one number: a count, or the flag of a check


def test_only_the_count_of_a_mask_comes_to_the_host(downloads):
    x = nd.arange(50)
    assert x[(x > 20).astype("bool")].shape == (29,)
    assert set(downloads) == {8}


@pytest.mark.parametrize("runs_on, held_on", [(mx.cpu(), mx.gpu()), (mx.gpu(), mx.cpu())])
def test_an_executor_takes_arrays_from_another_device(runs_on, held_on):
    x, gradient = nd.array([1, 2], held_on), nd.zeros(2, held_on)
    bound = mx.sym.square(mx.sym.var("x")).bind(runs_on, [x], [gradient])
    x += 1
    assert_values(bound.forward(True)[0], [4, 9])
    bound.backward(nd.array([1, 10], held_on))
    assert_values(gradient, [4, 60])
    assert bound.outputs[0].context == runs_on
    ones = [nd.ones(1, held_on) for _ in range(4)]
    with pytest.raises(mx.MXNetError, match="moving_mean' is on"):
        mx.sym.BatchNorm(mx.sym.var("x")).bind(runs_on, [x.reshape(2, 1), *ones[:2]], aux_states=ones[2:])


def test_threads_share_a_gpu():
    def train(seed):
        x = variable(np.full((40, 30), seed))
        for _ in range(20):
            with autograd.record():
                y = nd.take(nd.dot(x, x, transpose_b=True), nd.array([1, 1])).sum()
            y.backward()
            gc.collect(0)
        return float(x.grad.sum())

    assert in_threads(train, range(4)) == [4800 * seed for seed in range(4)]


def test_dlpack_shares_memory_and_guards_the_tape():
    x = variable([[1, 2], [3, 4]])
    shared = nd.from_dlpack(x.detach()[1])
    with autograd.record():
        y = x * x
    shared[:] = 0
    y.backward()
    assert (shared.context, x.__dlpack_device__()) == (mx.gpu(), (2, 0))
    assert_values(x, [[1, 2], [0, 0]])
    assert_values(x.grad, [[2, 4], [6, 8]])
    assert_values(nd.from_dlpack(x.__dlpack__(dl_device=(1, 0), copy=True)) + nd.ones(1, mx.cpu()), [[2, 3], [1, 1]])
    with pytest.raises(BufferError, match="gpu"):
        x.__dlpack__(dl_device=(1, 0), copy=False)


def test_the_cuda_array_interface_shows_finished_values_for_good():
    x, gpu = nd.arange(6, dtype="int32").reshape((3, 2)) * 2, device_of(mx.gpu())
    twin, described = x.copy(), x[1:].__cuda_array_interface__
    address, read_only = described.pop("data")
    assert described == dict(version=3, shape=(2, 2), typestr="<i4", strides=None, stream=gpu.stream.handle)
    assert gpu.call(gpu.driver.from_device, address, 4, "int32").tolist() == [4, 6, 8, 10] and not read_only
    x[:] = twin + 1
    gpu.call(gpu.driver.memset_d32, address, 0, 1)
    assert_values(x, [[1, 3], [0, 7], [9, 11]])
    assert_values(twin, [[0, 2], [4, 6], [8, 10]])
    assert not hasattr(nd.ones(1, mx.cpu()), "__cuda_array_interface__")


@pytest.mark.skipif(EMULATED, reason="needs a real GPU")
@pytest.mark.parametrize("name, wrap", [("torch", "as_tensor"), ("cupy", "asarray")])
def test_memory_is_shared_with_other_libraries(name, wrap):
    library = pytest.importorskip(name)
    x = nd.arange(4)
    for theirs in library.from_dlpack(x), getattr(library, wrap)(x, **dict(device="cuda") if name == "torch" else {}):
        theirs += 1
        back = nd.from_dlpack(theirs)
        back *= 2
    assert_values(x, [6, 10, 14, 18])
