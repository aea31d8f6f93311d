"""Files built byte by byte, and comparisons to the bit."""

import io
import struct

import numpy as np
import pytest

from ndgrad import nd
from ndgrad.base import MXNetError

DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
CODES = {name: code for code, name in enumerate([*DTYPES, "int16", "uint16", "uint32", "uint64"])}
V0, V1, V2, V3 = None, 0xF993FAC8, 0xF993FAC9, 0xF993FACA
NAMES = ["arg:w", "", "gewicht ü", "权重/😀", "e\u0301", "é", 'a"\\\n', "../x", "/y/", "z.npy", "m/data.pkl", "file"]


def sample(dtype, shape=(2, 3)):
    """Random bits, so that NaNs and extreme values are among them."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    octets = np.random.default_rng(size).integers(0, 2 if dtype == "bool" else 256, size, np.uint8)
    return octets.view(dtype).reshape(shape)


def ours(values):
    if isinstance(values, dict):
        return {name: ours(each) for name, each in values.items()}
    return [ours(each) for each in values] if isinstance(values, list) else nd.array(values, dtype=values.dtype)


def assert_same(loaded, expected):
    assert type(loaded) is type(expected)
    assert len(loaded) == len(expected)
    for key in expected if isinstance(expected, dict) else range(len(expected)):
        got, want = loaded[key], expected[key]
        got = got.asnumpy() if isinstance(got, nd.NDArray) else got
        assert (got.shape, got.dtype, got.tobytes()) == (want.shape, want.dtype, want.tobytes()), key


def refused(content, cause):
    with pytest.raises(MXNetError, match=f"^<buffer>: .*{cause}"):
        nd.load_frombuffer(content)


def packed(shape):
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def record(values, version=V2, device=(1, 0), shape=None, code=None):
    shape = values.shape if shape is None else shape
    if version is V0:
        start = struct.pack(f"<{len(shape) + 1}I", len(shape), *shape)
    else:
        start = struct.pack("<I", version) + bytes(4 * (version != V1)) + packed(shape)
    return start + struct.pack("<iii", *device, CODES[values.dtype.name] if code is None else code) + values.tobytes()


def sparse_record(shape, values, *indices, stored=None):
    values, indices = np.array(values, "float32"), [np.array(each, "int64") for each in indices]
    start = struct.pack("<Ii", V2, len(indices)) + packed(stored or values.shape)
    start += packed(shape) + struct.pack("<iii", 1, 0, 0)
    start += b"".join(struct.pack("<i", CODES["int64"]) + packed(each.shape) for each in indices)
    return start + b"".join(each.tobytes() for each in [values, *indices])


def params(*records, names=(), count=None):
    start = struct.pack("<QQQ", 0x112, 0, len(records) if count is None else count)
    end = struct.pack("<Q", len(names)) + b"".join(struct.pack("<Q", len(name)) + name for name in names)
    return start + b"".join(records) + end


def written(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()
