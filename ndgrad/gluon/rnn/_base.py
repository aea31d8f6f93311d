"""What all cells share: first states, step counts and unrolling."""

from collections.abc import Callable
from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import Mismatch
from ndgrad._core.modes import is_np_array, is_np_shape
from ndgrad.gluon._block import Block
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon.rnn._sequences import Timeline, is_merged

StateInfo = list[dict[str, Any]]
Maker = Callable[..., Any]


def make_state(func: Maker, name: str, info: dict[str, Any] | None, options: dict[str, Any]) -> Any:
    given = {key: each for key, each in (info or {}).items() if key != "__layout__"} | options
    if is_np_shape() and "shape" in given:
        given["shape"] = tuple([length or -1 for length in given["shape"]])
    state = func(name=name, **given)
    return state.as_np_ndarray() if is_np_array() else state


def classed_like(states: list[Any], inputs: Any) -> list[Any]:
    is_legacy = type(inputs) in (nd.NDArray, sym.Symbol)
    return [each.as_nd_ndarray() if is_legacy else each.as_np_ndarray() for each in states]


class RecurrentCell(Block):
    """One step of a recurrent network: `output, states = cell(input, states)`."""

    _init_counter = _counter = -1  # the numbers in the names of the newest first state and step

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)

    def _child_cells(self) -> list["RecurrentCell"]:
        return [each for each in self._children.values() if isinstance(each, RecurrentCell)]

    def reset(self) -> None:
        """Get ready for another sequence."""
        self._init_counter = self._counter = -1
        for each in self._child_cells():
            each.reset()

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape and layout of each state."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    def begin_state(self, batch_size: int = 0, func: Maker = nd.zeros, **kwargs: Any) -> list[Any]:
        """The first states. `func` makes each from a name, a shape and `kwargs`."""
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            states.append(make_state(func, f"{self.prefix}begin_state_{self._init_counter}", info, kwargs))
        return states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        """Run `length` steps, and give the outputs and the last states.

        `inputs` is a list of steps, or one array in `layout`; `merge_outputs` chooses between those for the outputs.
        Past its `valid_length`, a sequence gives zeros and keeps its states.
        """
        self.reset()
        time = Timeline(length, inputs, layout, valid_length)
        if begin_state is None:
            begin_state = classed_like(self._zero_states(time), time.first)
        states = [begin_state] if is_merged(begin_state) else list(begin_state)
        outputs, states = self._unroll(time, inputs, states, layout, merge_outputs)
        return time.formed(outputs, merge_outputs), states

    def _zero_states(self, time: Timeline) -> list[Any]:
        if time.F is nd:
            with time.first.context:
                return self.begin_state(batch_size=time.batch_size, func=nd.zeros, dtype=time.first.dtype)
        dtype = next((each.dtype for each in self.collect_params().values()), "float32")
        return self.begin_state(batch_size=0, func=time.F.zeros, dtype=dtype)

    def _unroll(self, time: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        """The outputs may come in either form."""
        outputs, history = [], []
        # The cell still steps through the padding, where a NaN would reach the gradients of its weights.
        for step in time.steps(time.masked(inputs)):
            output, states = self(step, states)
            outputs.append(output)
            if time.valid_length is not None:
                history.append(states)
        return time.masked(outputs), [time.last(each) for each in zip(*history, strict=True)] if history else states

    def _check_states(self, states: Any) -> None:
        count = len(self.state_info())
        if not isinstance(states, list | tuple) or len(states) != count:
            found = len(states) if isinstance(states, list | tuple) else type(states).__name__
            raise Mismatch(f"{self.name or type(self).__name__} takes a list of {count} states, got {found}")

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        if isinstance(activation, str):
            return F.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs) if isinstance(activation, Block) else activation(inputs, **kwargs)

    def _remembers(self) -> bool:
        """Whether it carries more than its states from step to step."""
        return any(each._remembers() for each in self._child_cells())

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward(F, inputs, states, **parameters)`."""

    def hybridize(self, active: bool = True, backend: str | None = None, **kwargs: Any) -> None:
        HybridBlock.hybridize(self, active, backend, **kwargs)
        self._active = active and not self._remembers()  # a graph of one step would forget
