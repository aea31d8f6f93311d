"""Layers and zoo models against MXNet 1.9.1: signatures, names, shapes, graphs, and files in both directions."""

import json
import subprocess

import numpy as np
import pytest

import ndgrad as mx
from ndgrad.gluon import nn
from ndgrad.gluon.model_zoo import model_store, vision
from ndgrad.gluon.model_zoo.vision._parts import MODELS
from tests.compat import gluon_layers_worker as worker
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.gluon.layer_table import ROWS

pytestmark = needs_mxnet


def image(side):
    return 1, 3, side, side


LAYERS = [row[:2] for row in ROWS]
FAMILIES = [
    ("AlexNet(classes=5)", image(64)),
    ("VGG([1, 2], [4, 8], 5, batch_norm=True)", image(8)),
    ("ResNetV1(BasicBlockV1, [2, 1], [4, 4, 8], 5)", image(32)),
    ("ResNetV1(BottleneckV1, [2, 1], [4, 8, 16], 5, thumbnail=True)", image(8)),
    ("ResNetV2(BasicBlockV2, [2, 1], [4, 4, 8], 5, thumbnail=True)", image(8)),
    ("ResNetV2(BottleneckV2, [2, 1], [4, 8, 16], 5)", image(32)),
    ("DenseNet(8, 4, [2, 2], dropout=0.1, classes=5)", image(56)),
    ("squeezenet1_1(classes=5)", image(224)),
    ("mobilenet0_25(classes=5)", image(64)),
    ("mobilenet_v2_0_25(classes=5)", image(64)),
    ("inception_v3(classes=5)", image(299)),
]
ZOO = [(f"get_model({name!r})", image(299 if name == "inceptionv3" else 224)) for name in MODELS]
CROSSED, DESCRIBED = LAYERS + FAMILIES, [*LAYERS, *FAMILIES, *ZOO, ("MobileNetV2(1.4)", image(64))]
NAMES = [*nn.basic_layers.__all__, *nn.conv_layers.__all__, *nn.activations.__all__]
NAMES += [name for name in vision.__all__ if getattr(vision, name) not in MODELS.values()]


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    """The folder in which both have written, our outputs, and MXNet's descriptions."""
    folder = tmp_path_factory.mktemp("layers")
    outputs = [worker.write(mx, source, shape, folder / f"our{at}") for at, (source, shape) in enumerate(CROSSED)]
    job = dict(crossed=CROSSED, described=DESCRIBED, names=NAMES, models=list(MODELS))
    (folder / "job.json").write_text(json.dumps(job))
    command = [MXNET_PYTHON, worker.__file__, "job.json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return folder, outputs, json.loads((folder / "answer.json").read_text())


def test_signatures(exchange):
    assert worker.signatures(mx, NAMES) == exchange[2]["signatures"]


def test_the_names_of_published_files(exchange):
    assert {name: model_store.short_hash(name) for name in MODELS} == exchange[2]["hashes"]


@pytest.mark.parametrize("source, shape", DESCRIBED, ids=[row[0] for row in DESCRIBED])
def test_names_shapes_and_nodes(exchange, source, shape):
    ours, theirs = worker.describe(mx, source, shape), exchange[2]["described"][source]
    for key in "parameters", "order", "shapes", "nodes":
        assert ours[key] == theirs[key]


@pytest.mark.parametrize("at", range(len(CROSSED)), ids=[row[0] for row in CROSSED])
def test_files_cross_both_ways(exchange, at):
    folder, outputs, _ = exchange
    with np.load(folder / f"seen{at}.npz") as seen:
        results = [*seen["read"], seen["written"]]
    readers, stem = [worker.loaded, worker.imported], folder / f"their{at}"
    results += worker.read(mx, *CROSSED[at], stem, readers)
    for each in results:
        np.testing.assert_allclose(each, outputs[at], rtol=1e-4, atol=2e-5 * np.abs(outputs[at]).max())
