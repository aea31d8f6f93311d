"""The store for the contexts of one process."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

from ndgrad import autograd
from ndgrad._base.errors import InvalidType, InvalidValue, Mismatch
from ndgrad._base.nests import within
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.dtypes import compute_dtype
from ndgrad._formats import files, saving
from ndgrad._ops.sparse.selection import pulled
from ndgrad.kvstore._base import KVStoreBase
from ndgrad.optimizer import Optimizer, Updater

Key = int | str
Step = Callable[[Any, NDArray, NDArray], Any]


def _grouped(keys: Any, values: Any) -> dict[Key, list[NDArray]]:
    """The arrays of each key. A key may come twice."""
    if not isinstance(keys, list | tuple | range):
        keys, values = [keys], [values]
    if not isinstance(values, list | tuple) or len(keys) != len(values):
        raise Mismatch(f"{len(keys)} keys need a list with an array, or a list of arrays, for each")
    grouped: dict[Key, list[NDArray]] = {}
    for key, value in zip(keys, values, strict=True):
        if not isinstance(key, str | numbers.Integral):
            raise InvalidType(f"a key must be an int or a string, got {key!r}")
        arrays = value if isinstance(value, list | tuple) else [value]
        if not arrays or not all(isinstance(each, NDArray) for each in arrays):
            raise InvalidType(f"key {key!r} needs an NDArray or a list of them, got {type(value).__name__}")
        grouped.setdefault(key if isinstance(key, str) else int(key), []).extend(arrays)
    return grouped


class KVStore(KVStoreBase):
    """Holds an array for each key. `key` may be a list, and so may the arrays of a key, one from each context.

    Each call is done when it returns, so `priority` changes nothing.
    """

    __module__ = "ndgrad.kvstore"

    def __init__(self, name: str = "local") -> None:
        self._name, self._values = name, dict[Key, NDArray]()
        self._updater: Step | None = None
        self._optimizing: Updater | None = None

    @property
    def type(self) -> str:
        return self._name

    @property
    def rank(self) -> int:
        return 0

    @property
    def local_rank(self) -> int:
        """This worker's number among those on its machine, by which to choose a GPU."""
        return 0

    @property
    def num_workers(self) -> int:
        return 1

    @staticmethod
    def is_capable(capability: str) -> bool:
        if capability.lower() != KVStoreBase.OPTIMIZER:
            raise InvalidValue(f"the only capability is {KVStoreBase.OPTIMIZER!r}, got {capability!r}")
        return True

    # Values.

    def _checked(self, keys: Any, values: Any) -> dict[Key, list[NDArray]]:
        grouped = _grouped(keys, values)
        for key, arrays in grouped.items():
            if key not in self._values:
                raise InvalidValue(f"key {key!r} is not in the store; call init first")
            for each in arrays:
                if each.shape != self._values[key].shape:
                    raise InvalidValue(f"key {key!r} has shape {self._values[key].shape}, but was given {each.shape}")
        return grouped

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of `value` under a new key."""
        grouped = _grouped(key, value)
        for name, arrays in grouped.items():
            if name in self._values or len(arrays) > 1:
                raise InvalidValue(f"key {name!r} can be initialized only once, with one array")
        with autograd.pause():
            self._values |= {name: as_nd(array).copy() for name, (array,) in grouped.items()}

    def _reduce(self, key: Key, arrays: list[NDArray]) -> NDArray:
        """The sum of what was pushed, on the stored array's context and in its dtype."""
        stored = self._values[key]
        wide = compute_dtype(stored._type) if len(arrays) > 1 else stored._type
        first, *others = (as_nd(each).as_in_context(stored.context).astype(wide, copy=False) for each in arrays)
        return sum(others, first).astype(stored._type)

    def _totals(self, grouped: dict[Key, list[NDArray]]) -> Iterable[tuple[Key, NDArray]]:
        return ((key, self._reduce(key, arrays)) for key, arrays in grouped.items())

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum a key's arrays. The sum replaces the stored value, or goes to the optimizer if there is one."""
        with autograd.pause():
            for name, total in self._totals(self._checked(key, value)):
                if self._updater is None:
                    total.copyto(self._values[name])
                else:
                    self._updater(name, total, self._values[name])

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy the stored value into each array of `out`, also a sparse one, whatever `ignore_sparse` says."""
        with autograd.pause():
            for name, arrays in self._checked(key, out).items():
                for each in arrays:
                    if each is not self._values[name]:
                        self._values[name].copyto(as_nd(each))

    def row_sparse_pull(self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None) -> None:
        """Give each array of `out` the stored rows that `row_ids` names, and zeros elsewhere.

        `row_ids` is one array for all, or is nested as `out` is.
        """
        grouped, given = self._checked(key, out), within(row_ids, NDArray)
        if len(given) == 1:
            ids = {name: given * len(arrays) for name, arrays in grouped.items()}
        else:
            ids = _grouped(key, row_ids) if given else {}
        if any(len(ids.get(name, ())) != len(arrays) for name, arrays in grouped.items()):
            raise Mismatch("row_ids must be one array, or have an array for each array of out")
        found = [
            (pulled(f"key {name!r}", self._values[name], rows), target)
            for name, arrays in grouped.items()
            for rows, target in zip(ids[name], arrays, strict=True)
        ]
        with autograd.pause():
            for rows, target in found:
                if not any(target is each for each in self._values.values()):  # a module's own weight keeps its rows
                    rows.copyto(target)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push`, and then `pull` into `out`, or else into `value`."""
        out = value if out is None else out
        self._checked(key, out)
        self.push(key, value, priority)
        self.pull(key, out, priority)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, and then `pull`."""
        self.init(key, value)
        self.pull(key, out, priority)

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    # The optimizer.

    def set_optimizer(self, optimizer: Optimizer) -> None:
        self._updater = self._optimizing = Updater(optimizer)

    def _set_updater(self, updater: Step) -> None:
        """`updater(key, pushed, stored)` changes `stored` in place."""
        self._updater, self._optimizing = updater, updater if isinstance(updater, Updater) else None

    def _adopt(self, weights: dict[Key, NDArray], step: Step, owner: Updater) -> None:
        """Store a module's own arrays, so that there is no second copy to make or to go stale."""
        self._values |= weights
        self._updater, self._optimizing = step, owner

    def _states(self) -> Updater:
        if self._optimizing is None:
            raise Mismatch("the store has no optimizer; call set_optimizer first")
        return self._optimizing

    def save_optimizer_states(self, fname: files.Path, dump_optimizer: bool = False) -> None:
        with saving.replacing(fname) as file:
            self._states()._write(file, dump_optimizer)

    def load_optimizer_states(self, fname: files.Path) -> None:
        with files.reading(fname) as file:
            self._states()._read(file)


def check_no_compression(params: Any) -> None:
    if params and dict(params) != dict(type="none"):
        raise InvalidValue(f"gradient compression is not supported, got compression_params={params}")
