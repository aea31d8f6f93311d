"""The loops that every module gets from its `forward`, `backward` and `update`."""

import contextvars
import itertools
import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy

from ndgrad import metric, model
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray, as_nd
from ndgrad._formats import files
from ndgrad.initializer import Uniform
from ndgrad.io import DataBatch, DataDesc
from ndgrad.io._base import forget_wrap
from ndgrad.model import BatchEndParam
from ndgrad.module._batches import as_array, join
from ndgrad.module._padding import padding_of

Params = dict[str, NDArray]
DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_RATE = (("learning_rate", 0.01),)
# False inside `score` and `predict`. It is no argument, since users override `forward` and modules nest.
BACKWARD_MAY_FOLLOW = contextvars.ContextVar("backward_may_follow", default=True)
_STAGES = ("binded", "bind"), ("params_initialized", "init_params"), ("optimizer_initialized", "init_optimizer")
BOUND, INITIALIZED, OPTIMIZING = 1, 2, 3


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def described(shapes: Any) -> list[DataDesc]:
    """From a list of DataDesc or of pairs of a name and a shape."""
    for each in shapes or ():
        if not isinstance(each, list | tuple) or len(each) < 2 or not isinstance(each[0], str):
            raise InvalidValue(f"shapes must be a list of (name, shape) pairs, got {shapes!r}")
    return [each if isinstance(each, DataDesc) else DataDesc(*each) for each in shapes or ()]


def _call_each(callbacks: Any, *arguments: Any) -> None:
    for each in _as_list(callbacks):
        each(*arguments)


