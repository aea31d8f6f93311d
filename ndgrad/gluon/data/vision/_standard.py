"""Finding, fetching and reading the files of MNIST and CIFAR."""

import os
import tarfile
from collections.abc import Sequence

import numpy

from ndgrad._base.errors import MissingFile
from ndgrad._formats import files, mnist
from ndgrad.base import data_dir
from ndgrad.gluon._download import repository_url

_PIXELS = 3 * 32 * 32


def repository(name: str) -> str:
    return f"{repository_url()}gluon/{name}"


def default_root(dataset: str) -> str:
    return os.path.join(data_dir(), "datasets", dataset)


def existing(root: str, names: Sequence[str]) -> str | None:
    return next((path for name in names if os.path.isfile(path := os.path.join(root, name))), None)


def downloaded(root: str, dataset: str, name: str) -> str:
    from ndgrad.gluon import utils

    url = repository(f"dataset/{dataset}/{name}")
    try:
        return utils.download(url, os.path.join(root, name), retries=1)
    except Exception as error:
        raise MissingFile(f"put {name} in {root}; it is not there, and downloading it failed: {error}") from error


def read_mnist(root: str, dataset: str, train: bool) -> tuple[numpy.ndarray, numpy.ndarray]:
    def find(part: str, ndim: int) -> str:
        names = [f"{'train' if train else 't10k'}-{part}{dot}idx{ndim}-ubyte{gz}" for dot in "-." for gz in (".gz", "")]
        return existing(root, names) or downloaded(root, dataset, names[0])

    images, labels = mnist.read_pair(find("images", 3), find("labels", 1))
    return images[..., None], labels


def _cifar_rows(data: bytes, classes: Sequence[int]) -> numpy.ndarray:
    width = len(classes) + _PIXELS
    if not data or len(data) % width:
        raise ValueError(f"the file is damaged, or not the binary version: its length is no multiple of {width}")
    rows = numpy.frombuffer(data, numpy.uint8).reshape(-1, width)
    if (rows[:, : len(classes)] >= classes).any():
        raise ValueError("the file is damaged: a label is out of range")
    return rows


def read_cifar(
    root: str, dataset: str, archive: str, folder: str, names: Sequence[str], classes: Sequence[int]
) -> tuple[numpy.ndarray, numpy.ndarray]:
    """The images, and a column of labels for each count in `classes`."""
    parts = {}
    paths = [path for name in names if (path := existing(root, [name, os.path.join(folder, name)]))]
    if len(paths) == len(names):
        for name, path in zip(names, paths, strict=True):
            with files.reading(path) as file:
                parts[name] = _cifar_rows(file.read(), classes)
    else:
        path = existing(root, [archive, archive.removesuffix(".gz")]) or downloaded(root, dataset, archive)
        with mnist.unzipped(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                name = os.path.basename(member.name)
                if name in names and member.isfile() and (inner := tar.extractfile(member)):
                    with files.naming(name):
                        parts[name] = _cifar_rows(inner.read(), classes)
            while stream.read(2**20):  # gzip's checksum comes last
                pass
            if missing := [name for name in names if name not in parts]:
                raise ValueError(f"the archive has no {missing[0]}; it must be the binary version")
    rows = numpy.concatenate([parts[name] for name in names])
    return rows[:, len(classes) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, : len(classes)]
