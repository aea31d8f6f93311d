"""What holds for every array format."""

import contextlib
import gzip
import os
import pickle
import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._core.storage import memory_stats
from ndgrad.base import MXNetError
from tests.core.support import run_alone, settled_bytes
from tests.formats.support import (
    DTYPES,
    NAMES,
    V0,
    V1,
    V3,
    assert_same,
    ours,
    params,
    record,
    refused,
    sample,
    sparse_record,
    written,
)


@pytest.fixture(params=["params", "npz", "safetensors"])
def path(request, tmp_path):
    return tmp_path / f"weights.{request.param}"


@pytest.mark.parametrize(
    "data",
    [
        [sample(dtype, shape) for dtype in DTYPES for shape in [(), (0,), (3, 0, 2), (1,), (2, 3), (1,) * 32]],
        {name: sample("float32", (at + 1,)) for at, name in enumerate(NAMES)},
        {"arr_0": sample("int8")},
        {"0": sample("int8")},
        [sample("float32", (300, 1001))],
        [],
    ],
    ids=["dtypes", "names", "like an npz list", "like a safetensors list", "large", "empty"],
)
def test_what_is_saved_is_loaded(path, data):
    nd.save(path, ours(data))
    assert_same(nd.load(path), data)
    for kind in bytes, bytearray, memoryview:
        assert_same(nd.load_frombuffer(kind(path.read_bytes())), data)


def test_one_array_a_tuple_and_views_load_as_lists(path):
    values = sample("int32", (4, 3))
    array = ours(values)
    nd.save(path, array)
    assert_same(nd.load(path), [values])
    nd.save(path, (array[1:3], array.T, array, array))
    assert_same(nd.load(path), [values[1:3], values.T, values, values])


def test_saving_goes_by_extension_and_loading_by_content(tmp_path):
    data = {"w": sample("float32")}
    for name, at, mark in ("a.NPZ", 0, b"PK"), ("a.SafeTensors", 8, b"{"), ("a.npz.old", 0, b"\x12\x01"):
        nd.save(tmp_path / name, ours(data))
        assert (tmp_path / name).read_bytes()[at:].startswith(mark)
        assert_same(nd.load((tmp_path / name).rename(tmp_path / "other.npz")), data)


def test_any_spelling_of_a_path(path):
    data = [sample("float32")]
    for name in str(path), os.fsencode(path), os.fsencode(path.parent) + b"/\xff" + path.suffix.encode():
        nd.save(name, ours(data))
        assert_same(nd.load(name), data)


def test_pipes(path):
    data = {"w": sample("float32", (100_000,))}
    os.mkfifo(path)
    writer = threading.Thread(target=nd.save, args=(path, ours(data)), daemon=True)
    writer.start()
    assert_same(nd.load(path), data)
    writer.join()
    assert path.is_fifo()


@pytest.mark.cpu_only
def test_saved_and_loaded_arrays_stay_ordinary(path):
    original = nd.ones(1 << 16)
    nd.save(path, original)
    with mx.cpu(1):
        (loaded,) = nd.load(path)
    assert loaded.context == mx.cpu(0)
    before = settled_bytes()
    for array in original, loaded:
        array += 1  # in place, as nothing else holds the memory
        copy = array.copy()  # lazy, as the memory is not exported
        assert memory_stats()[0] == before
        del copy
    loaded.attach_grad()
    with autograd.record():
        (loaded * loaded).backward()
    assert (loaded.grad.asnumpy() == 4).all()


@pytest.mark.parametrize(
    ("make", "kind", "cause"),
    [
        (lambda x: None, TypeError, "not NoneType"),
        (lambda x: [x, np.ones(2)], TypeError, "entry 1 is numpy.ndarray"),
        (lambda x: {1: x}, TypeError, "name 1 is not a str"),
        (lambda x: {"a\0b": x}, ValueError, "NUL"),
        (lambda x: {"\udc80": x}, ValueError, "surrogate"),
    ],
)
def test_bad_data_leaves_the_old_file(path, make, kind, cause):
    path.write_bytes(b"old")
    with pytest.raises(kind, match=f"^{path}: .*{cause}") as caught:
        nd.save(path, make(nd.ones(1)))
    assert isinstance(caught.value, MXNetError)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "an empty file"),
        (b"\x12\x01", "truncated"),
        (b'\xef\xbb\xbf\r\n{"nodes": []}', "JSON"),
        (pickle.dumps({"a": 1}), "a pickle"),
        (pickle.dumps([1], 2), "a pickle"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (gzip.compress(params(), mtime=0), "gzip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (bytes(100), "no known format"),
        ("text", "not str"),
    ],
)
def test_a_wrong_format_is_named(content, cause):
    refused(content, cause)


def contents(kind, tmp_path):
    data = {"a": sample("float32"), "é": sample("bool", (3,)), "c": sample("int64", ())}
    if kind == "records":
        dense = [record(sample("int16"), version) for version in (V0, V1, V3)]
        sparse = sparse_record((3, 2), [[1, 2]], [1]), sparse_record((2, 3), [1, 2], [0, 1, 2], [2, 0])
        return params(*dense, *sparse)
    if kind in ("npy", "deflated"):
        return written(np.save, data["a"].T) if kind == "npy" else written(np.savez_compressed, **data, z=np.zeros(400))
    nd.save(tmp_path / f"x.{kind}", ours(data))
    return (tmp_path / f"x.{kind}").read_bytes()


@pytest.mark.cpu_only
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["params", "records", "npy", "npz", "deflated", "safetensors"])
def test_damage_raises_nothing_but_mxnet_errors(kind, tmp_path):
    whole = contents(kind, tmp_path)
    assert nd.load_frombuffer(whole)
    for at in range(len(whole)):
        refused(whole[:at], "(truncated|empty)")
        for byte in whole[at] ^ 1, whole[at] ^ 0x10, whole[at] ^ 0x80, 0, 0xFF:
            with contextlib.suppress(MXNetError):
                nd.load_frombuffer(whole[:at] + bytes([byte]) + whole[at + 1 :])


@pytest.mark.cpu_only
def test_formats_are_imported_on_first_use():
    assert run_alone("import sys; print({'ndgrad._formats.npz', 'safetensors'} & set(sys.modules))") == "set()"
