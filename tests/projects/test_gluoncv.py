"""The detection estimators of GluonCV 0.10.5 from PyPI, unedited."""

import numpy as np
import pytest

from tests.compat.environment import needs_mxnet
from tests.projects.offline import OURS, THEIRS, findings


@pytest.fixture(scope="module", params=["ssd", "yolo3"])
def fitted(request, tmp_path_factory):
    return request.param, findings(OURS, tmp_path_factory.mktemp("ours"), "detection", request.param)


def test_an_estimator_fits_predicts_and_reloads(fitted):
    _, found = fitted
    assert len(found["losses"]) == 3 and sum(found["losses"][-1]) < sum(found["losses"][0])
    assert found["scores"] and found["reloaded"] == pytest.approx(found["scores"], abs=1e-4)


@needs_mxnet
def test_its_first_losses_are_mxnets(fitted, tmp_path):
    """Resized pixels differ a little, and steps by batches of two images soon magnify that."""
    name, found = fitted
    np.testing.assert_allclose(found["losses"][0], findings(THEIRS, tmp_path, "detection", name)["losses"][0], 0.02)
