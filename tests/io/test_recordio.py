import contextlib
import os
import pathlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import recordio
from tests.io.samples import PIXELS

RECORDS = [b"", b"abc", b"\x0a\x23\xd7\xce" * 3 + b"x"]


def test_records_and_any_keys_come_back(here):
    keys = ["a b", "c,d;", "#é"]
    writer = recordio.MXIndexedRecordIO("r.idx", "r.rec", "w", str)
    for key, record in zip(keys, RECORDS, strict=True):
        writer.write_idx(key, record)
    with pytest.raises(TypeError, match="would empty it"):
        pickle.dumps(writer)
    reader = pickle.loads(pickle.dumps(recordio.MXIndexedRecordIO("r.idx", "r.rec", "r", str)))
    assert reader.keys == keys
    assert [reader.read() for _ in range(4)] == [*RECORDS, None]
    assert reader.read_idx("c,d;") == b"abc"
    with pytest.raises(mx.MXNetError, match="reading only"):
        reader.write(b"")
    with pytest.raises(ValueError, match=r"r\.idx: line 1: the key 'a b'"):
        recordio.MXIndexedRecordIO("r.idx", "r.rec", "r")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_reads_on_its_own(here):
    with recordio.MXRecordIO("r.rec", "w") as writer:
        for record in RECORDS:
            writer.write(record)
    reader = recordio.MXRecordIO("r.rec", "r")
    reader.read()
    if not (child := os.fork()):
        try:
            os._exit(reader.read() != b"abc")
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert reader.read() == b"abc"


def test_images_are_bgr():
    pytest.importorskip("PIL")
    record = recordio.pack_img(recordio.IRHeader(0, [1, 2], 3, 4), PIXELS[0], img_fmt=".png")
    header, pixels = recordio.unpack_img(record)
    assert (header.flag, header.label.tolist(), header.id, header.id2) == (2, [1, 2], 3, 4)
    assert np.array_equal(pixels, PIXELS[0])
    assert np.array_equal(mx.image.imdecode(recordio.unpack(record)[1]).asnumpy(), PIXELS[0, ..., ::-1])
    assert recordio.unpack_img(record, 0)[1].shape == (12, 16)
    assert (recordio.unpack_img(recordio.pack_img((0, 1, 0, 0), np.full((8, 8), 99.0)))[1] == 99).all()


@pytest.mark.parametrize("names", [("no/r.idx", "r.rec"), ("r.idx", "no/r.rec"), ("new.idx", "no/r.rec")])
def test_a_pair_that_cannot_be_created_changes_no_file(tmp_path, names):
    for name in "r.idx", "r.rec":
        (tmp_path / name).write_bytes(b"old")
    with pytest.raises(FileNotFoundError, match="no/r"):
        recordio.MXIndexedRecordIO(*[tmp_path / name for name in names], "w")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"r.idx": b"old", "r.rec": b"old"}


def test_threads_share_a_writer_and_a_reader(here):
    records = [b"%d," % key * 50 for key in range(500)]
    with ThreadPoolExecutor(4) as pool:
        with recordio.MXIndexedRecordIO("r.idx", "r.rec", "w") as writer:
            list(pool.map(writer.write_idx, range(500), records))
        with recordio.MXIndexedRecordIO("r.idx", "r.rec", "r") as reader:
            assert sorted(pool.map(lambda _: reader.read(), records)) == sorted(records)
            assert list(pool.map(reader.read_idx, range(500))) == records
            reader.seek(3)
            assert pool.submit(reader.read_idx, 7).result() == records[7]
            assert reader.read() == records[3]


def test_records_of_any_length_pass_through_a_pipe(here):
    records = [*RECORDS, b"long" * 2**19 + b"!", b"last"]
    os.mkfifo("pipe")

    def write():
        with recordio.MXRecordIO("pipe", "w") as writer:
            for record in records:
                writer.write(record)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        with recordio.MXRecordIO("pipe", "r") as reader:
            assert list(iter(reader.read, None)) == records


def write_pair(records):
    with recordio.MXIndexedRecordIO("r.idx", "r.rec", "w") as writer:
        for key, record in enumerate(records):
            writer.write_idx(key, record)


def test_a_dataset_outlives_its_files_name(here):
    write_pair(RECORDS)
    dataset = mx.gluon.data.RecordFileDataset("r.rec")
    assert list(pickle.loads(pickle.dumps(dataset))) == RECORDS
    os.unlink("r.rec")
    assert list(dataset) == RECORDS
    write_pair([b"", b"xyz"])
    assert list(dataset) == RECORDS


def test_threads_may_reset_a_reader_that_they_share(here):
    write_pair(RECORDS)
    reader = recordio.MXIndexedRecordIO("r.idx", "r.rec", "r")

    def read(key):
        reader.reset()
        return reader.read_idx(key)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, [0, 1, 2] * 300)) == RECORDS * 300


@contextlib.contextmanager
def piped(content):
    reading, writing = os.pipe()
    with open(reading, "rb"):
        os.write(writing, content)
        os.close(writing)
        yield f"/dev/fd/{reading}"


def test_a_pipe_is_not_read_twice(here):
    write_pair(RECORDS)
    with piped(pathlib.Path("r.rec").read_bytes()) as name, recordio.MXRecordIO(name, "r") as reader:
        reader.reset()
        assert reader.read() == RECORDS[0]
        reader.reset()
        with pytest.raises(ValueError, match="a pipe can be read only in order"):
            reader.read()
    with piped(b"1\n2\n3\n4\n") as name:
        batches = mx.io.CSVIter(data_csv=name, data_shape=(1,), batch_size=2)
        assert len(list(batches)) == 2
        batches.reset()
        with pytest.raises(ValueError, match="a pipe cannot be read again"):
            batches.next()
