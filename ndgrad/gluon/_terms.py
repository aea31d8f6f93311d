"""The operators of _ops/nn/loss_terms.py, for arrays and symbols alike."""

from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.composite import is_sparse
from ndgrad._ops.registry import OPERATORS
from ndgrad.symbol import Symbol
from ndgrad.symbol._compose import make


def pick_label(data: Any, label: Any, axis: int) -> Any:
    """Each label's element along `axis`, which is kept. A negative label gives 0."""
    if isinstance(data, Symbol):
        return make("gluon._pick_label", "pick", data, label, axis=axis, keepdims=True)
    return OPERATORS["gluon._pick_label"](data, label, axis, True)


def weigh(F: Any, terms: Any, weights: Any, name_hint: str = "broadcast_mul") -> Any:
    """The broadcast product, which is 0 wherever the weight is, even for an infinite or NaN term."""
    is_alike = isinstance(terms, NDArray) and terms.dtype == getattr(weights, "dtype", None)
    if type(terms) not in (NDArray, Symbol) and not (is_alike or is_sparse(terms)):  # np takes other dtypes too
        ones = F.np.ones_like(F.np.multiply(terms, weights))
        terms, weights = F.np.multiply(ones, terms), F.np.multiply(ones, weights)
    if isinstance(terms, Symbol):
        return make("gluon._weigh", name_hint, terms, weights)
    return OPERATORS["gluon._weigh"](terms, weights)
