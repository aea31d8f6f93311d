"""GluonTS and GluonCV from PyPI, unedited and on NumPy 2, against the same programs on MXNet 1.9.1."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT

CLIENTS = ROOT / ".venv-clients"
OURS, THEIRS = [CLIENTS / "bin/python", "-m", "ndgrad", "run"], [MXNET_PYTHON]
FORECASTERS = "feedforward", "deepar", "mqcnn", "transformer"
CLASSIFIERS = ["resnet18_v1b", "resnest14", "mobilenetv3_small", "se_resnext50_32x4d", "cifar_wideresnet16_10"]
DETECTORS = ["ssd_300_mobilenet0.25_voc", "yolo3_mobilenet1.0_voc"]


def run(python, program, *arguments):
    command = [*python, "-m", f"tests.compat.clients.{program}", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout or "null")


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("name", FORECASTERS)
def test_a_forecaster_trains_predicts_and_reloads(name, hybrid, tmp_path):
    trained = run(OURS, "forecasts", "train", name, hybrid, tmp_path)
    assert trained["equal"] and trained["losses"][-1] < trained["losses"][0]
    reloaded = run(OURS, "forecasts", "reload", tmp_path)
    assert len(reloaded) == 1 + hybrid
    for kind, forecast in reloaded.items():
        assert 2 < np.mean(forecast) < 4
        np.testing.assert_allclose(forecast, trained["forecasts"][kind], rtol=1e-5)


@needs_mxnet
@pytest.mark.parametrize("name", FORECASTERS)
def test_a_forecaster_that_mxnet_saved(name, tmp_path):
    """All but MQCNN draw samples, 400 each, so their quantiles differ by about 0.07 of the outer two's distance."""
    trained = run(THEIRS, "forecasts", "train", name, True, tmp_path)
    reloaded = run(OURS, "forecasts", "reload", tmp_path)
    assert len(reloaded) == 1 + (name != "mqcnn")
    for kind, forecast in reloaded.items():
        want = np.array(trained["forecasts"][kind])
        assert np.abs(forecast - want).mean() < (1e-5 if name == "mqcnn" else 0.15 * np.ptp(want, axis=1).mean())


@pytest.fixture(scope="module")
def vision(tmp_path_factory):
    def results(python):
        path = tmp_path_factory.mktemp("vision") / "results.npz"
        run(python, "vision", path, *CLASSIFIERS, *DETECTORS)
        return dict(np.load(path))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(results, (OURS, THEIRS)))


@needs_mxnet
@pytest.mark.parametrize("name", CLASSIFIERS + DETECTORS)
def test_a_vision_model_gives_mxnets_names_and_outputs(name, vision):
    ours, theirs = ({key.split()[1]: x for key, x in each.items() if key.split()[0] == name} for each in vision)
    assert ours.pop("names").tolist() == theirs.pop("names").tolist()
    assert ours.keys() == theirs.keys()
    for key, want in theirs.items():
        assert np.isfinite(want).all() and want.std() > 0.01
        got = ours[key]
        if name in DETECTORS and key != "training":  # two scores may be equal but for rounding, so rows may swap
            nearest = np.abs(want[0, :, None] - got[0]).max(-1).argmin(1)
            assert np.abs(nearest - np.arange(len(nearest))).max() <= 2
            got = got[:, nearest]
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4 * np.abs(want).max(), err_msg=key)
