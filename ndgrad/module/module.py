"""A symbol with its executors, parameters and optimizer."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.module._module import Module

__all__ = ["Module"]

_borrow(
    globals(),
    "BaseModule DataDesc InitDesc load_checkpoint nd opt Uniform "
    "_create_kvstore _initialize_kvstore _update_params _update_params_on_kvstore",
)
