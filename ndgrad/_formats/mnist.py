"""The idx files of MNIST, gzipped or not."""

import gzip
import math
import struct
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy

from ndgrad._formats import files


@contextmanager
def unzipped(path: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """Browsers unpack a file and keep its name, so the contents decide."""
    with files.reading(path) as file:
        zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        try:
            yield gzip.GzipFile(fileobj=file) if zipped else file
        except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
            raise ValueError(f"the file is damaged ({error}); delete it, or replace it with a good copy") from None


def _read_idx(path: str, ndim: int) -> numpy.ndarray:
    with unzipped(path) as file:
        head = file.read(4 + 4 * ndim)
        if head[:4] != bytes([0, 0, 8, ndim]) or len(head) < 4 + 4 * ndim:
            found = files.looks_like(head)
            raise ValueError(f"this is not an idx file of bytes with {ndim} axes" + f": it is {found}" * bool(found))
        shape, data = struct.unpack(f">{ndim}I", head[4:]), bytearray()
        while len(data) <= math.prod(shape) and (chunk := file.read(2**20)):
            data += chunk
        if len(data) != math.prod(shape):
            raise ValueError(f"the file is damaged: its length does not fit the shape {shape} in its header")
        return numpy.frombuffer(data, numpy.uint8).reshape(shape)


def read_pair(image_path: str, label_path: str) -> tuple[numpy.ndarray, numpy.ndarray]:
    images, labels = _read_idx(image_path, 3), _read_idx(label_path, 1)
    with files.naming(label_path):
        if len(labels) != len(images):
            raise ValueError(f"it has {len(labels)} labels, for {len(images)} images")
    return images, labels
