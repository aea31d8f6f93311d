"""A module with a symbol for each kind of batch, such as each length of a sentence."""

import logging
import os
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy

from ndgrad import model
from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import Mismatch
from ndgrad._formats import files, saving
from ndgrad.module._base import (
    BOUND,
    DEFAULT_INITIALIZER,
    DEFAULT_RATE,
    INITIALIZED,
    OPTIMIZING,
    BaseModule,
    Params,
)
from ndgrad.module._module import Module, _states_file
from ndgrad.module._weights import Weights
from ndgrad.name import NameManager


def _bucket_file(prefix: files.Path, key: Hashable) -> str:
    return f"{files.name_of(prefix)}-{key}-symbol.json"


def _keys_file(prefix: files.Path) -> str:
    return f"{files.name_of(prefix)}.buckets"


class BucketingModule(BaseModule):
    """`sym_gen(key)` gives a symbol, its data names and its label names. A batch's `bucket_key` picks the one to run.

    The default bucket must have every parameter, and the others share them. The other arguments are `Module`'s.
    """

    __module__ = "ndgrad.module"

    def __init__(
        self, sym_gen: Callable[[Any], Any], default_bucket_key: Any = None, logger: Any = logging,
        context: Any = None, work_load_list: Any = None, fixed_param_names: Any = None, state_names: Any = None,
        group2ctxs: Any = None, compression_params: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(logger)
        if default_bucket_key is None:
            raise Mismatch("a BucketingModule needs a default_bucket_key")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._fixed_param_names, self._state_names = list(fixed_param_names or ()), list(state_names or ())
        self._options: dict[str, Any] = dict(
            logger=logger, context=context, work_load_list=work_load_list, group2ctxs=group2ctxs,
            compression_params=compression_params,
        )  # fmt: skip
        self._monitors: list[Any] = []
        self._start(self._new_module(default_bucket_key))

    def _call_sym_gen(self, key: Any) -> Any:
        with NameManager():  # so that unnamed layers get the same parameters in every bucket
            return self._sym_gen(key)

    def _new_module(self, key: Any) -> Module:
        symbol, data_names, label_names = self._call_sym_gen(key)
        fixed = self._fixed_param_names
        if key != self._default_bucket_key:
            fixed = sorted(set(fixed).intersection(symbol.list_arguments()))
        return Module(
            symbol, data_names, label_names, fixed_param_names=fixed, state_names=self._state_names, **self._options
        )

    def _start(self, default: Module) -> None:
        self._default = self._curr_module = self._last_run = default
        self._buckets, self._curr_bucket_key = {self._default_bucket_key: default}, self._default_bucket_key

    # Buckets.

    def bind(
        self, data_shapes: Any, label_shapes: Any = None, for_training: bool = True, inputs_need_grad: bool = False,
        force_rebind: bool = False, shared_module: Any = None, grad_req: Any = "write",
    ) -> None:  # fmt: skip
        if not self._may_bind(force_rebind, for_training, inputs_need_grad):
            return
        lender = shared_module._default if isinstance(shared_module, BucketingModule) else shared_module
        self._default.bind(data_shapes, label_shapes, for_training, inputs_need_grad, True, lender, grad_req)
        self._start(self._default)
        self.for_training, self.inputs_need_grad, self._grad_req = for_training, inputs_need_grad, grad_req
        self.binded, self.params_initialized, self._monitors = True, self._default.params_initialized, []
        self.optimizer_initialized = self._default.optimizer_initialized

    def switch_bucket(self, bucket_key: Any, data_shapes: Any, label_shapes: Any = None) -> None:
        """Make a bucket the present one. The first time, it is bound for these shapes."""
        self._require(BOUND)
        if (module := self._buckets.get(bucket_key)) is None:
            if data_shapes is None:
                raise Mismatch(f"the first batch of bucket {bucket_key!r} needs provide_data")
            module = self._new_module(bucket_key)
            modes = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *modes, shared_module=self._default, grad_req=self._grad_req)
            for each in self._monitors:
                module.install_monitor(each)
            self._buckets[bucket_key] = module
        module.params_initialized = self.params_initialized
        self._curr_module, self._curr_bucket_key = module, bucket_key

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require(INITIALIZED)
        key = self._default_bucket_key if data_batch.bucket_key is None else data_batch.bucket_key
        self.switch_bucket(key, data_batch.provide_data, getattr(data_batch, "provide_label", None))
        self._last_run._exec_group.release()  # or every bucket would keep its activations
        self._last_run = self._curr_module
        self._curr_module.forward(data_batch, is_train=is_train)

    def install_monitor(self, mon: Any) -> None:
        self._require(BOUND)
        self._monitors.append(mon)
        for each in self._buckets.values():
            each.install_monitor(mon)

    # What the buckets share.

    def init_params(
        self, initializer: Any = DEFAULT_INITIALIZER, arg_params: Any = None, aux_params: Any = None,
        allow_missing: bool = False, force_init: bool = False, allow_extra: bool = False,
    ) -> None:  # fmt: skip
        if self.params_initialized and not force_init:
            return
        self._require(BOUND)
        self._default.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = self._curr_module.params_initialized = True

    def set_params(
        self, arg_params: Any, aux_params: Any, allow_missing: bool = False, force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:  # fmt: skip
        self._default.set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = self._curr_module.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        return self._default.get_params()

    def init_optimizer(
        self, kvstore: Any = "local", optimizer: Any = "sgd", optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:  # fmt: skip
        if not self._may_init_optimizer(force_init):
            return
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for each in self._buckets.values():
            each.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def update(self) -> None:
        self._require(OPTIMIZING)
        self._curr_module.update()

    # What the present bucket answers.

    @property
    def symbol(self) -> Any:
        return self._curr_module.symbol

    @property
    def data_names(self) -> Any:
        return self._curr_module.data_names

    @property
    def output_names(self) -> Any:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> Any:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._curr_module.output_shapes

    def backward(self, out_grads: Any = None) -> None:
        self._curr_module.backward(out_grads)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: Any = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    # Files.

    def save_checkpoint(
        self, prefix: files.Path, epoch: int, remove_amp_cast: bool = False, *, save_optimizer_states: bool = False
    ) -> None:
        """Write the parameters, a `prefix-KEY-symbol.json` for each bucket so far, and their keys."""
        saves = model._checkpoint_saves(prefix, epoch, None, *self.get_params())
        for key, each in self._buckets.items():
            saves.append((_bucket_file(prefix, key), partial(each.symbol.save, remove_amp_cast=remove_amp_cast)))
        keys = [key for key in self._buckets if isinstance(key, int | numpy.integer)]
        saves.append((_keys_file(prefix), lambda name: nd.save(name, nd.array(keys, dtype=numpy.int32))))
        if save_optimizer_states:
            saves.append((_states_file(prefix, epoch), self._default.save_optimizer_states))
        saving.together(*saves)
        logging.info('Saved checkpoint to "%s"', model._params_file(prefix, epoch))

    @staticmethod
    def load(
        prefix: files.Path, epoch: int, sym_gen: Any = None, default_bucket_key: Any = None,
        load_optimizer_states: bool = False, **kwargs: Any,
    ) -> "BucketingModule":  # fmt: skip
        """A module from a checkpoint. `sym_gen` gives the names, and the symbols that were not saved."""
        listed: Any = nd.load(_keys_file(prefix)) if os.path.exists(_keys_file(prefix)) else [nd.array([])]
        keys = [tuple(key) if isinstance(key, list) else key for key in listed[0].asnumpy().tolist()]
        symbols = {key: sym.load(_bucket_file(prefix, key)) for key in keys}
        params = model.load_params(prefix, epoch)
        made = BucketingModule.load_dict(symbols, sym_gen, default_bucket_key, *params, **kwargs)
        made._default._preload_opt_states = _states_file(prefix, epoch) if load_optimizer_states else None
        return made

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Any] | None = None, sym_gen: Any = None, default_bucket_key: Any = None,
        arg_params: Any = None, aux_params: Any = None, **kwargs: Any,
    ) -> "BucketingModule":  # fmt: skip
        """Like `load`, from symbols by key and parameters by name."""
        if sym_gen is None or arg_params is None:
            raise Mismatch("loading a BucketingModule needs sym_gen and the parameters")

        def preferring_given(key: Any) -> Any:
            symbol, *names = sym_gen(key)
            given = (sym_dict or {}).get(key, symbol)
            # MXNet saves unnamed layers under other numbers than their parameters have.
            return given if {*given.list_arguments()} <= {*arg_params, *symbol.list_arguments()} else symbol, *names

        made = BucketingModule(preferring_given, default_bucket_key, **kwargs)
        copies = ({name: each.copy() for name, each in (given or {}).items()} for given in (arg_params, aux_params))
        made._default._weights = Weights(*copies)
        made.params_initialized = made._default.params_initialized = True
        return made
