import numpy as np
import pytest

import ndgrad as mx
from tests.sparse.support import X, check, holes, sparse

LINES = "1 1:0.5 3:-2\n0\n-1 qid:7 2:0.5 0:3 2:.5 # a comment\n"


def libsvm(tmp_path, text=LINES, encoding="utf-8", **options):
    (tmp_path / "x.svm").write_bytes(text.encode(encoding))
    return mx.io.LibSVMIter(data_libsvm=tmp_path / "x.svm", **dict(data_shape=(4,), batch_size=2) | options)


@pytest.mark.parametrize("encoding, end", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", " \t\r\n\r\n")])
def test_batches_wrap_around(tmp_path, encoding, end):
    batches = libsvm(tmp_path, LINES.replace("\n", end), encoding)
    for rows in [[0, 1], [2, 0]], [[1, 2]]:
        for batch, each in zip(batches, rows, strict=True):
            check(batch.data[0], "csr", X[each])
            check(batch.label[0], "default", np.array([1, 0, -1])[each])
        batches.reset()


def test_labels_from_a_file_and_parts(tmp_path):
    (tmp_path / "y.svm").write_text("0 0:1\n0 1:2\n0 0:3 1:4\n")
    [batch] = libsvm(tmp_path, label_libsvm=tmp_path / "y.svm", label_shape=(2,), num_parts=2, part_index=1)
    check(batch.data[0], "csr", X[1:])
    check(batch.label[0], "csr", [[0, 2], [3, 4]])


@pytest.mark.parametrize(
    "line, cause",
    [
        ("1 4:1", "index 4 is outside.*count from 0"),
        ("1 -1:1", "has '-1:1'"),
        ("0:1 2:2", "needs a label"),
        ("1 2", "has '2'"),
        ("1 2:x", "'x', which is not a number"),
        ("1,2 2:1", "decimal comma"),
        ("1 2:1e99", "too large"),
        ("16777217 2:1", "would round"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(ValueError, match=f"x.svm: line 2: .*{cause}"):
        libsvm(tmp_path, f"0 1:1\n{line}\n")


@pytest.mark.parametrize("last", ["pad", "discard", "roll_over"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_arrays_in_memory(last, shuffle):
    data, epochs = holes(7, 5), []
    for given in data, sparse("csr", data):
        np.random.seed(0)
        batches = mx.io.NDArrayIter(given, np.arange(7), 3, shuffle, last)
        epochs.append(list(batches))
        batches.reset()
        epochs[-1] += batches
    for dense, batch in zip(*epochs, strict=True):
        check(batch.data[0], "csr", dense.data[0].asnumpy())
