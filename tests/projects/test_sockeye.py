"""Sockeye 2.3 from PyPI, unedited, on the task of copying a few letters."""

import random

import pytest

from tests.compat.environment import needs_mxnet
from tests.projects.offline import OURS, THEIRS, run

TRAINING = """--source train --target train --validation-source held --validation-target held --output model --use-cpu
--num-layers 1 --transformer-model-size 32 --num-embed 32 --transformer-attention-heads 2
--transformer-feed-forward-num-hidden 32 --batch-size 32 --batch-type sentence --max-seq-len 6 --checkpoint-interval 100
--initial-learning-rate 0.005 --decode-and-evaluate 10 --transformer-dropout-attention 0 --transformer-dropout-act 0
--transformer-dropout-prepost 0"""


@pytest.fixture
def folder(tmp_path):
    draws = random.Random(0)
    for name, count in ("train", 600), ("held", 20):
        lines = [" ".join(draws.choices("abcdef", k=draws.randint(1, 4))) + "\n" for _ in range(count)]
        (tmp_path / name).write_text("".join(lines))
    return tmp_path


def train(python, folder, updates):
    run(python, folder, "sockeye.train", *TRAINING.split(), "--max-updates", updates)


def translate(python, folder):
    options = "--models", "model", "--input", "held", "--use-cpu", "--batch-size", 8
    lines = run(python, folder, "sockeye.translate", *options, "--output-type", "translation_with_score").splitlines()
    return [(float(score), text) for score, text in (line.split("\t") for line in lines)]


@pytest.mark.parametrize("first", [pytest.param(OURS, id="ours"), pytest.param(THEIRS, id="mxnets", marks=needs_mxnet)])
def test_it_resumes_a_job_and_then_copies(folder, first):
    train(first, folder, 100)
    train(OURS, folder, 300)
    assert "Resuming from saved state" in (folder / "model/log").read_text()
    assert len((folder / "model/metrics").read_text().splitlines()) == 3
    assert [text for _, text in translate(OURS, folder)] == (folder / "held").read_text().splitlines()


@needs_mxnet
def test_mxnet_translates_alike_with_the_model(folder):
    train(OURS, folder, 100)
    assert translate(OURS, folder) == [(pytest.approx(x, abs=2e-3), text) for x, text in translate(THEIRS, folder)]
