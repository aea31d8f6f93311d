"""The pool, and pinned memory."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad._core.device import device_of
from ndgrad._cuda.pinned import pinned
from tests.core.support import assert_values, run_alone
from tests.gpu.support import needs_emulator, needs_two_gpus

USED = "used = lambda: -int(np.subtract(*mx.context.gpu_memory_info())) >> 20"


@needs_emulator
def test_the_pool_splits_and_merges():
    script = f"""
        {USED}
        megabytes = lambda count: nd.zeros(count << 20, dtype="uint8")
        megabytes(16)
        parts = [megabytes(count) for count in (3, 5, 2, 4)]
        print(used())
        del parts[2], parts[0], parts
        megabytes(15)
        print(used())
    """
    assert run_alone(script, NDGRAD_GPU_POOL="1").split() == ["16", "16"]


@needs_emulator
def test_arrays_from_the_pool_never_overlap_and_all_of_it_comes_back():
    script = f"""
        {USED}
        random, held = np.random.default_rng(0), {{}}
        for mark in range(1, 250):
            held[mark] = nd.full(int(2 ** random.uniform(0, 21.5)), mark, dtype="uint8")
            if random.random() < 0.8 * (len(held) > 8):
                gone = random.choice(list(held))
                assert (held.pop(gone).asnumpy() == gone).all()
        assert all((each.asnumpy() == mark).all() for mark, each in held.items())
        held.clear()
        mx.gpu().empty_cache()
        print(used())
    """
    assert run_alone(script, NDGRAD_GPU_POOL="1") == "0"


@needs_emulator
def test_uploads_do_not_wait_and_keep_the_values_of_their_time():
    script = """
        gpu = mx._core.device.device_of(mx.gpu())
        sources = [nd.ones(size, mx.cpu()) for size in (5, 100_000, 5_000_000)]
        sources.append(mx._cuda.pinned.pinned(sources[1], mx.cpu_pinned()))
        for source in sources:
            sent = source.as_in_context(mx.gpu())
            source += 1
            print(gpu.call(gpu.stream.is_done), set(np.unique(sent.asnumpy())) <= {1})
    """
    assert run_alone(script, NDGRAD_GPU_POOL="1", NDGRAD_POISON="0").split() == ["False", "True"] * 4


def test_pinned_batches_are_sent_from_where_they_lie(monkeypatch):
    rows, gpu = np.arange(60_000, dtype="float32").reshape(3, -1), device_of(mx.gpu())
    with mx.cpu():
        batches = list(gluon.data.DataLoader(gluon.data.ArrayDataset(rows), 2, pin_memory=True))
    monkeypatch.setattr(gpu.pinned, "stage", None)
    assert [each.context for each in batches] == [mx.cpu_pinned()] * 2
    assert_values(nd.concat(*[each.as_in_context(mx.gpu()) for each in batches], dim=0), rows)


def test_a_pinned_buffer_is_reused_only_after_its_copy():
    sent = [pinned(nd.full(30_000, at, mx.cpu()), mx.cpu_pinned()).as_in_context(mx.gpu()) for at in range(5)]
    assert [np.unique(each.asnumpy()).tolist() for each in sent] == [[at] for at in range(5)]
    mx.gpu().empty_cache()


@needs_two_gpus
@pytest.mark.parametrize("size", [3, 100_000])
def test_a_copy_between_gpus_sees_earlier_writes_and_no_later_ones(size):
    x = nd.zeros(size)
    x += 1
    copy = x.as_in_context(mx.gpu(1))
    x += 1
    assert_values(x, np.full(size, 2))
    assert_values(copy, np.ones(size))
