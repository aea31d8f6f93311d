import os

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._formats import recordio, tables
from ndgrad.contrib.text.embedding import CustomEmbedding
from tests.io.samples import LAYOUTS, SAVINGS, epochs


def csv(path, width=2, **options):
    return mx.io.CSVIter(data_csv=path, data_shape=(width,), **{"batch_size": 1, **options})


def rows(batches):
    return [row for batch in batches for row in batch.data[0].asnumpy().tolist()]


@pytest.mark.parametrize(("saving", "layout"), [(x, "spaces") for x in SAVINGS] + [("plain", x) for x in LAYOUTS])
def test_every_reader_takes_files_as_they_are_saved(here, saving, layout):
    def saved(*lines):
        (here / "f").write_bytes(SAVINGS[saving]("".join(LAYOUTS[layout](line) + "\n" for line in lines)))
        return "f"

    assert rows(csv(saved(["1.5", "-2"], ["3e2", "4"]))) == [[1.5, -2], [300, 4]]
    assert list(recordio.read_index(saved(["1", "0"], ["2", "64"]), int)) == [(1, 0), (2, 64)]
    listed = tables.read_list(saved(["7", "1.5", "é 1.jpg"], ["8", "2", "b.jpg"]))
    assert [(key, *x, name) for key, (x, name) in listed.items()] == [(7, 1.5, "é 1.jpg"), (8, 2, "b.jpg")]
    vectors = CustomEmbedding(saved(["é", "1.5", "2"], ["7", "3", "4"]))
    assert vectors.idx_to_token[1:] == ["é", "7"]
    assert vectors.idx_to_vec.asnumpy().tolist() == [[0, 0], [1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "dtype", "cause"),
    [
        ("x,y\n1,2", None, "line 1.*header"),
        ("1,5;2,5", None, "line 1.*decimal comma"),
        ("1,5 2,5", None, "line 1"),
        ("1,5,2,5", None, "line 1.*commas decimal"),
        ("1,2\n\n3", None, "line 3.*1 numbers where 2"),
        ("1,2\n,4", None, "line 2.*column 1 is empty"),
        ("1\t2\n\t3\t4", None, "line 2.*column 1 is empty"),
        ("1,2\n3,1e99", None, "line 2.*too large"),
        ("1,1_0", None, "line 1.*not a number"),
        ("1,2.5", "int32", "line 1.*int32 cannot hold"),
        ("", None, "too few samples"),
    ],
)
def test_an_unclear_csv_file_is_refused(here, text, dtype, cause):
    (here / "f.csv").write_text(text)
    with pytest.raises(mx.MXNetError, match=rf"f\.csv: .*{cause}"):
        rows(csv("f.csv", dtype=dtype))


def test_what_spreadsheets_and_numpy_add_is_understood(here):
    (here / "f.csv").write_text("sep=;\n# x y\n1;\N{MINUS SIGN}2\n;\n", "utf-8")
    assert rows(csv("f.csv")) == [[1, -2]]


def test_a_folder_of_long_files_streams(here):
    (here / "parts").mkdir()
    (here / "parts/.DS_Store").write_bytes(b"\0\1")
    values = np.arange(80_000).reshape(2, -1, 2) + 2**60
    for name, part in zip("ab", values, strict=True):
        np.savetxt(f"parts/{name}.csv", part, "%30d", ",")
    assert rows(csv("parts", dtype="int64", batch_size=8000)) == values.reshape(-1, 2).tolist()


@pytest.mark.parametrize("source", ["parts/a.csv", "parts"])
def test_a_csv_file_is_read_after_its_name_is_given_to_another(here, source):
    (here / "parts").mkdir()
    (here / "parts/a.csv").write_text("1,2\n3,4\n5,6\n")
    batches = csv(source)
    (here / "other").write_text("7,8\n")
    (here / "other").replace("parts/a.csv")
    for _ in range(2):
        assert rows(batches) == [[1, 2], [3, 4], [5, 6]]
        batches.reset()


def test_a_folder_of_many_files_takes_few_descriptors_and_gives_them_back(here):
    for at in range(200):
        (here / f"{at:03}.csv").write_text(f"{at},0\n")
    before = len(os.listdir("/dev/fd"))
    batches = csv(here)
    assert rows(batches) == [[at, 0] for at in range(200)]
    assert len(os.listdir("/dev/fd")) <= before + 65
    del batches
    assert len(os.listdir("/dev/fd")) <= before


def test_joined_files_may_each_have_a_byte_order_mark(here):
    (here / "f.csv").write_bytes("1,2\n".encode("utf-8-sig") * 2)
    assert rows(csv("f.csv")) == [[1, 2], [1, 2]]


@pytest.mark.parametrize("name", ['"best" cat.jpg', '"open.jpg', '5" disk.jpg', "a,b;c|d.jpg", " a.jpg", "2019 a.jpg"])
def test_a_listed_name_is_taken_as_it_is(here, name):
    (here / "f.lst").write_text(f'0\t1\t{name}\n1\t2\t"a ""b"".jpg"\n')
    assert [(*x, name) for x, name in tables.read_list("f.lst").values()] == [(1, name), (2, 'a "b".jpg')]


def test_the_last_batch_is_filled_from_the_start(samples):
    first = [([0, 1, 2], 0), ([3, 4, 5], 0), ([6, 0, 1], 2)]
    options = dict(label_csv="labels.csv", batch_size=3)
    assert epochs(csv("data.csv", **options), 2) == [first, [([2, 3, 4], 0), ([5, 6, 0], 1)]]
    assert epochs(csv("data.csv", round_batch=False, **options), 2) == [first, first]
    assert epochs(csv("data.csv", label_csv="labels.csv", batch_size=14), 2) == [[([*range(7)] * 2, 7)]] * 2
    batches, seen = csv("data.csv", **options), []
    while batches.iter_next():
        seen.append((batches.getlabel().asnumpy().tolist(), batches.getpad()))
    assert seen == first


def test_labels_must_match_the_data(samples):
    (samples / "labels.csv").write_text("1\n2\n")
    with pytest.raises(ValueError, match=r"labels\.csv ends after 2 rows"):
        rows(csv("data.csv", label_csv="labels.csv"))
    with pytest.raises(TypeError, match="no argument 'shuffle'"):
        csv("data.csv", shuffle=True)


@pytest.mark.parametrize(
    ("text", "cause"), [("1\t0,5\ta.jpg", "decimal comma"), ("1\t0\ta\n1\t0\tb", "line 2.*twice"), ("1\ta", "line 1")]
)
def test_an_unclear_list_is_refused(here, text, cause):
    (here / "f.lst").write_text(text)
    with pytest.raises(ValueError, match=rf"f\.lst: .*{cause}"):
        tables.read_list("f.lst")
