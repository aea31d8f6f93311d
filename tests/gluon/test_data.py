"""Datasets, samplers, batching and RecordIO."""

import io
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._formats import recordio
from ndgrad.base import MXNetError
from ndgrad.gluon import data
from ndgrad.gluon.data.dataloader import default_batchify_fn, default_mp_batchify_fn
from tests.core.support import in_threads, run_alone

TEN = data.SimpleDataset(list(range(10)))
MAGIC = b"\x0a\x23\xd7\xce"
RECORDS = [b"hello", b"", b"abcd" + MAGIC + b"efg", MAGIC * 3, b"a" + MAGIC, bytes(range(256)) * 50]


def test_selections():
    assert [list(TEN.shard(3, at)) for at in range(3)] == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert list(TEN.filter(lambda x: x % 4 == 1)) == [1, 5, 9]
    assert list(TEN.sample(data.SequentialSampler(3, start=2))) == [2, 3, 4]
    assert [len(TEN.take(count)) for count in (0, 3, 30, None)] == [0, 3, 10, 10]
    assert TEN.take(3)[-1] == 2


@pytest.mark.parametrize("lazy", [True, False])
def test_transforms(lazy):
    seen, pairs = [], data.ArrayDataset([1, 2], [10, 20])
    mapped = pairs.transform(lambda x, y: seen.append(x) or x + y, lazy)
    assert seen == ([] if lazy else [1, 2])
    assert list(mapped) == [11, 22]
    assert list(pickle.loads(pickle.dumps(pairs.transform_first(str, lazy)))) == [("1", 10), ("2", 20)]
    assert TEN.transform_first(str, lazy)[3] == "3"


@pytest.mark.parametrize(
    "last, passes",
    [
        ("keep", [[[0, 1, 2], [3, 4]]] * 2),
        ("discard", [[[0, 1, 2]]] * 2),
        ("rollover", [[[0, 1, 2]], [[3, 4, 0], [1, 2, 3]], [[4, 0, 1], [2, 3, 4]]]),
    ],
)
def test_the_last_batch(last, passes):
    sampler = data.BatchSampler(data.SequentialSampler(5), 3, last)
    for expected in passes:
        assert (len(sampler), list(sampler)) == (len(expected), expected)


def test_shuffling_follows_numpy_once_it_is_seeded_and_until_then_mx_random():
    run_alone("""
        def orders(seed):
            mx.random.seed(seed)
            return [list(mx.gluon.data.RandomSampler(30)) for _ in range(2)]

        first, second = orders(1)
        assert first != second and sorted(first) == list(range(30))
        assert orders(1) == [first, second] != orders(2)
        noise = mx.gluon.data.SimpleDataset(range(4)).transform(lambda _: np.random.rand())
        loader = mx.gluon.data.DataLoader(noise, 4, batchify_fn=tuple, num_workers=1)
        draws = [(mx.random.seed(1), *loader, *loader) for _ in range(2)]
        assert draws[0] == draws[1] and draws[0][1] != draws[0][2]
        expected = np.random.RandomState(4)
        np.random.seed(4)
        assert orders(1) == [expected.permutation(30).tolist() for _ in range(2)]
    """)


@pytest.mark.parametrize("batchify", [default_batchify_fn, default_mp_batchify_fn])
def test_batches_keep_their_dtypes(batchify):
    fields = nd.ones((3, 2), dtype="uint8"), nd.arange(3), np.ones((3, 4)), [1, 2, 3], [True] * 3, [[1, 2]] * 3
    batch = batchify(list(data.ArrayDataset(*fields)))
    assert [(np.dtype(each.dtype).name, each.shape) for each in batch] == [
        ("uint8", (3, 2)), ("float32", (3,)), ("float64", (3, 4)), ("int64", (3,)), ("bool", (3,)), ("int64", (3, 2))
    ]  # fmt: skip
    assert batch[1].asnumpy().tolist() == [0, 1, 2]
    assert {each.context for each in batch} == {mx.current_context() if batchify is default_batchify_fn else mx.cpu()}


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda: data.ArrayDataset([1], [1, 2]), r"lengths \[1, 2\]"),
        (lambda: TEN.shard(2, 2), "index must be"),
        (lambda: TEN.sample([1]), "must be a gluon.data.Sampler"),
        (lambda: data.BatchSampler(TEN, 0), "batch_size"),
        (lambda: data.BatchSampler(TEN, 2, "pad"), "last_batch"),
        (lambda: default_batchify_fn([nd.ones(2), nd.ones(3)]), r"\(2,\) and \(3,\)"),
        (lambda: default_batchify_fn([[1], [1, 2]]), "different lengths"),
        (lambda: default_batchify_fn([(1,), (1, 2)]), "1 fields"),
        (lambda: default_batchify_fn(["text"]), "type str"),
    ],
)
def test_errors(call, text):
    with pytest.raises(MXNetError, match=text):
        call()


@pytest.fixture
def rec(tmp_path):
    recordio.write(tmp_path / "a.rec", zip(range(0, 60, 10), RECORDS, strict=True))
    return tmp_path / "a.rec"


def test_a_record_is_cut_at_the_magic_number():
    file = io.BytesIO()
    recordio.write_record(file, RECORDS[2])
    assert file.getvalue() == MAGIC + b"\4\0\0\x20abcd" + MAGIC + b"\3\0\0\x60efg\0"


@pytest.mark.parametrize("label, flag", [(3.0, 0), ([1.0, 2.5], 2)])
def test_headers(label, flag):
    header, rest = recordio.unpack(recordio.pack((0, label, 7, 8), b"rest"))
    assert (header.flag, np.array(header.label).tolist(), header.id, header.id2, rest) == (flag, label, 7, 8, b"rest")


def test_records_from_threads_forks_and_pickles(rec):
    dataset = data.RecordFileDataset(rec)
    assert in_threads(lambda _: [list(dataset) for _ in range(20)], range(3)) == [[RECORDS] * 20] * 3
    assert list(data.DataLoader(dataset, 1, batchify_fn=b"".join, num_workers=2)) == RECORDS
    assert list(pickle.loads(pickle.dumps(dataset))) == RECORDS
    rec.with_suffix(".idx").unlink()
    assert list(data.RecordFileDataset(rec)) == RECORDS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end, gap", [("\r\n", "\t"), ("\r", "  "), (" \n\n", ","), (".0\n# 1\n", ";")])
def test_an_index_however_it_was_saved(rec, encoding, end, gap):
    index = rec.with_suffix(".idx")
    index.write_bytes(end.join(index.read_text().replace("\t", gap).splitlines()[::-1]).encode(encoding))
    assert list(data.RecordFileDataset(rec)) == RECORDS[::-1]


@pytest.mark.parametrize(
    "suffix, damage, text",
    [
        (".idx", lambda _: b"0\t0\n1\tx\n", r"a\.idx: line 2"),
        (".idx", lambda _: b"", r"a\.idx: the index is empty"),
        (".idx", lambda _: b"0\t4\n", r"a\.rec: no RecordIO record starts at byte 4"),
        (".idx", lambda _: b"0\t999999\n", r"a\.rec: the file ends before"),
        (".rec", lambda old: old[:-9], r"a\.rec: the file ends inside"),
        (".rec", lambda _: b"<html>", r"a\.rec: this is not a RecordIO file: it looks like HTML"),
    ],
)
def test_damaged_records(rec, suffix, damage, text):
    rec.with_suffix(suffix).write_bytes(damage(rec.with_suffix(suffix).read_bytes()))
    with pytest.raises(MXNetError, match=text):
        list(data.RecordFileDataset(rec))
