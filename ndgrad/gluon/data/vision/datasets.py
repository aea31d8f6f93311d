"""Datasets whose samples are an image and a label. Images are uint8, height by width by channels, on `cpu()`.

A `transform` takes both fields, and gives the sample.
"""

import os as _os
import warnings as _warnings
from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy as _numpy

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._core.array import NDArray as _NDArray
from ndgrad._core.modes import is_np_array as _is_np_array
from ndgrad._formats import files as _files
from ndgrad._formats import images as _images
from ndgrad._formats import recordio as _recordio
from ndgrad.gluon.data import dataset as _dataset
from ndgrad.gluon.data.vision import _standard
from ndgrad.image._reading import as_array as _array
from ndgrad.image._reading import is_colour as _is_colour

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset"]

_Transform = _Callable[[_Any, _Any], _Any] | None
_MNIST, _FASHION, _CIFAR10, _CIFAR100 = map(_standard.default_root, ["mnist", "fashion-mnist", "cifar10", "cifar100"])
_EXTENSIONS = ".jpg", ".jpeg", ".png"


def _expanded(root: _files.Path) -> str:
    return _os.path.expanduser(_files.name_of(root))


def _sample(transform: _Transform, image: _NDArray, label: _Any) -> _Any:
    return (image, label) if transform is None else transform(image, label)


class _InMemory(_dataset.Dataset):
    def __init__(self, images: _numpy.ndarray, labels: _numpy.ndarray, transform: _Transform) -> None:
        labels = labels.astype(_numpy.int32)
        # An item of an `nd` vector would have shape (1,).
        self._data, self._label = _array(images), _array(labels) if _is_np_array() else labels
        self._transform = transform

    def __getitem__(self, idx: _Any) -> _Any:
        return _sample(self._transform, self._data[idx], self._label[idx])

    def __len__(self) -> int:
        return len(self._label)


class MNIST(_InMemory):
    """Handwritten digits, 28 by 28 by 1, from the idx files in `root`. Missing files are downloaded."""

    def __init__(self, root: _files.Path = _MNIST, train: bool = True, transform: _Transform = None) -> None:
        super().__init__(*_standard.read_mnist(_expanded(root), "mnist", train), transform)


class FashionMNIST(MNIST):
    """Pictures of clothes, in the form of MNIST."""

    def __init__(self, root: _files.Path = _FASHION, train: bool = True, transform: _Transform = None) -> None:
        _InMemory.__init__(self, *_standard.read_mnist(_expanded(root), "fashion-mnist", train), transform)


class CIFAR10(_InMemory):
    """Photographs, 32 by 32 by 3, from the binary files or their archive in `root`, or else downloaded."""

    def __init__(self, root: _files.Path = _CIFAR10, train: bool = True, transform: _Transform = None) -> None:
        names = [f"data_batch_{at}.bin" for at in range(1, 6)] if train else ["test_batch.bin"]
        images, labels = _standard.read_cifar(
            _expanded(root), "cifar10", "cifar-10-binary.tar.gz", "cifar-10-batches-bin", names, [10]
        )
        super().__init__(images, labels[:, 0], transform)


class CIFAR100(CIFAR10):
    """Like CIFAR10, in 20 classes, or with `fine_label` in 100."""

    def __init__(
        self, root: _files.Path = _CIFAR100, fine_label: bool = False, train: bool = True, transform: _Transform = None
    ) -> None:
        names = ["train.bin" if train else "test.bin"]
        images, labels = _standard.read_cifar(
            _expanded(root), "cifar100", "cifar-100-binary.tar.gz", "cifar-100-binary", names, [20, 100]
        )
        _InMemory.__init__(self, images, labels[:, 1 if fine_label else 0], transform)


class ImageRecordDataset(_dataset.RecordFileDataset):
    """The images and labels packed in a RecordIO file. `flag` is 1 for RGB and 0 for grey."""

    def __init__(self, filename: _files.Path, flag: int = 1, transform: _Transform = None) -> None:
        super().__init__(filename)
        self._colour, self._transform = _is_colour(flag), transform

    def __getitem__(self, idx: _Any) -> _Any:
        record = super().__getitem__(idx)
        with _files.naming(f"{self.filename}, record {idx}"):
            header, data = _recordio.unpack(record)
            image = _array(_images.decode(data, self._colour))
        return _sample(self._transform, image, header.label)


def _visible(folder: str) -> list[str]:
    with _files.naming(folder):
        return sorted(name for name in _os.listdir(folder) if not name.startswith("."))


class ImageFolderDataset(_dataset.Dataset):
    """The JPEG and PNG files in `root`, which has a folder for each class. `flag` is 1 for RGB and 0 for grey.

    `synsets` lists the folders' names by label, and `items` each sample's path and label.
    """

    def __init__(self, root: _files.Path, flag: int = 1, transform: _Transform = None) -> None:
        self._root, self._colour, self._transform = _expanded(root), _is_colour(flag), transform
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        ignored = []
        for name in _visible(self._root):
            folder = _os.path.join(self._root, name)
            if not _os.path.isdir(folder):
                ignored.append(folder)
                continue
            for path in (_os.path.join(folder, each) for each in _visible(folder)):
                if path.lower().endswith(_EXTENSIONS):
                    self.items.append((path, len(self.synsets)))
                else:
                    ignored.append(path)
            self.synsets.append(name)
        if ignored:
            more = f" and {len(ignored) - 1} more" * (len(ignored) > 1)
            reason = f"images must be {', '.join(_EXTENSIONS)} files, in a folder for each class"
            _warnings.warn(f"ignoring {ignored[0]}{more}: {reason}", stacklevel=2)

    def __getitem__(self, idx: _Any) -> _Any:
        path, label = self.items[idx]
        with _files.reading(path) as file:
            image = _array(_images.decode(file.read(), self._colour))
        return _sample(self._transform, image, label)

    def __len__(self) -> int:
        return len(self.items)


_borrow(globals(), "_get_repo_file_url base check_sha1 dataset download image is_np_array nd recordio")
