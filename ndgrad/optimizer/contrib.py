"""The optimizer that MXNet keeps under `contrib`."""

from typing import Any as _Any

from ndgrad import ndarray as _nd
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad.optimizer._base import Optimizer as _Optimizer
from ndgrad.optimizer._precision import in_float32 as _in_float32
from ndgrad.optimizer._precision import zeros as _zeros

__all__ = ["GroupAdaGrad"]


@_Optimizer.register
class GroupAdaGrad(_Optimizer):
    """AdaGrad with one rate for each row of a matrix, such as an embedding's. It has no weight decay."""

    def __init__(self, eps: float = 1e-5, **kwargs: _Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: _Any, weight: _nd.NDArray) -> _Any:
        if weight.ndim != 2:
            raise _Mismatch(f"GroupAdaGrad updates only matrices, but weight {index!r} has shape {weight.shape}")
        return _zeros(weight, (weight.shape[0], 1))

    @_in_float32
    def update(self, index: _Any, weight: _nd.NDArray, grad: _nd.NDArray, state: _Any) -> None:
        if wd := self._get_wd(index):
            raise _Mismatch(f"GroupAdaGrad has no weight decay, but weight {index!r} has wd={wd}")
        lr, _, scale, clip = self._begin_step(index)
        _nd.contrib.group_adagrad_update(weight, grad, state, lr, scale, clip, self.float_stable_eps, out=weight)
