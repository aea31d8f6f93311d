"""The helper that data loaders import from here."""

from collections.abc import Sequence as _Sequence

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.io import DataDesc as _DataDesc
from ndgrad.module import _batches


def _split_input_slice(batch_size: int, work_load_list: _Sequence[float]) -> list[slice]:
    """The samples that a `Module` gives to each of its contexts."""
    return _batches.slices_of(_batches.shares([_DataDesc("data", (batch_size,))], work_load_list))


_borrow(globals(), "cpu DataDesc nd")
