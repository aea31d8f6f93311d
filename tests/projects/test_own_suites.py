"""The MXNet tests that other projects ship, unedited and with no network."""

import os
import re
import shutil
import subprocess
import sys

from tests.compat.environment import needs_mxnet
from tests.projects.offline import OURS, PROJECTS, PYTEST, THEIRS, findings, outcomes

KERAS_TESTS = """keras/optimizers_test.py keras/losses_test.py keras/metrics_test.py keras/activations_test.py
keras/constraints_test.py keras/regularizers_test.py keras/initializers_test.py keras/layers
keras/test_sequential_model.py keras/engine/test_topology.py test_model_saving.py test_loss_weighting.py
test_loss_masking.py test_dynamic_trainability.py integration_tests/test_vector_data_tasks.py
integration_tests/test_image_data_tasks.py integration_tests/test_temporal_data_tasks.py"""
ZOO_MODULES = """bisenet channelnet condensenet darts dicenet espnetv2 fastscnn fractalnet_cifar ghostnet msdnet
nvpattexp octresnet_cifar resdropresnet_cifar shakedropresnet_cifar shakeshakeresnet_cifar shufflenetv2 squeezenet
visemenet voca wrn1bit_cifar"""


def passing_suite(folder, *arguments, path):
    """What it prints."""
    command = ["unshare", "-rn", sys.executable, "-m", "ndgrad", "run", "-m", *PYTEST, "-s", *arguments]
    environment = os.environ | dict(PYTHONPATH=os.pathsep.join(map(str, path)))
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    return done.stdout


def test_einops(tmp_path):
    """0.6.0 is the last release whose tests pass on MXNet. Those that are left out need other frameworks."""
    (tmp_path / "jax.py").write_text("raise ImportError")  # the suite tries each framework that it finds
    chosen = "tests", "--ignore=tests/test_notebooks.py", "-k", "not test_flax_layers and not test_backends_installed"
    shown = passing_suite(PROJECTS / "einops/source", *chosen, path=[tmp_path, PROJECTS / "einops"])
    assert re.search(r"\b152 passed, 2 deselected", shown)
    assert "mxnet.ndarray" in shown and "mxnet.symbol" in shown  # it passes over a back end that fails to import


def test_thinc(tmp_path):
    """Its wheels are built for NumPy 1, which lies beside it. The test that it skips needs CuPy."""
    shown = passing_suite(tmp_path, "--pyargs", "thinc.tests.layers.test_mxnet_wrapper", path=[PROJECTS / "thinc"])
    assert re.search(r"\b17 passed, 1 skipped", shown)


def names_of(tests):
    return {each.partition("::")[2] for each in tests}


def test_tensorly(tmp_path):
    shutil.copytree(PROJECTS / "tensorly/tensorly", tmp_path / "tensorly")
    passed, failed = outcomes(OURS, tmp_path, "tensorly", "tensorly")
    assert len(passed) == 338
    assert {each.partition("::")[0] for each in failed} == {"tensorly/datasets/tests/test_imports.py"}  # no data files


@needs_mxnet
def test_keras(tmp_path):
    """Many fail on both libraries, since the tests were written for Keras's other back ends."""
    chosen, passed = [f"tests/{each}" for each in KERAS_TESTS.split()], []
    for name, python in ("ours", OURS), ("theirs", THEIRS):
        folder = shutil.copytree(PROJECTS / "keras/source", tmp_path / name)
        passed.append(outcomes(python, folder, "keras", *chosen)[0])
    ours, theirs = passed
    assert len(ours) > len(theirs) > 250
    assert theirs <= ours


def test_datawig(tmp_path):
    """On NumPy 1, which lies beside it. Its searches for hyperparameters take too long, so their file is left out."""
    folder = shutil.copytree(PROJECTS / "datawig/source", tmp_path / "source")
    passed, failed = outcomes(OURS, folder, "datawig", "test", "--ignore=test/test_simple_imputer.py")
    also_on_mxnet = """test_drop_missing test_imputer_real_data_all_featurizers
    test_imputer_fit_fail_non_writable_output_dir test_imputer_tfidf test_iter_next_df"""
    assert len(passed) == 51
    assert names_of(failed) == {*also_on_mxnet.split(), "test_automatic_calibration"}  # its ids exceed its Embedding


def test_gluoncv2(tmp_path):
    """Each module's test asserts its models' numbers of weights, and the shapes of their results."""
    passed = findings(OURS, tmp_path, "model_zoo", *ZOO_MODULES.split(), project="gluoncv2")
    assert len(passed) == 20
