"""The steps of training through a store, for programs that write their own module. They import them from `model`.

Each parameter has a list of arrays, one for each context, and a list of gradients, which are None if it is fixed.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad._base.errors import InvalidType
from ndgrad._core.array import NDArray
from ndgrad.kvstore._base import KVStoreBase
from ndgrad.kvstore._create import create

Lists = Sequence[Sequence[Any]]


def _create_kvstore(kvstore: Any, num_device: int, arg_params: Mapping[str, NDArray]) -> tuple[Any, bool]:
    """A store, or None if there is nothing to sum, and whether to run the optimizer in it."""
    if isinstance(kvstore, str):
        kvstore = create(kvstore) if num_device > 1 or "dist" in kvstore else None
    if kvstore is None:
        return None, False
    if not isinstance(kvstore, KVStoreBase):
        raise InvalidType(f"kvstore must be a store, the name of one or None, got {kvstore!r}")
    return kvstore, kvstore.is_capable(KVStoreBase.OPTIMIZER)


def _initialize_kvstore(
    kvstore: Any, param_arrays: Lists, arg_params: Mapping[str, NDArray], param_names: Sequence[str],
    update_on_kvstore: bool,
) -> None:  # fmt: skip
    """Give the store each of `arg_params`. If it is to update them, the contexts get its values."""
    for name, weights in zip(param_names, param_arrays, strict=True):
        if update_on_kvstore and arg_params[name].stype == "default":
            kvstore.broadcast(name, arg_params[name], out=weights)
        else:
            kvstore.init(name, arg_params[name])


def _update_params_on_kvstore(
    param_arrays: Lists, grad_arrays: Lists, kvstore: Any, param_names: Sequence[str]
) -> None:
    """One step of the store's optimizer."""
    for name, weights, grads in zip(param_names, param_arrays, grad_arrays, strict=True):
        if grads[0] is not None:
            kvstore.pushpull(name, grads, out=weights)


def _update_params(
    param_arrays: Lists, grad_arrays: Lists, updater: Callable[..., None], num_device: int, kvstore: Any = None,
    param_names: Sequence[str] | None = None,
) -> None:  # fmt: skip
    """Sum the gradients in the store, if there is one, and step each context's array under an index of its own."""
    if kvstore is not None and param_names is None:
        raise InvalidType("a store needs param_names, which are its keys")
    for at, (weights, grads) in enumerate(zip(param_arrays, grad_arrays, strict=True)):
        if grads[0] is None:
            continue
        if kvstore is not None and param_names:
            kvstore.pushpull(param_names[at], grads, out=grads)
        for device, (weight, grad) in enumerate(zip(weights, grads, strict=True)):
            updater(at * num_device + device, grad, weight)
