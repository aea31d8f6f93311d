"""Arrays whose values wait for another device's call, as those of SyncBatchNorm do.

A program runs one device's whole forward pass before the next begins. So a call on such an array only finds its shape,
and is run later, once its inputs are there. The last device waits for nothing, and gets plain arrays.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from ndgrad._base.errors import MXNetError, NeedsValues
from ndgrad._base.nests import mapped, within
from ndgrad._base.types import DType, Shape
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core import write
from ndgrad._core.array import NDArray
from ndgrad._core.calls import nearest_calls, record_call
from ndgrad._core.composite import Composite
from ndgrad._core.dispatch import frozen
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_recording, is_training
from ndgrad._core.tracer import placeholder
from ndgrad._core.watch import Watching
from ndgrad._ops.registry import OPERATORS
from ndgrad.context import Context, current_context

PATIENCE = 120  # seconds that a device's own thread waits for the others
TOO_EARLY = (
    "this array follows from a SyncBatchNorm, so it has values only once each of its num_devices devices has run the "
    "forward pass. Run them all first; or for each device's own statistics, set num_devices=1"
)


class Pending(Composite):
    """Once `value` is set, it stands for that array."""

    def __init__(self, shape: Shape, dtype: DType, context: Context) -> None:
        super().__init__(shape, dtype, context)
        self.value: NDArray | None = None  # which may be pending in turn

    def _settled(self) -> NDArray:
        return self if self.value is None else settled(self.value)

    def _dense(self) -> NDArray:
        with BACKLOG.changed:
            patience = 0 if threading.current_thread() is threading.main_thread() else PATIENCE
            if not BACKLOG.changed.wait_for(lambda: not isinstance(self._settled(), Pending), patience):
                BACKLOG.clear()
                raise MXNetError(TOO_EARLY)
            return self._settled()

    def _operate(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if kwargs.get("out") is not None:
            args, kwargs = mapped(Pending._dense, (args, kwargs), Pending)
        return deferred(operator, args, kwargs, writes=bool(operator._definition.auxiliary))

    def _frozen(self) -> NDArray:
        return frozen(self._dense())

    def _alias(self) -> NDArray:
        return write.alias(self._dense())

    def _assign(self, value: NDArray) -> None:
        write.write(self._dense(), value)

    def _add_to(self, target: NDArray, sign: int) -> bool:
        return False

    def as_in_context(self, context: Context) -> NDArray:
        if isinstance(self._settled(), Pending) and context != self.context:
            moved = Pending(self.shape, self._type, context)
            return BACKLOG.add(lambda x: x.as_in_context(context), (self,), {}, moved)
        return self if context == self.context else self._dense().as_in_context(context)

    def copyto(self, other: Any) -> NDArray:
        if isinstance(other, Context):
            return self.as_in_context(other).copy()
        return self._dense().copyto(other)

    @property
    def T(self) -> NDArray:
        return deferred(lambda x: x.T, (self,), {})

    def __repr__(self) -> str:
        if isinstance(found := self._settled(), Pending):
            return f"<NDArray {'x'.join(map(str, self.shape))} @{self.context}, which waits for other devices>"
        return repr(found)


def settled(value: Any) -> Any:
    return value._settled() if isinstance(value, Pending) else value


def _waits(arguments: Any) -> bool:
    return any(isinstance(settled(each), Pending) for each in within(arguments, Pending))


def _snapshot(value: Any) -> Any:
    """What a later write to `value` does not reach. It keeps the history."""
    if isinstance(value, numpy.ndarray):
        return value.copy()
    return value if isinstance(value, Pending) else OPERATORS["identity"](value)


class _Share:
    """On the tape, it marks the result of the device `context`, whose gradient also needs those of all `contexts`."""

    def __init__(self, context: Context, contexts: set[Context]) -> None:
        self.context, self.contexts = context, contexts

    def __call__(self, gradients: dict[int, NDArray], request: Any) -> list[NDArray]:
        return [gradients[0]]


class _Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Pending]
    results: list[Pending]
    modes: tuple[bool, bool]
    context: Context

    def run(self) -> None:
        args, kwargs = mapped(settled, (self.args, self.kwargs), Pending)
        with self.context, ModeScope(*self.modes):
            values = within(self.function(*args, **kwargs), NDArray)
        for result, value in zip(self.results, values, strict=True):
            if (value.shape, value._type) != (result.shape, result._type):
                raise MXNetError(TOO_EARLY)
            result.value = value


class Backlog:
    """What waits: `calls` in order, the `meetings` of devices by a layer's key, and the `heads` of backward."""

    def __init__(self) -> None:
        self.changed = threading.Condition(threading.RLock())
        self.calls: list[_Call] = []
        self.meetings: dict[str, list[dict[Context, Any]]] = {}
        self.heads: list[tuple[NDArray, NDArray | None]] = []
        # The result of each device's newest call of a layer, by the layer's key and the device.
        self.latest = weakref.WeakValueDictionary[tuple[str, Context], Pending]()
        self.is_running = False
        self.is_in_use = False  # until then, backward need not look for a _Share

    def clear(self) -> None:
        """After an error, so that no later batch meets a part of this one."""
        for each in self.calls, self.meetings, self.heads, self.latest:
            each.clear()

    def add(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], results: Any) -> Any:
        inputs, modes = within((args, kwargs), Pending), (is_recording(), is_training())
        with self.changed:
            self.calls.append(_Call(function, args, kwargs, inputs, within(results, Pending), modes, current_context()))
            if not _waits(inputs):  # another thread has just brought them
                self.run_ready()
        return results

    def run_ready(self) -> None:
        """Run each call whose inputs are there. One of them may complete another meeting, and so call this."""
        if self.is_running:
            return
        self.is_running = True
        try:
            while self._run_through():
                pass
        except BaseException:
            self.clear()
            raise
        finally:
            self.is_running = False
            self.changed.notify_all()

    def _run_through(self) -> bool:
        """Whether any call ran."""
        left = []
        for call in self.calls:
            if any(isinstance(each._settled(), Pending) for each in call.inputs):
                left.append(call)
            else:
                call.run()
        ran, self.calls = len(left) < len(self.calls), left
        return ran

    def shared(self, result: NDArray, contexts: set[Context]) -> NDArray:
        """`result`, marked so that its backward pass waits for the losses of all `contexts`."""
        return record_call((result,), [result], _Share(result.context, contexts))[0]

    def _lacks_a_device(self, head: NDArray) -> bool:
        """Whether `head` follows from a shared batch, and some device has not yet given its loss."""
        if isinstance(head, Pending):
            return True
        if not (own := nearest_calls(head, _Share)[0]):
            return False
        others = [settled(each) for each, _ in self.heads]
        shares = own + [share for each in others for share in nearest_calls(each, _Share)[0]]
        reached = {each.context for each in shares}
        return any(each.contexts - reached for each in own)

    def puts_off_backward(self, head: NDArray, gradient: Any) -> bool:
        """The gradients of the devices depend on each other, so all but the last leave their heads here."""
        if not self._lacks_a_device(settled(head)):
            return False
        if threading.current_thread() is not threading.main_thread():
            raise MXNetError("after a SyncBatchNorm, call autograd.backward once, with the losses of all threads")
        self.heads.append((head, mapped(_snapshot, gradient, NDArray)))
        return True

    def check_backward_is_done(self) -> None:
        if self.heads:
            self.clear()
            raise MXNetError(
                "after a SyncBatchNorm, there are gradients only once backward has been called on the losses of all "
                "its devices, but it was called on only some"
            )

    def take_heads(self) -> list[tuple[NDArray, NDArray | None]]:
        heads, self.heads = self.heads, []
        return heads


