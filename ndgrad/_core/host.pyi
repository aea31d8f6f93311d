import numpy

from ndgrad._core.array import NDArray
from ndgrad.context import Context

def to_numpy(array: NDArray) -> numpy.ndarray: ...
def from_host(source: object, dtype: object, context: Context) -> NDArray: ...
