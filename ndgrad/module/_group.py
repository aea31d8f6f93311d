"""An executor for each context of a module, and further sets of them for other shapes of the inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad import autograd
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray, as_nd
from ndgrad._formats import files
from ndgrad._formats.identifiers import check_kept
from ndgrad._graph import queries
from ndgrad.context import Context
from ndgrad.io import DataDesc
from ndgrad.metric._base import counting_as
from ndgrad.module._batches import (
    as_array,
    batch_axis,
    batch_size_of,
    join,
    shares,
    slices_of,
    split,
    split_like,
    with_length,
)
from ndgrad.module._padding import Padding, padding_of, real_share
from ndgrad.monitor import Monitor
from ndgrad.symbol._executor import Executor

MOST_SHAPES = 8  # each set of executors holds its own inputs and outputs


class ExecutorGroup:
    """All sets share the parameters, their gradients and the states, also with a `lender`."""

    def __init__(
        self, symbol: Any, contexts: list[Context], workload: Sequence[float], groups: Sequence[Any],
        param_names: list[str], state_names: list[str], grad_req: Mapping[str, str], lender: "ExecutorGroup | None",
    ) -> None:  # fmt: skip
        self.symbol, self.contexts, self.workload, self.group2ctxs = symbol, contexts, workload, groups
        self.param_names, self.state_names, self.grad_req = param_names, state_names, grad_req
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.output_names = symbol.list_outputs()
        self.output_layouts = [DataDesc.get_batch_axis(each.attr("__layout__")) for each in symbol]
        self.execs: list[Executor] = []
        self._by_shapes: dict[Any, list[Executor]] = {}
        self._monitors: list[Any] = []
        self._lent: Sequence[Executor | None] = [None] * len(contexts)
        self._states: list[dict[str, NDArray]] = [{} for _ in contexts]
        if lender is not None:
            if contexts != lender.contexts[: len(contexts)]:
                raise Mismatch(f"a module on {contexts} cannot share the parameters of one on {lender.contexts}")
            if missing := sorted({*param_names, *self.aux_names} - {*lender.param_names, *lender.aux_names}):
                raise Mismatch(f"the module that is shared, or the default bucket, lacks {queries.some(missing)}")
            self._lent, self._states = lender.execs, lender._states

    # Shapes.

    def reshape(self, data: list[DataDesc], labels: list[DataDesc], counts: list[int] | None = None) -> None:
        """`counts` are the samples of each context. After an error, nothing has changed."""
        fed = data + [each for each in labels if each.name in self.arg_names]
        counts = counts or shares(fed, self.workload)
        key = frozenset((each.name, tuple(each.shape), each.dtype) for each in fed), tuple(counts)
        execs = self._by_shapes.pop(key, None) or [self._bind(at, count, fed) for at, count in enumerate(counts)]
        self._by_shapes[key] = execs
        if len(self._by_shapes) > MOST_SHAPES:
            del self._by_shapes[next(iter(self._by_shapes))]
        self.data_shapes, self.label_shapes = data, labels
        self.batch_size, self._counts, self.slices = batch_size_of(data), counts, slices_of(counts)
        if execs is not self.execs:
            self._switch(execs)

    def _bind(self, at: int, count: int, fed: list[DataDesc]) -> Executor:
        is_cut = len(self.contexts) > 1
        made = self.symbol.simple_bind(
            self.contexts[at], self.grad_req, {each.name: each.dtype for each in fed}, None, self.group2ctxs[at],
            self.param_names, self._lent[at], dict(self._states[at]),
            **{each.name: with_length(each.shape, batch_axis(each) if is_cut else -1, count) for each in fed},
        )  # fmt: skip
        for name in self.state_names:
            if name not in self._states[at] or self._states[at][name].size < made.arg_dict[name].size:
                self._states[at][name] = made.arg_dict[name]
        if self.execs:
            made._runner = self.execs[at]._runner  # which keeps its programs for more shapes than we keep executors
        return made

    def _switch(self, execs: list[Executor]) -> None:
        self.release()
        for monitor in self._monitors:
            for old, new in zip(self.execs, execs, strict=True):
                if isinstance(monitor, Monitor):
                    monitor._uninstall(old)
                monitor.install(new)
        self.execs = self._lent = execs
        self.param_arrays = self._across("arg_dict", self.param_names)
        self.grad_arrays = self._across("grad_dict", self.param_names)
        self.aux_arrays = self._across("aux_dict", self.aux_names)
        self.state_arrays = self._across("arg_dict", self.state_names)

    def _across(self, table: str, names: Sequence[str]) -> list[list[Any]]:
        return [[getattr(each, table)[name] for each in self.execs] for name in names]

    @property
    def data_names(self) -> list[str]:
        return [each.name for each in self.data_shapes]

    @property
    def label_names(self) -> list[str]:
        return [each.name for each in self.label_shapes]

    @property
    def input_grad_arrays(self) -> list[list[Any]]:
        return self._across("grad_dict", self.data_names)

    def get_output_shapes(self) -> list[tuple[str, Any]]:
        if not self.execs[0].outputs:
            raise InvalidValue("the shapes of the outputs depend on values; call forward first")
        return [
            (name, with_length(parts[0].shape, axis, sum(x.shape[axis] for x in parts if x.ndim)))
            for name, axis, parts in zip(self.output_names, self.output_layouts, self.get_outputs(False), strict=True)
        ]

    def install_monitor(self, monitor: Any) -> None:
        self._monitors.append(monitor)
        for each in self.execs:
            monitor.install(each)

    # Passes.

    def forward(self, data: Sequence[Any], labels: Sequence[Any], is_train: bool, for_backward: bool) -> None:
        self.release()
        with autograd.pause():
            for descs, arrays in (self.data_shapes, data), (self.label_shapes, labels):
                for desc, array in zip(descs, arrays, strict=False):
                    if desc.name in self.execs[0].arg_dict:
                        _feed(array, desc, [each.arg_dict[desc.name] for each in self.execs])
        for each in self.execs:
            each._run(is_train, for_backward)

    def backward(self, out_grads: Sequence[Any]) -> None:
        if self.execs[0]._last_pass is None:
            raise Mismatch("backward needs a forward pass since the last update, score or predict")
        if len(out_grads) > len(self.output_names):
            raise Mismatch(f"out_grads has {len(out_grads)} arrays for {len(self.output_names)} outputs")
        with autograd.pause():
            parts = [
                [None] * len(outputs) if given is None else split_like(as_array(given), axis, outputs)
                for given, axis, outputs in zip(out_grads, self.output_layouts, self.get_outputs(False), strict=False)
            ]
        for at, each in enumerate(self.execs):
            each.backward([gradient[at] for gradient in parts])

    def release(self) -> None:
        for each in self.execs:
            each._release()

    # Results.

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        parts = [list(each) for each in zip(*(each.outputs for each in self.execs), strict=True)]
        return list(map(join, parts, self.output_layouts)) if merge_multi_context else parts

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        def merged(parts: list[Any], desc: DataDesc) -> Any:
            if parts[0] is None:
                return None
            if batch_axis(desc) < 0:  # each context had the whole input, and holds a term of its gradient
                return sum((each.as_in_context(parts[0].context) for each in parts[1:]), parts[0])
            return join(parts, batch_axis(desc))

        parts = self.input_grad_arrays
        return list(map(merged, parts, self.data_shapes)) if merge_multi_context else parts

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return [join(each, 0) for each in self.state_arrays] if merge_multi_context else self.state_arrays

    def set_states(self, states: Any, value: Any) -> None:
        if (states is None) == (value is None):
            raise Mismatch("set_states takes either states or a value")
        if states is not None and len(states) != len(self.state_names):
            raise Mismatch(f"got {len(states)} states for the {len(self.state_names)} names {self.state_names}")
        with autograd.pause():
            for at, targets in enumerate(self.state_arrays):
                if states is None:
                    for each in targets:
                        each[...] = value
                elif isinstance(states[at], list | tuple):
                    for given, each in zip(states[at], targets, strict=True):
                        given.copyto(each)
                else:
                    given = as_array(states[at])
                    _scatter(given, -1 if given.shape == targets[0].shape else 0, targets)

    def _paddings(self, batch: Any) -> Sequence[Padding | None]:
        """That of each context's share."""
        if isinstance(batch, list):
            return [padding_of(each, self.data_shapes) for each in batch]
        whole = padding_of(batch, self.data_shapes)
        return [None] * len(self.execs) if whole is None else whole.shares(self._counts)

    def update_metric(
        self, metric: Any, labels: Sequence[Any], descs: list[DataDesc], pre_sliced: bool, batch: Any = None
    ) -> None:
        """Each context's share is a batch of its own to the metric. The padding of `batch` is left out."""
        if not pre_sliced:
            parts = [split(as_array(x), batch_axis(desc), self._counts) for desc, x in zip(descs, labels, strict=False)]
            labels = [[each[at] for each in parts] for at in range(len(self.execs))]
        for each, own, padding in zip(self.execs, labels, self._paddings(batch), strict=True):
            own, outputs = own or (), each.outputs
            if padding is not None:
                if not padding.kept:
                    continue
                own = [padding.removed(as_array(x), batch_axis(desc)) for desc, x in zip(descs, own, strict=False)]
                outputs = list(map(padding.removed, outputs, self.output_layouts))
            named = {desc.name: label for desc, label in zip(descs, own, strict=False)}
            with counting_as(real_share(padding)):
                metric.update_dict(named, dict(zip(self.output_names, outputs, strict=True)))


def _scatter(array: NDArray, axis: int, targets: list[NDArray]) -> None:
    for part, target in zip(split_like(array, axis, targets), targets, strict=True):
        as_nd(part).copyto(target)


def _feed(given: Any, desc: DataDesc, targets: list[NDArray]) -> None:
    if getattr(given, "_type", None) is not targets[0]._type:
        with files.naming(desc.name):
            check_kept(given, targets[0]._type, "bind the module to a DataDesc with a wider dtype")
    _scatter(as_array(given, desc.dtype), batch_axis(desc), targets)
