"""Batches of images from a RecordIO file or a list of files, in steps that a subclass can replace."""

import os
import random
import warnings
from collections.abc import Sequence
from typing import Any

import numpy

from ndgrad import recordio
from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray
from ndgrad._formats import files, identifiers, tables
from ndgrad.image._pipelines import CreateAugmenter
from ndgrad.image._reading import as_array, imdecode
from ndgrad.io._base import DataBatch, DataDesc, DataIter

Sample = tuple[numpy.ndarray, numpy.ndarray]


def on_host(values: Any) -> numpy.ndarray:
    return values.asnumpy() if isinstance(values, NDArray) else numpy.asarray(values)


class ImageIter(DataIter):
    """Images from `path_imgrec`, or from the files under `path_root` that a list names.

    The list is the `.lst` file `path_imglist`, or `imglist` with items [label, name]. Its labels are read as `dtype`,
    and replace those of the records. A batch's are float32, unless that would round a whole number.
    Without `aug_list`, other keywords go to `CreateAugmenter`.
    A short last batch is filled up ("pad"), left out ("discard") or kept for the next epoch ("roll_over").
    """

    _was_rolled = False

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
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
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(checks.whole("batch_size", batch_size, 1))
        if not (path_imgrec or path_imglist or imglist is not None):
            raise Mismatch("give one of path_imgrec, path_imglist and imglist")
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise InvalidValue(f"last_batch_handle must be 'pad', 'discard' or 'roll_over', got {last_batch_handle!r}")
        if dtype not in ("int32", "float32", "int64", "float64"):
            raise Mismatch(f"dtype must be 'int32', 'float32', 'int64' or 'float64', got {dtype!r}")
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width = tuple(data_shape), checks.whole("label_width", label_width, 1)
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.auglist = self._augmenters(**kwargs) if aug_list is None else aug_list
        if aug_list is not None and kwargs:
            warnings.warn(f"aug_list takes the place of {', '.join(kwargs)}", stacklevel=2)

        self.imgrec: Any = None
        self.imgidx: list[Any] | None = None
        if path_imgrec and path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self.imgidx = list(self.imgrec.keys)
        elif path_imgrec:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
        listed: dict[Any, Any] | None = None
        if path_imglist:
            listed = tables.read_list(path_imglist)
        elif imglist is not None:
            listed = {str(at): (numpy.hstack([*map(on_host, x[:-1])]), x[-1]) for at, x in enumerate(imglist, 1)}
        self._label_dtype: Any = numpy.float32
        if listed:
            every = numpy.concatenate([labels for labels, _ in listed.values()])
            if (wide := identifiers.dtype_for(every)) is not numpy.float32:
                self._label_dtype = dtype = wide if dtype == "float32" else numpy.dtype(dtype).type
            identifiers.check_kept(every, dtype, "give a wider dtype")
        label_shape = (batch_size, label_width)[: 1 + (label_width > 1)]
        self.provide_label = [DataDesc(label_name, label_shape, self._label_dtype)]
        self.imglist = listed and {key: (as_array(x.astype(dtype)), name) for key, (x, name) in listed.items()}
        self.seq = self._part(self.imgidx if self.imgrec else list(listed or ()), part_index, num_parts)
        self.num_image = None if self.seq is None else len(self.seq)
        self._kept: list[Sample] = []
        self._reading = "the image"
        self.reset()

    def _augmenters(self, **options: Any) -> Sequence[Any]:
        return CreateAugmenter(self.data_shape, **options)

    def _part(self, keys: list[Any] | None, index: int, parts: int) -> list[Any] | None:
        if checks.whole("part_index", index) >= checks.whole("num_parts", parts, 1):
            raise Mismatch(f"part_index must be below num_parts, which is {parts}, got {index}")
        if keys is None:
            if self.shuffle or parts > 1:
                raise Mismatch("shuffle and num_parts need path_imgidx, the index of path_imgrec")
            return None
        return keys[len(keys) // parts * index :][: len(keys) // parts]

    def _rewind(self) -> None:
        self.cur, self._ended = 0, False
        if self.imgrec is not None and self.seq is None:
            self.imgrec.reset()

    def reset(self) -> None:
        """Start a new epoch, whose order `random` draws if `shuffle` is set."""
        if self.shuffle and self.seq is not None:
            random.shuffle(self.seq)
        self._rewind()

    def hard_reset(self) -> None:
        """`reset`, and forget the samples that were rolled over."""
        self._kept = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label and the bytes of its image file. Raises StopIteration after the last."""
        if self.seq is not None and self.cur >= len(self.seq):
            raise StopIteration
        key = self.cur if self.seq is None else self.seq[self.cur]
        self.cur += 1
        if self.imgrec is None:
            assert self.imglist
            label, name = self.imglist[key]
            self._reading = str(name)
            return label, self.read_image(name)
        if (record := self.imgrec.read() if self.seq is None else self.imgrec.read_idx(key)) is None:
            raise StopIteration
        self._reading = f"{self.imgrec.uri}: record {key}"
        with files.naming(self._reading):
            header, data = recordio.unpack(record)
            if self.imglist is None:
                return header.label, data
            if (key := header.id if self.seq is None else key) not in self.imglist:
                raise ValueError(f"the list of images has no index {key}")
            return self.imglist[key][0], data

    def read_image(self, fname: str) -> bytes:
        """The bytes of a file under `path_root`."""
        path = os.path.join(self.path_root or "", fname)
        # A list that was made on Windows has backslashes.
        with files.reading(path if os.path.exists(path) else path.replace("\\", "/")) as file:
            return file.read()

    def imdecode(self, s: bytes) -> NDArray:
        with files.naming(self._reading):
            return imdecode(s, int(self.data_shape[0] != 1))

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise InvalidValue(f"data_shape must be (channels, height, width) with 1 or 3 channels, got {data_shape}")

    def check_valid_image(self, data: Sequence[NDArray]) -> None:
        """A RuntimeError from this passes over the image, which is `data[0]`, with a warning."""
        if not data[0].shape:
            raise RuntimeError("the image has no axes")

    def augmentation_transform(self, data: NDArray) -> NDArray:
        for step in self.auglist:
            data = step(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """The image with its channels first."""
        return datum.transpose((2, 0, 1))

    def _prepared(self, image: NDArray, label: Any) -> tuple[NDArray, numpy.ndarray]:
        shape = self.provide_label[0][1][1:]
        if (label := on_host(label)).size not in (1, numpy.prod(shape)):
            raise InvalidValue(f"{self._reading}: it has {label.size} labels, but label_width is {self.label_width}")
        return self.augmentation_transform(image), numpy.resize(label, shape)

    def _fill(self, samples: list[Sample]) -> None:
        while len(samples) < self.batch_size:
            try:
                label, data = self.next_sample()
            except StopIteration:
                return
            image = self.imdecode(data)
            try:
                self.check_valid_image([image])
            except RuntimeError as error:
                warnings.warn(f"{self._reading} is passed over: {error}", stacklevel=2)
                continue
            image, label = self._prepared(image, label)
            pixels = on_host(self.postprocess_data(image))
            if pixels.shape != tuple(self.data_shape):
                cause = f"the augmenters give shape {pixels.shape}, but data_shape is {self.data_shape}"
                raise InvalidValue(f"{self._reading}: {cause}")
            samples.append((pixels, label))

    def iter_next(self) -> bool:
        if self._ended:
            return False
        samples, self._kept = self._kept, []
        rolled = len(samples)
        self._fill(samples)
        pad = self.batch_size - (rolled or len(samples))
        if len(samples) < self.batch_size:
            self._ended = True
            if not samples or self.last_batch_handle != "pad":
                self._kept = samples if self.last_batch_handle == "roll_over" else []
                return False
            self._rewind()
            self._fill(samples)
            samples, self._ended = [samples[at % len(samples)] for at in range(self.batch_size)], True
        images, labels = zip(*samples, strict=True)
        identifiers.check_kept(labels, self._label_dtype, "list the labels in imglist or path_imglist")
        data, label = as_array(numpy.array(images, numpy.float32)), as_array(numpy.array(labels, self._label_dtype))
        self._batch, self._was_rolled = DataBatch([data], [label], pad), rolled > 0
        return True

    def next(self) -> DataBatch:
        batch = super().next()
        batch._is_rolled_over = self._was_rolled
        return batch

    def getdata(self) -> list[NDArray]:
        return self._batch.data

    def getlabel(self) -> list[NDArray]:
        return self._batch.label

    def getpad(self) -> int | None:
        return self._batch.pad
