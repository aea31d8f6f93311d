"""Programs that are replayed as CUDA graphs give the bits of their kernels."""

import contextlib
import signal

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad._core.device import device_of
from ndgrad._cuda import chain, graph_calls, graphs
from ndgrad._cuda.memory_plan import ALIGNMENT, plan_offsets
from tests.core.support import assert_values, compiling_at_once, in_threads, run_python
from tests.gpu.support import needs_emulator, stand_in
from tests.graph.support import block_of

NEVER = 1 << 30


@contextlib.contextmanager
def capturing_after(runs):
    previous = graphs.set_patience(runs)
    try:
        yield
    finally:
        graphs.set_patience(previous)


@pytest.fixture(autouse=True)
def launched(monkeypatch):
    """The graphs that have been launched. No chain waits for nvcc."""
    found, launch = [], graph_calls.launch
    monkeypatch.setattr(graph_calls, "launch", lambda graph, *rest: found.append(graph) or launch(graph, *rest))
    monkeypatch.setattr(chain, "PATIENCE", NEVER)
    with capturing_after(8):  # also without the pool
        yield found


def squashed(F, x):
    return F.softmax(F.sum(F.tanh(x) * 3, axis=1)) + 1


def trained(steps=80):
    """The losses and the weights. Its batches are slices, and it has random draws, checks and running statistics."""
    mx.random.seed(1)
    nn, net = gluon.nn, gluon.nn.HybridSequential()
    net.add(nn.Embedding(9, 4), nn.Conv1D(4, 2), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(8, "relu"), nn.Dense(3))
    net.initialize()
    net.hybridize()
    data, labels = nd.random.randint(0, 9, (4 * steps, 3)), nd.random.randint(0, 3, 4 * steps).astype("float32")
    trainer, loss, losses = gluon.Trainer(net.collect_params(), "adam"), gluon.loss.SoftmaxCrossEntropyLoss(), []
    for at in range(0, 4 * steps, 4):
        with autograd.record(), compiling_at_once() if at == 0 else contextlib.nullcontext():
            value = loss(net(data[at : at + 4]), labels[at : at + 4])
        value.backward()
        trainer.step(4)
        losses.append(value.asnumpy())
    return [*losses, *[each.data().asnumpy() for each in net.collect_params().values()]]


def assert_training_is_unchanged():
    with capturing_after(NEVER):
        wanted = trained()
    with capturing_after(2):
        for got, want in zip(trained(), wanted, strict=True):
            np.testing.assert_array_equal(got, want)


def test_training_is_unchanged(launched):
    assert_training_is_unchanged()
    assert len(launched) > len(set(launched)) + 12


def test_a_loop_settles(launched):
    with capturing_after(2):
        trained(300)
    assert len(launched) > 300 and set(launched[-200:]) <= set(launched[:-200])


@needs_emulator
def test_the_libraries_are_captured_too(tmp_path):
    libraries = dict(NDGRAD_CUBLAS=stand_in(tmp_path, False), NDGRAD_CUDNN=stand_in(tmp_path, False, "cudnn"))
    options = "-qxs", "-pno:cacheprovider", "-Werror::RuntimeWarning", "--context=gpu", "-k", "training_is_unchanged"
    done = run_python("-m", "pytest", *options, __file__, NDGRAD_GPU_POOL="1", **libraries)
    assert done.returncode == 0, done.stdout[-3000:]
    assert {"product", "epilogue", "sums", "convolution"} <= set(done.stdout.splitlines())


def test_a_result_that_is_held_is_never_overwritten(launched):
    block, x = block_of(squashed), nd.zeros((4, 4))
    results, wanted = [], []
    for step in range(40):
        x[0] = step / 40
        results.append(block(x)[1:3] if step % 3 else None)  # a view holds the memory too
        wanted.append(squashed(nd, x)[1:3])
    for got, want in zip(results, wanted, strict=True):
        assert got is None or np.array_equal(got.asnumpy(), want.asnumpy())
    assert launched


def test_a_result_outlives_its_graph_and_can_be_written(launched):
    block, x = block_of(squashed), nd.zeros((4, 4))
    for _ in range(12):
        y = block(x)
    del block
    mx.gpu().empty_cache()
    others = [nd.full(4, 7) for _ in range(20)]
    y *= 4
    assert_values(y, [5] * 4)
    assert launched and others[-1].sum() == 28


def test_each_replay_draws_anew(launched):
    def noisy(F, x):
        weights = F.Dropout(F.softmax(F.batch_dot(x, x, transpose_b=True)), 0.5, mode="always")
        return F.softmax(F.batch_dot(weights, x) + F.random.normal(shape=(2, 4, 4)))

    def draws():
        block, x = block_of(noisy), nd.arange(32).reshape((2, 4, 4)) / 32
        mx.random.seed(5)
        return [block(x).asnumpy().tobytes() for _ in range(16)]

    with capturing_after(NEVER):
        wanted = draws()
    assert draws() == wanted and len(set(wanted)) == 16 and len(launched) > 3


