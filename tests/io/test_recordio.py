import os
import pickle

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
