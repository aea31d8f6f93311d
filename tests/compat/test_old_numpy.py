"""ndgrad on the oldest NumPy that it supports, which MXNet's environment has."""

import os
import subprocess
import sys
import textwrap

import pytest

from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT
from tests.switch.test_old_numpy import HABITS

same_python = MXNET_PYTHON.parents[1] / "lib/python{}.{}".format(*sys.version_info)
pytestmark = [needs_mxnet, pytest.mark.skipif(not same_python.exists(), reason="ndgrad is built for another Python")]
TRAINING = """
    import numpy, ndgrad
    ndgrad.install_as_mxnet()
    from mxnet import autograd, gluon, nd, np

    assert numpy.__version__.startswith("1.23.") and nd is ndgrad.nd
    assert numpy.array([[1], [2, 3]]).dtype == object
    rows = numpy.random.RandomState(0).randn(32, 2).astype("float32")
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(rows, rows @ [2, 3]), 8, shuffle=True, num_workers=1)
    net, loss = gluon.nn.Dense(1), gluon.loss.L2Loss()
    net.initialize(), net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.3))
    for x, y in [*loader] * 20:
        with autograd.record():
            value = loss(net(x), y.astype("float32"))
        value.backward()
        trainer.step(8)
    assert numpy.allclose(net.weight.data().asnumpy(), [[2, 3]], atol=1e-3)
    q, r = numpy.linalg.qr(np.array(rows))
    assert numpy.allclose((q @ r).asnumpy(), rows, atol=1e-5)
    try:
        np.ones(2).sum(axis=3)
    except numpy.AxisError:
        print("kept")
"""


@pytest.mark.parametrize("source", [TRAINING, HABITS], ids=["training", "the habits that the switch restores"])
def test_on_numpy_1_23(source):
    command, environment = [MXNET_PYTHON, "-c", textwrap.dedent(source)], os.environ | dict(PYTHONPATH=str(ROOT))
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.stdout == "kept\n", done.stderr[-2000:]
