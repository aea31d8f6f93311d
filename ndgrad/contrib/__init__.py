"""`amp`, `quantization`, `io`, `text`, and MXNet's other names for `nd.contrib` and `sym.contrib`."""

from ndgrad.contrib import amp, io, quantization, text
from ndgrad.contrib import quantization as quant
from ndgrad.ndarray import contrib as nd
from ndgrad.ndarray import contrib as ndarray
from ndgrad.symbol import contrib as sym
from ndgrad.symbol import contrib as symbol

__all__ = ["amp", "io", "nd", "ndarray", "quant", "quantization", "sym", "symbol", "text"]
