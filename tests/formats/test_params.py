"""MXNet's own format."""

import struct

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._base.nests import mapped
from ndgrad._core.composite import as_dense
from ndgrad._formats import arrays
from tests.core.support import ROOT
from tests.formats.support import (
    DTYPES,
    V0,
    V1,
    V2,
    V3,
    assert_same,
    ours,
    params,
    record,
    refused,
    sample,
    sparse_record,
)

X = sample("float32")
SAMPLES = ROOT.parent / "shared/mxnet-files"
with_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the files that MXNet wrote are absent")


@pytest.mark.parametrize("version", [V0, V1, V2, V3])
def test_every_version_is_read(version):
    data = [sample(dtype) for dtype in DTYPES]
    assert_same(nd.load_frombuffer(params(*[record(each, version) for each in data])), data)


@pytest.mark.cpu_only
def test_v3_is_written_only_for_a_0d_array_or_on_request(tmp_path):
    path, empty, scalar = tmp_path / "x", sample("int8", (0, 3)), sample("int8", ())
    nd.save(path, ours({"b": X, "a": empty}))
    assert path.read_bytes() == params(record(X), record(empty), names=[b"b", b"a"])
    assert list(nd.load(path)) == ["b", "a"]
    nd.save(path, ours([X, scalar]))
    assert path.read_bytes() == params(record(X, V3), record(scalar, V3))
    arrays.save(path, ours([X]), numpy_shapes=True)
    assert path.read_bytes() == params(record(X, V3))


def test_an_empty_dict_loads_as_a_list(tmp_path):
    nd.save(tmp_path / "x", {})
    assert nd.load(tmp_path / "x") == []


def test_a_0d_array_in_a_v2_record():
    scalar = sample("float64", ())
    assert_same(nd.load_frombuffer(params(record(scalar), record(X))), [scalar, X])


def test_arrays_return_to_a_usable_gpu_or_else_to_the_cpu(tmp_path):
    devices = [(2, 0), (2, 1000), (2, -1), (1, 3), (3, 0)]
    loaded = nd.load_frombuffer(params(*[record(X, device=each) for each in devices]))
    assert_same(loaded, [X] * 5)
    assert [each.context for each in loaded] == [mx.gpu() if mx.context.num_gpus() else mx.cpu()] + [mx.cpu()] * 4
    nd.save(tmp_path / "x", ours(X))
    assert nd.load(tmp_path / "x")[0].context == mx.current_context()


def test_any_true_byte_becomes_one():
    assert_same(nd.load_frombuffer(params(record(np.uint8([0, 2, 255]), code=7))), [np.array([False, True, True])])


def warned(content, expected, note):
    with pytest.warns(UserWarning, match=f"^<buffer>: .*{note}") as caught:
        assert_same(nd.load_frombuffer(content), expected)
    assert [each.filename for each in caught] == [__file__]


def test_every_bfloat16_keeps_its_bits():
    bits = np.tile(np.arange(1 << 16, dtype="uint16"), 3)
    for each in nd.load_frombuffer(params(*[record(bits, code=12)] * 2)):
        assert each.dtype.__name__ == "bfloat16" and np.array_equal(each.asnumpy().view("uint16"), bits)


def test_what_is_dropped_is_announced():
    warned(params(record(X), record(X.T), names=[b"a", b"a"]), {"a": X.T}, "share a name, such as 'a'")
    warned(params(record(X)) + b"abc", [X], "3 bytes after")


def assert_sparse(content, stypes, dense):
    loaded = nd.load_frombuffer(content)
    assert [each.stype for each in loaded] == stypes
    assert_same([each.tostype("default") for each in loaded], dense)


def test_a_sparse_array_costs_by_what_it_stores():
    [rows, csr] = nd.load_frombuffer(
        params(sparse_record((1 << 40, 1), [[1]], [7]), sparse_record((1 << 40, 9), [], [], []))
    )
    assert rows.indices.asscalar() == 7 and rows.sum().asscalar() == 1 and csr.shape == (1 << 40, 9)


def test_sparse_arrays_stay_sparse():
    content = params(
        sparse_record((3, 2), [[1, 2], [3, 4]], [2, 0]),
        sparse_record((3, 2), [1, 2, 3], [0, 2, 2, 3], [1, 0, 1]),
        sparse_record((3, 2), np.zeros((0, 2)), []),
        sparse_record((3, 2), [], [], []),
    )
    dense = [[[3, 4], [0, 0], [1, 2]], [[2, 1], [0, 0], [0, 3]], np.zeros((3, 2)), np.zeros((3, 2))]
    assert_sparse(content, ["row_sparse", "csr"] * 2, list(np.float32(dense)))


