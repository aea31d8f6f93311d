"""Names for the kinds of value that every layer passes around."""

import numpy

Shape = tuple[int, ...]
DType = type[numpy.generic]
