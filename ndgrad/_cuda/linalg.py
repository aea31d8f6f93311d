"""Factorizations: the only kernels that take a GPU's data through the host."""

import ndgrad._cpu.characteristic  # noqa: F401  `np` would add these only when it is first used
from ndgrad._core.dtypes import FLOATS
from ndgrad._cpu.linalg import LAPACK
from ndgrad._cuda.launch import kernel

for _name, _function in LAPACK.items():
    kernel(_name, FLOATS)(_function)
