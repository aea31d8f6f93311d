"""The fused optimizer steps."""

from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._cuda.launch import Family, blocks_for, itemsize_of, kernel

_FAMILY = Family("updates", FLOATS)
_NAMES = ("sgd", "momentum", "adam"), ("master_sgd", "master_momentum", "master_adam")


@kernel("descend", FLOATS)
def descend(out: tuple[NDArray | None, ...], grad: NDArray, rates: tuple[float, ...], follows: bool) -> None:
    _, master, first, second = out
    name = _NAMES[master is not None][(first is not None) + (second is not None)]
    packed = 16 // max(itemsize_of(grad), 0 if master is None and first is None else 4)
    blocks = blocks_for(-(-grad.size // packed))
    _FAMILY.run(name, grad, blocks, grad.size, out, grad, tuple(map(float, rates)), follows)
