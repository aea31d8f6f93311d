"""More ways to read data."""

from ndgrad.gluon.contrib.data import sampler, text
from ndgrad.gluon.contrib.data.sampler import IntervalSampler

__all__ = ["IntervalSampler", "sampler", "text"]
