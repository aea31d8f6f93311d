"""bfloat16 on its way in and out. tests/optable/test_bfloat16.py has its operators."""

import pickle

import numpy as np
import pytest
from ml_dtypes import bfloat16

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.core.support import run_python
from tests.precision.support import error, normal

EVERY = np.arange(1 << 16, dtype="uint16")


def bits_of(array):
    assert array.dtype is bfloat16
    return array.asnumpy().view("uint16")


def through_a_file(name):
    def reloaded(x, folder):
        nd.save(folder / name, dict(x=x))
        return nd.load(folder / name)["x"]

    return reloaded


@pytest.mark.parametrize(
    "way",
    [
        through_a_file("x.params"),
        through_a_file("x.safetensors"),
        lambda x, _: pickle.loads(pickle.dumps(x)),
        lambda x, _: nd.from_dlpack(x.to_dlpack_for_read()),
    ],
)
def test_every_value_comes_back(way, tmp_path):
    np.testing.assert_array_equal(bits_of(way(nd.array(EVERY.view(bfloat16), dtype=bfloat16), tmp_path)), EVERY)


def test_numpys_files_refuse_it(tmp_path):
    with pytest.raises(mx.MXNetError, match="no bfloat16"):
        nd.save(tmp_path / "x.npz", [nd.ones(1, dtype="bfloat16")])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["bfloat16", bfloat16, np.dtype(bfloat16), np.dtype([("bfloat16", np.uint16)])])
def test_each_spelling(dtype):
    assert nd.zeros(1, dtype=dtype).dtype is nd.ones(1).astype(dtype).dtype is bfloat16


def test_a_cast_rounds_once_to_the_nearest_or_even():
    lows = np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    singles = (EVERY.astype("uint32")[:, None] << 16 | lows).view("float32")
    got = nd.array(singles).astype("bfloat16").asnumpy()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(np.float32(got), np.float32(singles.astype(bfloat16)))
    above_a_tie = nd.array([1 + 2**-8 + 2**-40], dtype="float64")
    assert float(above_a_tie.astype("bfloat16")) == 1 + 2**-7


def test_a_network_trains_in_it():
    found = []
    for dtype in "float32", "bfloat16":
        mx.random.seed(0)
        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Dense(8, "tanh", in_units=4), gluon.nn.BatchNorm(in_channels=8), gluon.nn.Dense(1, in_units=8))
        net.initialize(mx.init.Xavier())
        net.cast(dtype)
        trainer = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.01, multi_precision=True))
        for _ in range(20):
            with autograd.record():
                loss = (net(normal(32, 4).astype(dtype)) - 1).square()
            loss.backward()
            trainer.step(32)
        found.append(loss)
    assert found[1].dtype is bfloat16 and error(*found) < 0.05


@pytest.mark.cpu_only
def test_without_ml_dtypes_files_load_as_float32_and_the_dtype_names_the_extra(tmp_path):
    nd.save(tmp_path / "x", [nd.array(EVERY.view(bfloat16), dtype=bfloat16)])
    script = f"""
import sys
sys.modules["ml_dtypes"] = None
import numpy as np
from ndgrad import nd
[x] = nd.load({str(tmp_path / "x")!r})
print(np.array_equal(x.asnumpy().view("uint32"), np.arange(1 << 16) << 16))
x.astype("bfloat16")
"""
    done = run_python("-c", script)
    assert done.stdout == "True\n" and "UserWarning" in done.stderr
    assert "ndgrad[bfloat16]" in done.stderr.splitlines()[-1]


def test_mxnets_numpy_arrays_hold_bits(tmp_path):
    theirs, target = np.uint16([0x3FC0]).view([("bfloat16", np.uint16)]), nd.zeros(1, dtype=bfloat16)
    target[:] = theirs
    np.save(tmp_path / "x.npy", theirs)
    for each in nd.array(theirs, dtype=theirs.dtype), nd.array(theirs), target, *nd.load(tmp_path / "x.npy"):
        assert float(each) == 1.5


@pytest.mark.cpu_only
def test_a_loaders_workers_pass_it():
    x = normal(4, 3).astype(bfloat16)
    [batch] = gluon.data.DataLoader(gluon.data.ArrayDataset(x), 4, num_workers=1)
    np.testing.assert_array_equal(bits_of(batch), bits_of(x))
