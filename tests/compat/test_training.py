"""Twenty steps of whole models from the same weights, here and in MXNet 1.9.1."""

import dataclasses
import subprocess
import sys

import numpy as np

from bench.models import TRAINED
from bench.networks import CNN, chained

STEPS = 20


def smooth_cnn(mx):
    nn, layers = mx.gluon.nn, []
    for width in 8, 16:
        layers += nn.Conv2D(width, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.AvgPool2D()
    return chained(mx, *layers, nn.Dense(10))


MODELS = {model.name.split()[0]: model for model in TRAINED}
# The benchmark's CNN has millions of relus and maxima. In float32, rounding soon tips one over, and from then on even
# MXNet drifts from its own float64 run. So that CNN runs in float64, and one without kinks in float32.
MODELS["smooth"] = dataclasses.replace(MODELS["CNN"], network=CNN._replace(gluon=smooth_cnn))
RUNS = [(name, "float64" if name == "CNN" else "float32") for name in MODELS]


def history(mx, hybrid, name, dtype):
    """The losses, and then the last value of each parameter."""
    net, step = MODELS[name].in_gluon(mx, hybrid, dtype)
    losses = np.array([step().asscalar() for _ in range(STEPS)])
    return [losses, *[each.data().asnumpy() for each in net.collect_params().values()]]


if __name__ == "__main__":
    import mxnet

    np.savez(sys.argv[2], *history(mxnet, True, *RUNS[int(sys.argv[1])]))
else:
    import pytest

    import ndgrad
    from ndgrad._compiler.attention import AttentionFinder
    from tests.compat.environment import MXNET_PYTHON, needs_mxnet
    from tests.core.support import ROOT

    pytestmark = needs_mxnet

    @pytest.mark.parametrize("run", RUNS, ids="-".join)
    def test_losses_and_weights_match(run, tmp_path, monkeypatch):
        command = [MXNET_PYTHON, "-m", __name__, str(RUNS.index(run)), tmp_path / "theirs.npz"]
        subprocess.run(command, cwd=ROOT, check=True, timeout=600)
        theirs = list(np.load(tmp_path / "theirs.npz").values())
        eager, hybrid = (history(ndgrad, each, *run) for each in (False, True))
        # Fused attention rounds in its own way. All else that is compiled matches eager code to the bit.
        monkeypatch.setattr(AttentionFinder, "__call__", lambda self, primitive, args, out: out)
        unfused = history(ndgrad, True, *run)
        assert theirs[0][-1] < theirs[0][0]
        for got, traced, composed, want in zip(eager, hybrid, unfused, theirs, strict=True):
            np.testing.assert_array_equal(composed, got)
            for each in got, traced:
                np.testing.assert_allclose(each, want, rtol=0, atol=2e-5 * np.abs(want).max())
