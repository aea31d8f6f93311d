"""The Module class."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad import model
from ndgrad._base.errors import Anomaly, InvalidType, InvalidValue, Mismatch, MXNetError
from ndgrad._formats import files, saving
from ndgrad._graph import queries
from ndgrad._graph.binding import listed_requests
from ndgrad.context import Context, cpu
from ndgrad.io import DataDesc
from ndgrad.kvstore._local import check_no_compression
from ndgrad.module._arguments import checked_names, groups_by_context, loss_labels
from ndgrad.module._base import (
    BACKWARD_MAY_FOLLOW,
    BOUND,
    DEFAULT_INITIALIZER,
    DEFAULT_RATE,
    INITIALIZED,
    OPTIMIZING,
    BaseModule,
    Params,
    _as_list,
    described,
)
from ndgrad.module._batches import as_array, batch_axis, batch_size_of, fitted, join, shape_of, with_length, with_shape
from ndgrad.module._group import ExecutorGroup
from ndgrad.module._stepper import Stepper
from ndgrad.module._weights import Weights
from ndgrad.symbol import Symbol


def _states_file(prefix: files.Path, epoch: int) -> str:
    return model._params_file(prefix, epoch).removesuffix("params") + "states"


def _forwarded(holder: str, name: str) -> Any:
    """A private attribute of MXNet's that programs use."""
    return property(
        lambda self: getattr(getattr(self, holder), name, None),
        lambda self, value: setattr(getattr(self, holder), name, value),
    )


