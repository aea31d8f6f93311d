"""A module's optimizer. A parameter steps once, on its first context, by the sum that the store makes."""

import warnings
from typing import Any

from ndgrad import autograd
from ndgrad._base.errors import InvalidType, Mismatch
from ndgrad._core.array import NDArray
from ndgrad._formats import files, saving
from ndgrad._mpi.replicas import Replicas, Replicated, take_from_first
from ndgrad.kvstore import KVStore, KVStoreBase
from ndgrad.kvstore._create import as_store, has_ranks, is_built_in
from ndgrad.module._group import ExecutorGroup
from ndgrad.optimizer import Optimizer, Updater, create


def _held_by(group: ExecutorGroup) -> dict[str, Replicated]:
    pairs = zip(group.param_names + group.aux_names, group.param_arrays + group.aux_arrays, strict=True)
    return {name: Replicated(name, arrays) for name, arrays in pairs}


class Stepper:
    def __init__(self, group: ExecutorGroup, kvstore: Any, optimizer: Any, optimizer_params: Any) -> None:
        store = as_store(kvstore)
        is_needed = store is kvstore or len(group.contexts) > 1 or not is_built_in(store) or has_ranks(store)
        self.store: KVStoreBase | None = store if is_needed else None
        names = dict(enumerate(group.param_names))
        scale = 1 / (group.batch_size * (store.num_workers if isinstance(store, KVStore) else 1))
        if isinstance(optimizer, str):
            options = dict(rescale_grad=scale, sym=group.symbol, param_idx2name=names) | dict(optimizer_params or ())
            optimizer = create(optimizer, **options)
        elif not isinstance(optimizer, Optimizer):
            raise InvalidType(f"optimizer must be an Optimizer or the name of one, got {optimizer!r}")
        elif optimizer.rescale_grad != scale:
            message = f"the optimizer's rescale_grad is {optimizer.rescale_grad}, and not 1 / batch size = {scale}"
            warnings.warn(message, stacklevel=3)
        self.optimizer, self.updater = optimizer, Updater(optimizer)
        self.updater._take_turn()  # the names that the optimizer has now are its own, and not another module's
        if not optimizer.idx2name:
            self.updater._describe_weights(idx2name=names)
        self._indices = {name: at for at, name in names.items()}
        self.updater._mxnet_keys = self._indices | {at: at for at in names}  # by name, if its store steps them
        self._trained = [at for at, grads in enumerate(group.grad_arrays) if grads[0] is not None]
        self._shapes = [list(arrays[0].shape) for arrays in group.param_arrays]
        self._replicas, self._held = Replicas() if has_ranks(store) else None, _held_by(group)
        if self._replicas:
            with autograd.pause():
                take_from_first("makes a module's optimizer", list(self._held.values()))
            self._offer(group)
        elif self.store is not None:
            for name, arrays in zip(group.param_names, group.param_arrays, strict=True):
                if isinstance(store, KVStore):
                    store._values.pop(name, None)  # from an earlier optimizer
                store.broadcast(name, arrays[0], out=arrays)
            self._offer(group)

    def _offer(self, group: ExecutorGroup) -> None:
        if isinstance(self.store, KVStore):
            firsts = [arrays[0] for arrays in group.param_arrays]
            self.store._adopt(dict(zip(group.param_names, firsts, strict=True)), self._step_one, self.updater)

    def _step_one(self, name: str, grad: NDArray, weight: NDArray) -> None:
        self.updater(self._indices[name], grad, weight)

    def check_knows(self, group: ExecutorGroup) -> None:
        if unknown := sorted(set(group.param_names) - self._indices.keys()):
            raise Mismatch(f"the optimizer was made for a module without {unknown[0]!r}")
        if self.store is None and len(group.contexts) > 1:
            raise Mismatch("an optimizer that was made for one context cannot serve several")

    def step(self, group: ExecutorGroup) -> None:
        self._offer(group)  # modules may share a store, and a module may have been bound again
        with autograd.pause():
            if self._replicas:
                self._step_with_ranks(self._replicas, group)
                return
            arrays = zip(group.param_names, group.param_arrays, group.grad_arrays, strict=True)
            due = [(name, weights, grads) for name, weights, grads in arrays if grads[0] is not None]
            if self.store is None:
                self.updater._take_turn()
                self.updater._step_all([(self._indices[name], grads[0], weights[0]) for name, weights, grads in due])
                return
            for name, weights, grads in due:
                if isinstance(self.store, KVStore):
                    self.store.pushpull(name, grads, out=weights)
                else:  # a user's store only sums
                    self.store.pushpull(name, grads, out=grads)
                    self._step_one(name, grads[0], weights[0])
                    for each in weights[1:]:
                        weights[0].copyto(each)

    def _step_with_ranks(self, replicas: Replicas, group: ExecutorGroup) -> None:
        """Each rank may be in another bucket, which uses only some of the parameters."""
        assert isinstance(self.store, KVStore)
        self._held |= _held_by(group)
        weights = [self._held[name] for name in self._indices]
        states = [each for name, each in self._held.items() if name not in self._indices]
        pairs = zip(group.param_names, group.grad_arrays, strict=True)
        own = {name: self.store._reduce(name, grads) for name, grads in pairs if grads[0] is not None}
        for at, total in replicas.sums(weights, list(map(own.get, self._indices)), states, self.optimizer):
            first, *others = weights[at].arrays
            self._step_one(weights[at].name, total, first)
            for each in others:
                first.copyto(each)

    def save(self, fname: files.Path) -> None:
        with saving.replacing(fname) as file:
            self.updater._write(file, False, dict(shapes=self._shapes))

    def load(self, fname: files.Path) -> None:
        def check(notes: dict[str, Any]) -> None:
            if notes["params"] not in (None, dict(shapes=self._shapes)):
                raise ValueError("these are not the states of a module with parameters of the same shapes")

        with files.reading(fname) as file:
            self.updater._read(file, check, {at: tuple(self._shapes[at]) for at in self._trained})
