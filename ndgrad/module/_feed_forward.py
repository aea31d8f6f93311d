"""`model.FeedForward`, the interface that came before `Module`."""

import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from ndgrad import autograd, io, metric, model
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, InvalidValue, Mismatch
from ndgrad._core.array import NDArray
from ndgrad._formats import files
from ndgrad._graph import queries
from ndgrad.context import cpu
from ndgrad.module._arguments import loss_labels
from ndgrad.module._base import DEFAULT_INITIALIZER, Params, _as_list, _call_each, described
from ndgrad.module._bucketing import BucketingModule
from ndgrad.module._module import Module
from ndgrad.module._padding import padding_of
from ndgrad.symbol import Symbol


def _names(shapes: Any) -> list[str]:
    return [each.name for each in described(shapes)]


def _used_by(symbol: Symbol, params: Params | None) -> Params | None:
    used = set(symbol.list_inputs())
    return params and {name: each for name, each in params.items() if name in used}


def _counting_from_one(callback: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda param: callback(param._replace(nbatch=param.nbatch + 1))


def _unpadded(arrays: Any, batch: Any, shapes: Any) -> list[NDArray]:
    padding = padding_of(batch, described(shapes))
    return [each if padding is None else padding.removed(each, 0) for each in arrays or ()]


def _joined(batches: list[list[NDArray]]) -> Any:
    """Each array over the batches, for NumPy. A lone one stands for the list."""
    merged = [numpy.concatenate([each.asnumpy() for each in parts]) for parts in zip(*batches, strict=True)]
    return merged[0] if len(merged) == 1 else merged


class FeedForward:
    """A `symbol` with its parameters, which trains and predicts on arrays or iterators. `kwargs` go to the optimizer.

    In place of a symbol, a function may give one for each bucket's key. Arrays are cut into batches of
    `numpy_batch_size`. With `epoch_size`, an epoch is that many batches.
    """

    __module__ = "ndgrad.model"
    _op: tuple[Symbol, nd.CachedOp] | None = None
    _blanks: tuple[Any, Params] | None = None  # zeros for the labels, beside the shapes of the data that they suit

    def __init__(
        self, symbol: Any, ctx: Any = None, num_epoch: int | None = None, epoch_size: int | None = None,
        optimizer: Any = "sgd", initializer: Any = DEFAULT_INITIALIZER, numpy_batch_size: int = 128,
        arg_params: Params | None = None, aux_params: Params | None = None, allow_extra_params: bool = False,
        begin_epoch: int = 0, **kwargs: Any,
    ) -> None:  # fmt: skip
        if not callable(symbol):
            raise InvalidType(f"symbol must be a Symbol, or a function that gives one, got {type(symbol).__name__}")
        self.symbol: Any = symbol if isinstance(symbol, Symbol) else None
        self.sym_gen = None if isinstance(symbol, Symbol) else symbol
        if allow_extra_params and self.symbol is not None:
            arg_params, aux_params = _used_by(symbol, arg_params), _used_by(symbol, aux_params)
        self.arg_params, self.aux_params, self.allow_extra_params = arg_params, aux_params, allow_extra_params
        self.ctx, self.numpy_batch_size = _as_list(cpu() if ctx is None else ctx), numpy_batch_size
        self.begin_epoch, self.num_epoch, self.epoch_size = begin_epoch, num_epoch, epoch_size
        self.optimizer, self.initializer, self.kwargs = optimizer, initializer, kwargs

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict(_op=None, _blanks=None)

    def _label_names(self) -> list[str]:
        """As in MXNet, an argument is also known for a label by its name."""
        named = [name for name in self.symbol.list_arguments() if name.endswith("label")]
        return list(dict.fromkeys([*named, *loss_labels(self.symbol)]))

    def _iterator(self, X: Any, y: Any, shuffles: bool) -> Any:
        if hasattr(X, "provide_data"):
            return X
        if not isinstance(X, NDArray | numpy.ndarray):
            raise InvalidType(f"X must be a DataIter, an NDArray or a NumPy array, got {type(X).__name__}")
        if y is not None and not isinstance(y, NDArray | numpy.ndarray):
            raise InvalidType(f"y must be an NDArray or a NumPy array, got {type(y).__name__}")
        if y is not None and y.shape[1:] == (1,):
            y = y.reshape((-1,))
        size, label = min(len(X), self.numpy_batch_size), next(iter(self._label_names()), "softmax_label")
        return io.NDArrayIter(X, y, size, shuffles, "roll_over" if shuffles else "pad", label_name=label)

    # Prediction.

    def _blank_labels(self, known: Params) -> Params:
        """Zeros for the labels of the loss layers, which a prediction does not read."""
        key = self.symbol._heads, [(name, each.shape, each.dtype, each.context) for name, each in known.items()]
        if (kept := self._blanks) is not None and kept[0] == key:
            return kept[1]
        absent = [name for name in self.symbol.list_inputs() if name not in known]
        if missing := [name for name in absent if name not in self._label_names()]:
            raise InvalidValue(f"there is no value for {queries.some(missing)}; give it as a parameter or as data")
        blanks = {}
        if absent:
            shapes = self.symbol.infer_shape_partial(**{name: each.shape for name, each in known.items()})[0]
            dtypes = self.symbol.infer_type_partial(**{name: each.dtype for name, each in known.items()})[0]
            for name, shape, dtype in zip(self.symbol.list_arguments(), shapes, dtypes, strict=True):
                if name in absent:
                    if not (shape and all(shape)):
                        raise InvalidValue(f"the data does not give the shape of {name!r}; predict from an iterator")
                    blanks[name] = nd.zeros(shape, self.ctx[0], dtype)
        self._blanks = key, blanks
        return blanks

    def _outputs(self, source: Any, count: int | None, reset: bool) -> Iterator[tuple[Any, list[NDArray]]]:
        """Each batch with its outputs, less the padding. The parameters are read where they lie, so none is stale."""
        if self.symbol is None or self.arg_params is None:
            raise Mismatch("this FeedForward has no parameters yet; fit it, or give it arg_params")
        if self._op is None or self._op[0] is not self.symbol:
            self._op = self.symbol, nd.CachedOp(self.symbol)
        op, names = self._op[1], self.symbol.list_inputs()
        if reset:
            source.reset()
        params = self._placed(self.arg_params | (self.aux_params or {}), names)
        for batch in itertools.islice(source, count):
            given = dict(zip(_names(source.provide_label), batch.label or (), strict=False))
            given |= dict(zip(_names(source.provide_data), batch.data, strict=True))
            known = params | self._placed(given, names)
            known |= self._blank_labels(known)
            with autograd.pause():
                outputs = _as_list(op(*[known[name] for name in names]))
            yield batch, _unpadded(outputs, batch, source.provide_data)

    def _placed(self, arrays: Params, names: list[str]) -> Params:
        return {name: arrays[name].as_in_context(self.ctx[0]) for name in names if name in arrays}

    def predict(self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """The output as a NumPy array, or a list of several. With `return_data`, also the data and the labels."""
        source, outputs, data, labels = self._iterator(X, None, False), [], [], []
        for batch, found in self._outputs(source, num_batch, reset):
            outputs.append(found)
            if return_data:
                rows = [each.copy() for each in _unpadded(batch.data, batch, source.provide_data)]
                given = [each.copy() for each in _unpadded(batch.label, batch, source.provide_data)]
                data.append(rows)
                labels.append(given if source is X else [nd.zeros(len(rows[0]))])
        return (_joined(outputs), _joined(data), _joined(labels)) if return_data else _joined(outputs)

    def score(
        self, X: Any, eval_metric: Any = "acc", num_batch: int | None = None, batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:  # fmt: skip
        """The metric's value over the iterator `X`. The samples that pad a batch are left out."""
        if not hasattr(X, "provide_data"):
            raise InvalidType(f"score needs labels, so X must be a DataIter, got {type(X).__name__}")
        eval_metric = metric.create(eval_metric)
        eval_metric.reset()
        for nbatch, (batch, outputs) in enumerate(self._outputs(X, num_batch, reset)):
            eval_metric.update(_unpadded(batch.label, batch, X.provide_data), outputs)
            _call_each(batch_end_callback, model.BatchEndParam(0, nbatch, eval_metric, locals()))
        return eval_metric.get()[1]

    # Training.

    def _module(self, source: Any, logger: Any, work_load_list: Any) -> Any:
        inputs = _names(source.provide_data), _names(source.provide_label)
        options: dict[str, Any] = dict(logger=logger or logging, context=self.ctx, work_load_list=work_load_list)
        if (generate := self.sym_gen) is None:
            return Module(self.symbol, *inputs, **options)
        self.symbol = generate(source.default_bucket_key)
        return BucketingModule(lambda key: (generate(key), *inputs), source.default_bucket_key, **options)

    def fit(
        self, X: Any, y: Any = None, eval_data: Any = None, eval_metric: Any = "acc", epoch_end_callback: Any = None,
        batch_end_callback: Any = None, kvstore: Any = "local", logger: Any = None, work_load_list: Any = None,
        monitor: Any = None, eval_end_callback: Any = None, eval_batch_end_callback: Any = None,
    ) -> None:  # fmt: skip
        """Train from `begin_epoch` up to `num_epoch`, as `Module.fit` does, but counting batches from 1.

        `X` is an iterator, or an array with the labels `y`. `eval_data` is an iterator, or a pair of such arrays.
        """
        if y is None and isinstance(X, NDArray | numpy.ndarray):
            raise InvalidValue("fit needs the labels y, unless X is an iterator")
        source = self._iterator(X, y, True)
        if isinstance(eval_data, list | tuple):
            data, labels = (numpy.array(each) if isinstance(each, list) else each for each in eval_data)
            eval_data = self._iterator(data, labels, False)
        module = self._module(source, logger, work_load_list)

        def keep_params(*_: Any) -> None:
            self.arg_params, self.aux_params = module.get_params()

        source.reset()
        module.fit(
            source if self.epoch_size is None else io.ResizeIter(source, self.epoch_size, reset_internal=False),
            eval_data, eval_metric, [keep_params, *_as_list(epoch_end_callback)],
            list(map(_counting_from_one, _as_list(batch_end_callback))), kvstore, self.optimizer,
            self.kwargs if isinstance(self.optimizer, str) else {}, eval_end_callback, eval_batch_end_callback,
            self.initializer, _used_by(self.symbol, self.arg_params), _used_by(self.symbol, self.aux_params),
            allow_missing=True, begin_epoch=self.begin_epoch, num_epoch=self.num_epoch, monitor=monitor,
        )  # fmt: skip
        keep_params()  # there may have been no epoch

    @staticmethod
    def create(
        symbol: Any, X: Any, y: Any = None, ctx: Any = None, num_epoch: int | None = None,
        epoch_size: int | None = None, optimizer: Any = "sgd", initializer: Any = DEFAULT_INITIALIZER,
        eval_data: Any = None, eval_metric: Any = "acc", epoch_end_callback: Any = None, batch_end_callback: Any = None,
        kvstore: Any = "local", logger: Any = None, work_load_list: Any = None, eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None, **kwargs: Any,
    ) -> "FeedForward":  # fmt: skip
        """A new model, after `fit`."""
        made = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        made.fit(
            X, y, eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore, logger, work_load_list, None,
            eval_end_callback, eval_batch_end_callback,
        )  # fmt: skip
        return made

    # Files.

    def save(self, prefix: files.Path, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default for `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None or self.arg_params is None:
            raise Mismatch("save needs parameters, and either epoch or the model's num_epoch")
        model.save_checkpoint(prefix, epoch, self.symbol, self.arg_params, self.aux_params, remove_amp_cast)

    @staticmethod
    def load(prefix: files.Path, epoch: int, ctx: Any = None, **kwargs: Any) -> "FeedForward":
        """The model in a checkpoint, whose training goes on from `epoch`. `kwargs` are those of the class."""
        symbol, args, aux = model.load_checkpoint(prefix, epoch)
        loaded = FeedForward(symbol, ctx, arg_params=args, aux_params=aux, begin_epoch=epoch, **kwargs)
        loaded.arg_params, loaded.aux_params = (  # once, and not at each prediction
            loaded._placed(each, list(each)) for each in (loaded.arg_params or {}, loaded.aux_params or {})
        )
        return loaded
