"""The Trainer. It steps a parameter once, on its first context, and copies the result to the others."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy

from ndgrad import autograd
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray, like
from ndgrad._formats import files, saving
from ndgrad._ops.shared.pending import BACKLOG
from ndgrad.gluon import _loss_scale, _reduced
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.gluon._ranks import Ranks
from ndgrad.gluon._trainer_members import MXNetMembers
from ndgrad.kvstore import KVStoreBase
from ndgrad.kvstore._create import as_store, has_ranks, is_built_in
from ndgrad.kvstore._local import check_no_compression
from ndgrad.optimizer import Optimizer, Updater, create
from ndgrad.optimizer._precision import widened

_NUMBER = re.compile(r"([0-9]+)")
_IN_MXNET = """_compression_params _contains_sparse_grad _contains_sparse_weight _contexts _distributed _kv_initialized
_kvstore _kvstore_params _param2idx _params_to_init _update_on_kvstore""".split()  # noqa: SIM905


def _by_name(name: str) -> list[Any]:
    """Numbers count by value, so that the order does not depend on where the automatic names began."""
    return [int(part) if at % 2 else part for at, part in enumerate(_NUMBER.split(name))]


def _listed(params: Any) -> list[Parameter]:
    if isinstance(params, Mapping | ParameterDict):
        params = [params[name] for name in sorted(params.keys(), key=lambda name: _by_name(str(name)))]
    if not isinstance(params, list | tuple):
        raise InvalidValue(f"params must be a list or dict of Parameters, got {type(params).__name__}")
    for each in params:
        if not isinstance(each, Parameter):
            raise InvalidValue(f"params must be a list or dict of Parameters, but holds a {type(each).__name__}")
    return list(dict.fromkeys(params))  # a shared parameter steps once


def _mxnet_keys(given: Any, listed: list[Parameter]) -> dict[int, int]:
    """Each index here, by the one in MXNet, which sorts names as plain text and counts a shared parameter again."""
    in_mxnet = [given[name] for name in sorted(given.keys(), key=str)] if hasattr(given, "keys") else given
    indices = {each: at for at, each in enumerate(listed)}
    return {at: indices[each] for at, each in enumerate(in_mxnet)}


def _summed(arrays: list[Any]) -> NDArray:
    """The gradients that backward has written, or else all, added up on the first array's context."""
    if len(arrays) == 1:
        return arrays[0].grad
    first, *others = [widened(each.grad.as_in_context(arrays[0].context)) for each in _fresh(arrays) or arrays]
    return sum(others, first).astype(arrays[0].dtype, copy=False)


def _fresh(arrays: list[Any]) -> list[Any]:
    return [each for each in arrays if each._fresh_grad]


def _check_batch_size(batch_size: float) -> None:
    if not batch_size > 0:
        raise InvalidValue(f"batch_size must be positive, got {batch_size}")


def _check_reduced(param: Parameter, arrays: list[Any]) -> None:
    """Otherwise `update` would silently drop the gradients of all contexts but the first."""
    for each in arrays[1:]:
        if not numpy.array_equal(each.grad.asnumpy(), arrays[0].grad.asnumpy(), equal_nan=True):
            raise InvalidValue(
                f"the gradients of parameter {param.name!r} differ between {arrays[0].context} and {each.context}; "
                "call allreduce_grads() before update(), or use step()"
            )


