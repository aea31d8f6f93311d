"""The members of MXNet's Trainer that libraries reach for."""

import functools
from collections.abc import Sequence
from typing import Any

from ndgrad.context import Context
from ndgrad.gluon._parameter import Parameter
from ndgrad.optimizer import Optimizer


class MXNetMembers:
    """MXNet sets up a store at the first step, and may keep the states there. Here a Trainer is ready once it is made,
    and its states are always in `_updaters[0]`."""

    _params: list[Parameter]
    _optimizer: Optimizer
    _kvstore: Any = None  # only with ranks
    _kv_initialized = True
    _update_on_kvstore = False
    _params_to_init: Sequence[Parameter] = ()
    _compression_params = None

    def _init_kvstore(self) -> None:
        """There is nothing left to set up."""

    _init_params = _reset_kvstore = _init_kvstore

    @functools.cached_property
    def _distributed(self) -> bool:
        return self._kvstore is not None

    @functools.cached_property
    def _contexts(self) -> list[Context]:
        return list(dict.fromkeys(place for each in self._params for place in each._contexts()))

    @functools.cached_property
    def _param2idx(self) -> dict[str, int]:
        return {each.name: at for at, each in enumerate(self._params)}

    @functools.cached_property
    def _contains_sparse_weight(self) -> bool:
        return any(each._stype != "default" for each in self._params)

    @functools.cached_property
    def _contains_sparse_grad(self) -> bool:
        return any(each._grad_stype != "default" for each in self._params)

    def _check_and_rescale_grad(self, scale: float) -> None:
        self._optimizer.rescale_grad = scale
