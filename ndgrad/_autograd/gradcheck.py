"""`autograd.gradcheck`."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad._autograd.derivatives import Recorded
from ndgrad._autograd.differences import Fault, FaultSearch, Tolerance, Vector, random_weights
from ndgrad._autograd.sites import described
from ndgrad._autograd.widening import Widener
from ndgrad._base.errors import REPORTED, InvalidIndex, InvalidType, InvalidValue, Mismatch
from ndgrad._base.nests import as_arguments, mapped, within
from ndgrad._core.array import NDArray, as_nd, like
from ndgrad._core.dispatch import frozen
from ndgrad._core.host import from_host, to_numpy
from ndgrad._core.modes import STATES_HELD
from ndgrad._core.scopes import ModeScope
from ndgrad._core.watch import Call, Watching
from ndgrad._primitives import layout

Function = Callable[..., Any]
_NUDGE = 1e-3


def gradcheck(
    f: Function, inputs: Any, order: int = 1, *, eps: float = 1e-6, rtol: float = 1e-5, atol: float = 1e-7,
    train_mode: bool = True,
) -> bool:  # fmt: skip
    """Compare the gradients of `f` with finite differences, in float64. It returns True, or raises an error that names
    the input, the element and, where it can, the first operator at fault.

    `inputs` is an array, or a list of the arguments. For a Gluon block, the parameters are checked too. With `order=2`,
    so are the gradients of the gradients. No array, gradient buffer or running statistic changes.
    """
    if order not in (1, 2):
        raise InvalidValue(f"gradcheck: order must be 1 or 2, got {order!r}")
    if not (0 < eps < math.inf and rtol >= 0 and atol >= 0):
        raise InvalidValue(f"gradcheck: eps must be positive, and no tolerance negative; got {eps}, {rtol} and {atol}")
    if isinstance(f, type) or not callable(f):
        raise InvalidType(f"gradcheck: f must be a function, or an instance of a Function or a block, got {f!r}")
    arguments = as_arguments(inputs)
    named = {
        f"input {position}" + f" (array {at})" * (not isinstance(argument, NDArray)): array
        for position, argument in enumerate(arguments)
        for at, array in enumerate(within(argument, NDArray))
    }
    with ModeScope(False, train_mode), STATES_HELD.scope(True), numpy.errstate(all="ignore"):
        subject = _Subject(f, arguments)
        try:
            named |= subject.parameter_arrays()
            for each in range(1, order + 1):
                _Check(subject, named, each, Tolerance(eps, rtol, atol), train_mode).verify()
        finally:
            subject.restore()
    return True


class _Subject:
    """`f` as a function of flat arrays: those in its arguments, and then a block's parameters."""

    def __init__(self, f: Function, arguments: list[Any]) -> None:
        self.f, self.arguments, self.values = f, arguments, dict[Any, list[NDArray]]()
        self.attributes: list[tuple[Any, dict[str, Any]]] = []
        if hasattr(f, "collect_params"):
            f.apply(lambda block: self.attributes.append((block, dict(vars(block)))))  # type: ignore[attr-defined]

    def parameter_arrays(self) -> dict[str, NDArray]:
        parameters = list(self.f.collect_params().values()) if hasattr(self.f, "collect_params") else []
        if any(each._data is None for each in parameters):  # the first call gives them their shapes
            Widener().run(self.f, *mapped(frozen, self.arguments, NDArray))
        self.values = {each: each._data for each in parameters if each._data is not None and each.grad_req != "null"}
        return {
            f"parameter {each.name!r}" + f" on {x.context}" * (at > 0): x
            for each, arrays in self.values.items()
            for at, x in enumerate(arrays)
        }

    def __call__(self, *arrays: NDArray) -> Any:
        """The parameters keep their new values, since a `checkpoint` reads them again in backward."""
        self.restore()
        rest = iter(arrays)
        arguments = mapped(lambda _: next(rest), self.arguments, NDArray)
        for each, own in self.values.items():
            each._data = [next(rest) for _ in own]
        return self.f(*arguments)

    def restore(self) -> None:
        """Also the arrays that a block keeps between calls, such as a cell's masks."""
        for each, own in self.values.items():
            each._data = own
        for block, before in self.attributes:
            for name, value in list(vars(block).items()):
                if value is not before.get(name) and within(value, NDArray):
                    vars(block)[name] = before.get(name)


