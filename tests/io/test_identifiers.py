"""A whole number that float32 cannot hold is kept or refused."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, recordio
from ndgrad._formats.identifiers import first_changed
from ndgrad.base import MXNetError
from ndgrad.contrib.io import DataLoaderIter

ID = 2**24 + 1


@pytest.mark.parametrize(
    "source, dtype, wanted",
    [
        ([0.1, 2**24, 2**30, 1e20, np.nan, np.inf, 123456789.5], "float32", None),
        ([np.nan, -float(ID)], "float32", -ID),
        ([0.5, 2**53 + 1], "float64", 2**53 + 1),
        (2**70 + 1, "float32", 2**70 + 1),
        (np.array([2**63 - 1]), "float32", 2**63 - 1),
        (np.array([2**63], "uint64"), "int64", 2**63),
        (np.array([1, -1]), "uint8", -1),
        (np.array([2049, 70000]), "float16", 2049),
    ],
)
def test_which_numbers_change(source, dtype, wanted):
    assert first_changed(source, np.dtype(dtype).type) == wanted


@pytest.mark.parametrize("dtype, kept", [("int32",) * 2, ("uint32", "int64"), ("int64",) * 2, ("float64",) * 2])
def test_arrays_keep_a_wide_dtype_only_where_they_need_it(dtype, kept):
    ids = np.array([ID, 1, ID + 2], dtype)
    for source in ids, nd.array(ids, dtype=kept):
        batches = mx.io.NDArrayIter(np.arange(3, dtype=dtype), source, 4, shuffle=True)
        batch = next(batches)
        assert [each.dtype for each in batches.provide_data + batches.provide_label] == [np.float32, np.dtype(kept)]
        assert batch.label[0].asnumpy().tolist() == ids[batch.data[0].asnumpy().astype(int)].tolist()


def test_sentences():
    batch = next(batches := mx.rnn.BucketSentenceIter([[1, ID, 2]], 1))
    assert (batch.label[0].asnumpy().tolist(), batches.provide_data[0].dtype) == ([[ID, 2, -1]], np.int64)
    assert next(mx.rnn.BucketSentenceIter([[1, 3, 2]], 1)).data[0].dtype == np.float32


@pytest.mark.parametrize("cell", [f"{ID}", f"{ID}.0", f"{ID:.18e}", f"{2**60 + 1}"])
def test_csv(cell, tmp_path):
    (path := tmp_path / "x.csv").write_text(f"1.23457e+08,{2**30}\n1,{cell}\n")
    with pytest.raises(MXNetError, match=r"line 2.*column 2.*would round"):
        mx.io.CSVIter(data_csv=path, data_shape=(2,), batch_size=2)
    wide = mx.io.CSVIter(data_csv=path, data_shape=(2,), batch_size=2, dtype="int64")
    assert next(wide).data[0].asnumpy()[1, 1] in (ID, 2**60 + 1)


@pytest.mark.parametrize("label", [ID, float(ID), [1, ID], np.array([ID]), np.int64(ID)])
def test_a_record_refuses_a_label_that_it_would_round(label):
    with pytest.raises(MXNetError, match=f"{ID}.*id2"):
        recordio.pack((0, label, 0, 0), b"")


def test_lists_of_images(tmp_path):
    pytest.importorskip("PIL")
    record = recordio.pack_img((0, 0, 7, 0), np.zeros((2, 2, 3), "uint8"), img_fmt=".png")
    with recordio.MXRecordIO(tmp_path / "x.rec", "w") as file:
        file.write(record)
    (tmp_path / "x.png").write_bytes(recordio.unpack(record)[1])
    (tmp_path / "x.lst").write_text(f"7\t{ID}\tx.png\n")
    common = dict(data_shape=(3, 2, 2), batch_size=1)
    for batches in (
        mx.io.ImageRecordIter(path_imgrec=tmp_path / "x.rec", path_imglist=tmp_path / "x.lst", **common),
        mx.image.ImageIter(path_imglist=tmp_path / "x.lst", path_root=tmp_path, **common),
        mx.image.ImageIter(imglist=[[ID, "x.png"]], path_root=tmp_path, dtype="int64", **common),
    ):
        label = next(batches).label[0]
        assert (label.asnumpy().tolist(), label.dtype) == ([ID], batches.provide_label[0].dtype)


def test_loaders():
    loader = gluon.data.DataLoader([(0.5, ID)], 1)
    assert next(DataLoaderIter(loader, dtype="float64")).label[0].asscalar() == ID
    with pytest.raises(MXNetError, match="wider dtype"):
        next(DataLoaderIter(loader))
    with pytest.raises(MXNetError, match="apart from the floats"):
        next(iter(gluon.data.DataLoader([[0.5, 2**53 + 1]], 1)))


def test_a_module_and_its_metric():
    batches = mx.io.NDArrayIter(np.array([ID, ID + 2]), np.array([ID, ID + 3]), 2)
    module = mx.mod.Module(mx.sym.identity(mx.sym.var("data")), label_names=None)
    module.bind([("data", (2,))], for_training=False)
    module.init_params()
    with pytest.raises(MXNetError, match=f"data: float32 cannot hold the whole number {ID}"):
        module.predict(batches)
    module.bind(batches.provide_data, for_training=False, force_rebind=True)
    assert module.score(batches, "acc")[0][1] == 0.5
