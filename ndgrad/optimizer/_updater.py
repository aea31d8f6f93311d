"""An optimizer together with the states of its weights."""

import io
import itertools
from collections.abc import Callable
from typing import Any, BinaryIO

from ndgrad._base.errors import InvalidType
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import is_sparse
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._formats import files, mxnet_pickle
from ndgrad._formats import states as states_format
from ndgrad.context import Context
from ndgrad.optimizer._base import Optimizer
from ndgrad.optimizer._from_mxnet import Keys, read_states, renumbered, states_from_mxnet, tops, with_new_keys
from ndgrad.optimizer._precision import map_arrays
from ndgrad.optimizer._snapshot import Reader, Writer
from ndgrad.optimizer._together import step_together


class Updater:
    """Called as `updater(index, grad, weight)`, it takes a step, and creates the weight's state on the first.

    Updaters that share an optimizer share its settings and its schedule. Each counts the steps of its own weights.
    """

    _mxnet_keys: Keys | None = None  # a Trainer or a module may number its weights otherwise than MXNet's does

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise InvalidType(f"expected an Optimizer, got {type(optimizer).__name__}")
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self._places: dict[Any, Context] = {}  # where each state is known to lie
        self._ledger = optimizer._new_progress()

    def __getstate__(self) -> dict[str, Any]:
        is_served = self.optimizer._is_serving(self._ledger)
        own = {name: getattr(self.optimizer, name) for name in self._ledger} if is_served else self._ledger
        return vars(self) | dict(_ledger=dict(own))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _places={})
        if vars(self).pop("states_synced", None) is not None:  # MXNet pickled it
            self.states = states_from_mxnet(self.optimizer, self.states)
        if "_ledger" not in state:  # the optimizer has kept the counts
            self._ledger = {name: getattr(self.optimizer, name) for name in self.optimizer._new_progress()}
            self._ledger |= tops(self._ledger["_index_update_count"], self.optimizer.num_update)

    def _take_turn(self) -> None:
        if not self.optimizer._is_serving(self._ledger):
            self.optimizer._serve_user(self._ledger)

    def _describe_weights(self, **attributes: Any) -> None:
        """Give the optimizer attributes that it has only in this Updater's turn."""
        self.optimizer._serve_user({})
        self._ledger |= attributes
        self._take_turn()

    def _take_over(self, other: "Updater") -> None:
        """Go on from an Updater of the same optimizer that MXNet pickled."""
        self._take_turn()
        vars(self.optimizer).update(with_new_keys(other._ledger, self._mxnet_keys))
        self.states = renumbered(other.states, self._mxnet_keys)

    # Steps.

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """The three arguments may also be lists."""
        self._take_turn()
        if type(index) is not list and type(index) is not tuple:
            self._step_in_turn(index, grad, weight)
        elif self.optimizer.aggregate_num > 0:
            self._step_in_groups(list(zip(index, grad, weight, strict=True)))
        else:
            self._step_all(list(zip(index, grad, weight, strict=True)))

    def _step_all(self, steps: list[tuple[Any, Any, Any]], marks_stale: bool = False) -> None:
        """Each is (index, grad, weight). With `marks_stale`, a gradient is no longer fresh once it has been used."""
        if step_together(self, steps, marks_stale):
            return
        for has_sparse, alike in itertools.groupby(steps, lambda step: is_sparse(step[1]) or is_sparse(step[2])):
            run = list(alike)
            if has_sparse or len(run) == len(steps) or not step_together(self, run, marks_stale):
                for index, grad, weight in run:
                    self._step_in_turn(index, grad, weight)
                    if marks_stale:
                        weight._fresh_grad = False

    def _step_in_turn(self, index: Any, grad: Any, weight: Any) -> None:
        optimizer, states = self.optimizer, self.states
        if optimizer.aggregate_num > 0:
            self._step_in_groups([(index, grad, weight)])
        elif type(weight) is NDArray and self._places.get(index) is weight.context and index in states:
            optimizer.update_multi_precision(index, weight, grad, states[index])  # as it is after the first step
        else:
            optimizer.update_multi_precision(*self._arguments(index, grad, weight))

    def _step_in_groups(self, steps: list[tuple[Any, Any, Any]]) -> None:
        by_dtype: dict[Any, list[Any]] = {}
        for index, grad, weight in steps:
            by_dtype.setdefault(weight._type, []).append(self._arguments(index, grad, weight))
        most = self.optimizer.aggregate_num
        for alike in by_dtype.values():
            for start in range(0, len(alike), most):
                columns: Any = map(list, zip(*alike[start : start + most], strict=True))
                self.optimizer.update_multi_precision(*columns)

    def _arguments(self, index: Any, grad: Any, weight: Any) -> tuple[Any, Any, Any, Any]:
        if type(weight) is not NDArray:
            grad, weight = as_nd(grad), as_nd(weight)
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        if self._places.get(index) is not weight.context:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
            if weight.dtype in NARROW_FLOATS:
                self.states[index] = self.optimizer._widened_state(self.states[index])
            self._places[index] = weight.context
        return index, weight, grad, self.states[index]

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """`state` with its arrays on `context`."""
        return map_arrays(lambda each: each.as_in_context(context), state)

    # Files.

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states and the step counts as bytes. With `dump_optimizer`, also the settings and the scheduler."""
        buffer = io.BytesIO()
        self._write(buffer, dump_optimizer)
        return buffer.getvalue()

    def set_states(self, states: bytes) -> None:
        """Take over what `get_states` gave, here or in MXNet. After an error, nothing has changed."""
        with files.naming("the states"):
            self._read(io.BytesIO(states))

    def _progress_names(self) -> list[str]:
        return [*self.optimizer._new_progress(), "num_update", "begin_num_update"]

    def _write(self, file: BinaryIO, with_optimizer: bool, params: Any = None, **notes: Any) -> None:
        self._take_turn()
        writer, optimizer = Writer(), self.optimizer
        tree = dict(notes, kind=type(optimizer).__name__, params=params, states=writer.data(self.states))
        tree["optimizer"] = writer.settings(optimizer) if with_optimizer else None
        tree["progress"] = writer.data({name: getattr(optimizer, name) for name in self._progress_names()})
        states_format.write(file, tree, writer.arrays)

    def _read(
        self, file: BinaryIO, check: Callable[[Any], None] = lambda notes: None, trained: dict[int, Shape] | None = None
    ) -> dict[str, Any]:
        """Gives the file's JSON, for the notes that `_write` was given. `trained` has a module's shapes by index."""
        self._take_turn()
        if mxnet_pickle.is_pickle(content := file.read()):
            tree, arrays = read_states(content, self.optimizer, self._mxnet_keys, trained or {})
        else:
            tree, arrays = states_format.read(io.BytesIO(content))
        reader, optimizer, own = Reader(arrays), self.optimizer, type(self.optimizer).__name__
        try:
            if tree["kind"] != own:
                raise ValueError(f"these are the states of the optimizer {tree['kind']}, not of {own}")
            check(tree)
            states, progress = dict(reader.value(tree["states"])), None
            if tree["optimizer"] is not None:
                reader.value(tree["optimizer"], optimizer)
            if "progress" in tree:
                saved = reader.value(tree["progress"])
                progress = {name: saved[name] for name in self._progress_names()}
        except (LookupError, TypeError, RecursionError) as error:
            raise ValueError(f"the states are damaged ({error!r})") from None
        reader.commit()
        if progress is None:  # version 1 and MXNet have counts only among the optimizer's settings
            counts = optimizer._index_update_count if tree["optimizer"] else dict.fromkeys(states, optimizer.num_update)
            progress = tops(counts, optimizer.num_update) | dict(_index_update_count=counts)
        vars(optimizer).update(progress)
        self.states, self._places = states, {}
        return tree


def get_updater(optimizer: Optimizer) -> Updater:
    """An Updater with no states yet."""
    return Updater(optimizer)
