"""The model zoo, and its files of weights."""

import functools
import hashlib
import http.server
import math
import pickle
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.gluon import nn
from ndgrad.gluon.model_zoo import model_store, vision

SAMPLES = Path(__file__).parents[3] / "shared/mxnet-files"
NAME = "mobilenet0.25"


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    """The folder of models that a local server offers in place of MXNet's repository."""
    folder = tmp_path / "served/gluon/models"
    folder.mkdir(parents=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


# The numbers of trained values that are commonly quoted for these architectures.
@pytest.mark.parametrize(
    "name, millions",
    [
        *dict(alexnet=61.1, vgg16=138.4, vgg11_bn=132.9, resnet18_v1=11.7, resnet34_v2=21.8, resnet50_v1=25.6).items(),
        *{"resnet50_v2": 25.5, "densenet121": 8.0, "inceptionv3": 23.8, "squeezenet1.0": 1.2}.items(),
        *{"squeezenet1.1": 1.2, "mobilenet1.0": 4.2, "mobilenetv2_1.0": 3.5}.items(),
    ],
)
def test_sizes(name, millions):
    net, side = vision.get_model(name), 299 if name == "inceptionv3" else 224
    graph = net(mx.sym.var("data"))
    arguments, outputs, _ = graph.infer_shape(data=(2, 3, side, side))
    assert outputs == [(2, 1000)]
    assert round(sum(map(math.prod, arguments[1:])) / 1e6, 1) == millions


@pytest.mark.parametrize("version", [1, 2])
def test_a_small_resnet_runs_eagerly_and_as_a_graph(version):
    kind, block = getattr(vision, f"ResNetV{version}"), getattr(vision, f"BottleneckV{version}")
    net, x = kind(block, [2, 1], [4, 8, 16], classes=3, thumbnail=True), nd.random.normal(shape=(2, 3, 8, 8))
    net.initialize(mx.init.Xavier())
    eager = net(x).asnumpy()
    net.hybridize()
    assert eager.shape == (2, 3)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(net))(x).asnumpy(), eager, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: vision.get_model("resnet"), "'resnet18_v1'"),
        (lambda: vision.get_resnet(3, 18), "version"),
        (lambda: vision.get_vgg(12), "11, 13, 16, 19"),
        (lambda: vision.SqueezeNet("2"), "'1.1'"),
        (lambda: vision.ResNetV1(vision.BasicBlockV1, [1], [4]), "channels needs 2"),
        (lambda: vision.get_mobilenet(0.3, pretrained=True), r"save yours as .*mobilenet0\.3\.params"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


@pytest.mark.parametrize("ending", ["", "-0123abcd", "-9f83e440"])
def test_weights_load_from_a_folder(tmp_path, ending):
    net, x = vision.mobilenet0_25(classes=4), nd.random.normal(shape=(1, 3, 32, 32))
    net.initialize(mx.init.Xavier(magnitude=6))
    expected, folder = net(x).asnumpy(), tmp_path / "home/models"
    folder.mkdir(parents=True)
    net.save_parameters(folder / f"{NAME}{ending}.params")
    for loaded in (
        vision.get_model(NAME, pretrained=True, classes=4),
        vision.get_mobilenet(0.25, True, None, folder, classes=4),
    ):
        np.testing.assert_array_equal(loaded(x).asnumpy(), expected)


def test_another_model_s_file_is_not_taken(tmp_path):
    (tmp_path / "vgg11_bn-ee79a809.params").touch()
    with pytest.raises(FileNotFoundError) as raised:
        model_store.get_model_file("vgg11", tmp_path)
    assert "Take vgg11-dd221b16.params from http://127.0.0.1" in str(raised.value)
    assert str(raised.value).endswith(f"put it in {tmp_path}") and "weights.zip" not in str(raised.value)


@pytest.mark.parametrize("fault", [None, "SHA-1", "no item named", "not a zip"])
def test_download(tmp_path, repository, monkeypatch, fault):
    digits, root = hashlib.sha1(b"weights").hexdigest()[:8], tmp_path / "new/root"
    monkeypatch.setitem(model_store._model_sha1, NAME, hashlib.sha1(b"weights").hexdigest())
    file, packed = f"{NAME}-{digits}.params", repository / f"{NAME}-{digits}.zip"
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("other" if fault == "no item named" else file, b"damaged" if fault else b"weights")
    if fault == "not a zip":
        packed.write_text("<html>")
    if fault:
        with pytest.raises(mx.MXNetError, match=f"{fault}.*Take {file}"):
            model_store.get_model_file(NAME, root)
    else:
        assert Path(model_store.get_model_file(NAME, root)).read_bytes() == b"weights"
    assert list(root.iterdir()) == ([] if fault else [root / file])


def test_purge(tmp_path):
    for name in "a.params", "notes.txt":
        (tmp_path / name).touch()
    model_store.purge(tmp_path)
    assert [each.name for each in tmp_path.glob("*.*")] == ["notes.txt"]


@pytest.mark.skipif(not SAMPLES.exists(), reason="MXNet's sample files are absent")
@pytest.mark.parametrize("file", ["cnn.params", "cnn-0000.params"])
def test_mxnet_s_sample_network(file):
    net = nn.HybridSequential(prefix="cnn_")
    with net.name_scope():
        net.add(nn.Conv2D(6, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
        net.add(nn.Conv2D(8, 3, 2, use_bias=False), nn.BatchNorm(scale=False), nn.Activation("relu"))
        net.add(nn.Flatten(), nn.Dropout(0.5), nn.Dense(5))
    net.load_parameters(SAMPLES / file)
    with np.load(SAMPLES / "cnn.npz") as sample:
        np.testing.assert_allclose(net(nd.array(sample["input"])).asnumpy(), sample["output"], rtol=1e-4, atol=2e-5)
