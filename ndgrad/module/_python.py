"""Modules that compute in Python."""

import logging
from collections.abc import Callable
from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad.metric._base import counting_as
from ndgrad.module._base import DEFAULT_INITIALIZER, DEFAULT_RATE, BaseModule, Params, _as_list
from ndgrad.module._batches import as_array
from ndgrad.module._padding import padding_of, real_share


class PythonModule(BaseModule):
    """A module with no parameters. A subclass defines `_compute_output_shapes`, the passes and their results."""

    __module__ = "ndgrad.module"

    def __init__(self, data_names: Any, label_names: Any, output_names: Any, logger: Any = logging) -> None:
        super().__init__(logger)
        self._data_names, self._output_names = list(data_names), output_names
        self._label_names = None if label_names is None else list(label_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> Any:
        return self._data_names

    @property
    def output_names(self) -> Any:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

    def _compute_output_shapes(self) -> Any:
        """Pairs of a name and a shape, from `data_shapes` and `label_shapes`."""
        raise self._lacks("_compute_output_shapes")

    def bind(
        self, data_shapes: Any, label_shapes: Any = None, for_training: bool = True, inputs_need_grad: bool = False,
        force_rebind: bool = False, shared_module: Any = None, grad_req: Any = "write",
    ) -> None:  # fmt: skip
        if not self._may_bind(force_rebind, for_training, inputs_need_grad):
            return
        if grad_req != "write" or shared_module is not None:
            raise Mismatch("a PythonModule takes only grad_req='write', and no shared_module")
        for shapes, names in (data_shapes, self._data_names), (label_shapes, self._label_names):
            if shapes and (given := [each[0] for each in shapes]) != names:
                raise Mismatch(f"got shapes for {given}, but the module's inputs are {names}")
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self._output_shapes, self.binded = self._compute_output_shapes(), True

    def init_params(
        self, initializer: Any = DEFAULT_INITIALIZER, arg_params: Any = None, aux_params: Any = None,
        allow_missing: bool = False, force_init: bool = False, allow_extra: bool = False,
    ) -> None:  # fmt: skip
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_optimizer(
        self, kvstore: Any = "local", optimizer: Any = "sgd", optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:  # fmt: skip
        self.optimizer_initialized = True

    def update(self) -> None:
        """There is nothing to step."""

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """A module that was bound without labels adds nothing."""
        if pre_sliced:
            raise Mismatch("a PythonModule takes whole batches, and no pre_sliced labels")
        if not self._label_shapes:
            return
        outputs = self.get_outputs()
        if (padding := padding_of(self._last_batch, self._data_shapes)) is not None:
            labels, outputs = ([padding.removed(as_array(x)) for x in _as_list(each)] for each in (labels, outputs))
        with counting_as(real_share(padding)):
            eval_metric.update(labels, outputs)

    def install_monitor(self, mon: Any) -> None:
        """There is no executor to watch."""


class PythonLossModule(PythonModule):
    """The end of a chain. It gives its scores out as they are, and `grad_func(scores, labels)` back."""

    __module__ = "ndgrad.module"

    def __init__(
        self, name: str = "pyloss", data_names: Any = ("data",), label_names: Any = ("softmax_label",),
        logger: Any = logging, grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        if len(self._data_names) != 1 or len(self._label_names or ()) != 1:
            raise Mismatch(f"a PythonLossModule takes one input and one label, got {data_names} and {label_names}")
        if grad_func is not None and not callable(grad_func):
            raise Mismatch(f"grad_func must be callable, got {grad_func!r}")
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._last_batch = data_batch
        self._scores, self._labels = data_batch.data[0], data_batch.label[0] if data_batch.label else None

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None or not self.for_training:
            raise Mismatch("a loss module takes no out_grads, and must be bound with for_training=True")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """In place of `grad_func`, a subclass can set `_scores_grad` here."""
        if self._grad_func is None:
            raise self._lacks("_backward_impl, and has no grad_func")
        self._scores_grad = as_array(self._grad_func(self._scores, self._labels))

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