class BaseModule:
    """A computation in stages: `bind`, `init_params`, `init_optimizer`; then `forward`, `backward` and `update`."""

    __module__ = "ndgrad.module"
    _last_batch: Any = None  # whose padding `update_metric` leaves out

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None

    def _require(self, stage: int) -> None:
        for flag, call in _STAGES[:stage]:
            if not getattr(self, flag):
                raise Mismatch(f"call {call}() on the {type(self).__name__} first")

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _may_bind(self, force_rebind: bool, for_training: bool, inputs_need_grad: bool) -> bool:
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, ignoring bind()")
            return False
        if inputs_need_grad and not for_training:
            raise Mismatch("inputs_need_grad needs for_training=True")
        return True

    def _may_init_optimizer(self, force_init: bool) -> bool:
        self._require(INITIALIZED)
        if self.optimizer_initialized and not force_init:
            self.logger.warning("optimizer already initialized, ignoring...")
            return False
        return True

    # Loops.

    def forward_backward(self, data_batch: Any) -> None:
        self.forward(data_batch, is_train=True)
        self.backward()

    def _infer(self, batch: Any) -> None:
        token = BACKWARD_MAY_FOLLOW.set(False)
        try:
            self.forward(batch, is_train=False)
        finally:
            BACKWARD_MAY_FOLLOW.reset(token)

    def _inferred(self, source: Any, count: int | None, reset: bool, sparse_row_id_fn: Any) -> Iterator[Any]:
        """Each batch, after its forward pass."""
        self._require(INITIALIZED)
        if reset:
            forget_wrap(source)
            source.reset()
        for batch in itertools.islice(source, None if count is None or count < 0 else int(count)):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self._infer(batch)
            yield batch

    def _measure(self, eval_metric: Any, batch: Any) -> None:
        self._last_batch = batch
        if isinstance(batch, list):
            self.update_metric(eval_metric, [each.label for each in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def score(
        self, eval_data: Any, eval_metric: Any, num_batch: int | None = None, batch_end_callback: Any = None,
        score_end_callback: Any = None, reset: bool = True, epoch: int = 0, sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:  # fmt: skip
        """The metric's names and values over `eval_data`. The samples that pad a batch are left out."""
        eval_metric, nbatch = metric.create(eval_metric), 0
        eval_metric.reset()
        for eval_batch in self._inferred(eval_data, num_batch, reset, sparse_row_id_fn):
            self._measure(eval_metric, eval_batch)
            _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            nbatch += 1
        _call_each(score_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """For each batch: its outputs without the padding, its number, and the batch."""
        for number, batch in enumerate(self._inferred(eval_data, num_batch, reset, sparse_row_id_fn)):
            yield [each.copy() for each in self._unpadded_outputs(batch)], number, batch

    def _unpadded_outputs(self, batch: Any) -> list[NDArray]:
        batches = batch if isinstance(batch, list) else [batch]
        if not any(getattr(each, "pad", None) for each in batches):
            return self.get_outputs()
        paddings = [padding_of(each, self.data_shapes) for each in batches]
        outputs = self.get_outputs(False) if isinstance(batch, list) else [[each] for each in self.get_outputs()]
        return [
            join([x if pad is None else pad.removed(x, axis) for x, pad in zip(parts, paddings, strict=True)], axis)
            for parts, axis in zip(outputs, self._output_axes(), strict=False)
        ]

    def _output_axes(self) -> Iterator[int]:
        """Each output's axis of samples."""
        if self.symbol is None:
            return itertools.repeat(0)
        return (DataDesc.get_batch_axis(each.attr("__layout__")) for each in self.symbol)

    def predict(
        self, eval_data: Any, num_batch: int | None = None, merge_batches: bool = True, reset: bool = True,
        always_output_list: bool = False, sparse_row_id_fn: Any = None,
    ) -> Any:  # fmt: skip
        """Each output, joined over the batches; a lone one stands for the list. An array is taken as one batch."""
        if isinstance(eval_data, NDArray | numpy.ndarray):
            self._infer(DataBatch([as_array(eval_data)]))
            return self.get_outputs()[0].copy()
        batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)]
        if not merge_batches:
            return batches
        merged = [nd.concat(*map(as_nd, parts), dim=0) for parts in zip(*batches, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def fit(
        self, train_data: Any, eval_data: Any = None, eval_metric: Any = "acc", epoch_end_callback: Any = None,
        batch_end_callback: Any = None, kvstore: Any = "local", optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_RATE, eval_end_callback: Any = None, eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INITIALIZER, arg_params: Any = None, aux_params: Any = None,
        allow_missing: bool = False, force_rebind: bool = False, force_init: bool = False, begin_epoch: int = 0,
        num_epoch: int | None = None, validation_metric: Any = None, monitor: Any = None, sparse_row_id_fn: Any = None,
    ) -> None:  # fmt: skip
        """Go through the stages that are not done yet, then train from `begin_epoch` up to `num_epoch`.

        `epoch_end_callback` gets the epoch, the symbol and both dicts of parameters; the others get a
        `model.BatchEndParam`. Each may be a list.
        """
        if num_epoch is None:
            raise Mismatch("fit needs num_epoch")
        if not hasattr(train_data, "provide_data"):
            raise InvalidValue(f"train_data must be an iterator such as NDArrayIter, got {type(train_data).__name__}")
        eval_metric = metric.create(eval_metric)
        self.bind(
            data_shapes=train_data.provide_data, label_shapes=train_data.provide_label, for_training=True,
            force_rebind=force_rebind,
        )  # fmt: skip
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(
            initializer=initializer, arg_params=arg_params, aux_params=aux_params, allow_missing=allow_missing,
            force_init=force_init,
        )  # fmt: skip
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)

        for epoch in range(begin_epoch, num_epoch):
            tic, nbatch, data_iter = time.time(), 0, iter(train_data)
            eval_metric.reset()
            if (data_batch := next(data_iter, None)) is None:
                raise InvalidValue(f"train_data gives no batch in epoch {epoch}; if it has been used, reset() it")
            while data_batch is not None:
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                self._measure(eval_metric, data_batch)
                if monitor is not None:
                    monitor.toc_print()
                # Reading ahead shows the last batch, whose callbacks may reset the metric.
                if (next_data_batch := next(data_iter, None)) is None:
                    scores = eval_metric.get_global_name_value()
                else:
                    self.prepare(next_data_batch, sparse_row_id_fn=sparse_row_id_fn)
                if batch_end_callback is not None:
                    _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
                data_batch, nbatch = next_data_batch, nbatch + 1
            for name, value in scores:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.time() - tic)

            arg_params, aux_params = self.get_params()
            self.set_params(arg_params, aux_params)  # every context gets the mean of the auxiliary states
            _call_each(epoch_end_callback, epoch, self.symbol, arg_params, aux_params)
            if eval_data is not None:
                for name, value in self.score(
                    eval_data, eval_metric if validation_metric is None else validation_metric,
                    batch_end_callback=eval_batch_end_callback, score_end_callback=eval_end_callback, epoch=epoch,
                ):  # fmt: skip
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    # Parameters and states.

    def set_params(
        self, arg_params: Any, aux_params: Any, allow_missing: bool = False, force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:  # fmt: skip
        """Copy values in by name. With `allow_missing`, the other parameters stay as they are."""
        self.init_params(
            initializer=None, arg_params=arg_params, aux_params=aux_params, allow_missing=allow_missing,
            force_init=force_init, allow_extra=allow_extra,
        )  # fmt: skip

    def save_params(self, fname: files.Path) -> None:
        """Write the parameters as a checkpoint does."""
        nd.save(fname, model._tagged(*self.get_params()))

    def load_params(self, fname: files.Path) -> None:
        self.set_params(*model._read_tagged(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs that keep their values from batch to batch."""
        self._require(INITIALIZED)
        return []

    def set_states(self, states: Any = None, value: Any = None) -> None:
        """Copy in `states`, in either form of `get_states`, or fill them all with `value`."""
        self._require(INITIALIZED)
        if states:
            raise Mismatch(f"a {type(self).__name__} has no states")

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """A hook that the loops call with the batch that comes next.

        MXNet fetches the rows that `sparse_row_id_fn` names. Here every context has all rows, so none are needed.
        """

    # What a subclass defines.

    @property
    def symbol(self) -> Any:
        return self._symbol

    @property
    def data_names(self) -> Any:
        raise self._lacks("data_names")

    @property
    def output_names(self) -> Any:
        raise self._lacks("output_names")

    @property
    def data_shapes(self) -> Any:
        raise self._lacks("data_shapes")

    @property
    def label_shapes(self) -> Any:
        raise self._lacks("label_shapes")

    @property
    def output_shapes(self) -> Any:
        raise self._lacks("output_shapes")

    def bind(
        self, data_shapes: Any, label_shapes: Any = None, for_training: bool = True, inputs_need_grad: bool = False,
        force_rebind: bool = False, shared_module: Any = None, grad_req: Any = "write",
    ) -> None:  # fmt: skip
        """Allocate for inputs of these shapes: lists of `io.DataDesc`, or of pairs of a name and a shape.

        `shared_module` lends its parameters. `grad_req` is 'write', 'add' or 'null', or a list or dict of those.
        """
        raise self._lacks("bind")

    def init_params(
        self, initializer: Any = DEFAULT_INITIALIZER, arg_params: Any = None, aux_params: Any = None,
        allow_missing: bool = False, force_init: bool = False, allow_extra: bool = False,
    ) -> None:  # fmt: skip
        """Take values from the dicts. `initializer` stands in for one that is None, or with `allow_missing` short."""
        raise self._lacks("init_params")

    def get_params(self) -> tuple[Params, Params]:
        """The arguments and the auxiliary states, on the CPU. A later call refills the same arrays."""
        raise self._lacks("get_params")

    def init_optimizer(
        self, kvstore: Any = "local", optimizer: Any = "sgd", optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:  # fmt: skip
        """An optimizer that is given by name gets `optimizer_params`, and divides gradients by the batch size."""
        raise self._lacks("init_optimizer")

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """`is_train` is by default `for_training`. The batch may have other shapes than the last."""
        raise self._lacks("forward")

    def backward(self, out_grads: Any = None) -> None:
        """The gradients for the last `forward`. Loss layers need no `out_grads`."""
        raise self._lacks("backward")

    def update(self) -> None:
        """Step the parameters by their gradients."""
        raise self._lacks("update")

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """An array for each output, which the next `forward` may overwrite; or unmerged, a list over the contexts."""
        raise self._lacks("get_outputs")

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """Like `get_outputs`, the gradients of the data. They need `inputs_need_grad`."""
        raise self._lacks("get_input_grads")

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add the last outputs, less any padding, to a metric. `pre_sliced` labels are a list for each context."""
        raise self._lacks("update_metric")

    def install_monitor(self, mon: Any) -> None:
        """Let a `monitor.Monitor` watch the executors."""
        raise self._lacks("install_monitor")
