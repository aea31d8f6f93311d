"""Batches of images with their boxes."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray
from ndgrad._formats import files, recordio
from ndgrad.image._iterator import ImageIter, on_host
from ndgrad.image._pipelines import CreateDetAugmenter
from ndgrad.io._base import DataDesc


class ImageDetIter(ImageIter):
    """An `ImageIter` whose labels have a row for each object, and then rows of -1 up to `label_shape`.

    A stored label is the header's length, an object's length, the rest of the header, and the objects. Each starts
    with its class, left, top, right and bottom. Without `aug_list`, other keywords go to `CreateDetAugmenter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: files.Path | None = None,
        path_imglist: files.Path | None = None,
        path_root: str | None = None,
        path_imgidx: files.Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        source = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts, aug_list, imglist
        rest = data_name, label_name, "float32", last_batch_handle
        super().__init__(batch_size, data_shape, 1, *source, *rest, **kwargs)
        self.label_shape = self._estimate_label_shape()
        self.provide_label = [DataDesc(label_name, (batch_size, *self.label_shape), self._label_dtype)]

    def _augmenters(self, **options: Any) -> Sequence[Any]:
        return CreateDetAugmenter(self.data_shape, **options)

    def _estimate_label_shape(self) -> tuple[int, ...]:
        self.reset()
        most, width = 0, 0
        try:
            while True:
                count, length = self._parse_label(self.next_sample()[0]).shape
                if width not in (0, length):
                    raise InvalidValue(f"{self._reading}: its objects have {length} numbers, and earlier ones {width}")
                most, width = max(most, count), length
        except StopIteration:
            self.reset()
        return most, width

    def _parse_label(self, label: Any) -> numpy.ndarray:
        """The objects whose boxes have an area."""
        with files.naming(self._reading):
            objects = recordio.objects_in(on_host(label).ravel())
        return objects[(objects[:, 3] > objects[:, 1]) & (objects[:, 4] > objects[:, 2])]

    def augmentation_transform(self, data: NDArray, label: Any) -> tuple[NDArray, Any]:  # type: ignore[override]
        for step in self.auglist:
            data, label = step(data, label)
        return data, label

    def _prepared(self, image: NDArray, label: Any) -> tuple[NDArray, numpy.ndarray]:
        image, objects = self.augmentation_transform(image, self._parse_label(label))
        if len(objects) > self.label_shape[0]:
            raise InvalidValue(f"{self._reading}: it has {len(objects)} objects, but label_shape is {self.label_shape}")
        padded = numpy.full(self.label_shape, -1, self._label_dtype)
        padded[: len(objects)] = on_host(objects)
        return image, padded

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        most, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < most or label_shape[1] != width:
            raise InvalidValue(f"label_shape must be ({most} or more, {width}), got {label_shape}")

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change the shape of an image, which the augmenters must then give, or make room for more objects."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            name = self.provide_label[0][0]
            self.provide_label = [DataDesc(name, (self.batch_size, *label_shape), self._label_dtype)]

    def sync_label_shape(self, it: "ImageDetIter", verbose: bool = False) -> "ImageDetIter":
        """Give both iterators the larger of their label shapes, and return `it`."""
        if not isinstance(it, ImageDetIter) or it.label_shape[1] != self.label_shape[1]:
            raise Mismatch(f"sync_label_shape needs an ImageDetIter whose objects have {self.label_shape[1]} numbers")
        shape = max(self.label_shape, it.label_shape)
        for each in self, it:
            each.reshape(label_shape=shape)
        if verbose:
            logging.info("Both iterators now have labels of shape %s", shape)
        return it
