"""The optimizer that MXNet keeps under `contrib`."""

from typing import Any as _Any

from ndgrad import ndarray as _nd
from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad._ops.optim import layerwise as _layerwise
from ndgrad._ops.optim import rules as _rules
from ndgrad._ops.sparse.updates import rows_to_update as _rows_to_update
from ndgrad.optimizer._base import Fused as _Fused
from ndgrad.optimizer._base import Optimizer as _Optimizer
from ndgrad.optimizer._precision import zeros as _zeros

__all__ = ["GroupAdaGrad"]


@_Optimizer.register
class GroupAdaGrad(_Fused):
    """AdaGrad with one rate for each row of a matrix, such as an embedding's. It has no weight decay."""

    _update_rule, _shares_settings = _rules.divided_step, False

    def __init__(self, eps: float = 1e-5, **kwargs: _Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _is_lazy(self, weight: _nd.NDArray, master: _nd.NDArray | None) -> bool:
        return True

    def _lazy_step(self, index: _Any, weight: _nd.NDArray, grad: _Any, master: _Any, state: _Any) -> None:
        with _rows_to_update(grad, (weight, master, state)) as (weight, master, state):
            self._fused_step(index, weight, grad._values, master, state)

    def create_state(self, index: _Any, weight: _nd.NDArray) -> _Any:
        if weight.ndim != 2:
            raise _Mismatch(f"GroupAdaGrad updates only matrices, but weight {index!r} has shape {weight.shape}")
        return _zeros(weight, (weight.shape[0], 1))

    def _own_settings(
        self, index: _Any, weight: _nd.NDArray, grad: _nd.NDArray, master: _Any, state: _Any
    ) -> tuple[_Any, ...]:
        if wd := self._get_wd(index):
            raise _Mismatch(f"GroupAdaGrad has no weight decay, but weight {index!r} has wd={wd}")
        lr, _, scale, clip = self._begin_step(index)
        return lr, scale, clip, _layerwise.row_divisors(weight, grad, state, scale, clip, self.float_stable_eps)


_borrow(globals(), "NDArray Optimizer")
