"""Blocks that can run as graphs."""

import copy
import functools
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from ndgrad import model
from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidType, InvalidValue, MXNetError
from ndgrad._base.nests import mapped
from ndgrad._core.array import NDArray, like, ndarray
from ndgrad._core.composite import is_sparse
from ndgrad._core.dtypes import NARROW_FLOATS, as_dtype
from ndgrad._core.scopes import current_tracing
from ndgrad._core.tape import is_recording, is_training
from ndgrad._formats import files
from ndgrad._graph.infer_dtypes import infer_dtypes
from ndgrad._graph.infer_shapes import Known, stated_shape, to_mxnet
from ndgrad._graph.infer_stypes import stated_stype
from ndgrad._graph.ir import Graph, Node
from ndgrad._graph.monitoring import call_op_hook
from ndgrad._graph.report import Report
from ndgrad.context import current_context
from ndgrad.gluon._block import Block, Hook
from ndgrad.gluon._explain import EXPLANATIONS, Run, explain_block
from ndgrad.gluon._nesting import _flatten, _regroup
from ndgrad.gluon._parameter import Contexts, DeferredInitializationError, Parameter, is_known
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon._reads import Reads, unobserved
from ndgrad.gluon._shortcut import Shortcut, eager_arguments
from ndgrad.gluon._trace import Trace, shapes_for
from ndgrad.symbol._symbol import check_backend
from ndgrad.symbol._tracing import Tracing, newest

_HINTS = "clear", "static_alloc", "static_shape", "inline_limit", "forward_bulk_size", "backward_bulk_size"
_FLAGS = dict(static_alloc=False, static_shape=False, inline_limit=2)