class Trainer(MXNetMembers):
    """Steps `params` with `optimizer`, which is an Optimizer, or a name that takes `optimizer_params`.

    The gradients of a parameter on several contexts are summed, and with `kvstore='dist_sync'` those of all ranks.
    With `update_on_kvstore=False`, `step` also leaves that sum in every gradient buffer.
    Trainers that share an Optimizer share its settings and its schedule, but not their multipliers, scales or counts.
    """

    _amp_loss_scaler: _loss_scale.LossScaler | None = None  # from `amp.init_trainer`
    _loaded_loss_scale: tuple[float, int] | None = None  # which waits for that
    _has_judged_scale = False  # the loss scale is in `rescale_grad` already, for a subclass's `_update`

    def __init__(
        self, params: Any, optimizer: str | Optimizer, optimizer_params: Mapping[str, Any] | None = None,
        kvstore: str | KVStoreBase | None = "device", compression_params: Any = None,
        update_on_kvstore: bool | None = None,
    ) -> None:  # fmt: skip
        self._params = _listed(params)
        if not is_built_in(store := as_store(kvstore)):
            raise InvalidValue(f"the Trainer sums gradients itself, so it cannot use a {type(store).__name__}")
        check_no_compression(compression_params)
        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, **optimizer_params or {})
        elif optimizer_params:
            raise Mismatch("optimizer_params must be None when the optimizer is an Optimizer already")
        self._optimizer, self._updaters = optimizer, [Updater(optimizer)]
        self._updaters[0]._describe_weights(param_dict=dict(enumerate(self._params)))
        self._updaters[0]._mxnet_keys = _mxnet_keys(params, self._params)
        self._scale = optimizer.rescale_grad
        self._shares_sums, self._was_reduced = update_on_kvstore is not None and not update_on_kvstore, False
        self._all_ranks = Ranks(self._params) if has_ranks(store) else None
        self._kvstore = store if self._all_ranks else None
        for param in self._params:
            param._set_trainer(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_param2idx" in state and "_was_reduced" not in state:
            self._resume_from_mxnet(state)
        else:
            vars(self).update(state)
            self._updaters[0]._describe_weights(param_dict=dict(enumerate(self._params)))

    def _resume_from_mxnet(self, saved: dict[str, Any]) -> None:
        """MXNet's pickle of a parameter holds its Trainer, so the parameters may still be empty."""
        saved["_optimizer"].rescale_grad = saved["_scale"]
        Trainer.__init__(self, saved["_params"], saved["_optimizer"], **saved["_kvstore_params"])
        self._updaters[0]._take_over(saved["_updaters"][0])
        vars(self).update({name: each for name, each in saved.items() if name not in (*vars(self), *_IN_MXNET)})

    @property
    def optimizer(self) -> Optimizer:
        self._updaters[0]._take_turn()
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """This raises if the optimizer has a scheduler."""
        self._optimizer.set_learning_rate(lr)

    # Steps.

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update every parameter by its gradient over `batch_size`.

        If backward has not written some gradient since the last step, this raises UserWarning and changes nothing.
        With `ignore_stale_grad` it leaves such gradients out.
        """
        if self._has_own_stages():
            self._run_stages(batch_size, ignore_stale_grad, reduces=True)
        else:
            self._step_params(batch_size, ignore_stale_grad, reduced=False)

    def allreduce_grads(self) -> None:
        """Put the sum over all contexts in every gradient buffer, where it can be changed before `update` or `step`."""
        self._reduce_once()

    def _allreduce_grads(self) -> None:
        BACKLOG.check_backward_is_done()
        scale = self._scale_of_new_gradients() if _loss_scale.is_in_use() else None
        with autograd.pause():
            if self._all_ranks:
                summed = self._still_summed()
                for index, arrays, total in self._sums_over_ranks(self._due_params(True, summed), summed, None):
                    self._share_sum(total, arrays, None if index in summed else scale)
                    if index not in summed:
                        arrays[0]._fresh_grad |= not _fresh(arrays)  # another rank has written it
                        _reduced.mark(self._params[index])
            else:
                for param in self._params:
                    if param.grad_req == "null" or _reduced.holds_sum(param):
                        continue
                    if len(arrays := param._arrays()) > 1:
                        self._share_sum(_summed(arrays), arrays, scale)
                        _reduced.mark(param)
        self._was_reduced = True

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The rest of `step`, after `allreduce_grads` or a reduction of your own. It reads the first context."""
        if self._has_own_stages():
            self._run_stages(batch_size, ignore_stale_grad, reduces=False)
        else:
            self._step_params(batch_size, ignore_stale_grad, reduced=True)

    def _update(self, ignore_stale_grad: bool = False) -> None:
        """`update`, with the batch size already in the optimizer's `rescale_grad`."""
        self._step_params(self._scale / self._optimizer.rescale_grad, ignore_stale_grad, reduced=True)

    def _still_summed(self) -> set[int]:
        """The parameters whose gradients `allreduce_grads` has summed, with no backward since."""
        return {at for at, each in enumerate(self._params) if _reduced.holds_sum(each)} if self._was_reduced else set()

    def _sums_over_ranks(
        self, due: list[tuple[int, list[Any]]], summed: set[int], optimizer: Any
    ) -> Iterator[tuple[int, list[Any], NDArray]]:
        assert self._all_ranks
        own = {index: _summed(arrays) for index, arrays in due if index not in summed}
        if self._all_ranks.is_first():  # every rank holds the whole of a sum, so one sends it
            own |= {index: arrays[0].grad for index, arrays in due if index in summed}
        for index, total in self._all_ranks.sums(own, optimizer):
            yield index, self._params[index]._arrays(), total

    def _share_sum(self, total: NDArray, arrays: list[Any], scale: _loss_scale.Scale | None = None) -> None:
        for each in arrays:
            each.grad[...] = like(total, each)
            if scale:
                _loss_scale.set_scale(each._grad_buffer, scale)

    def _due_params(self, ignore_stale_grad: bool, summed: set[int]) -> list[tuple[int, list[Any]]]:
        """It adds to `summed` the parameters whose gradients another Trainer has summed."""
        due = []
        for index, param in enumerate(self._params):
            if param._grad_req == "null" or (ignore_stale_grad and param._deferred_init):
                continue
            arrays = param._data or param._arrays()
            for each in arrays:
                if each._fresh_grad:
                    continue
                if _reduced.holds_sum(param):
                    summed.add(index)
                written = param._written_before_sum if index in summed else [x.context for x in _fresh(arrays)]
                if each.context in written:
                    continue
                if not ignore_stale_grad:
                    raise UserWarning(
                        f"backward has not written the gradient of parameter {param.name!r} on {each.context} since "
                        "the last step. If the model leaves it out on purpose, pass ignore_stale_grad=True"
                    )
                if not written:
                    break
            else:
                due.append((index, arrays))
        return due

    def _step_params(self, batch_size: float, ignore_stale_grad: bool, reduced: bool) -> None:
        if autograd.is_recording():
            with autograd.pause():
                return self._step_params(batch_size, ignore_stale_grad, reduced)
        _check_batch_size(batch_size)
        BACKLOG.check_backward_is_done()
        self._updaters[0]._take_turn()
        summed, optimizer = self._still_summed(), self._optimizer
        due = self._due_params(ignore_stale_grad, summed)
        is_scaled = _loss_scale.is_in_use() and not self._has_judged_scale and self._is_scaled(due)
        if is_scaled and not reduced and (self._all_ranks or any(len(arrays) > 1 for _, arrays in due)):
            self.allreduce_grads()  # so that every rank sees the same sums, and judges them alike
            return self._step_params(batch_size, ignore_stale_grad, True)
        if self._was_reduced and all(index in summed for index, _ in due):
            reduced = True
        elif reduced:
            for index, arrays in due:
                if index not in summed:
                    _check_reduced(self._params[index], arrays)
            if self._all_ranks:
                self._all_ranks.check_reduced()
        if is_scaled:
            due, batch_size = self._without_loss_scale(due, batch_size)
        own_scale, optimizer.rescale_grad = optimizer.rescale_grad, self._scale / batch_size
        try:
            self._step_due(due, summed, reduced)
        finally:
            optimizer.rescale_grad = own_scale  # from which another Trainer may start
        self._was_reduced = False
        for index in summed:
            _reduced.forget(self._params[index])
        return None

    def _step_due(self, due: list[tuple[int, list[Any]]], summed: set[int], reduced: bool) -> None:
        if self._all_ranks and not reduced:
            for index, arrays, total in self._sums_over_ranks(due, summed, self._optimizer):
                self._step_by(index, arrays, total, self._shares_sums)
            return
        if self._all_ranks:
            self._all_ranks.check(self._optimizer)
        alone = []  # on one context
        for index, arrays in due:
            first = arrays[0]
            if len(arrays) == 1:
                alone.append((index, first.grad, first))
                continue
            if alone:  # a schedule sees the parameters in their order
                self._updaters[0]._step_all(alone, marks_stale=True)
                alone = []
            if reduced or index in summed:
                self._step_by(index, arrays, first.grad, False)
            else:
                self._step_by(index, arrays, _summed(arrays), self._shares_sums)
        self._updaters[0]._step_all(alone, marks_stale=True)

    def _step_by(self, index: int, arrays: list[Any], total: NDArray, share: bool) -> None:
        if share:
            self._share_sum(total, arrays)
        self._updaters[0](index, like(total, arrays[0]), arrays[0])
        for each in arrays[1:]:
            arrays[0].copyto(each)
        for each in arrays:
            each._fresh_grad = False
        _reduced.forget(self._params[index])

    # MXNet's `step` has two stages, `_allreduce_grads` and `_update`. A library such as Horovod replaces one.

    def _is_replaced(self, stage: str) -> bool:
        """By a subclass, or by an assignment to this Trainer or to its class."""
        return getattr(getattr(self, stage), "__func__", None) is not _STAGES[stage]

    def _has_own_stages(self) -> bool:
        return self._is_replaced("_allreduce_grads") or self._is_replaced("_update")

    def _trained_params(self) -> list[Parameter]:
        return [each for each in self._params if each.grad_req != "null" and each._data]

    def _reduce_once(self) -> None:
        """A library's reduction cannot tell which gradients are sums already, so it runs once after each backward."""
        if not self._is_replaced("_allreduce_grads"):
            self._allreduce_grads()
            return
        trained = self._trained_params()
        holds_sums = [_reduced.holds_sum(each) for each in trained]
        if self._was_reduced and all(holds_sums):
            return
        for param in trained:
            _reduced.forget(param)
        self._allreduce_grads()
        for param in trained:
            if not _reduced.holds_sum(param):
                if _fresh(param._arrays()):
                    _check_reduced(param, param._arrays())
                _reduced.mark(param)
        self._was_reduced = True

    def _run_stages(self, batch_size: float, ignore_stale_grad: bool, reduces: bool) -> None:
        _check_batch_size(batch_size)
        own_scale = self.optimizer.rescale_grad
        self._check_and_rescale_grad(self._scale / batch_size)
        try:
            if reduces:
                self._reduce_once()
            if self._is_replaced("_update"):
                self._run_own_update(ignore_stale_grad)
            else:
                self._update(ignore_stale_grad)
        finally:
            self._optimizer.rescale_grad, self._has_judged_scale = own_scale, False

    def _run_own_update(self, ignore_stale_grad: bool) -> None:
        """As in MXNet, it finds `_fresh_grad` set and the loss scale in `rescale_grad`, and sees no overflow."""
        trained, self._was_reduced = self._trained_params(), False
        for param in trained:
            _reduced.unmark(param)
        if _loss_scale.is_in_use() and self._is_scaled(due := self._due_params(True, set())):
            finite, scale = self._without_loss_scale(due, 1)
            if due and not finite:
                return
            self._optimizer.rescale_grad /= scale
            self._has_judged_scale = True
        self._update(ignore_stale_grad)
        with autograd.pause():
            for first, *others in map(Parameter._arrays, trained):  # `_updaters` serves only the first context
                for each in others:
                    first.copyto(each)
                    each._fresh_grad = first._fresh_grad

    # Loss scaling.

    def _is_scaled(self, due: list[tuple[int, list[Any]]]) -> bool:
        scales = (_loss_scale.scale_of(each._grad_buffer) for _, arrays in due for each in arrays)
        return self._amp_loss_scaler is not None or any(each.scaler for each in scales)

    def _scale_of_new_gradients(self) -> _loss_scale.Scale:
        buffers = [each._grad_buffer for param in self._params for each in _fresh(param._data or [])]
        if not buffers and (own := self._amp_loss_scaler):  # other ranks may have some
            return _loss_scale.Scale(own.loss_scale, own)
        return _loss_scale.common_scale(buffers, self._amp_loss_scaler)

    def _without_loss_scale(
        self, due: list[tuple[int, list[Any]]], batch_size: float
    ) -> tuple[list[tuple[int, list[Any]]], float]:
        """What to step, which is nothing after an overflow, and what to divide the gradients by."""
        buffers = [arrays[0]._grad_buffer for _, arrays in due]
        scale = _loss_scale.common_scale(buffers, self._amp_loss_scaler)
        if not _loss_scale.skips_step(buffers, self._amp_loss_scaler, scale):
            return due, batch_size * scale.value
        for _, arrays in due:
            for each in arrays:
                each._fresh_grad = False
        return [], batch_size

    # Files.

    def save_states(self, fname: files.Path) -> None:
        """Save the optimizer's states, settings, counts and scheduler, and any loss scale. If that fails, an earlier
        file is intact."""
        described = [[each.name, each.shape, each.dtype.name] for each in self._params]
        scaler = self._amp_loss_scaler
        notes = dict(loss_scale=scaler._state() if scaler else self._loaded_loss_scale, scale=float(self._scale))
        with saving.replacing(fname) as file:
            self._updaters[0]._write(file, True, described, **notes)

    def load_states(self, fname: files.Path) -> None:
        """Continue from `save_states`, ours or MXNet's, for like parameters and optimizer. An error changes nothing."""
        own_scale = self._optimizer.rescale_grad
        with files.reading(fname) as file:
            notes = self._updaters[0]._read(file, self._check_notes)
        if notes.get("loss_scale") is not None:
            self._loaded_loss_scale = _loss_scale.LossScaler._checked(notes["loss_scale"])
            if self._amp_loss_scaler:
                self._amp_loss_scaler._resume(*self._loaded_loss_scale)
        if "scale" in notes:
            self._scale = notes["scale"]
        else:  # the file's is divided by a batch size
            self._optimizer.rescale_grad = own_scale

    def _check_notes(self, notes: dict[str, Any]) -> None:
        self._check_params(notes["params"])
        if notes.get("loss_scale") is not None:
            _loss_scale.LossScaler._checked(notes["loss_scale"])

    def _check_params(self, described: Any) -> None:
        if described is None:  # from a bare Updater
            return
        for (name, shape, dtype), own in zip(described, self._params, strict=False):
            # Automatic names count up within a process, so a second copy of a model has other numbers.
            if _NUMBER.sub("", name) != _NUMBER.sub("", own.name):
                raise ValueError(f"these are the states of other parameters: {name!r} stands for {own.name!r}")
            if shape is not None:
                own._merged(tuple(shape))
            if dtype != own.dtype.name:
                raise ValueError(f"parameter {own.name!r} is {own.dtype}, but its states were saved for {dtype}")
        saved, names = [name for name, *_ in described], [each.name for each in self._params]
        if len(saved) != len(names):
            odd = max(saved, names, key=len)[min(len(saved), len(names))]
            raise ValueError(f"these are the states of {len(saved)} parameters, not {len(names)}: {odd!r} has no match")
        if saved != names and sorted(saved) == sorted(names):
            moved = next(own for own, name in zip(names, saved, strict=True) if own != name)
            raise ValueError(f"the parameters were saved in another order, starting at {moved!r}")


_STAGES = dict(_allreduce_grads=Trainer._allreduce_grads, _update=Trainer._update)
