"""`io`, `text`, and MXNet's other names for `nd.contrib` and `sym.contrib`."""

from ndgrad.contrib import io, text
from ndgrad.ndarray import contrib as nd
from ndgrad.ndarray import contrib as ndarray
from ndgrad.symbol import contrib as sym
from ndgrad.symbol import contrib as symbol

__all__ = ["io", "nd", "ndarray", "sym", "symbol", "text"]
