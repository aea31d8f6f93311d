"""What all symbolic cells share."""

from collections.abc import Mapping
from typing import Any

from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import Mismatch
from ndgrad.gluon.rnn._sequences import Timeline, is_merged

Step = tuple[Any, list[Any]]
Args = dict[str, Any]
_PIECES = "i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias"


class Sequence(Timeline):
    """Turns a symbol with a time axis into a list of steps, and back."""

    def __init__(self, length: int, inputs: Any, layout: str) -> None:
        if is_merged(inputs) and len(inputs.list_outputs()) > 1:
            raise Mismatch("unroll takes a symbol with one output, or a list of steps; use list(inputs)")
        super().__init__(length, inputs, layout, None)

    def shaped(self, sequence: Any, merge: bool | None) -> Any:
        """None leaves it as it is."""
        if merge is None or bool(merge) == is_merged(sequence):
            return sequence
        return sym.stack(*sequence, axis=self.axis) if merge else self.steps(sequence)


def taken(args: Args, name: str) -> Any:
    if name not in args:
        raise Mismatch(f"the weights lack {name!r}")
    return args.pop(name)


class RNNParams:
    """Variables by name. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._params = prefix, dict[str, Any]()

    def get(self, name: str, **kwargs: Any) -> Any:
        """The variable of the prefix and `name`, which the first call makes with `kwargs`."""
        if (name := self._prefix + name) not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """A subclass defines `state_info` and `__call__`."""

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._own_params, self._modified = prefix, params is None, False
        self._params = RNNParams(prefix) if params is None else params
        self.reset()

    def reset(self) -> None:
        """Start the names of steps and states again, for another graph."""
        self._counter = self._init_counter = -1
        for each in getattr(self, "_cells", ()):
            each.reset()

    def __call__(self, inputs: Any, states: Any) -> Step:
        """One step's output, and the next states."""
        raise NotImplementedError(f"{type(self).__name__} cannot take single steps; use unroll")

    @property
    def params(self) -> RNNParams:
        self._own_params = False
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """The `shape` and `__layout__` of each state. The batch axis is 0 long."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    @property
    def state_shape(self) -> list[Any]:
        return [each["shape"] for each in self.state_info]

    @property
    def _gate_names(self) -> Any:
        return ()

    def begin_state(self, func: Any = sym.zeros, **kwargs: Any) -> list[Any]:
        """The first states, each made by `func` from a name, its `state_info` and `kwargs`."""
        if self._modified:
            raise Mismatch("this cell is inside a modifier, such as ZoneoutCell; call the modifier")
        states = []
        for info in self.state_info:
            self._init_counter += 1
            states.append(func(name=f"{self._prefix}begin_state_{self._init_counter}", **kwargs | (info or {})))
        return states

    def _gate_pieces(self) -> dict[str, list[str]]:
        gates = self._gate_names
        return {
            self._prefix + piece: [self._prefix + piece.replace("_", f"{gate}_") for gate in gates]
            for piece in (_PIECES if gates else ())
        }

    def unpack_weights(self, args: Mapping[str, Any]) -> Args:
        """A copy of `args` with an array for each gate, the form in which fused and unfused cells agree."""
        args = dict(args)
        for whole, names in self._gate_pieces().items():
            array = taken(args, whole)
            rows = array.shape[0] // len(names)
            args |= {name: array[at * rows : (at + 1) * rows].copy() for at, name in enumerate(names)}
        return args

    def pack_weights(self, args: Mapping[str, Any]) -> Args:
        """Undoes `unpack_weights`."""
        args = dict(args)
        for whole, names in self._gate_pieces().items():
            args[whole] = nd.concat(*[taken(args, name) for name in names], dim=0)
        return args

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Step:
        """The outputs of `length` steps, and the last states.

        `inputs` is one symbol in `layout`, or a list of steps. `merge_outputs` picks the form of the outputs in the
        same way; None takes the cheaper.
        """
        self.reset()
        time, outputs = Sequence(length, inputs, layout), []
        states = self.begin_state() if begin_state is None else begin_state
        for step in time.steps(inputs):
            output, states = self(step, states)
            outputs.append(output)
        return time.shaped(outputs, merge_outputs), states

    def _get_activation(self, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        if isinstance(activation, str):
            return sym.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs, **kwargs)
