"""The loader and its workers."""

import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.base import MXNetError
from ndgrad.gluon.data import ArrayDataset, DataLoader, SimpleDataset
from tests.core.support import ROOT, run_alone

TWELVE = SimpleDataset(range(12))
WAYS = [{}, dict(num_workers=3), dict(num_workers=2, prefetch=0), dict(num_workers=2, thread_pool=True)]
with_workers = pytest.mark.parametrize("threads", [False, True], ids=["processes", "threads"])


def values(loader):
    return [batch.asnumpy().tolist() for batch in loader]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def workers():
    return multiprocessing.active_children() + [each for each in threading.enumerate() if "DataLoader" in each.name]


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    gc.collect()
    eventually(lambda: not workers())


@pytest.mark.parametrize("way", WAYS)
def test_order_and_closures(way):
    step = 10
    loader = DataLoader(TWELVE.transform(lambda x: time.sleep(0.03 * (x == 0)) or x * step), 5, **way)
    assert len(loader) == 3
    assert values(loader) == values(loader) == [[0, 10, 20, 30, 40], [50, 60, 70, 80, 90], [100, 110]]
    assert values(DataLoader(TWELVE, batch_sampler=[[3], [1, 2]], **way)) == [[3], [1, 2]]
    assert values(DataLoader(TWELVE, 2, sampler=[5, 4, 3], last_batch="discard", **way)) == [[5, 4]]
    assert list(DataLoader(TWELVE, 6, batchify_fn=lambda batch: sum(batch), **way)) == [15, 51]
    assert list(DataLoader([], 2, **way)) == []


@pytest.mark.parametrize("way", WAYS)
def test_workers_do_not_change_the_shuffle(way):
    loader, expected = DataLoader(TWELVE, 12, shuffle=True, **way), np.random.RandomState(3)
    np.random.seed(3)
    assert [values(loader) for _ in range(3)] == [[expected.permutation(12).tolist()] for _ in range(3)]


@pytest.mark.parametrize("way", WAYS)
def test_pinned_batches(way):
    (batch,) = DataLoader(ArrayDataset([1, 2], [3, 4]), 2, pin_memory=True, pin_device_id=1, **way)
    assert values(batch) == [[1, 2], [3, 4]]
    assert {each.context for each in batch} == {mx.cpu_pinned(1)}


def test_tasks_and_batches_larger_than_a_pipe():
    batches = DataLoader(range(1_200_000), 200_000, num_workers=1, prefetch=4)
    np.testing.assert_array_equal(np.concatenate([each.asnumpy() for each in batches]), np.arange(1_200_000))


@with_workers
def test_prefetch_is_bounded(threads):
    asked = []
    sampler = (asked.append(at) or [at] for at in range(12))
    batches = iter(DataLoader(TWELVE, batch_sampler=sampler, num_workers=2, prefetch=3, thread_pool=threads))
    assert len(asked) == 3
    next(batches)
    assert len(asked) == 4


def test_random_streams_are_distinct_and_repeatable():
    noise = TWELVE.transform(
        lambda _: [nd.random.uniform(dtype="float64").asscalar(), np.random.rand(), random.random()]
    )

    def epochs(seed, count):
        mx.random.seed(seed)
        np.random.seed(seed)
        loader = DataLoader(noise, 2, num_workers=count)
        return [values(loader), values(loader)]

    first = epochs(1, 2)
    assert first == epochs(1, 3)
    assert len(np.unique([first, epochs(2, 2)])) == 2 * 2 * 12 * 3


def test_workers_after_the_parent_has_computed():
    """With --context=gpu, this forks after CUDA has started."""
    source = """
        big = nd.ones((256, 256))
        nd.dot(nd.exp(big), big).sum().asnumpy()
        sums = mx.gluon.data.SimpleDataset(range(6)).transform(lambda at: nd.full((600, 600), at).sum(axis=0)[:1])
        loader = mx.gluon.data.DataLoader(sums, 2, num_workers=2, timeout=60)
        print(*[int(each) for _ in range(2) for batch in loader for each in batch.asnumpy().ravel()])
    """
    assert run_alone(source, OMP_NUM_THREADS="3").split() == [str(600 * at) for at in range(6)] * 2


def test_a_worker_that_asks_for_a_gpu_gets_an_error():
    nd.ones(1).wait_to_read()
    if mx.current_context() == mx.cpu() and mx.context.num_gpus() == 0:
        pytest.skip("there is no GPU")
    with pytest.raises(MXNetError, match="fork"):
        list(DataLoader(TWELVE.transform(lambda _: nd.ones(1, mx.gpu())), 2, num_workers=1))


