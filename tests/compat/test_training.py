"""Twenty steps of whole models from the same weights, here and in MXNet 1.9.1."""

import subprocess
import sys

import numpy as np

from bench.models import TRAINED

STEPS = 20


def history(mx, model, hybrid):
    """The losses, and then the last value of each parameter."""
    net, step = model.in_gluon(mx, hybrid)
    losses = np.array([step().asscalar() for _ in range(STEPS)])
    return [losses, *[each.data().asnumpy() for each in net.collect_params().values()]]


if __name__ == "__main__":
    import mxnet

    np.savez(sys.argv[2], *history(mxnet, TRAINED[int(sys.argv[1])], hybrid=True))
else:
    import pytest

    import ndgrad
    from tests.compat.test_mxnet import ENVIRONMENT, pytestmark  # noqa: F401
    from tests.core.support import ROOT

    @pytest.mark.parametrize("model", TRAINED, ids=lambda model: model.name.split()[0])
    def test_losses_and_weights_match(model, tmp_path):
        command = [ENVIRONMENT / "bin/python", "-m", __name__, str(TRAINED.index(model)), tmp_path / "theirs.npz"]
        subprocess.run(command, cwd=ROOT, check=True, timeout=600)
        theirs = list(np.load(tmp_path / "theirs.npz").values())
        eager, hybrid = (history(ndgrad, model, each) for each in (False, True))
        assert theirs[0][-1] < theirs[0][0]
        for got, traced, want in zip(eager, hybrid, theirs, strict=True):
            np.testing.assert_array_equal(traced, got)
            np.testing.assert_allclose(got, want, rtol=0, atol=2e-5 * np.abs(want).max())