def _first_tensor(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return next((found for each in value if (found := _first_tensor(each)) is not None), None)
    return value if isinstance(value, NDArray | sym.Symbol) else None


def _stated_initializer(node: Node) -> str | None:
    """GluonCV puts an object there, of which a graph holds only the address."""
    text = node.notes.get("__init__", "<")
    return None if text.startswith("<") else text


def _with_newest_values(result: Any) -> Any:
    """After the updates in place that went by their other names."""

    def updated(symbol: sym.Symbol) -> sym.Symbol:
        heads = tuple(map(newest, symbol._heads))
        return symbol if heads == symbol._heads else type(symbol)(heads)

    return mapped(updated, result, sym.Symbol)


def _finish(parameters: Iterable[Parameter]) -> None:
    for each in parameters:
        each._finish_deferred_init()


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, x, ..., **parameters)`, with `F` as either `nd` or `sym`.

    After `hybridize()`, its first call traces that into a graph, which later calls run until something that it read
    has changed.
    """

    _active = False
    _graph_revision = 0  # each trace that runs this block reads it, so dropping its graphs drops those too
    _op_hook: tuple[Hook, bool] | None = None
    _last_shortcut: Shortcut | None = None  # to the trace of the last call
    # Libraries read these: the arguments of `hybridize`, and how the newest graph's arguments and results are nested.
    _flags: Sequence[tuple[str, Any]] = ()
    _in_format: Any = None
    _out_format: Any = None

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        # Set now, since a trace must add no attribute while another thread lists them.
        self._flags, self._in_format, self._out_format, self._graph_revision = [], None, None, 0
        self._last_shortcut = None
        # By the nesting and the classes of the arguments, and if need be by the modes; the newest last.
        self._traces_by_form: dict[Any, Trace] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict(_traces_by_form={}, _last_shortcut=None)

    def _clear_cached_op(self) -> None:
        self._traces_by_form, self._last_shortcut = {}, None
        self._graph_revision += 1

    def _newest_trace(self) -> Trace | None:
        return next(reversed([*self._traces_by_form.values()]), None)

    def _forget_graphs(self, value: Any) -> None:
        if value:
            raise InvalidValue(f"the graph of {self.name} can only be cleared; a SymbolBlock runs one of your own")
        if "_traces_by_form" in vars(self):
            self._clear_cached_op()

    def _inputs_and_output(self) -> tuple[Any, ...]:
        trace = self._newest_trace()
        return trace.inputs_and_output() if trace and not trace.tracing.flaw and trace.is_current() else ()

    _cached_graph = property(_inputs_and_output, _forget_graphs)
    _cached_op = property(_newest_trace, _forget_graphs)

    def _get_graph(self, *args: Any) -> tuple[list[sym.Symbol], sym.Symbol]:
        trace = self._trace_for(args, needs_graph=True)[0]
        trace.tracing.check_graph(self.name)
        return trace.inputs_and_output()

    def _register_parameter(self, name: str, parameter: Parameter) -> None:
        super()._register_parameter(name, parameter)
        self._clear_cached_op()

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            kind = type(block).__name__
            raise InvalidValue(f"the children of a HybridBlock must be HybridBlocks, not {kind}; see HybridSequential")
        super().register_child(block, name)
        self._clear_cached_op()

    def hybridize(self, active: bool = True, backend: str | None = None, **kwargs: Any) -> None:
        """Run as a graph from now on, or with `active=False` eagerly. MXNet's tuning hints have no effect.

        Nor has a `backend`, or its options; see `Symbol.optimize_for`.
        """
        if backend is not None:
            check_backend(backend)
            kwargs = {key: value for key, value in kwargs.items() if key in _HINTS}
        if unknown := [key for key in kwargs if key not in _HINTS]:
            raise InvalidType(
                f"hybridize does not take {unknown[0]!r}; it takes active and the hints {', '.join(_HINTS)}"
            )
        self._active, self._flags = active, list((_FLAGS | kwargs).items())
        self._clear_cached_op()
        super().hybridize(active, **kwargs)

    def optimize_for(self, x: Any, *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any) -> None:
        """`hybridize`, and then trace it for these inputs without running it, so that it is ready for `export`."""
        if not isinstance(_first_tensor((x, *args)), NDArray):
            raise InvalidType(f"optimize_for needs the arrays that {self.name} would be called with")
        self.hybridize(True, backend=backend, **kwargs)
        parameters = self._trace_for((x, *args), needs_graph=True)[0].parameters.values()
        if any(each._deferred_init for each in parameters):
            self.infer_shape(x, *args)
            _finish(parameters)

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def register_op_hook(self, callback: Hook, monitor_all: bool = False) -> None:
        self._op_hook, self._last_shortcut = (callback, monitor_all), None
        super().register_op_hook(callback, monitor_all)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward")

    def forward(self, x: Any, *args: Any) -> Any:
        shortcut = self._last_shortcut
        if shortcut and self._active and not EXPLANATIONS and (result := shortcut.result(x, args)) is not None:
            return result
        first = x if type(x) is NDArray else _first_tensor((x, *args))
        if first is None:
            raise InvalidValue(f"{self.name} needs an NDArray or a Symbol, got {type(x).__name__}")
        if isinstance(first, sym.Symbol):
            if current_tracing():
                return self._on_symbols(type(first), x, args)
            with Tracing() as tracing:
                result = _with_newest_values(self._on_symbols(type(first), x, args))
            tracing.check_graph(self.name)
            return result
        if self._active and (result := self._run_graph((x, *args), first)) is not None:
            return result
        if first.context is current_context():
            return self._run_eagerly(first, x, args)
        with first.context:
            return self._run_eagerly(first, x, args)

    def _run_eagerly(self, first: NDArray, x: Any, args: Sequence[Any]) -> Any:
        if not self._reg_params:
            return self.hybrid_forward(nd, x, *args)
        try:
            arrays = eager_arguments(self._reg_params, first)
        except DeferredInitializationError:
            self.infer_shape(x, *args)
            _finish(self._reg_params.values())
            arrays = eager_arguments(self._reg_params, first)
        return self.hybrid_forward(nd, x, *args, **arrays)

    def _on_symbols(self, kind: type[sym.Symbol], x: Any, args: Sequence[Any]) -> Any:
        parameters, _ = self._reg_params, self._graph_revision
        with self.name_scope():
            with unobserved():
                variables = {key: kind(each.var()._heads) for key, each in parameters.items()}
            return self.hybrid_forward(sym, x, *args, **variables)

    def _kept_trace(self, key: Any) -> Trace | None:
        traces = self._traces_by_form
        trace = traces.get(key) or traces.get((key, is_recording(), is_training()))
        # Eager code cannot be out of date, and it may change what it reads at each call.
        return trace if trace and (trace.tracing.is_eager or trace.is_current()) else None

    def _trace_for(self, args: Sequence[Any], needs_graph: bool = False) -> tuple[Trace, list[Any]]:
        """The trace for arguments that are nested like these, and the flat arguments."""
        flat, form = _flatten(args, "arguments")
        in_numpy = [type(each) not in (NDArray, sym.Symbol) and not is_sparse(each) for each in flat]
        classes = tuple([ndarray if is_np else NDArray for is_np in in_numpy])
        key = classes if form == [0] * len(flat) else (repr(form), *classes)
        trace = self._kept_trace(key)
        if trace is None or (needs_graph and trace.tracing.is_eager):
            present = [at for at, each in enumerate(flat) if each is not None]
            names = {at: f"data{rank if len(present) > 1 else ''}" for rank, at in enumerate(present)}
            inputs = [sym.var(names[at]) if at in names else None for at in range(len(flat))]
            inputs = [
                x if x is None or not is_np else x.as_np_ndarray() for x, is_np in zip(inputs, in_numpy, strict=True)
            ]
            trace = self._new_trace(inputs, form, flat)
            self._keep_trace(key, trace)
        if needs_graph:
            self._in_format, self._out_format = trace.in_form, trace.form
        return trace, flat

    def _new_trace(self, inputs: list[Any], form: Any, flat: Sequence[Any]) -> Trace:
        def shapes_of(graph: Graph) -> list[Known]:
            with unobserved():
                return shapes_for(graph, inputs, flat, dict(self.collect_params().items()))

        has_arrays = not any(isinstance(each, sym.Symbol) for each in flat)
        with Reads() as reads, Tracing(shapes_of if has_arrays else None) as tracing:
            result = _with_newest_values(HybridBlock.forward(self, *_regroup(inputs, form)))
        return Trace(inputs, form, result, dict(self.collect_params().items()), tracing, reads)

    def _keep_trace(self, key: Any, trace: Trace) -> None:
        """One that depends on autograd's modes is kept for the present ones only."""
        in_modes = key, is_recording(), is_training()
        traces = {each: kept for each, kept in self._traces_by_form.items() if each not in (key, in_modes)}
        traces[in_modes if trace.tracing.recording.is_read or trace.tracing.training.is_read else key] = trace
        self._traces_by_form, self._in_format, self._out_format = traces, trace.in_form, trace.form
        self._last_shortcut = None

    def _run_graph(self, args: tuple[Any, ...], first: NDArray) -> Any:
        """None if this call must run eagerly: if a graph cannot do what the code does, or if a child lies behind a
        mask, where only its real input gives its shapes."""
        trace = self._kept_trace(tuple(map(type, args)))
        trace, flat = (trace, args) if trace else self._trace_for(args)
        run: Run = trace.run_updating if trace.written else trace.run
        if EXPLANATIONS and (explanation := EXPLANATIONS.get(threading.get_ident())):
            run = explanation.noting(self, args, trace, run)
        if trace.tracing.is_eager:
            return None
        watch = functools.partial(call_op_hook, *self._op_hook) if self._op_hook else None
        try:
            result = run(flat, first.context, watch)
        except DeferredInitializationError:
            pass
        else:
            if not (watch or trace.written) and all(isinstance(each, NDArray) for each in args):
                vars(self)["_last_shortcut"] = trace.shortcut_for(args)
            return result
        self.infer_shape(*args)
        if not isinstance(self, SymbolBlock) and not all(is_known(each.shape) for each in trace.parameters.values()):
            return None
        _finish(trace.parameters.values())
        return run(flat, first.context, watch)

    def _runs_a_graph(self) -> bool:
        return self._active

    def explain(self, *inputs: Any) -> Report:
        """What `block(*inputs)` compiles to in autograd's present modes, and what does not compile and why.

        Print the report, or read its `segments`, `interpreted`, `reason` and `children`. No parameter, running
        statistic, gradient or random stream changes.
        """
        if not isinstance(_first_tensor(inputs), NDArray):
            raise InvalidType(f"explain needs the arrays that {self.name} would be called with")
        return explain_block(self, inputs)

    def infer_shape(self, *args: Any) -> None:
        """Complete the shapes of the parameters from those of the inputs. A subclass may do it by hand instead."""
        trace, flat = self._trace_for(args, needs_graph=True)
        trace.infer_shapes(flat)

    def infer_type(self, *args: Any) -> None:
        """Give the parameters the dtypes that suit the inputs."""
        trace, flat = self._trace_for(args, needs_graph=True)
        trace.infer_dtypes(flat)
        self._clear_cached_op()

    def _trace_to_export(self) -> Trace:
        """The graph for the newest trace's arguments, in autograd's present modes."""
        if (trace := self._newest_trace()) is None:
            raise MXNetError(f"{self.name} has no graph to export yet; call hybridize(), and then run it once")
        if trace.states_old_dtypes():
            self._clear_cached_op()
        trace = self._trace_for(_regroup(trace.inputs, trace.in_form), needs_graph=True)[0]
        trace.tracing.check_graph(self.name)
        return trace

    def export(self, path: files.Path, epoch: int = 0, remove_amp_cast: bool = True) -> None:
        """Write the graph and its parameters as a checkpoint, for `SymbolBlock.imports`. The inputs are named
        'data', or 'data0', 'data1' and so on. Code that asks autograd for its modes is traced in the present ones."""
        trace = self._trace_to_export()
        arguments, states = (
            {node.name: trace.parameters[node]._reduce() for node in nodes if node in trace.parameters}
            for nodes in (trace.graph.arguments, trace.graph.states)
        )
        model.save_checkpoint(path, epoch, trace.symbol, arguments, states, remove_amp_cast)


class SymbolBlock(HybridBlock):
    """A block that runs a graph. Its variables are the `inputs`, and parameters; those in `params` are shared."""

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__(prefix="")
        self._prefix, self._params = "", ParameterDict("", params)
        given, in_format = _flatten(inputs if isinstance(inputs, list | tuple) else [inputs], "inputs")
        if not all(isinstance(each, sym.Symbol) and not any(node.call for node, _ in each._heads) for each in given):
            raise InvalidValue("the inputs of a SymbolBlock must be variables")
        variables = [each for symbol in given for each in symbol._apart()]
        self._input_names = [each.name for each in variables]
        flat, self._form = _flatten(
            outputs[0] if isinstance(outputs, list | tuple) and len(outputs) == 1 else outputs, "outputs"
        )
        self._in_format, self._out_format = in_format, self._form
        # As one symbol, so that a pickle keeps the nodes that they share.
        self._outputs = copy.copy(sym.Group(flat, sym.Symbol))
        graph = self._outputs._graph
        stated = {each.name: each.infer_type_partial()[1][0] for each in variables}
        dtypes = infer_dtypes(graph, {node: stated.get(node.name) for node in graph.variables}, numpy.float32)
        states = set(graph.states)
        for node in graph.arguments + graph.states:
            if node.name not in stated and self._params._find(node.name) is None:
                self._params.get(
                    node.name,
                    differentiable=node not in states,
                    shape=to_mxnet(stated_shape(node)) or None,
                    dtype=dtypes[graph.first_value[node]],
                    init=_stated_initializer(node),
                    allow_deferred_init=True,
                    stype=stated_stype(node),
                )
        common = len(os.path.commonprefix(list(self._params)))  # noqa: RUF071 (names, not paths)
        self._reg_params = {name[common:]: each for name, each in self._params.items()}
        self._clear_cached_op()

    @staticmethod
    def imports(
        symbol_file: files.Path,
        input_names: str | Sequence[str],
        param_file: files.Path | None = None,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> "SymbolBlock":
        """The block in the files that `export` wrote."""
        graph, names = sym.load(symbol_file), [input_names] if isinstance(input_names, str) else list(input_names)
        if len(names) and not set(names) & set(graph.list_inputs()):
            found = ", ".join(graph.list_arguments()[:3])
            raise InvalidValue(f"{files.name_of(symbol_file)}: no input is named {names[0]!r}; its first are {found}")
        block = SymbolBlock(graph, [sym.var(name) for name in names])
        if param_file is not None:
            block.collect_params().load(param_file, ctx, allow_missing, ignore_extra, "", True, "saved")
        return block

    def __repr__(self) -> str:
        return f"SymbolBlock({self._outputs!r} : {len(self._input_names)} -> {len(self._outputs)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        vars(self).setdefault("_out_format", self._form)
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        """Its one graph can always be made again."""
        if "_outputs" in vars(self):
            inputs = [sym.var(name) for name in self._input_names]
            outputs, parameters = _regroup(self._outputs, self._form), dict(self._params.items())
            self._traces_by_form = {"": Trace(inputs, [0] * len(inputs), outputs, parameters, Tracing(), Reads())}
            self._last_shortcut = None

    def _trace_for(self, args: Sequence[Any], needs_graph: bool = False) -> tuple[Trace, list[Any]]:
        flat, form = _flatten(args, "arguments")
        if form == self._in_format:  # a library may have set one that has a None
            flat = [each for each in flat if each is not None]
        if len(flat) != len(self._input_names) or any(each is None for each in flat):
            raise InvalidValue(f"this SymbolBlock takes the inputs {', '.join(self._input_names)}, got {len(flat)}")
        return self._traces_by_form[""], flat

    def forward(self, x: Any, *args: Any) -> Any:
        first = x if type(x) is NDArray else _first_tensor((x, *args))
        if isinstance(first, NDArray):
            result = self._last_shortcut.result(x, args) if self._last_shortcut and not EXPLANATIONS else None
            if result is None:
                result = self._run_graph((x, *args), first)
            if self._out_format == 0 and isinstance(result, NDArray):
                return like(result, first)
            flat = _flatten(result, "results")[0]
            return _regroup([like(each, first) for each in flat], self._out_format)
        trace, flat = self._trace_for((x, *args))
        with unobserved():
            outputs = trace.applied_to(flat, type(first))
        return _regroup(outputs, self._out_format)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return self.forward(x, *args)

    def _runs_a_graph(self) -> bool:
        return True

    def cast(self, dtype: Any) -> None:
        """As in the layer, BatchNorm's parameters stay float32 under float16."""
        graph = self._traces_by_form[""].graph
        norms = [node for node in graph.nodes if node.call and "BatchNorm" in node.call.schema.name]
        kept = {each.name for node in norms for each, _ in node.inputs[1:]}
        for name, parameter in self._params.items():
            parameter.cast("float32" if name in kept and as_dtype(dtype) in NARROW_FLOATS else dtype)
        for node in graph.variables:
            if node.name in self._params and "__dtype__" in node.notes:
                node.notes["__dtype__"] = self._params[node.name].var().attr("__dtype__") or ""

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameters to other contexts."""
        self.collect_params().reset_ctx(ctx)
