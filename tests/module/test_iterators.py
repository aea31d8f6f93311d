import numpy as np
import pytest

import ndgrad as mx
from ndgrad.io import DataBatch, DataIter, NDArrayIter, PrefetchingIter, ResizeIter
from tests.core.support import run_alone


def epoch(source):
    seen = [each.data[0].asnumpy().tolist() for each in source]
    source.reset()
    return seen


@pytest.mark.parametrize(
    ("handle", "count", "expected"),
    [
        ("pad", 4, [[[0, 1, 2], [3, 0, 1]]] * 2),
        ("pad", 1, [[[0, 0, 0]]]),
        ("discard", 4, [[[0, 1, 2]]] * 2),
        ("roll_over", 4, [[[0, 1, 2]], [[3, 0, 1]], [[2, 3, 0], [1, 2, 3]], [[0, 1, 2]]]),
        ("roll_over", 1, [[], [], [[0, 0, 0]], []]),
    ],
)
def test_the_last_batch(handle, count, expected):
    source = NDArrayIter(np.arange(count), batch_size=3, last_batch_handle=handle)
    assert [epoch(source) for _ in expected] == expected


def test_shuffling_keeps_labels_with_their_samples_and_leaves_the_source():
    data = mx.nd.arange(50)
    source = NDArrayIter(data, dict(twice=2 * np.arange(50)), 50, shuffle=True)
    first = source.next()
    source.reset()
    np.testing.assert_array_equal(first.label[0].asnumpy(), 2 * first.data[0].asnumpy())
    assert sorted(first.data[0].asnumpy()) == data.asnumpy().tolist() != epoch(source)[0]


def test_names_and_dtypes():
    source = NDArrayIter([np.zeros((4, 2), "int64"), mx.nd.zeros(4, dtype="int32")], batch_size=2)
    found = [(*each, each.dtype) for each in source.provide_data]
    assert found == [("_0_data", (2, 2), np.float32), ("_1_data", (2,), np.int32)]
    assert source.provide_label == source.next().label == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((np.zeros(3), np.zeros(4)), "4 samples"), ((None,), "at least one"), ((np.zeros(3), None, 0), "batch_size")],
)
def test_bad_arrays_are_refused(arguments, words):
    with pytest.raises(mx.MXNetError, match=words):
        NDArrayIter(*arguments)


def test_resizing():
    source = ResizeIter(NDArrayIter(np.arange(2)), 3, reset_internal=False)
    assert [epoch(source), epoch(source)] == [[[0], [1], [0]], [[1], [0], [1]]]
    with pytest.raises(mx.MXNetError, match="no batch"):
        ResizeIter(DataIter(), 1).next()


def test_prefetching_joins_and_renames():
    sources = [NDArrayIter(np.arange(4) * scale, batch_size=2) for scale in (1, 10)]
    source = PrefetchingIter(sources, [dict(data="a"), dict(data="b")])
    assert source.provide_data == [("a", (2,)), ("b", (2,))]
    assert source.next().data[1].asnumpy().tolist() == [0, 10]
    assert [epoch(source), epoch(source)] == [[[2, 3]], [[0, 1], [2, 3]]]
    with pytest.raises(mx.MXNetError, match="equally many"):
        list(PrefetchingIter([NDArrayIter(np.arange(2)), NDArrayIter(np.arange(3))]))


class Refilling(DataIter):
    provide_data = (("data", (1,)),)

    def reset(self):
        self.count, self.buffer = 0, mx.nd.zeros(1)

    def next(self):
        self.count += 1
        if self.count == 3:
            raise KeyError("a broken record")
        self.buffer[:] = self.count
        return DataBatch([self.buffer])


def test_prefetching_keeps_refilled_batches_and_passes_errors_on():
    (inner := Refilling()).reset()
    source = PrefetchingIter(inner)
    for _ in range(2):
        assert [each.data[0].asscalar() for each in (source.next(), source.next())] == [1, 2]
        for _ in range(2):
            with pytest.raises(KeyError, match="broken record"):
                source.next()
        source.reset()


@pytest.mark.cpu_only
def test_a_stuck_source_does_not_keep_python_from_ending():
    script = """import ndgrad as mx, threading
stuck = mx.io.NDArrayIter(mx.nd.ones(2))
stuck.next = threading.Event().wait
print(mx.io.PrefetchingIter(stuck).batch_size)"""
    assert run_alone(script).strip() == "1"
