"""Batches that come through shared memory, and workers whose parent ends."""

import os
import resource
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.processes import mapping_count
from ndgrad.gluon.data import DataLoader, SimpleDataset
from tests.core.support import ROOT, run_alone

pytestmark = pytest.mark.cpu_only
LENGTH = 2**16


def numbered(count):
    return SimpleDataset(range(count)).transform(lambda at: nd.full(LENGTH, at))


def open_files():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64", "bool"])
def test_arrays_arrive_whole_in_any_structure(dtype):
    large = np.random.default_rng(0).integers(0, 100, (5, LENGTH)).astype(dtype)

    def batchify(_):
        array = nd.array(large, mx.cpu(1), dtype)
        ours = [array, array[1:], array[0, :3], mx.np.array(large, dtype), mx.np.ones((), dtype), mx.np.ones((0, 2))]
        return dict(ours=ours, again=array, hosts=(large, large.T, large[:, ::2]), name="text")

    before = mapping_count()
    (found,), expected = DataLoader([0], 1, batchify_fn=batchify, num_workers=1), batchify(None)
    assert mapping_count() > before and found["again"] is found["ours"][0] and found["name"] == "text"
    for array, other in zip(found["ours"], expected["ours"], strict=True):
        assert (type(array), array.context) == (type(other), other.context)
        np.testing.assert_array_equal(array.asnumpy(), other.asnumpy(), strict=True)
    for host, other in zip(found["hosts"], expected["hosts"], strict=True):
        np.testing.assert_array_equal(host, other, strict=True)
        assert host.flags.writeable


def test_a_batch_is_an_ordinary_array():
    _, batch = DataLoader(numbered(2), 1, num_workers=1)
    copy, weight = batch.copy(), nd.ones(1)
    weight.attach_grad()
    with autograd.record():
        loss = (batch * weight).sum()
    batch += 1
    loss.backward()
    assert [each.mean().asscalar() for each in (batch, copy, weight.grad)] == [2, 1, LENGTH]


def test_a_later_worker_does_not_write_to_a_kept_batch():
    kept = list(DataLoader(numbered(2), 1, num_workers=1))

    def spoil(batch):
        batch[0, 0] = 7
        return batch[0]

    changed = DataLoader(SimpleDataset(kept).transform(spoil), 1, num_workers=1)
    assert [each[0, :2].asnumpy().tolist() for each in changed] == [[7, 0], [7, 1]]
    assert [each[0, 0].asscalar() for each in kept] == [0, 1]


@pytest.mark.parametrize("prefetch", [2, 300])
def test_kept_batches_hold_no_descriptors_and_few_mappings(prefetch):
    files, mappings = open_files(), mapping_count()
    kept = list(DataLoader(numbered(300), 1, num_workers=2, prefetch=prefetch))
    assert open_files() <= files and mapping_count() <= 256
    assert [each[0, -1].asscalar() for each in kept] == list(range(300))
    del kept
    assert mapping_count() <= mappings


def test_a_batch_of_many_large_arrays():
    (batch,) = DataLoader(numbered(100), 100, batchify_fn=list, num_workers=1)
    assert [each[-1].asscalar() for each in batch] == list(range(100))


def test_full_memory_is_named_and_the_next_batch_comes():
    def sample(length):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        return nd.ones(length)

    batches = iter(DataLoader(SimpleDataset([2**20, 2**17]).transform(sample), 1, num_workers=1))
    with pytest.raises(MemoryError, match="4194304 bytes in shared memory"):
        next(batches)
    assert next(batches).sum().asscalar() == 2**17


def test_a_parent_with_no_descriptor_to_spare():
    source = """
        import resource
        batches = iter(mx.gluon.data.DataLoader([nd.ones(2**17)], 1, num_workers=1))
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        try:
            next(batches)
        except mx.MXNetError as error:
            print(error)
    """
    assert "too many open files" in run_alone(source)


def test_a_default_timeout_for_sockets_changes_nothing():
    socket.setdefaulttimeout(1e-6)
    try:
        assert [each[0, 0].asscalar() for each in DataLoader(numbered(4), 1, num_workers=1)] == [0, 1, 2, 3]
    finally:
        socket.setdefaulttimeout(None)


def test_workers_outlive_the_thread_that_started_them():
    made = []
    thread = threading.Thread(target=lambda: made.append(iter(DataLoader(numbered(4), 1, num_workers=1, prefetch=0))))
    thread.start()
    thread.join()
    assert len(list(made[0])) == 4


@pytest.mark.parametrize("is_inherited", [True, False], ids=["the launcher's", "the program's own"])
def test_a_worker_drops_only_the_socket_of_the_launcher(monkeypatch, is_inherited):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.set_inheritable(is_inherited)
        monkeypatch.setenv("PMI_FD", str(ours.fileno()))
        (target,) = DataLoader([f"/proc/self/fd/{ours.fileno()}"], 1, num_workers=1,
                               batchify_fn=lambda paths: os.readlink(paths[0]))  # fmt: skip
    assert target.startswith("socket") != is_inherited


def test_a_worker_that_holds_the_gil_ends_with_its_parent():
    source = """if True:
        import ctypes
        from ndgrad.gluon.data import DataLoader
        # Calls through PyDLL keep the GIL.
        list(DataLoader([0], 1, batchify_fn=lambda _: ctypes.PyDLL(None).system(b"echo busy") or
                        ctypes.PyDLL(None).sleep(100), num_workers=1))
    """
    with subprocess.Popen([sys.executable, "-c", source], cwd=ROOT, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdout.readline() == "busy\n"
        program.kill()
        program.communicate(timeout=60)  # the pipe stays open for as long as the worker lives
    assert program.returncode == -signal.SIGKILL
