"""A module with a symbol for each kind of batch."""

from ndgrad.module._bucketing import BucketingModule

__all__ = ["BucketingModule"]
