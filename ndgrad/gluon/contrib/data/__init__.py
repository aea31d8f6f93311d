"""More ways to read data."""

from ndgrad.gluon.contrib.data import sampler
from ndgrad.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler", "sampler"]
