"""Array files both ways with MXNet 1.9.1 and PyTorch."""

import subprocess
import textwrap

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16
from safetensors import torch as files

from ndgrad import nd
from ndgrad.base import MXNetError
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import run_alone
from tests.formats.support import DTYPES, NAMES, assert_same, ours, sample


def in_mxnet(folder, source):
    prelude = "import numpy as np, mxnet as mx\nfrom mxnet import nd\n"
    command = [MXNET_PYTHON, "-c", prelude + textwrap.dedent(source)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@needs_mxnet
@pytest.mark.parametrize("numpy_mode", [False, True])
def test_both_ways_with_mxnet(tmp_path, numpy_mode):
    shapes = [(1,), (2, 3, 4), (0,), (3, 0)] + [()] * numpy_mode
    values = [sample(dtype, shape) for dtype in DTYPES for shape in shapes]
    named = dict(zip(NAMES, values, strict=False))
    np.savez(tmp_path / "values.npz", *values)
    nd.save(tmp_path / "our.list", ours(values))
    nd.save(tmp_path / "our.dict", ours(named))
    in_mxnet(
        tmp_path,
        f"""
        with mx.np_shape({numpy_mode}):
            named = nd.load("our.dict")
            assert list(named) == {NAMES!a}
            np.savez("seen.npz", *[each.asnumpy() for each in [*nd.load("our.list"), *named.values()]])
            arrays = [nd.array(each, dtype=each.dtype) for each in np.load("values.npz").values()]
            nd.save("their.list", arrays)
            nd.save("their.dict", dict(zip({NAMES!a}, arrays)))
        """,
    )
    with np.load(tmp_path / "seen.npz") as seen:
        assert_same(list(seen.values()), [*values, *named.values()])
    for kind, expected in ("list", values), ("dict", named):
        assert_same(nd.load(tmp_path / f"their.{kind}"), expected)
        assert (tmp_path / f"their.{kind}").read_bytes() == (tmp_path / f"our.{kind}").read_bytes()


@needs_mxnet
def test_mxnet_s_unusual_records(tmp_path):
    dense = np.float32([[0, 0, 0], [1, 0, 2], [0, 0, 0], [0, 3, 0]])
    np.save(tmp_path / "dense.npy", dense)
    nd.save(tmp_path / "empty", {})
    in_mxnet(
        tmp_path,
        """
        assert nd.load("empty") == []
        x, kinds = nd.array(np.load("dense.npy")), ["row_sparse", "csr"]
        sparse = [each.tostype(kind) for each in (x, x.astype("float64"), x * 0) for kind in kinds]
        nd.save("sparse", sparse + [nd.sparse.zeros(kind, x.shape) for kind in kinds])
        nd.save("bfloat16", nd.amp_cast(x, dtype=np.dtype([("bfloat16", np.uint16)])))
        nd.save("scalar", {"a": nd.array(3.0), "b": x})
        """,
    )
    sparse = nd.load(tmp_path / "sparse")
    assert [each.stype for each in sparse] == ["row_sparse", "csr"] * 4
    assert_same([x.tostype("default") for x in sparse], [dense] * 2 + [dense.astype("float64")] * 2 + [dense * 0] * 4)
    nd.save(tmp_path / "again", sparse)
    nd.save(tmp_path / "narrow", [nd.array(dense, dtype=bfloat16)])
    in_mxnet(
        tmp_path,
        """
        for ours, theirs in zip(nd.load("again"), nd.load("sparse")):
            ours.check_format()
            assert (ours.stype, ours.dtype) == (theirs.stype, theirs.dtype)
            assert np.array_equal(ours.asnumpy(), theirs.asnumpy())
        assert np.array_equal(nd.amp_cast(nd.load("narrow")[0], dtype="float32").asnumpy(), np.load("dense.npy"))
        """,
    )
    assert_same(nd.load(tmp_path / "bfloat16"), [dense.astype(bfloat16)])
    assert_same(nd.load(tmp_path / "scalar"), {"a": np.array(3, "float32"), "b": dense})


def test_both_ways_with_pytorch(tmp_path):
    path = tmp_path / "x.safetensors"
    data = {f"{dtype}{shape}": sample(dtype, shape) for dtype in DTYPES for shape in [(), (0, 2), (2, 3)]}
    nd.save(path, ours(data))
    assert_same({name: each.numpy() for name, each in files.load_file(path).items()}, data)
    half = torch.randn(5, 3).bfloat16()
    files.save_file({"half": half} | {name: torch.tensor(each) for name, each in data.items()}, path)
    loaded = nd.load(path)
    assert_same(loaded, data | {"half": half.float().numpy().astype(bfloat16)})
    nd.save(path, loaded)
    shared = torch.from_dlpack(loaded["half"]), torch.from_dlpack(nd.from_dlpack(half))
    for each in files.load_file(path)["half"], *shared:
        assert each.dtype is torch.bfloat16 and torch.equal(each, half)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_pytorch_checkpoint_is_named(tmp_path, zipped):
    torch.save({"w": torch.ones(2)}, tmp_path / "x.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(MXNetError, match=r"PyTorch checkpoint.*safetensors"):
        nd.load(tmp_path / "x.pt")


@needs_mxnet
def test_arrays_that_mxnet_pickled(tmp_path):
    path, arrays = str(tmp_path / "arrays.pkl"), "[nd.array([[1, 2]], dtype='int8'), mx.np.array([3.5])]"
    in_mxnet(tmp_path, f"import pathlib, pickle; pathlib.Path('arrays.pkl').write_bytes(pickle.dumps({arrays}))")
    load = f"""
        import pickle
        mx.install_as_mxnet()
        for each in pickle.load(open({path!r}, "rb")):
            print(type(each).__name__, np.dtype(each.dtype), (each + 1).asnumpy())
    """
    assert run_alone(load).splitlines() == ["NDArray int8 [[2 3]]", "ndarray float32 [4.5]"]
