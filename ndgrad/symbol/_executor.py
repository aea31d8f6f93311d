"""The Executor class."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, InvalidValue, MXNetError, NeedsValues
from ndgrad._base.types import Shape
from ndgrad._compiler.stand_in import TRACING
from ndgrad._core import engine, write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.compiled import held
from ndgrad._core.composite import is_sparse
from ndgrad._core.device import device_of
from ndgrad._core.dispatch import constant, tie
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tracer import placeholder
from ndgrad._formats.files import naming
from ndgrad._graph import queries
from ndgrad._graph.binding import (
    Arrays,
    Groups,
    Requests,
    complete_shapes,
    listed_arrays,
    listed_requests,
    of_variables,
    placement,
)
from ndgrad._graph.explain import explain
from ndgrad._graph.infer_stypes import infer_stypes
from ndgrad._graph.ir import Node
from ndgrad._graph.monitoring import show
from ndgrad._graph.report import Report
from ndgrad._graph.runner import Runner
from ndgrad._graph.segments import reason_to_cut
from ndgrad._primitives import layout
from ndgrad._primitives.streams import noted, supplied
from ndgrad.context import Context


def _check_fits(role: str, name: str, given: Any, target: NDArray) -> None:
    if not isinstance(given, NDArray | numpy.ndarray):
        raise InvalidType(f"{role}: {name!r} must be an NDArray or a NumPy array, got {type(given).__name__}")
    if given.shape != target.shape:
        raise InvalidValue(f"{role}: {name!r} has shape {given.shape}, but is bound with {target.shape}")


def _copy_all(role: str, pairs: list[tuple[str, Any, NDArray]]) -> None:
    for name, given, target in pairs:
        _check_fits(role, name, given, target)
    with autograd.pause():
        values = [nd.array(given, target.context, target.dtype) for _, given, target in pairs]
        for value, (_, _, target) in zip(values, pairs, strict=True):
            write.overwrite(target, value)


def _on_device(array: NDArray, place: Context) -> NDArray:
    return array if device_of(array.context) is device_of(place) else array.as_in_context(place)


def leading_view(array: NDArray, shape: Shape) -> NDArray:
    """The first elements of `array`, in another shape."""
    with autograd.pause():
        return write.as_view(layout.reshape(array.reshape((-1,))[: math.prod(shape)], shape), array)


class _Recorded(NamedTuple):
    heads: list[NDArray]
    anchor: NDArray  # which gives zeros to an argument that no gradient reaches


class _Unrecorded(NamedTuple):
    """What it takes to run a prediction again."""

    arrays: list[NDArray]
    draws: list[int]


_NO_GRADIENTS = _Unrecorded([], [])


class Executor:
    """Runs a symbol forward and backward. `Symbol.bind` and `simple_bind` make one.

    `arg_arrays`, `grad_arrays`, `aux_arrays` and `outputs` are lists, in the symbol's order, of arrays that stay
    the same from run to run. `arg_dict`, `grad_dict`, `aux_dict` and `output_dict` hold them by name. If a shape
    depends on values, each `forward` makes new outputs, and there are none before the first.
    """

    __module__ = "ndgrad.executor"

    def __init__(
        self, symbol: Any, ctx: Context, args: Arrays, grads: Arrays | None, reqs: Requests, aux: Any, groups: Groups
    ) -> None:
        self._symbol, self._graph, self._groups = symbol, symbol._graph, groups
        names, aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        with naming("bind"):
            if not isinstance(ctx, Context):
                raise InvalidType(f"ctx must be a Context, got {type(ctx).__name__}")
            self._context, self._places = ctx, placement(self._graph, ctx, groups)
            self.arg_arrays, self.aux_arrays = (
                listed_arrays("args", args, names),
                listed_arrays("aux_states", aux or {}, aux_names),
            )
            self.grad_arrays = listed_arrays("args_grad", {} if grads is None else grads, names, optional=True)
            self._requests = listed_requests(reqs, names)
            self._bound = dict(
                zip(self._graph.arguments + self._graph.states, self.arg_arrays + self.aux_arrays, strict=True)
            )
            self._buffers = {
                node: (buffer, request == "add")
                for node, buffer, request in zip(self._graph.arguments, self.grad_arrays, self._requests, strict=True)
                if buffer is not None and request != "null"
            }
            self._check_arrays()
            arrays = self._arrays = [self._bound[node] for node in self._graph.variables]
            self._runner = Runner(self._graph)
            traced = self._traced([placeholder(each.shape, each.dtype, TRACING) for each in arrays])
            stypes = infer_stypes(self._graph, {node: each.stype for node, each in self._bound.items()}).values
        self._output_stypes = [stypes[value] for value in self._runner.interpreter.heads]
        self._shapes_vary = traced is None
        self._make_outputs(traced or [])
        self._are_in_place = not self._places and all(device_of(each.context) is device_of(ctx) for each in arrays)
        is_plain = not (self._places or any(reason_to_cut(step.call) for step in self._runner.interpreter.steps))
        self._may_repeat = is_plain and device_of(ctx) is None and not any(map(is_sparse, arrays))
        self._last_pass: _Recorded | _Unrecorded | None = None
        self._monitor: tuple[Callable[[Any, NDArray], Any], bool] | None = None

    @functools.cached_property
    def arg_dict(self) -> dict[str, NDArray]:
        return dict(zip(self._symbol.list_arguments(), self.arg_arrays, strict=True))

    @functools.cached_property
    def grad_dict(self) -> dict[str, Any]:
        return dict(zip(self._symbol.list_arguments(), self.grad_arrays, strict=True))

    @functools.cached_property
    def aux_dict(self) -> dict[str, NDArray]:
        return dict(zip(self._symbol.list_auxiliary_states(), self.aux_arrays, strict=True))

    @property
    def output_dict(self) -> dict[str, NDArray]:
        return dict(zip(self._symbol.list_outputs(), self.outputs, strict=False))

    def _traced(self, arrays: list[NDArray]) -> list[NDArray] | None:
        try:
            return self._runner.interpreter.run(arrays, TRACING)
        except NeedsValues:
            return None

    def _make_outputs(self, like: list[NDArray]) -> None:
        self.outputs = [
            nd.zeros(each.shape, self._places.get(node, self._context), each.dtype, stype)
            for each, (node, _), stype in zip(like, self._graph.heads, self._output_stypes, strict=False)
        ]
        if hasattr(self._symbol, "num_outputs"):
            self.outputs = [each.as_np_ndarray() for each in self.outputs]

    def _check_arrays(self) -> None:
        for node, array in zip(self._graph.states, self.aux_arrays, strict=True):  # a copy would lose their updates
            place = self._places.get(node, self._context)
            if device_of(array.context) is not device_of(place):
                raise InvalidValue(f"{node.name!r} is on {array.context}, but must be on {place}")
        for node, (buffer, _) in self._buffers.items():
            array = self._bound[node]
            wanted, given = ((each.shape, each._type, device_of(each.context)) for each in (array, buffer))
            if wanted != given or buffer is array or not buffer.writable:
                described = f"a writable array of its own, {array._type.__name__}{list(array.shape)} on {array.context}"
                raise InvalidValue(f"the gradient of {node.name!r} must be {described}")

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy `kwargs` into the arguments of those names, then fill and return `outputs`."""
        if kwargs:
            if unknown := sorted(kwargs.keys() - self.arg_dict.keys()):
                raise InvalidType(f"forward: no argument is named {queries.some(unknown)}")
            _copy_all("forward", [(name, given, self.arg_dict[name]) for name, given in kwargs.items()])
        return self._run(is_train, for_backward=True)

    def _release(self) -> None:
        """Drop the last pass, which holds the arguments' memory: a write to one would have to copy it."""
        self._last_pass = None

    def _variables(self, arrays: list[NDArray]) -> dict[Node, NDArray]:
        """Aliases of an array for each variable, with the gradient buffers attached."""
        variables = {node: write.alias(as_nd(each)) for node, each in zip(self._graph.variables, arrays, strict=True)}
        for node, (buffer, adds) in self._buffers.items():
            engine.mark_variable(variables[node], buffer, adds)
        return variables

    def explain(self, is_train: bool = False) -> Report:
        """What `forward(is_train)` compiles to, in training with `backward` if there are gradient buffers, and what
        does not compile and why. The report is that of `HybridBlock.explain`, and nothing changes."""
        name = self._symbol.name or "graph"
        if self._monitor or self._places:
            return Report(name, reason="a monitor watches it" if self._monitor else "group2ctx places its operators")
        with ModeScope(self._records(bool(is_train)), bool(is_train)):
            inputs = [_on_device(each, self._context) for each in self._variables(self._arrays).values()]
            return explain(name, self._runner, inputs, self._context)

    def _records(self, is_train: bool) -> bool:
        """A prediction is seldom followed by `backward`, so it is recorded only then, unless running it again would
        show, or be slow: only the CPU has other kernels for inference."""
        return bool(self._buffers) and (is_train or self._monitor is not None or not self._may_repeat)

    def _run(self, is_train: bool, for_backward: bool) -> list[NDArray]:
        self._release()
        last: _Recorded | _Unrecorded
        if for_backward and self._records(bool(is_train)):
            last = self._recorded_run(self._arrays, bool(is_train))
            heads = last.heads
        elif for_backward and self._buffers:
            with ModeScope(True, False):  # in which no later write reaches what is held
                last = _Unrecorded(held(self._arrays), [])
            with noted(last.draws):
                heads = self._unrecorded_run(False)
        else:
            last, heads = _NO_GRADIENTS, self._unrecorded_run(bool(is_train))
        if self._shapes_vary:
            self._make_outputs(heads)
        for output, head in zip(self.outputs, heads, strict=True):
            write.overwrite(output, head)
        self._last_pass = last if for_backward else None
        return self.outputs

    def _heads(self, arrays: list[NDArray]) -> list[NDArray]:
        if not self._are_in_place:
            places = [self._places.get(node, self._context) for node in self._graph.variables]
            arrays = list(map(_on_device, arrays, places))
        return self._runner.run(arrays, self._context, self._places, self._watch if self._monitor else None)

    def _unrecorded_run(self, is_train: bool) -> list[NDArray]:
        with ModeScope(False, is_train):
            return self._heads(list(map(as_nd, self._arrays)))

    def _recorded_run(self, arrays: list[NDArray], is_train: bool) -> "_Recorded":
        variables = self._variables(arrays)
        with autograd.record(train_mode=is_train):
            heads = self._heads(list(variables.values()))
            anchor = tie(constant(0, numpy.float32, self._context), tuple([variables[node] for node in self._buffers]))
        return _Recorded(heads, anchor)

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Fill the gradient buffers for the last `forward`.

        `out_grads` is an array, a list, or a dict by output name. By default each output's gradient is ones;
        a loss layer ignores its own, so that may be left out.
        """
        if self._last_pass is None:
            raise MXNetError("backward needs a forward pass first")
        with naming("backward"):
            gradients = self._head_gradients(out_grads)
        if not self._buffers:
            return
        if isinstance(last := self._last_pass, _Unrecorded):
            with supplied(iter(last.draws)):
                last = self._last_pass = self._recorded_run(last.arrays, False)
        pairs = [(head, each) for head, each in zip(last.heads, gradients, strict=True) if write.is_live(head)]
        pairs = [(head, each if each is None else _on_device(each, head.context)) for head, each in pairs]
        heads, gradients = map(list, zip(*pairs, (last.anchor, None), strict=True))
        autograd.backward(heads, gradients, retain_graph=True, train_mode=is_train)

    def _head_gradients(self, given: Any) -> list[Any]:
        names = self._symbol.list_outputs()
        given = [given] if isinstance(given, NDArray) else given
        if given is None or (isinstance(given, list | tuple) and not given):
            return [None] * len(names)
        if isinstance(given, list | tuple):
            given = [*given, *[None] * (len(names) - len(given))]
        gradients = listed_arrays("out_grads", given, names, optional=True)
        for at, (name, (node, _)) in enumerate(zip(names, self._graph.heads, strict=True)):
            if node.call and not node.call.needs_head_grad:
                gradients[at] = None
            elif gradients[at] is None:
                raise InvalidValue(f"out_grads lacks {name!r}, which is not a loss layer's")
        return gradients

    def copy_params_from(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy arrays into the arguments and the auxiliary states of their names. After an error, none has changed."""
        pairs = []
        for given, own, role in (
            (arg_params, self.arg_dict, "argument"),
            (aux_params or {}, self.aux_dict, "auxiliary state"),
        ):
            if not allow_extra_params and (extra := sorted(given.keys() - own.keys())):
                raise InvalidValue(f"copy_params_from: no {role} is named {queries.some(extra)}")
            pairs += [(name, array, own[name]) for name, array in given.items() if name in own]
        _copy_all("copy_params_from", pairs)

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any) -> "Executor":
        """An executor for the shapes in `kwargs`, which shares this one's arrays wherever they are large enough.

        Other arrays may change shape only with `partial_shaping`, and any may grow only with `allow_up_sizing`.
        """
        graph = self._graph

        def resized(node: Node, old: NDArray | None) -> NDArray | None:
            shape = shapes[node]
            if old is None or shape == old.shape:
                return old
            change = f"{node.name!r} would change from {old.shape} to {shape}"
            if node.name not in kwargs and not partial_shaping:
                raise InvalidValue(f"{change}; give its shape too, or partial_shaping=True")
            if is_sparse(old):
                return nd.zeros(shape, old.context, old.dtype, old.stype)
            if math.prod(shape) <= old.size:
                return leading_view(old, shape)
            if not allow_up_sizing:
                raise InvalidValue(f"{change}, which needs allow_up_sizing=True")
            return nd.zeros(shape, old.context, old.dtype)

        with naming("reshape"):
            dtypes = {node: array._type for node, array in self._bound.items()}
            inferred = queries.shapes(graph, (), of_variables(graph, kwargs), dtypes)
            shapes = complete_shapes(graph, inferred, {node: array.shape for node, array in self._bound.items()})
            args, grads, aux = (
                [resized(*pair) for pair in zip(nodes, arrays, strict=True)]
                for nodes, arrays in [
                    (graph.arguments, self.arg_arrays),
                    (graph.arguments, self.grad_arrays),
                    (graph.states, self.aux_arrays),
                ]
            )
        return Executor(self._symbol, self._context, args, grads, self._requests, aux, self._groups)

    def set_monitor_callback(self, callback: Callable[[Any, NDArray], Any], monitor_all: bool = False) -> None:
        """During `forward`, call `callback(name, array)` for each operator's outputs, or also for its inputs.

        As in MXNet, `name` is bytes and `array` serves as a handle. They also work as text and as an NDArray.
        """
        self._monitor = callback, monitor_all

    def _watch(self, node: Node, inputs: list[NDArray], outputs: list[NDArray]) -> None:
        assert self._monitor
        callback, with_inputs = self._monitor
        named = node.named_arrays(inputs if with_inputs else [], outputs)
        for at, (source, _) in reversed(list(enumerate(node.inputs))) if with_inputs else ():
            if not source.call:  # a variable is also shown under its own name
                named.insert(at, (source.name, inputs[at]))
        show(callback, named)

    def get_optimized_symbol(self) -> Any:
        """The symbol that runs, which is the one that was bound."""
        return self._symbol

    def debug_str(self) -> str:
        return queries.listing(self._graph)
