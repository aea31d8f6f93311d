"""What a store must do."""

from typing import Any, ClassVar

from ndgrad._base.registry import Class, Registry


class KVStoreBase:
    """A store of your own defines at least `broadcast` and `pushpull`. A key is an int or a string."""

    __module__ = "ndgrad.kvstore"
    OPTIMIZER: ClassVar[str] = "optimizer"
    kv_registry: ClassVar[dict[str, type]]

    @staticmethod
    def register(klass: Class) -> Class:
        """Let `create` find a subclass by its name, in any case. This can decorate the class."""
        return _registry.register(klass)

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Copy the first worker's `value` into `out`, on every worker."""
        raise self._lacks("broadcast")

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sum the arrays in `value` into each of `out`, which is by default `value`."""
        raise self._lacks("pushpull")

    def is_capable(self, capability: str) -> bool:
        """Whether the store can do what is named. The only name is `OPTIMIZER`."""
        raise self._lacks("is_capable")

    def set_optimizer(self, optimizer: Any) -> None:
        """From now on, a pushed sum is a gradient by which the stored value steps."""
        raise self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: Any, dump_optimizer: bool = False) -> None:
        """With `dump_optimizer`, also save its settings and counts."""
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: Any) -> None:
        """Continue from `save_optimizer_states`."""
        raise self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name from which `create` made it."""
        raise self._lacks("type")

    @property
    def rank(self) -> int:
        """This worker's number, from 0."""
        raise self._lacks("rank")

    @property
    def num_workers(self) -> int:
        raise self._lacks("num_workers")


_registry = Registry(KVStoreBase, "kvstore")
KVStoreBase.kv_registry = _registry.classes
