"""NumPy's .npz and .npy."""

import struct
import zipfile

import numpy as np
import pytest

from ndgrad import nd
from ndgrad.base import MXNetError
from tests.formats.support import DTYPES, assert_same, ours, refused, sample, written

X = sample("float32")


def zipped(members, method=zipfile.ZIP_STORED):
    def save(file):
        with zipfile.ZipFile(file, "w", method) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(save)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
def test_what_numpy_writes(save, order, byte_order):
    data = [sample(dtype, shape) for dtype in DTYPES for shape in [(), (0, 2), (2, 3, 4)]]
    data += [sample("float64", (300, 200)), np.zeros((300, 500), "int32")]
    stored = [each.astype(each.dtype.newbyteorder(byte_order), order) for each in data]
    assert_same(nd.load_frombuffer(written(save, *stored)), data)
    assert_same(nd.load_frombuffer(written(save, stored[2], w=stored[5])), {"arr_0": data[2], "w": data[5]})


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_is_a_list_of_one(version):
    assert_same(nd.load_frombuffer(written(np.lib.format.write_array, X.T, version)), [X.T])


def test_numpy_reads_ours(tmp_path):
    data = {f"权重/{dtype}{shape}": sample(dtype, shape) for dtype in DTYPES for shape in [(), (0, 2), (2, 3)]}
    nd.save(tmp_path / "x.npz", ours(data))
    with np.load(tmp_path / "x.npz") as loaded:
        assert_same(dict(loaded), data)


def test_an_empty_dict_stays_one(tmp_path):
    nd.save(tmp_path / "x.npz", {})
    assert nd.load(tmp_path / "x.npz") == {}


def test_a_name_too_long_for_zip(tmp_path):
    with pytest.raises(MXNetError, match="longer than"):
        nd.save(tmp_path / "x.npz", {"é" * 40_000: nd.ones(1)})
    assert list(tmp_path.iterdir()) == []


def test_an_archiver_s_own_entries_are_passed_over():
    content = zipped({"a/": b"", "a/w.npy": written(np.save, X), "__MACOSX/a/._w.npy": b"\0\5"})
    assert_same(nd.load_frombuffer(content), {"a/w": X})


@pytest.mark.parametrize(("stored", "wider"), [("int16", "int32"), (">u2", "int32"), ("uint32", "int64")])
def test_narrow_integers_widen(stored, wider):
    values = sample(stored, (200_000,))
    with pytest.warns(UserWarning, match=f"{values.dtype.name} arrays were loaded as {wider}") as caught:
        assert_same(nd.load_frombuffer(written(np.savez, values, values)), [values.astype(wider)] * 2)
    assert len(caught) == 1


@pytest.mark.parametrize("dtype", ["uint64", "complex64", "object", "<U3", "datetime64[s]", [("a", "<f4")]])
def test_other_dtypes_are_refused_by_name(dtype):
    name = str(np.dtype(dtype)).replace("[", r"\[").replace("(", r"\(").replace(")", r"\)")
    refused(written(np.savez, w=np.zeros(2, dtype)), f"member 'w.npy': dtype {name} is not supported")


def lying(method, held, claimed):
    header = written(np.lib.format.write_array_header_1_0, dict(descr="|u1", fortran_order=False, shape=(claimed,)))
    content = bytearray(zipped({"w.npy": header + sample("uint8", (held,)).tobytes()}, method))
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, len(header) + claimed)
    return content


def test_a_member_that_lies_about_its_size():
    refused(lying(zipfile.ZIP_STORED, 100, 1 << 31), "cannot hold")
    refused(lying(zipfile.ZIP_DEFLATED, 100, 1 << 31), "cannot hold")
    refused(lying(zipfile.ZIP_DEFLATED, 1 << 20, 1 << 29), "but holds")
    refused(lying(zipfile.ZIP_DEFLATED, 1000, 2000), "truncated")
    refused(lying(zipfile.ZIP_DEFLATED, 1000, 500), "CRC")


def test_other_archives_are_refused():
    refused(zipped({"model/version": b"3", "model/data.pkl": b"\x80\2"}), "PyTorch checkpoint")
    refused(zipped({"notes.txt": b"some words"}), "member 'notes.txt': it is not a NumPy array")
    refused(zipped({"w.npy": written(np.save, X)}, zipfile.ZIP_BZIP2), "method 12")
    refused(zipped({"w.npy": written(np.save, X) + b"more"}), "but its array takes")


def test_a_changed_element_fails_the_checksum():
    values = sample("uint8", (1 << 20,))
    content = bytearray(written(np.savez, values))
    content[len(content) // 2] ^= 1
    refused(content, "CRC")
