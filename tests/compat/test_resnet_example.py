"""The example that loads timm's ResNet-18, with the real weights."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

Image = pytest.importorskip("PIL.Image")
EXAMPLE = Path(__file__).parents[2] / "examples/resnet.py"


@pytest.fixture(scope="module")
def weights():
    pytest.importorskip("safetensors")
    hub = pytest.importorskip("huggingface_hub")
    try:
        return Path(hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")).parent
    except Exception as error:
        pytest.skip(f"the weights cannot be fetched: {error}")


@pytest.fixture
def stripes(tmp_path):
    """A folder of noisy stripes, level in one class and upright in the other."""
    random = np.random.default_rng(0)
    for name, shape in ("level", (40, 1, 3)), ("upright", (1, 40, 3)):
        (tmp_path / name).mkdir()
        for number in range(120):
            pixels = random.integers(0, 200, shape) + random.integers(0, 50, (40, 40, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(
                tmp_path / name / f"{number}.{'JPG' if number % 2 else 'png'}"
            )
    (tmp_path / "level/notes.txt").touch()
    return tmp_path


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True, timeout=600)


def test_it_matches_pytorch_and_learns(weights, stripes):
    done = run("--weights", weights, "--images", stripes, "--size", "32", "--epochs", "8")
    assert done.returncode == 0, done.stderr
    assert "240 images of 2 classes" in done.stdout and "epoch 8/8" in done.stdout
    assert float(re.search(r"logits: (\S+)", done.stdout)[1]) < 1e-3
    assert float(re.search(r"held-out images: (\S+)%", done.stdout)[1]) > 90


def test_bad_folders_are_named(stripes):
    for images, message in (stripes, "model.safetensors"), (stripes / "level", "two or more classes"):
        done = run("--weights", stripes, "--images", images)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