def _flat(arrays: Sequence[NDArray]) -> Vector:
    return numpy.concatenate([to_numpy(frozen(each)).ravel() for each in arrays], dtype=numpy.float64)


def _arrays_like(values: Vector, models: Sequence[NDArray]) -> list[NDArray]:
    parts = numpy.split(values, numpy.cumsum([each.size for each in models])[:-1])
    with Watching(None):
        return [
            like(from_host(v.reshape(x.shape), "float64", x.context), x) for v, x in zip(parts, models, strict=True)
        ]


def _nudged(x: NDArray, seed: int) -> NDArray:
    """Upward, so that an index stays the same."""
    values = _flat([x])
    return _arrays_like(values + abs(random_weights(x.size, [3, seed])) * _NUDGE * numpy.maximum(1, abs(values)), [x])[
        0
    ]


def _differ(first: Sequence[NDArray], second: Sequence[NDArray]) -> bool:
    if [each.shape for each in first] != [each.shape for each in second]:
        return True
    return bool(first) and not numpy.array_equal(_flat(first), _flat(second), equal_nan=True)


def _element(name: str, array: NDArray, at: int) -> str:
    return f"{name} at {[int(each) for each in numpy.unravel_index(at, array.shape)]}"


class _Check:
    """Of one order. For the second, the function becomes its gradient, with the head gradients as further inputs."""

    def __init__(
        self, f: Function, named: dict[str, NDArray], order: int, tolerance: Tolerance, training: bool
    ) -> None:
        self.f, self.given, self.order, self.tolerance, self.training = f, list(named.values()), 1, tolerance, training
        floats = {name: each for name, each in named.items() if layout.is_float(as_nd(each))}
        if not floats:
            raise InvalidType("gradcheck: there is no floating-point NDArray among the inputs")
        self.names, self.fixed, self.met_kink = list(floats), set[int](), False
        self.inputs = _arrays_like(_flat(list(floats.values())), list(floats.values()))
        self.forward = Widener(noting=True)
        outputs = self._record(self.inputs, self.forward).outputs
        self.output_names = ["the output"] if len(outputs) == 1 else [f"output {at}" for at in range(len(outputs))]
        if order == 2:
            heads = [f"the head gradient of {name}" for name in self.output_names]
            self.order, self.output_names = 2, [f"the gradient of {name}" for name in self.names]
            self.names += heads
            self.inputs += _arrays_like(random_weights(sum(each.size for each in outputs), 2), outputs)

    def _function(self, *floats: NDArray) -> Any:
        rest = iter(floats)
        return self.f(*[next(rest) if layout.is_float(as_nd(each)) else frozen(each) for each in self.given])

    def _gradient(self, *arrays: NDArray) -> list[NDArray]:
        count = len(self.output_names)
        return Recorded("gradcheck", self._function, arrays[:count], None).pull(arrays[count:], True)

    def _record(self, inputs: list[NDArray], watcher: Widener | None = None) -> Recorded:
        function = self._function if self.order == 1 else self._gradient
        return (watcher or Widener()).run(Recorded, "gradcheck", function, inputs, self.training)

    def _backward(self, head: Vector) -> list[NDArray]:
        call = self._record(self.inputs)
        return Widener().run(call.pull, _arrays_like(head, call.outputs), False)

    def verify(self) -> None:
        if problem := self.problem():
            raise Mismatch(f"gradcheck: {problem}{self._culprit()}")

    def problem(self) -> str | None:
        """Where it meets a kink, or a fault, it also looks at a point nearby."""
        self.met_kink = False
        problem = self._problem_here()
        if not (self.met_kink or (problem and "is wrong" in problem)):
            return problem
        inputs, nearby = self.inputs, problem
        try:
            self.inputs = [x if at in self.fixed else _nudged(x, at) for at, x in enumerate(inputs)]
            with contextlib.suppress(InvalidValue):
                nearby = self._problem_here()
        finally:
            self.inputs = inputs
        if problem and not nearby:
            return f"{problem} It is right at a point nearby, so these inputs are special: a zero, a tie or a kink."
        return problem or (nearby and f"just beside these inputs, which lie on a kink, {nearby}")

    def _problem_here(self) -> str | None:
        first, second = Widener(noting=True), Widener(noting=True)
        call, again = self._record(self.inputs, first), self._record(self.inputs, second)
        if _differ(call.outputs, again.outputs):
            raise Mismatch(
                f"gradcheck: the function is not deterministic: two runs differ.{_divergence(first, second)}"
            )
        y = _flat(call.outputs)
        if numpy.isnan(y).any():
            where = self._output(call, int(numpy.isnan(y).argmax()))
            raise InvalidValue(f"gradcheck: {where} is NaN, which has no slope; detect_anomaly finds what made it")
        head = random_weights(y.size, 0)
        gradients, repeated = self._backward(head), self._backward(head)
        for name, a, b in zip(self.names, gradients, repeated, strict=True):
            if _differ([a], [b]):
                at = int(numpy.isclose(one := _flat([a]), other := _flat([b]), 0, 0, True).argmin())
                found = f"two runs give {one[at]:.17g} and {other[at]:.17g}"
                return f"backward is not deterministic: for {_element(name, a, at)}, {found}."
        for at, (name, x) in enumerate(zip(self.names, self.inputs, strict=True)):
            if fault := (search := self._search(y, at)).fault(head, _flat([gradients[at]])):
                return self._worded(fault, call, _element(name, x, fault.element))
            self.met_kink |= search.met_kink
        return None

    def _search(self, y: Vector, at: int) -> FaultSearch:
        def forward(values: Vector) -> Vector:
            moved = self.inputs[:at] + _arrays_like(values, [self.inputs[at]]) + self.inputs[at + 1 :]
            try:
                outputs = _flat(self._record(moved).outputs)
            except (InvalidValue, InvalidIndex):  # such as a label that must be a whole number
                self.fixed.add(at)
                return y * numpy.nan
            return outputs if outputs.size == y.size else y * numpy.nan

        def backward(head: Vector) -> Vector:
            return _flat([self._backward(head)[at]])

        return FaultSearch(forward, backward, _flat([self.inputs[at]]), y, self.tolerance)

    def _output(self, call: Recorded, at: int) -> str:
        ends = numpy.cumsum([each.size for each in call.outputs])
        which = int(numpy.searchsorted(ends, at, "right"))
        return _element(self.output_names[which], call.outputs[which], at - ends[which] + call.outputs[which].size)

    def _worded(self, fault: Fault, call: Recorded, element: str) -> str:
        output = "a weighted sum of the outputs" if fault.output is None else self._output(call, fault.output)
        return (
            f"the {'second ' * (self.order == 2)}derivative is wrong for {element}: backward gives {output} a slope of "
            f"{fault.by_backward:.7g}, but finite differences give {fault.by_differences:.7g}."
        )

    def _culprit(self) -> str:
        """Checks each recorded operator by itself, on the values that it met."""
        for call, recorded, _ in self.forward.calls:
            if not any(recorded) or call.writes or call.kwargs.get("out") is not None:
                continue
            arrays = within((call.args, call.kwargs), NDArray)
            named = {str(at): each for at, each in enumerate(arrays) if recorded[at]}
            with contextlib.suppress(*REPORTED):  # such as a comparison of integers, which has nothing to check
                alone = functools.partial(_repeat, call, recorded)
                if _Check(alone, named, self.order, self.tolerance, self.training).problem():
                    return f"\nThe first operator at fault is {call.site.name}.{described(call.site)}"
        return "\nEach operator is right by itself, so look for a detach, asnumpy or pause that hides a value."


def _repeat(call: Call, recorded: list[bool], *arrays: NDArray) -> Any:
    given, replaced = iter(arrays), iter(recorded)
    args, kwargs = mapped(
        lambda each: next(given) if next(replaced) else frozen(each), (call.args, call.kwargs), NDArray
    )
    return call.function(*args, **kwargs)


def _divergence(first: Widener, second: Widener) -> str:
    for (call, _, results), (_, _, others) in zip(first.calls, second.calls, strict=False):
        if _differ(results, others):
            hint = "To check with fixed random numbers, call random.seed inside the function."
            return f" The first operator whose results differ is {call.site.name}.{described(call.site)}\n{hint}"
    return ""
