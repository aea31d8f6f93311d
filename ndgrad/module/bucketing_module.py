"""A module with a symbol for each kind of batch."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.module._bucketing import BucketingModule

__all__ = ["BucketingModule"]

_borrow(globals(), "BaseModule load_params Module NameManager nd sym Uniform")
