"""What every iterator gives, and the class that they extend."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from ndgrad._base.errors import InvalidType


class DataDesc(collections.namedtuple("DataDesc", ["name", "shape"])):
    """An input's name and shape, as a pair that also has a `dtype` and a `layout`."""

    dtype: Any
    layout: str | None

    def __new__(cls, name: str, shape: Any, dtype: Any = numpy.float32, layout: str | None = "NCHW") -> "DataDesc":
        made = super().__new__(cls, name, shape)
        made.dtype, made.layout = dtype, layout
        return made

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Where 'N' is: 0 without a layout, and -1 if every device gets the whole input."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[Sequence[Any]], types: Iterable[tuple[str, Any]] | None) -> list["DataDesc"]:
        """From pairs of a name and a shape, and pairs of a name and a dtype."""
        dtypes = None if types is None else dict(types)
        return [DataDesc(name, shape, numpy.float32 if dtypes is None else dtypes[name]) for name, shape in shapes]


class DataBatch:
    """Lists of arrays. The last `pad` samples only fill the batch up."""

    _is_rolled_over = False  # then, as in MXNet, `pad` is not 0, though every sample is a real one
    _is_cut_by_rows = False  # then the padding is along axis 0, whatever the layout

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for role, given in ("data", data), ("label", label):
            if not isinstance(given, list | tuple | None):
                raise InvalidType(f"a batch's {role} must be a list of arrays, got {type(given).__name__}")
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key, self.provide_data, self.provide_label = bucket_key, provide_data, provide_label

    def __str__(self) -> str:
        data, label = ([each.shape for each in given] if given else None for given in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """A subclass defines `next`, or else `iter_next` and the getters; and `provide_data` and `provide_label`."""

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> "DataIter":
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def reset(self) -> None:
        """Start a new epoch."""

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def _forget_wrap(self) -> None:
        """Let `reset` go back to the first sample, and not on from those that filled the last batch."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        return False

    def getdata(self) -> Any:
        """The present batch's list of inputs."""

    def getlabel(self) -> Any:
        """Its list of labels."""

    def getindex(self) -> Any:
        """The numbers of its samples, if they are known."""

    def getpad(self) -> Any:
        """How many of its samples only fill it up."""


def forget_wrap(source: Any) -> None:
    if isinstance(source, DataIter):
        source._forget_wrap()
