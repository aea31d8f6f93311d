"""GluonNLP 0.10 from PyPI, unedited."""

import numpy as np
import pytest

from tests.compat.environment import needs_mxnet
from tests.projects.offline import OURS, THEIRS, findings

MODELS = "bert", "transformer", "awd_lstm"


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return findings(OURS, tmp_path_factory.mktemp("ours"), "language", *MODELS, "awd_lstm_with_dropout")


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return findings(THEIRS, tmp_path_factory.mktemp("theirs"), "language", *MODELS)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("name", [*MODELS, "awd_lstm_with_dropout"])
def test_a_model_trains(ours, name, hybrid):
    losses = ours[name][hybrid]["losses"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("hybrid", [False, True])
def test_weights_are_dropped(ours, hybrid):
    plain, dropped = (ours[name][hybrid]["losses"] for name in ("awd_lstm", "awd_lstm_with_dropout"))
    assert not np.allclose(plain, dropped, rtol=1e-4)


@needs_mxnet
@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_each_step_and_the_prediction_are_mxnets(ours, theirs, name, hybrid):
    got, want = ours[name][hybrid], theirs[name][hybrid]
    assert got["names"] == want["names"]
    np.testing.assert_allclose(got["losses"], want["losses"], rtol=1e-5)
    np.testing.assert_allclose(got["prediction"], want["prediction"], rtol=1e-4, atol=1e-5)
