import bz2
import functools
import gzip
import http.server
import pickle
import struct
import threading
import zipfile

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import test_utils as t

IMAGES = (np.arange(4 * 28 * 28) % 256).astype("uint8").reshape(4, 28, 28)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder and its URL. The working directory and `MXNET_HOME` are empty, and Gluon's downloads come from there."""
    for name in "served", "work":
        (tmp_path / name).mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.chdir(tmp_path / "work")
        for name, value in dict(MXNET_GLUON_REPO=url, MXNET_HOME=tmp_path / "home", no_proxy="127.0.0.1").items():
            monkeypatch.setenv(name, str(value))
        yield tmp_path / "served", url
        server.shutdown()


def write_mnist(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for part in "train", "t10k":
        images = struct.pack(">4I", 2051, *IMAGES.shape) + IMAGES.tobytes()
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2I4B", 2049, 4, 3, 1, 4, 1)))


def test_download(served, tmp_path):
    folder, url = served
    (folder / "a.txt").write_text("old")
    assert t.download(f"{url}/a.txt") == "a.txt"
    assert t.download(f"{url}/a.txt", dirname="new/deep") == "new/deep/a.txt"
    assert t.download(f"{url}/a.txt", "b.txt", "new") == "new/b.txt"
    (folder / "a.txt").write_text("new")
    for overwrite, text in (False, "old"), (True, "new"):
        assert (tmp_path / "work" / t.download(f"{url}/a.txt", overwrite=overwrite)).read_text() == text
    with pytest.raises(OSError, match="404"):
        t.download(f"{url}/absent")


@pytest.mark.parametrize("place", ["served/gluon/dataset/mnist", "work", "work/data", "home/datasets/mnist"])
def test_mnist(place, served, tmp_path):
    write_mnist(tmp_path / place)
    mnist = t.get_mnist()
    assert mnist["train_data"].dtype == np.float32 and t.almost_equal(mnist["test_data"], IMAGES[:, None] / 255)
    assert mnist["train_label"].tolist() == mnist["test_label"].tolist() == [3, 1, 4, 1]
    t.get_mnist_ubyte()
    assert (tmp_path / "work/data/t10k-labels-idx1-ubyte").read_bytes() == struct.pack(">2I4B", 2049, 4, 3, 1, 4, 1)
    assert t.same(t.get_mnist("data")["train_data"], mnist["train_data"])
    t.get_mnist_pkl()
    parts = pickle.loads(gzip.decompress((tmp_path / "work/data/mnist.pkl.gz").read_bytes()))
    assert [labels.tolist() for _, labels in parts] == [[3, 1, 4], [1], [3, 1, 4, 1]]
    assert t.same(parts[1][0] * 256, IMAGES[3].reshape(1, 784))


def test_cifar(served, tmp_path, monkeypatch):
    folder, url = served
    monkeypatch.setattr(t._data, "_CIFAR10", f"{url}/cifar10.zip")
    with zipfile.ZipFile(folder / "cifar10.zip", "w") as archive:
        archive.writestr("cifar/train.rec", "records")
    t.get_cifar10()
    assert (tmp_path / "work/data/cifar/train.rec").read_text() == "records"


@pytest.mark.skipif(not hasattr(mx.io, "MNISTIter"), reason="needs io.MNISTIter")
def test_mnist_iterators(served, tmp_path):
    write_mnist(tmp_path / "work")
    for shape in (784,), (1, 28, 28):
        assert [next(each).data[0].shape for each in t.get_mnist_iterator(2, shape)] == [(2, *shape)] * 2


def test_archives(served, tmp_path):
    (folder, url), out = served, tmp_path / "out"
    (folder / "a.bz2").write_bytes(bz2.compress(b"text"))
    with zipfile.ZipFile(folder / "b.zip", "w") as archive:
        archive.writestr("in/b", "more")
    t.get_bz2_data(out, "a", f"{url}/a.bz2", "a.bz2")
    t.get_zip_data(out, f"{url}/b.zip", "b.zip")
    assert ((out / "a").read_text(), (out / "in/b").read_text()) == ("text", "more")
    with pytest.raises(ValueError, match="not a zip"):
        t.get_zip_data(out, f"{url}/a.bz2", "c.zip")
    with pytest.raises(OSError, match=r"d\.bz2"):
        t.get_bz2_data(out, "d", f"{url}/b.zip", "d.bz2")
    assert not (out / "c.zip").exists() and not (out / "d").exists()