def test_a_sparse_array_that_was_saved_before_it_was_computed():
    rows = sparse_record((2, 2), [[1, 2]], [1], stored=(0, 2))
    csr = sparse_record((2, 2), [1, 2], [0, 0, 2], [0, 1], stored=(0,))
    assert_sparse(params(rows, csr), ["row_sparse", "csr"], [np.float32([[0, 0], [1, 2]])] * 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (params(record(X), count=1 << 60), f"needed for {1 << 60} arrays"),
        (params(record(X, shape=(1 << 40, 1 << 40))), "array 0: .*needed for float32 of shape"),
        (params(record(X, shape=(-2, -3))), "not a valid shape"),
        (params(record(X[:0], shape=(0, 1 << 62))), "too large"),
        (params(record(X, shape=(1,) * 33)), "33 axes"),
        (params(record(X, code=13)), "13 is not a dtype code"),
        (params(record(X, code=-1)), "-1 is not a dtype code"),
        (params(record(sample("uint64"))), "dtype uint64 is not supported"),
        (params(record(X, V3 + 1)), "no known version"),
        (params(record(X, device=(9, 0))), "9 is not a device type"),
        (params(record(X), names=[b"a", b"b"]), "2 names for 1 arrays"),
        (params(record(X), names=[b"\xff"]), "not UTF-8"),
        (params(record(X))[:-8] + struct.pack("<QQ", 1, 1 << 62), "needed for a name"),
        (params(bytes(4)), "holds no array"),
        (params(struct.pack("<Ii", V1, 0)), "holds no array"),
        (params(struct.pack("<Iii", V2, 0, 0), record(X)), "holds no array"),
        (params(record(X), struct.pack("<Iii", V2, -1, 0)), "array 1: .*holds no array"),
        (params(struct.pack("<Iii", V3, 0, -1)), "holds no array"),
        (params(sparse_record((3, 1), [[1]], [3]), names=[b"w"]), "array 'w': row 3 is outside"),
        (params(sparse_record((3, 1), [[1]], [-1])), "row -1 is outside"),
        (params(sparse_record((3, 1), [[1], [2]], [1, 1])), "row 1 is stored twice"),
        (params(sparse_record((3, 2), [[1]], [1])), "truncated"),
        (params(sparse_record((1, 2), [1], [0, 1], [2])), "column 2 is outside"),
        (params(sparse_record((1, 2), [1, 2], [0, 2], [1, 1])), r"element \(0, 1\) is stored twice"),
        (params(sparse_record((2, 2), [1], [0, 2, 1], [0])), "row pointers"),
        (params(sparse_record((2, 2), [1], [0, 1], [0])), "indptr must have 3"),
        (params(sparse_record((2,), [1], [0, 1, 1], [0])), "csr array has 2 axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(content, cause):
    refused(content, cause)


def sample_as_dense(name):
    """The expected values are in NumPy's files, which have no bfloat16."""
    loaded = mapped(as_dense, nd.load(SAMPLES / name), nd.NDArray)
    return mapped(lambda x: x.astype("float32") if x.dtype.__name__ == "bfloat16" else x, loaded, nd.NDArray)


@with_samples
@pytest.mark.parametrize("name", ["dtypes_list", "dtypes_dict", "bfloat16", "sparse", "np_shapes"])
def test_samples_match(name):
    loaded = sample_as_dense(f"{name}.nd")
    with np.load(SAMPLES / f"{name.removesuffix('_list').removesuffix('_dict')}.npz") as expected:
        assert_same(loaded, dict(expected) if isinstance(loaded, dict) else list(expected.values()))


@with_samples
def test_the_oldest_sample():
    assert_same(sample_as_dense("legacy_ndarray.v0"), [np.arange(128, dtype="float32")] * 6)


@with_samples
@pytest.mark.cpu_only
def test_sample_parameters_are_written_back_to_the_byte(tmp_path):
    paths = list(SAMPLES.glob("*.params"))
    assert len(paths) >= 7
    for path in paths:
        arrays.save(tmp_path / "x", nd.load(path), numpy_shapes=path.name.startswith("npnet"))
        assert (tmp_path / "x").read_bytes() == path.read_bytes(), path.name


@with_samples
def test_sample_archives_match_numpy():
    for path in SAMPLES.glob("*.npz"):
        loaded = nd.load(path)
        with np.load(path) as expected:
            assert_same(loaded, dict(expected) if isinstance(loaded, dict) else list(expected.values()))