class Module(BaseModule):
    """Runs and trains `symbol`. Its arguments that are not data, labels or states are the parameters.

    A batch is shared among the contexts in the proportions of `work_load_list`. `group2ctxs` places the nodes by
    their `ctx_group`, as a dict of contexts or of lists of them, or as a dict for each context.
    """

    __module__ = "ndgrad.module"
    _arg_params = _forwarded("_weights", "args").getter(lambda self: self._weights.unsynced()[0])
    _aux_params = _forwarded("_weights", "aux").getter(lambda self: self._weights.unsynced()[1])
    _params_dirty, _kvstore = _forwarded("_weights", "dirty"), _forwarded("_stepper", "store")
    _optimizer, _updater = _forwarded("_stepper", "optimizer"), _forwarded("_stepper", "updater")
    _data_shapes = _forwarded("_exec_group", "data_shapes")

    def __init__(
        self, symbol: Any, data_names: Any = ("data",), label_names: Any = ("softmax_label",), logger: Any = logging,
        context: Any = None, work_load_list: Sequence[float] | None = None, fixed_param_names: Any = None,
        state_names: Any = None, group2ctxs: Any = None, compression_params: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(logger)
        if not isinstance(symbol, Symbol):
            raise InvalidType(f"symbol must be a Symbol, got {type(symbol).__name__}")
        check_no_compression(compression_params)
        self._symbol, self._context = symbol, _as_list(cpu() if context is None else context)
        if not self._context or not all(isinstance(each, Context) for each in self._context):
            raise InvalidType(f"context must be a Context or a list of them, got {context!r}")
        self._work_load_list = [1] * len(self._context) if work_load_list is None else list(work_load_list)
        if len(self._work_load_list) != len(self._context) or min(self._work_load_list) <= 0:
            raise Mismatch(f"work_load_list needs a positive number for each context, got {work_load_list}")
        self._group2ctxs = groups_by_context(group2ctxs, len(self._context))
        arguments = symbol.list_arguments()
        self._data_names = checked_names("data_names", data_names, arguments)
        self._label_names = checked_names("label_names", label_names, arguments)
        self._state_names = checked_names("state_names", state_names, arguments)
        self._fixed_param_names = checked_names("fixed_param_names", fixed_param_names, arguments)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._weights = Weights()
        self._stated_labels: list[DataDesc] = []
        self._exec_group: Any = None
        self._stepper: Any = None
        self._preload_opt_states: str | None = None

    # Names and shapes.

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require(BOUND)
        return self._exec_group.data_shapes

    @property
    def _label_shapes(self) -> list[DataDesc] | None:
        return (self._exec_group and self._exec_group.label_shapes) or None

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require(BOUND)
        return self._label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, Any]]:
        self._require(BOUND)
        return self._exec_group.get_output_shapes()

    def _described(self, data_shapes: Any, label_shapes: Any) -> tuple[list[DataDesc], list[DataDesc]]:
        data, labels = described(data_shapes), described(label_shapes)
        if sorted(names := [each.name for each in data]) != sorted(self._data_names):
            raise InvalidValue(f"the data are named {names}, but the module's data_names are {self._data_names}")
        if labels and sorted(names := [each.name for each in labels]) != sorted(self._label_names):
            message = f"the labels are named {names}, but the module's label_names are {self._label_names}"
            warnings.warn(message, stacklevel=3)
        return data, labels

    def _requests(self, grad_req: Any, params: list[str], inputs_need_grad: bool) -> dict[str, str]:
        arguments = self._symbol.list_arguments()
        learning = {*params} - {*self._fixed_param_names} | {*self._data_names * bool(inputs_need_grad)}
        if isinstance(grad_req, str | Mapping):
            common, chosen = (grad_req, {}) if isinstance(grad_req, str) else ("write", grad_req)
            grad_req = dict.fromkeys(learning, common) | dict(chosen)
        requests = dict(zip(arguments, listed_requests(grad_req, arguments), strict=True))
        return requests | dict.fromkeys(self._fixed_param_names, "null")

    def bind(
        self, data_shapes: Any, label_shapes: Any = None, for_training: bool = True, inputs_need_grad: bool = False,
        force_rebind: bool = False, shared_module: Any = None, grad_req: Any = "write",
    ) -> None:  # fmt: skip
        if not self._may_bind(force_rebind, for_training, inputs_need_grad):
            return
        if shared_module is not None:
            if not isinstance(shared_module, Module):
                raise Mismatch(f"shared_module must be a Module, got {type(shared_module).__name__}")
            shared_module._require(BOUND)
        # Programs that only predict pass label_names=None, though the loss layer still has its label.
        idle = set() if for_training else loss_labels(self._symbol)
        params = [name for name in self._param_names if name not in idle]
        group = ExecutorGroup(
            self._symbol, self._context, self._work_load_list, self._group2ctxs, params, self._state_names,
            self._requests(grad_req, params, inputs_need_grad) if for_training else {},
            shared_module and shared_module._exec_group,
        )  # fmt: skip
        group.reshape(*self._described(data_shapes, label_shapes))
        if shared_module is not None:
            self._weights, self.params_initialized = shared_module._weights, shared_module.params_initialized
        else:
            weights = Weights(*map(dict, self._weights.read()))
            weights.attach(group)
            if self.params_initialized:
                arrays = zip(params, group.param_arrays, strict=True)
                unfed = {name: x[0] for name, x in arrays if name.endswith("label") and not for_training}
                weights.write(unfed | weights.args, weights.aux, allow_missing=False)
            self._weights = weights
        self._exec_group, self._stated_labels, self.binded = group, group.label_shapes, True
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        if shared_module is not None and shared_module.optimizer_initialized and for_training:
            self.borrow_optimizer(shared_module)

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Take inputs of other shapes, with the same parameters."""
        self._require(BOUND)
        self._exec_group.reshape(*self._described(data_shapes, label_shapes))
        self._stated_labels = self._exec_group.label_shapes or self._stated_labels

    def install_monitor(self, mon: Any) -> None:
        self._require(BOUND)
        self._exec_group.install_monitor(mon)

    # Parameters and states.

    def init_params(
        self, initializer: Any = DEFAULT_INITIALIZER, arg_params: Any = None, aux_params: Any = None,
        allow_missing: bool = False, force_init: bool = False, allow_extra: bool = False,
    ) -> None:  # fmt: skip
        if self.params_initialized and not force_init:
            warnings.warn("the parameters are initialized already, and force_init is False", stacklevel=2)
            return
        self._require(BOUND)
        attributes = None if initializer is None else self._symbol.attr_dict()
        self._weights.write(arg_params, aux_params, allow_missing, initializer, attributes)
        self.params_initialized = True

    def set_params(
        self, arg_params: Any, aux_params: Any, allow_missing: bool = False, force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:  # fmt: skip
        self._require(BOUND)
        if allow_missing and not allow_extra:  # a misspelt name would go unnoticed
            known = {*self._exec_group.arg_names, *self._aux_names}
            if extra := sorted({*(arg_params or ()), *(aux_params or ())} - known):
                raise InvalidValue(f"no parameter is named {queries.some(extra)}; pass allow_extra=True to go on")
        super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    def get_params(self) -> tuple[Params, Params]:
        if not self.params_initialized:
            self._require(INITIALIZED)
        return self._weights.read()

    def _sync_params_from_devices(self) -> None:
        self._weights.dirty = True
        self._weights.read()

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        self._require(INITIALIZED)
        return self._exec_group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: Any = None) -> None:
        self._require(INITIALIZED)
        self._exec_group.set_states(states, value)

    # The optimizer.

    def init_optimizer(
        self, kvstore: Any = "local", optimizer: Any = "sgd", optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:  # fmt: skip
        if not self._may_init_optimizer(force_init):
            return
        stepper = Stepper(self._exec_group, kvstore, optimizer, optimizer_params)
        self._weights.dirty = True  # they may now be those of rank 0
        if self._preload_opt_states is not None:
            stepper.load(self._preload_opt_states)
        self._stepper, self._preload_opt_states, self.optimizer_initialized = stepper, None, True

    def borrow_optimizer(self, shared_module: "Module") -> None:
        """Step with the optimizer and the states of another module."""
        self._require(BOUND)
        shared_module._require(OPTIMIZING)
        shared_module._stepper.check_knows(self._exec_group)
        self._stepper, self.optimizer_initialized = shared_module._stepper, True

    def update(self) -> None:
        self._require(OPTIMIZING)
        self._exec_group.release()
        self._weights.dirty = True
        self._stepper.step(self._exec_group)

    # Passes.

    def _label_descs(self, labels: Sequence[Any]) -> list[DataDesc]:
        """Also for a module that was bound without labels."""
        names = self._label_names or [f"label{at}" for at in range(len(labels))]
        return self._stated_labels or [DataDesc(a, shape_of(b)) for a, b in zip(names, labels, strict=False)]

    def _joined(self, batches: list[Any]) -> tuple[list[Any], list[Any], list[int]]:
        """The data, the labels and the sizes of a batch for each context."""
        if len(batches) != len(self._context):
            raise Mismatch(f"got a list of {len(batches)} batches for {len(self._context)} contexts")
        descs = self._exec_group.data_shapes, self._label_descs(batches[0].label or ())
        data, labels = (
            [join(list(map(as_array, parts)), batch_axis(desc)) for desc, *parts in zip(own, *lists, strict=False)]
            for own, lists in zip(descs, ([x.data for x in batches], [x.label or () for x in batches]), strict=True)
        )
        return data, labels, [batch_size_of(fitted(descs[0], None, each.data)) for each in batches]

    def _reshape_without_labels(self, data: list[DataDesc], counts: list[int] | None) -> None:
        """A label that the graph has still needs a shape: the stated one for this batch size, or an inferred one."""
        size = batch_size_of(data)
        labels = [with_shape(each, with_length(each.shape, batch_axis(each), size)) for each in self._stated_labels]
        try:
            self._exec_group.reshape(data, labels, counts)
        except Anomaly:  # an earlier batch's, which a GPU has only now reported
            raise
        except MXNetError:
            self._exec_group.reshape(data, [], counts)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require(INITIALIZED)
        group, is_train = self._exec_group, self.for_training if is_train is None else is_train
        if isinstance(data_batch, list):
            data, labels, counts = self._joined(data_batch)
        else:
            data, labels, counts = data_batch.data, getattr(data_batch, "label", None) or [], None
        if not isinstance(data, list | tuple) or len(data) < len(group.data_shapes):
            raise Mismatch(f"a batch's data must be a list with an array for each of {self._data_names}")
        data_descs = fitted(group.data_shapes, getattr(data_batch, "provide_data", None), data)
        if labels:
            descs = self._label_descs(labels) if is_train and self.for_training else self._stated_labels
            label_descs = fitted(descs, getattr(data_batch, "provide_label", None), labels)
            if counts or data_descs != group.data_shapes or label_descs != group.label_shapes:
                group.reshape(data_descs, label_descs, counts)
        elif counts or data_descs != group.data_shapes:
            self._reshape_without_labels(data_descs, counts)
        self._weights.dirty |= bool(is_train and self._aux_names)
        self._last_batch = data_batch
        group.forward(data, labels, is_train, BACKWARD_MAY_FOLLOW.get())

    def backward(self, out_grads: Any = None) -> None:
        self._require(INITIALIZED)
        if not self.for_training:
            raise Mismatch("backward needs a module that was bound with for_training=True")
        self._exec_group.backward(_as_list(out_grads))

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require(INITIALIZED)
        return self._exec_group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require(INITIALIZED)
        if not self.inputs_need_grad:
            raise Mismatch("get_input_grads needs a module that was bound with inputs_need_grad=True")
        return self._exec_group.get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require(INITIALIZED)
        labels = _as_list(labels)
        descs = self._label_descs((labels[0] or ()) if pre_sliced else labels)
        self._exec_group.update_metric(eval_metric, labels, descs, pre_sliced, self._last_batch)

    # Files.

    @staticmethod
    def load(prefix: files.Path, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> "Module":
        """A module from a checkpoint and the constructor's other arguments. It still needs `bind`."""
        symbol, args, aux = model.load_checkpoint(prefix, epoch)
        made = Module(symbol, **kwargs)
        made._weights, made.params_initialized = Weights(args, aux), True
        made._preload_opt_states = _states_file(prefix, epoch) if load_optimizer_states else None
        return made

    def save_checkpoint(
        self, prefix: files.Path, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write `prefix-symbol.json` and `prefix-0000.params`, and if asked `prefix-0000.states`."""
        if save_optimizer_states:
            self._require(OPTIMIZING)
        saves = model._checkpoint_saves(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
        if save_optimizer_states:
            saves.append((_states_file(prefix, epoch), self.save_optimizer_states))
        saving.together(*saves)
        logging.info('Saved checkpoint to "%s"', model._params_file(prefix, epoch))
        if save_optimizer_states:
            logging.info('Saved optimizer state to "%s"', _states_file(prefix, epoch))

    def save_optimizer_states(self, fname: files.Path) -> None:
        """Momenta and the like, and the step counts, which a schedule follows. Settings are not saved, as in MXNet."""
        self._require(OPTIMIZING)
        self._stepper.save(fname)

    def load_optimizer_states(self, fname: files.Path) -> None:
        self._require(OPTIMIZING)
        self._stepper.load(fname)
