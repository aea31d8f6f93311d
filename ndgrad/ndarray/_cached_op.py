"""A symbol as a function of arrays."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue
from ndgrad._core.array import NDArray, as_nd, as_numpy
from ndgrad._core.write import write
from ndgrad._graph import queries
from ndgrad._graph.interpret import Watcher
from ndgrad._graph.monitoring import call_op_hook
from ndgrad._graph.runner import Runner
from ndgrad.context import current_context

_HINTS = """static_alloc static_shape inline_limit forward_bulk_size backward_bulk_size data_indices param_indices
    subgraph is_dynamic"""


class CachedOp:
    """Runs the symbol `sym` as a hybridized block would: compiled, in autograd's modes, and recorded.

    Call it with an array for each of `sym.list_inputs()`. `flags` are pairs of a hint of MXNet's and its value, and
    have no effect.
    """

    __module__ = "ndgrad.ndarray"

    def __init__(self, sym: Any, flags: Iterable[tuple[str, Any]] = ()) -> None:
        if not hasattr(sym, "list_inputs"):
            raise InvalidType(f"CachedOp needs a Symbol, got {type(sym).__name__}")
        if unknown := [key for key in dict(flags) if key not in _HINTS.split()]:
            raise InvalidValue(f"CachedOp has no flag {unknown[0]!r}; its flags are {', '.join(_HINTS.split())}")
        self._names, self._runner = sym.list_inputs(), Runner(sym._graph)
        self.is_np_sym = hasattr(sym, "num_outputs")
        self._watch: Watcher | None = None

    def __call__(self, *args: NDArray, out: Any = None, name: str | None = None) -> Any:
        """The only output, or a list of them. They are written to `out`, if that is given."""
        if len(args) != len(self._names):
            raise InvalidValue(f"this CachedOp takes the inputs {queries.some(self._names)}, but got {len(args)}")
        for role, each in zip(self._names, args, strict=True):
            if not isinstance(each, NDArray):
                raise InvalidType(f"CachedOp: {role!r} must be an NDArray, got {type(each).__name__}")
        context = args[0].context if args else current_context()
        results = self._runner.run(list(map(as_nd, args)), context, None, self._watch)
        if out is not None:
            _write_all(list(out) if isinstance(out, list | tuple) else [out], results)
            return out
        results = list(map(as_numpy if self.is_np_sym else as_nd, results))
        return results[0] if len(results) == 1 else results

    def _register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """As `Block.register_op_hook`."""
        self._watch = functools.partial(call_op_hook, callback, monitor_all)


def _write_all(targets: list[Any], results: list[NDArray]) -> None:
    if len(targets) != len(results) or not all(isinstance(each, NDArray) for each in targets):
        raise InvalidType(f"CachedOp: out must be {len(results)} NDArray(s)")
    for target, result in zip(targets, results, strict=True):
        if (target.shape, target._type) != (result.shape, result._type):
            wanted, given = (f"{each._type.__name__}{list(each.shape)}" for each in (result, target))
            raise InvalidValue(f"CachedOp: out must be {wanted}, got {given}")
        if not target.writable:
            raise InvalidValue("CachedOp: out must be writable")
    for target, result in zip(targets, results, strict=True):
        write(target, result)
