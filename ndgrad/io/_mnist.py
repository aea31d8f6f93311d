"""Batches from the files of MNIST."""

import math
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue
from ndgrad._formats import files, mnist
from ndgrad.io import _options
from ndgrad.io._stream import MXDataIter, Samples


class MNISTIter(MXDataIter):
    """Pixels divided by 256, in one order for all epochs. The samples that do not fill a last batch are left out.

    `flat` decides the shape; `input_shape` and `data_shape` are only checked against the number of pixels.
    """

    def __init__(
        self,
        *,
        image: files.Path = "./train-images-idx3-ubyte",
        label: files.Path = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        num_parts: int = 1,
        part_index: int = 0,
        dtype: Any = None,
        input_shape: Any = None,
        data_shape: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **hints: Any,
    ) -> None:
        _options.refuse_others(self, hints)
        self._dtype = _options.dtype(dtype, "float16 float32 float64")
        images, self._labels = mnist.read_pair(files.name_of(image), files.name_of(label))
        pixels = math.prod(images.shape[1:])
        for name, given in ("input_shape", input_shape), ("data_shape", data_shape):
            if given is not None and math.prod(_options.shape(name, given)) != pixels:
                raise InvalidValue(f"{name} is {given}, but the images have shape {images.shape[1:]}")
        self._images = images.reshape(len(images), pixels) if _options.number("flat", flat, bool) else images[:, None]
        order = numpy.array(_options.part(len(images), num_parts, part_index), int)
        if _options.number("shuffle", shuffle, bool):
            numpy.random.default_rng(_options.number("seed", seed, int) % 2**64).shuffle(order)
        self._order = order[: len(order) - len(order) % _options.count("batch_size", batch_size)]
        super().__init__(batch_size, False, data_name, label_name, files.name_of(image))

    def _rewind(self) -> None:
        self._rest = self._order

    def _take(self, count: int) -> Samples | None:
        index, self._rest = self._rest[:count], self._rest[count:]
        if not len(index):
            return None
        return self._images[index] * numpy.full(1, 1 / 256, self._dtype), self._labels[index].astype(self._dtype), index
