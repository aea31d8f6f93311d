"""The helpers that make sparse arrays. They can be imported, so that a file's other tests still run."""

from typing import Any, NoReturn

from ndgrad._base.errors import InvalidValue
from ndgrad._base.missing import lacking


def rand_sparse_ndarray(*args: Any, **kwargs: Any) -> NoReturn:
    """Always an error."""
    raise InvalidValue(lacking("sparse"))


create_sparse_array = create_sparse_array_zd = shuffle_csr_column_indices = rand_sparse_ndarray
