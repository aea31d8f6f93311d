"""Names for the kinds of value that every layer passes around."""

import numpy

Shape = tuple[int, ...]
DType = type[numpy.generic]


class DefaultRate(float):
    """A learning rate in a signature, which gives way to one that the user chose."""
