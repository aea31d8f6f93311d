"""RecordIO, the iterators over files and `contrib.text` beside MXNet 1.9.1."""

import pickle

import numpy as np
import pytest

import ndgrad as mx
from tests.compat.environment import needs_mxnet
from tests.compat.test_files import in_mxnet
from tests.io.samples import write_all

SETUP = """
import collections, random
text = mx.contrib.text
def given(make, **usual):
    def run(**options):
        random.seed(0), np.random.seed(0)
        batches = make(**{"batch_size": 3, **usual, **options})
        found = [[name, list(shape)] for name, shape in batches.provide_data + batches.provide_label]
        for _ in range(3):
            found.append([[x.data[0].asnumpy(), x.label[0].asnumpy(), x.pad] for x in batches])
            batches.reset()
        if make.__name__.endswith(("RecordIter", "UInt8Iter")):
            # This batch is full and ends the file, where MXNet's pad is at times left over from an earlier one.
            assert found[-1][-1].pop() == 0 or mx.__name__ == "mxnet"
        return found
    return run
csv = given(mx.io.CSVIter, data_csv="data.csv", data_shape=(2,))
mnist = given(mx.io.MNISTIter, image="images", label="labels", shuffle=False)
usual = dict(path_imgrec="a.rec", data_shape=(3, 8, 8))
records, raw = given(mx.io.ImageRecordIter, **usual), given(mx.io.ImageRecordUInt8Iter, **usual)
images, boxes = given(mx.image.ImageIter, **usual), given(mx.image.ImageDetIter, **usual)
detected = given(mx.io.ImageDetRecordIter, path_imgrec="boxes.rec", data_shape=(3, 8, 8))
def written():
    file = mx.recordio.MXIndexedRecordIO("w.idx", "w.rec", "w")
    for key, label in enumerate([1, 2.5, [1, 2]]):
        file.write_idx(key, mx.recordio.pack((0, label, key, 9), b"\\x0a\\x23\\xd7\\xce" * key + b"x"))
    file.close()
    return [open(name, "rb").read() for name in ("w.idx", "w.rec")]
def vectors(**options):
    made = text.embedding.CustomEmbedding("vectors", **options)
    return [made.idx_to_token, made.idx_to_vec.asnumpy(), made.get_vecs_by_tokens("A", True).asnumpy()]
words = text.vocab.Vocabulary(text.utils.count_tokens_from_str("b a c c\\nd d d"), 3, reserved_tokens=["<p>", "a"])
"""
EXACT = """written()
csv(label_csv="labels.csv")
csv(dtype="int32", data_shape=(1, 2))
mnist()
mnist(flat=True, num_parts=2, part_index=1)
records(mean_r=10, mean_b=3, std_g=2, scale=0.5, mirror=True)
records(path_imgrec="pairs.rec", label_width=2)
records(path_imglist="a.lst", pad=2, fill_value=9, data_shape=(3, 16, 16))
records(mean_img="mean.bin")
raw()
images(path_imgidx="a.idx", shuffle=True, rand_crop=True, rand_mirror=True, mean=True)
images(last_batch_handle="roll_over")
images(path_imgrec="pairs.rec", label_width=2, last_batch_handle="discard")
images(path_imgrec=None, path_imglist="a.lst", path_root=".", num_parts=2, part_index=1)
vectors()
vectors(vocabulary=words, init_unknown_vec=mx.nd.ones)
sorted(map(sorted, text.embedding.get_pretrained_file_names().values()))""".splitlines()
RESAMPLED = """records(resize=10)
records(data_shape=(3, 20, 20))
records(data_shape=(1, 8, 8))
records(rotate=90)
detected(mean_r=9, label_pad_width=30)
detected(rand_mirror_prob=1, resize=24)
records(min_crop_size=12, max_crop_size=12, inter_method=3)
boxes(path_imgrec="boxes.rec", inter_method=1)
boxes(path_imgrec="boxes.rec", path_imgidx="boxes.idx", shuffle=True, rand_mirror=True, inter_method=1)""".splitlines()


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    pytest.importorskip("PIL")
    folder = tmp_path_factory.mktemp("io")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_all()
    (folder / "vectors").write_text("a 1 2\nb 3 4\nz 5 6\n")
    results = f"{{call: eval(call) for call in {EXACT + RESAMPLED!r}}}"
    in_mxnet(folder, SETUP + f"import pickle\npickle.dump({results}, open('results', 'wb'))")
    return folder, pickle.loads((folder / "results").read_bytes())


def check(ours, expected, tolerance):
    if isinstance(expected, np.ndarray):
        assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(ours, expected, atol=tolerance if expected.ndim == 4 else 1e-6)
    elif isinstance(expected, list):
        for pair in zip(ours, expected, strict=True):
            check(*pair, tolerance)
    else:
        assert ours == expected


@needs_mxnet
@pytest.mark.parametrize("call", EXACT + RESAMPLED)
def test_the_same_as_mxnet(theirs, monkeypatch, call):
    monkeypatch.chdir(theirs[0])
    names = dict(mx=mx, np=np)
    exec(SETUP, names)
    check(eval(call, names), theirs[1][call], 1e-4 if call in EXACT else 1)