BACKLOG = Backlog()


def deferred(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], writes: bool = False) -> Any:
    """`function(*args, **kwargs)`, now if it can be. Unless it `writes` to them, it gets its inputs as they are now."""
    args, kwargs = mapped(settled, (args, kwargs), Pending)
    if not (inputs := within((args, kwargs), Pending)):
        return function(*args, **kwargs)
    blank_args, blank_kwargs = mapped(lambda x: placeholder(x.shape, x._type, TRACING), (args, kwargs), NDArray)
    context = blank_kwargs.pop("ctx", None) or inputs[0].context
    try:
        with TRACING, ModeScope(False, is_training()), Watching(None):
            blanks = function(*blank_args, **blank_kwargs)
    except NeedsValues:
        args, kwargs = mapped(Pending._dense, (args, kwargs), Pending)
        return function(*args, **kwargs)
    if not writes:
        args, kwargs = mapped(_snapshot, (args, kwargs), NDArray | numpy.ndarray)
    return BACKLOG.add(function, args, kwargs, mapped(lambda x: Pending(x.shape, x._type, context), blanks, NDArray))


def _deferring(name: str) -> Callable[..., Any]:
    def call(x: NDArray, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(x, name)(*args, **kwargs)

    return lambda *args, **kwargs: deferred(call, args, kwargs)


def _reading(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self._dense(), name)(*args, **kwargs)


# The methods that are not operators.
_BINARY = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"
_OTHERS = "eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "getitem"
_COMPUTING = *_BINARY, *[f"r{each}" for each in _BINARY], *_OTHERS
_READING = """asnumpy asscalar wait_to_read attach_grad as_np_ndarray __array__ __dlpack__ __reduce__ __bool__
__int__ __float__ __setitem__ __iadd__ __isub__ __imul__ __itruediv__"""
for _name in "reshape", "detach", "astype", *[f"__{each}__" for each in _COMPUTING]:
    setattr(Pending, _name, _deferring(_name))
for _name in _READING.split():
    setattr(Pending, _name, _reading(_name))
