"""An optimizer together with the states of its weights."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

from ndgrad._core.array import NDArray, as_legacy
from ndgrad._errors import InvalidType
from ndgrad._formats import files
from ndgrad._formats import states as states_format
from ndgrad.context import Context
from ndgrad.optimizer._base import Optimizer
from ndgrad.optimizer._snapshot import Reader, Writer


class Updater:
    """Called as `updater(index, grad, weight)`, it takes a step, and creates the weight's state on the first."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise InvalidType(f"expected an Optimizer, got {type(optimizer).__name__}")
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self._places: dict[Any, Context] = {}  # where each state is known to lie

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """The three arguments may also be lists."""
        is_list = type(index) is list or type(index) is tuple
        if self.optimizer.aggregate_num > 0:
            self._step_in_groups(list(zip(index, grad, weight, strict=True)) if is_list else [(index, grad, weight)])
        elif is_list:
            for each in list(zip(index, grad, weight, strict=True)):
                self(*each)
        else:
            self.optimizer.update_multi_precision(*self._arguments(index, grad, weight))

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
            grad, weight = as_legacy(grad), as_legacy(weight)
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        if self._places.get(index) is not weight.context:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
            self._places[index] = weight.context
        return index, weight, grad, self.states[index]

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """`state` with its arrays on `context`."""
        if isinstance(state, NDArray):
            return state.as_in_context(context)
        if type(state) is dict:
            return {key: self.sync_state_context(each, context) for key, each in state.items()}
        if type(state) in (list, tuple):
            return type(state)(self.sync_state_context(each, context) for each in state)
        return state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states as bytes. With `dump_optimizer`, also the optimizer's settings, counts and scheduler."""
        buffer = io.BytesIO()
        self._write(buffer, dump_optimizer)
        return buffer.getvalue()

    def set_states(self, states: bytes) -> None:
        """Take over what `get_states` gave. After an error, nothing has changed."""
        with files.naming("the states"):
            self._read(io.BytesIO(states))

    def _write(self, file: BinaryIO, with_optimizer: bool, params: Any = None) -> None:
        writer = Writer()
        tree = dict(kind=type(self.optimizer).__name__, params=params, states=writer.data(self.states))
        tree["optimizer"] = writer.settings(self.optimizer) if with_optimizer else None
        states_format.write(file, tree, writer.arrays)

    def _read(self, file: BinaryIO, check_params: Callable[[Any], None] = lambda params: None) -> None:
        tree, arrays = states_format.read(file)
        reader, own = Reader(arrays), type(self.optimizer).__name__
        try:
            if tree["kind"] != own:
                raise ValueError(f"these are the states of the optimizer {tree['kind']}, not of {own}")
            check_params(tree["params"])
            states = dict(reader.value(tree["states"]))
            if tree["optimizer"] is not None:
                reader.value(tree["optimizer"], self.optimizer)
        except (LookupError, TypeError, RecursionError) as error:
            raise ValueError(f"the states are damaged ({error!r})") from None
        reader.commit()
        self.states, self._places = states, {}


def get_updater(optimizer: Optimizer) -> Updater:
    """An Updater with no states yet."""
    return Updater(optimizer)
