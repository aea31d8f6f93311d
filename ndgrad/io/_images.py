"""Batches from a RecordIO file of images."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue
from ndgrad._core.host import unfilled
from ndgrad._cpu.pixels import normalize
from ndgrad._formats import files, images, recordio, tables
from ndgrad.context import cpu
from ndgrad.io import _options
from ndgrad.io._augment import Colours, Geometry
from ndgrad.io._stream import MXDataIter, Samples


@dataclass(frozen=True)
class _Normalization:
    """The last step: mirroring, and then ((pixel - mean) * contrast + illumination) * scale / std."""

    mirror: bool = False
    rand_mirror: bool = False
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def channels(self, name: str, count: int) -> numpy.ndarray:
        return numpy.array([getattr(self, f"{name}_{each}") for each in "rgba"[:count]], numpy.float32)


def _decoded(data: bytes, channels: int) -> numpy.ndarray:
    if channels < 4:
        return images.decode(data, channels == 3)
    if (pixels := images.decode_unchanged(data)).shape[2] != 4:
        raise ValueError("data_shape has 4 channels, but the image has no alpha")
    return pixels


class ImageRecordIter(MXDataIter):
    """Decoded, augmented and normalized images, as RGB in `data_shape`, which is (channels, height, width).

    docs/io.md lists the `options`. `path_imglist` replaces each record's labels by those listed for its id.
    """

    def __init__(
        self,
        *,
        path_imgrec: files.Path,
        data_shape: Any,
        batch_size: int,
        path_imglist: files.Path | None = "",
        path_imgidx: files.Path | None = "",
        label_width: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        seed_aug: int | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        round_batch: bool = True,
        mean_img: files.Path | None = "",
        preprocess_threads: int = 4,
        aug_seq: str = "aug_default",
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **options: Any,
    ) -> None:
        self._take_augmenters(options)
        self._finish = finish = _options.take(_Normalization, options)
        _options.refuse_others(self, options)
        self._shape = _options.shape("data_shape", data_shape)
        if len(self._shape) != 3 or self._shape[0] not in (1, 3, 4):
            raise InvalidValue(
                f"data_shape must be (channels, height, width) with 1, 3 or 4 channels, got {data_shape}"
            )
        if aug_seq != "aug_default":
            raise InvalidValue(f"aug_seq must be 'aug_default', got {aug_seq!r}")
        self._dtype = _options.dtype(dtype, "float16 float32 float64 uint8")
        if self._dtype is numpy.uint8 and (mean_img or finish != _Normalization(finish.mirror, finish.rand_mirror)):
            raise InvalidValue("uint8 pixels cannot take a mean, std, scale, contrast or illumination; use float32")
        mean, std = finish.channels("mean", self._shape[0]), finish.channels("std", self._shape[0])
        if not std.all():
            raise InvalidValue("std_r, std_g, std_b and std_a must not be 0")
        self._mean, self._gain = mean[:, None, None].repeat(self._shape[2], 2), finish.scale / std
        self._name = files.name_of(path_imgrec)
        self._records = recordio.Records(self._name, files.name_of(path_imgidx or ""))
        self._list = tables.read_list(path_imglist) if path_imglist else None
        self._label_dtype = next(iter(self._list.values()))[0].dtype if self._list else numpy.float32
        self._width = self._label_width(label_width)
        self._order = list(_options.part(len(self._records), num_parts, part_index))
        self._shuffle, seed = _options.number("shuffle", shuffle, bool), _options.number("seed", seed, int)
        self._seed_aug = None if seed_aug is None else _options.number("seed_aug", seed_aug, int)
        self._shuffler, self._seeds = Random(seed), Random(f"{seed} {part_index}")
        self._threads = min(_options.count("preprocess_threads", preprocess_threads), os.cpu_count() or 1)
        self._pool: tuple[int, ThreadPoolExecutor] | None = None
        if mean_img and len(self._records):
            self._mean = self._mean_image(files.name_of(mean_img))
        super().__init__(batch_size, round_batch, data_name, label_name, self._name)

    def _take_augmenters(self, options: dict[str, Any]) -> None:
        self._geometry, self._colours = _options.take(Geometry, options), _options.take(Colours, options)

    def _label_width(self, given: Any) -> int:
        return _options.count("label_width", given)

    def _augmented(self, pixels: numpy.ndarray, label: numpy.ndarray, draws: Random) -> tuple[numpy.ndarray, Any]:
        if len(label) != self._width:
            raise ValueError(f"it has {len(label)} labels, but label_width is {self._width}")
        return self._colours(self._geometry(pixels, (self._shape[2], self._shape[1]), draws), draws), label

    def _mean_image(self, path: str) -> numpy.ndarray:
        if not os.path.exists(path):
            total, draws = numpy.zeros(self._shape), Random(0)
            for position in range(len(self._records)):
                total += self._sample(position, draws)[0].transpose(2, 0, 1)
            nd.save(path, {"mean_img": nd.array(total / len(self._records), cpu())})
        saved = nd.load(path)
        arrays = list(saved.values() if isinstance(saved, dict) else saved)
        if (shapes := [each.shape for each in arrays]) != [self._shape]:
            raise InvalidValue(f"{path}: mean_img must hold one array of shape {self._shape}, but has {shapes}")
        return arrays[0].asnumpy().astype(numpy.float32)

    def _record(self, position: int) -> tuple[bytes, numpy.ndarray, int]:
        record = self._records[position]
        with files.naming(f"{self._name}: record {position}"):
            header, data = recordio.unpack(record)
            if self._list is not None and header.id not in self._list:
                raise ValueError(f"path_imglist has no line for its id, {header.id}")
        return data, numpy.atleast_1d(header.label) if self._list is None else self._list[header.id][0], header.id

    def _sample(self, position: int, draws: Random) -> tuple[numpy.ndarray, numpy.ndarray, int]:
        data, label, key = self._record(position)
        with files.naming(f"{self._name}: record {position}"):
            pixels, label = self._augmented(_decoded(data, self._shape[0]), label, draws)
        return pixels, label, key

    def _is_mirrored(self, draws: Random) -> bool:
        return self._finish.mirror or (self._finish.rand_mirror and draws.random() < 0.5)

    def _write(self, out: numpy.ndarray, pixels: numpy.ndarray, draws: Random) -> None:
        """Finish an image into its place in the batch, with the channels first."""
        if self._dtype is numpy.uint8:
            out[:] = (pixels[:, ::-1] if self._is_mirrored(draws) else pixels).transpose(2, 0, 1)
            return
        contrast = 1 + draws.uniform(-1, 1) * self._finish.max_random_contrast
        reach = self._finish.max_random_illumination
        illumination = draws.uniform(-1, 1) * reach if reach else 0
        values = out if self._dtype is numpy.float32 else numpy.empty(out.shape, numpy.float32)
        gain, shift = contrast * self._gain, illumination * self._gain
        normalize(values, pixels, self._mean, gain, shift, self._is_mirrored(draws))
        if values is not out:
            out[:] = values

    def _rewind(self) -> None:
        self._next = 0
        if self._shuffle:
            self._shuffler.shuffle(self._order)
        if self._seed_aug is not None:
            self._seeds.seed(self._seed_aug)

    def _take(self, count: int) -> Samples | None:
        if not (positions := self._order[self._next : self._next + count]):
            return None
        self._next += (count := len(positions))
        batch, data = unfilled((count, *self._shape), self._dtype, cpu())
        labels = numpy.empty((count, self._width), self._label_dtype)
        ids, seeds = numpy.empty(count, numpy.uint64), [self._seeds.getrandbits(64) for _ in positions]

        places = iter(range(count))  # shared, so that no thread idles while another has large images

        def fill(_: int) -> None:
            for at in places:
                draws = Random(seeds[at])  # each sample's own, so the number of threads changes nothing
                pixels, labels[at], ids[at] = self._sample(positions[at], draws)
                self._write(data[at], pixels, draws)

        if self._pool is None or self._pool[0] != os.getpid():  # a fork has none of its parent's threads
            self._pool = os.getpid(), ThreadPoolExecutor(self._threads)
        list(self._pool[1].map(fill, range(self._threads)))
        return batch, labels, ids


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype="uint8"`."""

    def __init__(self, *, dtype: Any = None, **arguments: Any) -> None:
        super().__init__(dtype=_options.dtype(dtype or "uint8", "uint8"), **arguments)
