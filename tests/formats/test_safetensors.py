import json
import struct
import sys

import numpy as np
import pytest
import safetensors.numpy

from ndgrad import nd
from ndgrad.base import MXNetError
from tests.formats.support import DTYPES, assert_same, ours, refused, sample


def built(dtype, shape, data, end=None, length=0):
    header = json.dumps({"w": dict(dtype=dtype, shape=shape, data_offsets=[0, end or len(data)])}).ljust(length)
    return struct.pack("<Q", len(header)) + header.encode() + data


def test_both_ways_with_the_package(tmp_path):
    data = {f"{dtype}{shape}": sample(dtype, shape) for dtype in DTYPES for shape in [(), (0, 2), (2, 3)]}
    path = tmp_path / "x.safetensors"
    nd.save(path, ours(data))
    assert_same(safetensors.numpy.load_file(path), data)
    safetensors.numpy.save_file(data, path, {"format": "pt"})
    assert_same(nd.load(path), data)


def test_a_header_as_long_as_mxnet_s_magic_number():
    assert_same(nd.load_frombuffer(built("U8", [1], b"\7", length=0x112)), {"w": np.uint8([7])})


def test_widening():
    with pytest.warns(UserWarning, match="loaded as int32"):
        assert_same(nd.load_frombuffer(built("I16", [1], b"\xc0\xbf")), {"w": np.int32([-0x4040])})


def test_refused():
    refused(built("F8_E4M3", [1], b"\0"), "array 'w': dtype F8_E4M3 is not supported")
    refused(built("U64", [1], bytes(8)), "dtype uint64 is not supported")
    refused(built("U8", [1 << 40], b"\0", end=1 << 40), "truncated or damaged")
    refused(built("U8", [1 << 40], b"\0"), "truncated or damaged")


def test_the_reserved_name(tmp_path):
    with pytest.raises(MXNetError, match="reserves"):
        nd.save(tmp_path / "x.safetensors", {"__metadata__": nd.ones(1)})


def test_without_the_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    refused(built("U8", [1], b"\0"), r"ndgrad\[safetensors\]")
    with pytest.raises(MXNetError, match=r"ndgrad\[safetensors\]"):
        nd.save(tmp_path / "x.safetensors", nd.ones(1))
    assert list(tmp_path.iterdir()) == []
