"""A chain of modules."""

import copy
import logging
from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad._graph import queries
from ndgrad.io import DataDesc
from ndgrad.module._base import BOUND, DEFAULT_INITIALIZER, DEFAULT_RATE, INITIALIZED, BaseModule, Params, described


class SequentialModule(BaseModule):
    """The outputs of each module are the data of the next."""

    __module__ = "ndgrad.module"
    META_TAKE_LABELS, META_AUTO_WIRING = "take_labels", "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[Any] = []
        self._metas: list[dict[str, Any]] = []

    def add(self, module: BaseModule, **kwargs: Any) -> "SequentialModule":
        """Append a module, and return the chain.

        With `take_labels` it gets the labels and feeds the metric. With `auto_wiring`, its data need not be named as
        the outputs before it are.
        """
        if unknown := sorted(kwargs.keys() - {self.META_TAKE_LABELS, self.META_AUTO_WIRING}):
            raise Mismatch(f"add takes take_labels and auto_wiring, but not {unknown[0]!r}")
        self._modules.append(module)
        self._metas.append(kwargs)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    def _labelled(self) -> list[Any]:
        return [each for each, meta in zip(self._modules, self._metas, strict=True) if meta.get(self.META_TAKE_LABELS)]

    @property
    def data_names(self) -> Any:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> Any:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Any:
        self._require(BOUND)
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Any:
        self._require(BOUND)
        return next((each.label_shapes for each in self._labelled()), None)

    @property
    def output_shapes(self) -> Any:
        self._require(BOUND)
        return self._modules[-1].output_shapes

    def _output_axes(self) -> Any:
        return self._modules[-1]._output_axes()

    def bind(
        self, data_shapes: Any, label_shapes: Any = None, for_training: bool = True, inputs_need_grad: bool = False,
        force_rebind: bool = False, shared_module: Any = None, grad_req: Any = "write",
    ) -> None:  # fmt: skip
        if not self._may_bind(force_rebind, for_training, inputs_need_grad):
            return
        if shared_module is not None or not self._modules:
            raise Mismatch("a SequentialModule needs at least one module, and takes no shared_module")
        for at, (module, meta) in enumerate(zip(self._modules, self._metas, strict=True)):
            shapes = described(self._modules[at - 1].output_shapes if at else data_shapes)
            if meta.get(self.META_AUTO_WIRING):
                if len(module.data_names) != len(shapes):
                    raise Mismatch(f"module {at} takes {len(module.data_names)} inputs, but gets {len(shapes)}")
                wired = zip(module.data_names, shapes, strict=True)
                shapes = [DataDesc(name, each.shape, each.dtype, each.layout) for name, each in wired]
            requests = grad_req
            if at and grad_req in ("add", "null"):  # what passes between modules is always this batch's gradient
                owned = getattr(module, "_param_names", ())
                requests = dict.fromkeys(owned, grad_req) if owned else "write"
            module.bind(
                data_shapes=shapes, label_shapes=label_shapes if meta.get(self.META_TAKE_LABELS) else None,
                for_training=for_training, inputs_need_grad=inputs_need_grad or (for_training and at > 0),
                force_rebind=force_rebind, shared_module=None, grad_req=requests,
            )  # fmt: skip
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def init_params(
        self, initializer: Any = DEFAULT_INITIALIZER, arg_params: Any = None, aux_params: Any = None,
        allow_missing: bool = False, force_init: bool = False, allow_extra: bool = False,
    ) -> None:  # fmt: skip
        if self.params_initialized and not force_init:
            return
        self._require(BOUND)
        for each in self._modules:
            each.init_params(
                initializer=initializer, arg_params=arg_params, aux_params=aux_params, allow_missing=allow_missing,
                force_init=force_init, allow_extra=allow_extra,
            )  # fmt: skip
        self._merged_params()  # which refuses a name that comes twice
        self.params_initialized = True

    def _merged_params(self) -> tuple[Params, Params]:
        merged: tuple[Params, Params] = {}, {}
        for each in self._modules:
            for found, own in zip(merged, each.get_params(), strict=True):
                if twice := sorted(found.keys() & own.keys()):
                    raise Mismatch(f"two modules of the chain have a parameter named {queries.some(twice)}")
                found.update(own)
        return merged

    def get_params(self) -> tuple[Params, Params]:
        self._require(INITIALIZED)
        return self._merged_params()

    def init_optimizer(
        self, kvstore: Any = "local", optimizer: Any = "sgd", optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:  # fmt: skip
        if not self._may_init_optimizer(force_init):
            return
        for each in self._modules:
            each.init_optimizer(
                kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params, force_init=force_init
            )
        self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require(INITIALIZED)
        for at, each in enumerate(self._modules):
            if at:
                data_batch, before = copy.copy(data_batch), self._modules[at - 1]
                data_batch.data = before.get_outputs()
                inputs = zip(each.data_shapes, data_batch.data, strict=True)
                data_batch.provide_data = [(desc[0], array.shape) for desc, array in inputs]
            each._last_batch = data_batch
            each.forward(data_batch, is_train=is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require(INITIALIZED)
        for each in self._modules[:0:-1]:
            each.backward(out_grads=out_grads)
            out_grads = each.get_input_grads()
        self._modules[0].backward(out_grads=out_grads)

    def update(self) -> None:
        for each in self._modules:
            each.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require(INITIALIZED)
        return self._modules[-1].get_outputs(merge_multi_context=merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require(INITIALIZED)
        return self._modules[0].get_input_grads(merge_multi_context=merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require(INITIALIZED)
        for each in self._labelled():
            each.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require(BOUND)
        for each in self._modules:
            each.install_monitor(mon)
