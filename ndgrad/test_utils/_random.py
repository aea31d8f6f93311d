"""Random inputs. They follow `numpy.random.seed`, except that `random_sample` follows `random.seed`."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, InvalidValue, Mismatch
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray
from ndgrad.context import Context
from ndgrad.test_utils._sparse import rand_sparse_ndarray


def random_arrays(*shapes: Shape) -> Any:
    """A float32 NumPy array of normal draws for each shape: a list, unless there is only one."""
    arrays = [numpy.asarray(numpy.random.standard_normal(shape), numpy.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: Any = numpy.float32
) -> list[numpy.ndarray]:
    return [numpy.asarray(numpy.random.uniform(low, high, shape)).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` of the items, none of them twice."""
    if not 0 <= k <= len(population):
        raise Mismatch(f"cannot pick {k} of {len(population)} items")
    return random.sample(list(population), k)


def rand_ndarray(
    shape: Shape, stype: str = "default", density: float | None = None, dtype: Any = None, modifier_func: Any = None,
    shuffle_csr_indices: bool = False, distribution: str | None = None, ctx: Context | None = None,
) -> NDArray:  # fmt: skip
    """Normal draws; or for a sparse `stype`, the array of `rand_sparse_ndarray`."""
    if stype != "default":
        return rand_sparse_ndarray(shape, stype, density, dtype, distribution, modifier_func=modifier_func, ctx=ctx)[0]
    return nd.array(random_arrays(shape), ctx=ctx, dtype=dtype)


def _lengths(limits: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple([int(numpy.random.randint(0 if allow_zero_size else 1, limit + 1)) for limit in limits])


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """Lengths of at most those given."""
    return _lengths([dim0, dim1], allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> Shape:
    return _lengths([dim0, dim1, dim2], allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    return _lengths([dim] * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A point, short of the upper ends."""
    return int(numpy.random.randint(x_low, x_high)), int(numpy.random.randint(y_low, y_high))


def new_orthonormal_matrix_2d(n: int) -> numpy.ndarray:
    return numpy.linalg.qr(numpy.random.standard_normal((n, n)))[0]


def _with_eigenvectors(vectors: numpy.ndarray) -> numpy.ndarray:
    """The eigenvalues have magnitudes from 1 to 10, and lie well apart so that their vectors are well defined."""
    n = len(vectors)
    magnitudes = 1 + 9 * (numpy.arange(n) + numpy.random.uniform(0.25, 0.75, n)) / max(n, 1)
    return vectors * magnitudes * numpy.random.choice([-1, 1], n) @ numpy.linalg.inv(vectors)


def new_matrix_with_real_eigvals_2d(n: int) -> numpy.ndarray:
    """A well-conditioned matrix."""
    stretched = new_orthonormal_matrix_2d(n) * numpy.random.uniform(1, 2, n)
    return _with_eigenvectors(stretched @ new_orthonormal_matrix_2d(n))


def new_sym_matrix_with_real_eigvals_2d(n: int) -> numpy.ndarray:
    matrix = _with_eigenvectors(new_orthonormal_matrix_2d(n))
    return (matrix + matrix.T) / 2


def _stacked(make: Callable[[int], numpy.ndarray], shape: Shape) -> numpy.ndarray:
    if not isinstance(shape, Sequence):
        raise InvalidType(f"shape must be a tuple, got {shape!r}")
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise InvalidValue(f"shape must end in two equal lengths, got {shape}")
    return numpy.reshape([make(shape[-1]) for _ in range(math.prod(shape[:-2]))], shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> numpy.ndarray:
    return _stacked(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> numpy.ndarray:
    return _stacked(new_sym_matrix_with_real_eigvals_2d, shape)