@with_workers
@pytest.mark.parametrize("local", [False, True])
def test_an_exception_keeps_its_type_and_traceback(threads, local):
    class Awkward(Exception):
        def __init__(self, what, where):
            super().__init__(f"{what} at {where}")

    def faulty_reader(at):
        if at == 1:
            raise Awkward("trouble", at) if local else FileNotFoundError(2, "trouble at 1", "a.png")
        return at

    batches = iter(DataLoader(TWELVE.take(3).transform(faulty_reader), 1, num_workers=2, thread_pool=threads))
    assert next(batches).asscalar() == 0
    with pytest.raises(Awkward if local else FileNotFoundError, match="trouble at 1") as caught:
        next(batches)
    assert "in faulty_reader" in "".join(traceback.format_exception(caught.value))
    assert values(batches) == [[2]]


@pytest.mark.parametrize("way", WAYS)
def test_stop_iteration_does_not_end_an_epoch_quietly(way):
    with pytest.raises(MXNetError, match="StopIteration"):
        list(DataLoader(TWELVE.transform(lambda _: next(iter([]))), 2, **way))


def test_a_batch_that_cannot_be_sent():
    with pytest.raises(TypeError, match="pickle"):
        list(DataLoader(TWELVE, 2, batchify_fn=lambda _: threading.Lock(), num_workers=1))


@pytest.mark.parametrize(
    "die, text", [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"), (lambda: sys.exit(3), "status 3")]
)
@pytest.mark.parametrize("victim", [0, 1])
def test_a_death_is_reported_even_while_another_worker_is_busy(die, text, victim):
    dataset = TWELVE.transform(lambda at: die() if at == victim else time.sleep(600))
    batches = iter(DataLoader(dataset, 1, num_workers=2))
    with pytest.raises(MXNetError, match=text):
        next(batches)
    assert not workers()
    with pytest.raises(MXNetError, match="earlier error"):
        next(batches)


@with_workers
def test_timeout(threads):
    gate = threading.Event()
    with pytest.raises(TimeoutError, match="larger timeout"):
        list(DataLoader(TWELVE.transform(lambda _: gate.wait()), 1, num_workers=1, timeout=0.2, thread_pool=threads))
    gate.set()


def test_two_iterators_and_breaking_out():
    loader = DataLoader(TWELVE, 4, num_workers=2)
    assert [(a[0].asscalar(), b[0].asscalar()) for a, b in zip(loader, loader, strict=True)] == [(0, 0), (4, 4), (8, 8)]
    for _ in loader:
        assert len(multiprocessing.active_children()) == 2
        break
    assert not workers()


def test_auto_reload_refresh_and_clean():
    items = [1, 2]
    loader = DataLoader(items, 2, num_workers=1, auto_reload=True)
    items[0] = 5
    assert [values(loader), values(loader)] == [[[1, 2]], [[5, 2]]]
    items[0] = 6
    loader.refresh()
    assert len(workers()) == 1
    assert values(loader) == [[6, 2]]
    loader.clean()
    assert not workers()
    loader.refresh()
    del loader
    assert not workers()


@pytest.mark.cpu_only
@pytest.mark.parametrize("ending", ["exit", "interrupt", "kill"])
def test_no_process_outlives_the_program(ending):
    source = """if True:
        import signal, sys, time
        from ndgrad.gluon.data import DataLoader, SimpleDataset
        signal.signal(signal.SIGINT, signal.default_int_handler)
        batches = iter(DataLoader(SimpleDataset([0, 0, 600, 600]).transform(time.sleep), 1, False, None, None, None,
                                  len, num_workers=2))
        print(next(batches) + next(batches), flush=True)
        sys.argv[1] == "exit" or next(batches)
    """
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen([sys.executable, "-c", source, ending], cwd=ROOT, start_new_session=True, **pipes) as program:
        assert program.stdout.readline() == "2\n"
        if ending == "interrupt":
            os.killpg(program.pid, signal.SIGINT)
        elif ending == "kill":
            program.kill()
        errors = program.communicate(timeout=60)[1]  # the pipes stay open for as long as any worker lives
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == (ending == "interrupt"), errors


@pytest.mark.parametrize(
    "arguments, text",
    [
        ({}, "either batch_size"),
        (dict(batch_size=2, shuffle=True, sampler=[0]), "shuffle must be False"),
        (dict(batch_sampler=[[0]], last_batch="keep"), "takes the place"),
        (dict(batch_size=2, num_workers=-1), "num_workers"),
        (dict(batch_size=2, prefetch=1.5), "prefetch"),
        (dict(batch_size=2, timeout=-1), "timeout"),
    ],
)
def test_errors(arguments, text):
    with pytest.raises(ValueError, match=text):
        DataLoader(TWELVE, **arguments)