def test_a_scalar_head_gradient_may_change(launched):
    block, x = block_of(lambda F, x: F.sum(F.square(F.tanh(x)) * 2)), nd.ones(4)
    x.attach_grad()
    for step in range(60):
        with autograd.record():
            y = block(x) * step
        y.backward()
        assert_values(x.grad, [step * 4 * np.tanh(1) / np.cosh(1) ** 2] * 4, rtol=1e-5)
    assert launched


@pytest.mark.late_errors
def test_a_check_in_a_graph_stops_the_update_each_time(launched):
    layer, ids = gluon.nn.Embedding(5, 4), nd.array([1, 2, 3, 4])
    layer.initialize("ones")
    layer.hybridize()
    trainer = gluon.Trainer(layer.collect_params(), "sgd", dict(learning_rate=1))

    def step(first):
        ids[0] = first
        with autograd.record():
            total = layer(ids).sum()
        total.backward()
        trainer.step(1)

    for _ in range(12):
        step(1)
    for _ in range(2):
        before = len(launched)
        step(5)
        assert len(launched) > before
        with pytest.raises(mx.MXNetError, match=r"^Embedding: index 5"):
            nd.waitall()
    assert_values(layer.weight.data()[:, 0], [1, -11, -11, -11, -11])


def test_threads_share_a_block(launched):
    block, inputs = block_of(squashed), [nd.arange(16).reshape((4, 4)) / (9 + at) for at in range(3)]
    wanted = [squashed(nd, each).asnumpy() for each in inputs]

    def work(at):
        for _ in range(30):
            np.testing.assert_array_equal(block(inputs[at]).asnumpy(), wanted[at])

    in_threads(work, range(3))
    assert launched


def test_a_program_that_needs_the_host_is_not_captured(launched):
    block, x = block_of(lambda F, x: F.tanh(F.linalg.inverse(x * 2))), nd.eye(4)
    for step in range(1, 30):
        x[:] = nd.eye(4) * step
        assert_values(block(x), np.eye(4) * np.tanh(0.5 / step), rtol=1e-5)
    assert not launched


def test_emptying_the_cache_frees_the_graphs(launched):
    block, x = block_of(squashed), nd.zeros((1 << 9, 1 << 9))
    block(x)
    mx.gpu().empty_cache()
    free = device_of(mx.gpu()).memory_info()[0]
    for _ in range(12):
        result = block(x)
    mx.gpu().empty_cache()
    assert launched and device_of(mx.gpu()).memory_info()[0] >= free - result.size * 4


def test_a_handler_of_a_signal_is_not_captured(launched, monkeypatch):
    block, x, w = block_of(squashed), nd.zeros((4, 4)), nd.ones(4)
    begin, previous = graph_calls.begin_capture, signal.signal(signal.SIGUSR1, lambda *_: w.__imul__(0.5).asnumpy())
    monkeypatch.setattr(graph_calls, "begin_capture", lambda at: begin(at) or signal.raise_signal(signal.SIGUSR1))
    try:
        for _ in range(16):
            block(x)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert len(launched) > 2
    assert_values(w, [0.5] * 4)


@pytest.mark.late_errors
def test_a_replayed_call_that_waits_raises_an_earlier_error():
    x = nd.eye(3)
    with compiling_at_once():
        nd.linalg.inverse(x)
        nd.take(x, nd.array([7]), mode="raise")
        with pytest.raises(mx.MXNetError, match=r"^take: index 7"):
            nd.linalg.inverse(x)


SCRIPT = """
from ndgrad import gluon, gpu, nd
block, x = gluon.nn.HybridLambda(lambda F, x: F.softmax(F.sum(x, axis=1))), nd.ones((4, 4), gpu())
block.hybridize()
print({block(x).sum().asscalar().item() for _ in range(60)})
"""


@needs_emulator
@pytest.mark.parametrize("setting, warnings", [("1", 1), ("0", 0)])
def test_a_wrong_graph_is_dropped_with_a_warning(setting, warnings):
    done = run_python("-c", SCRIPT, CUDA_EMULATOR_LOSE_NODE="1", NDGRAD_GPU_GRAPHS=setting, NDGRAD_GPU_POOL="1")
    assert (done.stdout, done.stderr.count("RuntimeWarning: a CUDA graph gave other results")) == ("{1.0}\n", warnings)


def test_a_plan_reuses_memory_and_overlaps_nothing_that_lives():
    random, events, live, together = np.random.default_rng(0), [(999, 0)], {}, []
    for number in range(300):
        if len(live) > 5:
            events.append((live.pop(random.choice(list(live))), 0))
        live[number] = 1000 + number
        events.append((live[number], int(random.integers(1, 3000))))
        together.append(list(live))
    plan = plan_offsets(events)
    assert {at for at, each in enumerate(plan.allocations) if each.offset is None} == set(live)
    for numbers in together:
        spans = sorted((plan.allocations[at].offset, plan.allocations[at].nbytes) for at in set(numbers) - set(live))
        ends = [0, *[offset + nbytes for offset, nbytes in spans]]
        assert all(offset >= end and offset % ALIGNMENT == 0 for (offset, _), end in zip(spans, ends, strict=False))
        assert ends[-1] <= plan.size < 10 * 3000
