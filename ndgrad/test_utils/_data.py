"""Data for tests and tutorials."""

import bz2
import gzip
import os
import pickle
import shutil
import zipfile
from typing import Any

import numpy

from ndgrad import io
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._formats import files, saving

_FOLDER = "data"  # in the working directory, where MXNet's scripts look
_CIFAR10 = "http://data.mxnet.io/mxnet/data/cifar10.zip"


def download(
    url: str, fname: files.Path | None = None, dirname: files.Path | None = None, overwrite: bool = False,
    retries: int = 5,
) -> str:  # fmt: skip
    """Save `url` as `fname`, by default its last part, in `dirname`. Returns the path. A file that is there is kept."""
    from ndgrad.gluon import _download  # Gluon takes long to import, and most tests need none of it

    path = os.path.join(files.name_of(dirname or ""), files.name_of(fname or ""))
    return _download.download(url, path or None, overwrite, retries=retries)


def _mnist_folder(*nearby: str) -> str:
    """The first that has the files, or else Gluon's, to which they are downloaded."""
    from ndgrad.gluon.data.vision import _standard

    found = (each for each in nearby if os.path.isdir(each) and any("-ubyte" in name for name in os.listdir(each)))
    return next(found, os.path.expanduser(_standard.default_root("mnist")))


def _read_mnist(folder: str, train: bool) -> tuple[numpy.ndarray, numpy.ndarray]:
    from ndgrad.gluon.data.vision import _standard

    images, labels = _standard.read_mnist(folder, "mnist", train)
    return images[..., 0], labels


def get_mnist(path: files.Path | None = None) -> dict[str, numpy.ndarray]:
    """'train_data' and 'test_data', float32 from 0 to 1 of shape (n, 1, 28, 28); 'train_label' and 'test_label'.

    The idx files come from `path`, or else from the working directory, its `data` or Gluon's folder for MNIST.
    """
    folder = _mnist_folder(os.curdir, _FOLDER) if path is None else os.path.expanduser(files.name_of(path))
    arrays = {}
    for part in "train", "test":
        images, labels = _read_mnist(folder, part == "train")
        arrays[f"{part}_data"] = images[:, None].astype(numpy.float32) / 255
        arrays[f"{part}_label"] = labels.astype(numpy.int8)
    return arrays


def get_mnist_ubyte(path: files.Path = _FOLDER) -> None:
    """Put MNIST's four idx files, unpacked, in `path`, where `io.MNISTIter` can read them."""
    path = files.name_of(path)
    source = _mnist_folder(path, os.curdir)
    for part in "train", "t10k":
        names = [os.path.join(path, f"{part}-{kind}-ubyte") for kind in ("images-idx3", "labels-idx1")]
        if all(map(os.path.exists, names)):
            continue
        arrays = _read_mnist(source, part == "train")
        os.makedirs(path, exist_ok=True)
        for name, array in zip(names, arrays, strict=True):
            with saving.replacing(name) as file:
                file.write(bytes([0, 0, 8, array.ndim]) + numpy.array(array.shape, ">u4").tobytes() + array.tobytes())


def get_mnist_iterator(
    batch_size: int, input_shape: tuple[int, ...], num_parts: int = 1, part_index: int = 0
) -> tuple[Any, Any]:
    """`io.MNISTIter`s for training and for testing. The images are flat unless `input_shape` has three axes."""
    get_mnist_ubyte()
    settings: Any = dict(batch_size=batch_size, flat=len(input_shape) != 3, num_parts=num_parts, part_index=part_index)
    train, test = (
        io.MNISTIter(
            image=f"{_FOLDER}/{part}-images-idx3-ubyte", label=f"{_FOLDER}/{part}-labels-idx1-ubyte", **settings
        )
        for part in ("train", "t10k")
    )
    return train, test


def get_mnist_pkl() -> None:
    """Write `data/mnist.pkl.gz`: a pickle of flat images and their labels, for training, validation and testing."""
    target = os.path.join(_FOLDER, "mnist.pkl.gz")
    if os.path.exists(target):
        return
    source = _mnist_folder(os.curdir, _FOLDER)
    (images, labels), test = (_read_mnist(source, train) for train in (True, False))
    cut = len(labels) * 5 // 6
    parts = (images[:cut], labels[:cut]), (images[cut:], labels[cut:]), test
    scaled = tuple([(x.reshape(len(x), -1).astype(numpy.float32) / 256, y.astype(numpy.int64)) for x, y in parts])
    os.makedirs(_FOLDER, exist_ok=True)
    with saving.replacing(target) as file:
        file.write(gzip.compress(pickle.dumps(scaled), compresslevel=1))


def get_cifar10() -> None:
    """Put CIFAR-10's `train` and `test` files, `.rec` and `.lst`, in `data/cifar`, from `data/cifar10.zip` or MXNet."""
    names = [f"{part}.{kind}" for part in ("train", "test") for kind in ("rec", "lst")]
    if not all(os.path.exists(os.path.join(_FOLDER, "cifar", name)) for name in names):
        _unzip(download(_CIFAR10, dirname=_FOLDER), _CIFAR10)


def get_zip_data(data_dir: files.Path, url: str, data_origin_name: str) -> None:
    """Download a zip archive as `data_origin_name` in `data_dir` and unpack it there, unless it is there already."""
    if not os.path.exists(os.path.join(files.name_of(data_dir), data_origin_name)):
        _unzip(download(url, data_origin_name, data_dir), url)


def _unzip(path: str, url: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(os.path.dirname(path))
    except BaseException as error:
        os.remove(path)  # or the next call would take the work for done
        if isinstance(error, zipfile.BadZipFile):
            raise InvalidValue(f"{url}: {error}") from None
        raise


def get_bz2_data(data_dir: files.Path, data_name: str, url: str, data_origin_name: str) -> None:
    """Unless `data_dir` has `data_name`, download `data_origin_name` there and replace it by that, unpacked."""
    target = os.path.join(files.name_of(data_dir), data_name)
    if os.path.exists(target):
        return
    path = download(url, data_origin_name, data_dir)
    with saving.replacing(target) as file, files.reading(path) as packed:
        try:
            shutil.copyfileobj(bz2.BZ2File(packed), file)
        except EOFError:
            raise ValueError("the file is cut short; delete it, or replace it with a good copy") from None
    os.remove(path)


class DummyIter(io.DataIter):
    """Gives the first batch of `real_iter` for ever, so that loading takes no time."""

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.real_iter = real_iter
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.the_batch = next(iter(real_iter), None)
        if self.the_batch is None:
            raise Mismatch("real_iter has no batch left to repeat")

    def next(self) -> Any:
        return self.the_batch
