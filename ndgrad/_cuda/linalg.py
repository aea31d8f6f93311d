"""Factorizations: the only kernels that take a GPU's data through the host."""

from collections.abc import Callable
from typing import Any

import ndgrad._cpu.characteristic  # noqa: F401  `np` would add these only when it is first used
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import FLOATS
from ndgrad._core.host import fill, host_view, relocated, unfilled
from ndgrad._cpu import systems
from ndgrad._cpu.linalg import LAPACK
from ndgrad._cuda.launch import kernel


def _through_host(function: Callable[..., None]) -> Callable[..., None]:
    def run(out: NDArray | tuple[NDArray, ...], *args: Any) -> None:
        targets = out if isinstance(out, tuple) else (out,)
        host = type(targets[0].context)("cpu", 0)  # `ndgrad.context` is a higher layer
        results = tuple([unfilled(each.shape, each.dtype, host)[0] for each in targets])
        inputs = [relocated(each, host) if isinstance(each, NDArray) else each for each in args]
        function(results if isinstance(out, tuple) else results[0], *inputs)
        for target, result in zip(targets, results, strict=True):
            fill(target, host_view(result))

    return run


for _name, _function in LAPACK.items():
    kernel(_name, FLOATS)(_function)
for _name, _function in systems.SYSTEMS.items():
    kernel(_name, systems.FLOATS)(_through_host(_function))
