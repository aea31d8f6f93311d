"""What every optimizer shares: rates and their multipliers, counts of updates, and float32 master weights."""

import numbers
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy

from ndgrad._base.errors import InvalidType, InvalidValue, Mismatch
from ndgrad._base.registry import Class, Registry
from ndgrad._base.types import DefaultRate
from ndgrad._core.array import NDArray
from ndgrad._core.composite import as_dense, is_sparse
from ndgrad._core.dtypes import NARROW_FLOATS
from ndgrad._ops.optim.fusing import UpdateRule
from ndgrad._ops.shared.storage import ROW_SPARSE
from ndgrad._ops.sparse.updates import rows_to_update, writable
from ndgrad.lr_scheduler import LRScheduler
from ndgrad.optimizer._from_mxnet import attributes_from_mxnet
from ndgrad.optimizer._precision import followed, map_arrays, widened


class Optimizer:
    """A subclass defines `create_state` and `update`. A weight is known by its index.

    Gradients are multiplied by `rescale_grad`, and clipped to ±`clip_gradient`. `learning_rate` is by default 0.01;
    if it is given, it replaces the `base_lr` of an `lr_scheduler`. A float16 weight has float32 states and is stepped
    in float32; with `multi_precision`, a master copy keeps the digits that the weight lacks.
    Multipliers come from the Parameters in `param_dict`, or else by index or by name from `set_lr_mult` and
    `set_wd_mult`, which start from the attributes of `sym`. `param_idx2name` gives the names.

    A subclass that sets `aggregate_num` above 0 gets lists in `update`, of up to that many weights of one dtype.
    """

    __slots__ = "__dict__", "__weakref__", "_served_ledger"  # as a slot, that is neither saved nor copied
    opt_registry: ClassVar[dict[str, type]]
    _index_update_count: dict[Hashable, int]
    aggregate_num = 0
    allow_np_array = True  # an Updater takes `np` arrays, and as in MXNet passes them on as `nd` ones
    _DECAYED: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")
    _top_count, _top_update = 0, -1  # the highest count of the present weights, and num_update when it was reached

    def __init__(
        self, rescale_grad: float = 1.0, param_idx2name: Mapping[Any, str] | None = None, wd: float = 0.0,
        clip_gradient: float | None = None, learning_rate: float | None = None,
        lr_scheduler: Any = None, sym: Any = None, begin_num_update: int = 0,
        multi_precision: bool = False, param_dict: Mapping[Any, Any] | None = None,
    ) -> None:  # fmt: skip
        given = dict(rescale_grad=rescale_grad, wd=wd, clip_gradient=clip_gradient, learning_rate=learning_rate)
        for name, value in given.items():
            if not isinstance(value, numbers.Real) and (value is not None or name in ("rescale_grad", "wd")):
                raise InvalidType(f"{name} must be a number, got {value!r}")
        if lr_scheduler is not None and not callable(lr_scheduler):
            raise InvalidType(f"lr_scheduler must be callable, got {lr_scheduler!r}")
        if not isinstance(param_idx2name, Mapping | None):
            raise Mismatch(f"param_idx2name must be a dict of names by index, got {type(param_idx2name).__name__}")
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        self.lr_scheduler: Any = _scheduled_from(lr_scheduler, learning_rate)
        if isinstance(learning_rate, DefaultRate):
            self.lr = float(learning_rate)
        self.begin_num_update = self.num_update = begin_num_update
        for name, start in self._new_progress().items():
            setattr(self, name, start)
        self.multi_precision = multi_precision
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict(param_dict={})  # the weights are saved apart

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_all_index_update_counts" in state:  # MXNet pickled it
            state = dict(param_dict={}) | attributes_from_mxnet(self, state)
        vars(self).update(state)

    @staticmethod
    def register(klass: Class) -> Class:
        """Let `create` and `Trainer` find a subclass by its name, in any case. This can decorate the class."""
        return _registry.register(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> "Optimizer":
        """The optimizer that is registered as `name`, with these arguments."""
        return _registry.create(name, **kwargs)

    # Steps.

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """What `update` keeps between the steps of one weight."""
        return None

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change `weight` and `state` in place."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """Like `create_state`, and paired with the master copy if the weight gets one."""
        if weight.dtype not in NARROW_FLOATS:
            return self.create_state(index, weight)
        master = as_dense(weight).astype(numpy.float32)
        if not self.multi_precision:
            warnings.warn("16-bit weights lose small steps; give the optimizer multi_precision=True", stacklevel=2)
            return self.create_state(index, master)
        return self._in_state_order((master, self.create_state(index, master)))

    def update_multi_precision(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Like `update`, with a state from `create_state_multi_precision`."""
        if type(index) is list or type(index) is tuple:
            self._update_several(index, weight, grad, state)
        elif weight.dtype in NARROW_FLOATS:
            self._update_narrow(index, weight, grad, *self._master_and_state(state))
        else:
            self.update(index, weight, grad, state)

    def _update_several(self, indices: Sequence[Any], weights: Any, grads: Any, states: Any) -> None:
        is_built_in = type(self).update.__module__.startswith("ndgrad.")
        if is_built_in or not self.aggregate_num:
            for each in zip(indices, weights, grads, states, strict=True):
                Optimizer.update_multi_precision(self, *each)
        elif weights[0].dtype in NARROW_FLOATS:
            masters, inner = map(list, zip(*map(self._master_and_state, states), strict=True))
            wide = list(map(followed, masters, weights))
            self.update(indices, wide, list(map(widened, grads)), inner)  # type: ignore[arg-type]
            for weight, moved in zip(weights, wide, strict=True):
                weight[...] = moved
        else:
            self.update(indices, weights, grads, states)

    def _in_state_order(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        """Turns (master copy, state) into the order in which this class keeps them, and back."""
        return pair

    def _master_and_state(self, state: Any) -> tuple[Any, Any]:
        return self._in_state_order(state) if self.multi_precision else (None, state)

    def _update_narrow(self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any) -> None:
        self.update(index, wide := followed(master, weight), widened(grad), state)
        weight[...] = wide

    def _widened_state(self, state: Any) -> Any:
        """A state that was stored in float16, as it is kept now."""
        has_own_layout = type(self).update_multi_precision is not Optimizer.update_multi_precision
        return state if has_own_layout else map_arrays(widened, state)

    # Several users.

    def _new_progress(self) -> dict[str, Any]:
        """The attributes that steps change, as they start for a new set of weights."""
        return dict(_index_update_count={}, _top_count=self.begin_num_update, _top_update=self.num_update)

    def _is_serving(self, ledger: dict[str, Any]) -> bool:
        return getattr(self, "_served_ledger", None) is ledger

    def _serve_user(self, ledger: dict[str, Any]) -> None:
        """Take on the attributes that one user keeps to itself. Meanwhile `ledger` holds those that they replace."""
        for each in getattr(self, "_served_ledger", {}), ledger:
            for name, value in list(each.items()):
                each[name] = getattr(self, name)
                setattr(self, name, value)
        self._served_ledger = ledger

    # Rates.

    @property
    def learning_rate(self) -> float:
        """The present rate, before any multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise UserWarning("the learning rate cannot be set, since the optimizer's lr_scheduler gives it")
        if not isinstance(lr, numbers.Real):
            raise InvalidType(f"the learning rate must be a number, got {lr!r}")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Withdrawn in MXNet, where it also raises."""
        raise DeprecationWarning("set_lr_scale was withdrawn; use set_lr_mult")

    def _mults_in_symbol(self, attribute: str) -> dict[Any, float]:
        attributes, names = self.sym_info or ({}, ())
        return {name: float(attributes[name][attribute]) for name in names if attribute in attributes.get(name, ())}

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Replace the multipliers of the learning rate, which are by name or by index."""
        self.lr_mult = self._mults_in_symbol("__lr_mult__") | dict(args_lr_mult)

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Replace those of the weight decay. A name that ends in neither `_weight` nor `_gamma` starts from 0."""
        exempt: dict[Any, float] = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._DECAYED)}
        self.wd_mult = exempt | self._mults_in_symbol("__wd_mult__") | dict(args_wd_mult)

    def _look_up_mult(self, table: Mapping[Any, float], index: Any) -> float:
        return table[index] if index in table else table.get(self.idx2name.get(index), 1.0)

    def _get_lr(self, index: Any) -> float:
        param = self.param_dict.get(index)
        return self.learning_rate * (self._look_up_mult(self.lr_mult, index) if param is None else param.lr_mult)

    def _get_wd(self, index: Any) -> float:
        param = self.param_dict.get(index)
        return self.wd * (self._look_up_mult(self.wd_mult, index) if param is None else param.wd_mult)

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        return [self._get_lr(index) for index in indices]

    def _get_wds(self, indices: Sequence[Any]) -> list[float]:
        return [self._get_wd(index) for index in indices]

    def _update_count(self, index: Any) -> None:
        """Count a step of one weight, or of a list of them. `num_update` rises with the highest count.

        Users that take turns move it once in each round, so each sees the whole schedule.
        """
        counts = self._index_update_count
        for each in index if type(index) is list or type(index) is tuple else (index,):
            count = counts[each] = counts.get(each, self.begin_num_update) + 1
            if count > self._top_count or count > self.num_update:
                self.num_update = max(count, self.num_update + (self.num_update == self._top_update))
                self._top_count, self._top_update = count, self.num_update

    # For the built-in subclasses.

    def _begin_step(self, index: Any) -> tuple[float, float, float, float]:
        """Count a step. Gives its rate, decay, scale and clipping bound, as the rules take them."""
        self._update_count(index)
        return self._get_lr(index), self._get_wd(index), self.rescale_grad, self.clip_gradient or -1.0


class Fused(Optimizer):
    """An optimizer whose step is one pass of `_update_rule`, which also writes any master copy."""

    _update_rule: UpdateRule
    _shares_settings = True  # between weights with the same count and multipliers

    def _rule_settings(self, index: Any) -> tuple[Any, ...] | None:
        """Count a step. Gives the rule's settings, or None to leave the weight and its states alone."""
        raise NotImplementedError

    def _own_settings(
        self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any
    ) -> tuple[Any, ...] | None:
        """For settings that follow from the arrays, such as a norm. A class that overrides this shares none."""
        return self._rule_settings(index)

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        if type(index) is list or type(index) is tuple:
            for at, each in enumerate(index):
                self._fused_step(each, weight[at], grad[at], None, state[at])
        else:
            self._fused_step(index, weight, grad, None, state)

    def _update_narrow(self, index: Any, weight: NDArray, grad: NDArray, master: NDArray | None, state: Any) -> None:
        if type(self).update is Fused.update and "update" not in vars(self):
            self._fused_step(index, weight, grad, master, state)
        else:  # a user's subclass has its own step
            super()._update_narrow(index, weight, grad, master, state)

    def _fused_step(self, index: Any, weight: Any, grad: NDArray, master: NDArray | None, state: Any) -> None:
        if is_sparse(grad) or is_sparse(weight):
            if grad.stype == ROW_SPARSE and self._is_lazy(weight, master):
                if grad.shape != weight.shape:
                    raise InvalidValue(f"the gradient has shape {grad.shape}, but the weight has {weight.shape}")
                self._lazy_step(index, weight._in_place() if is_sparse(weight) else weight, grad, master, state)
                return
            grad, (weight, master, state) = as_dense(grad), writable((weight, master, state))
        settings = self._own_settings(index, weight, grad, master, state)
        self._update_rule.step(weight, grad, master, state, settings, True, True)

    def _is_lazy(self, weight: NDArray, master: NDArray | None) -> bool:
        """Whether a row-sparse gradient moves only the rows that it stores. Each class follows MXNet."""
        return False

    def _lazy_step(self, index: Any, weight: NDArray, grad: Any, master: NDArray | None, state: Any) -> None:
        self._step_rows(weight, grad, master, state, self._own_settings(index, weight, grad, master, state))

    def _step_rows(self, weight: NDArray, grad: Any, master: NDArray | None, state: Any, settings: Any) -> None:
        if not self._update_rule.step_rows(weight, grad._pattern.keys, grad._values, master, state, settings):
            with rows_to_update(grad, (weight, master, state)) as (weight, master, state):
                self._update_rule.step(weight, grad._values, master, state, settings, True, True)


def _scheduled_from(scheduler: Any, lr: float | None) -> Any:
    if scheduler is None or lr is None:
        return scheduler
    is_default = isinstance(lr, DefaultRate)
    if isinstance(scheduler, LRScheduler):
        return scheduler._with_default_lr(float(lr)) if is_default else scheduler._with_given_lr(lr)
    if not (is_default and hasattr(scheduler, "base_lr")):
        scheduler.base_lr = float(lr)
    return scheduler


def decay_rate(name: str, value: float) -> float:
    """A rate for which the bias correction `1 - value ** t` is not zero."""
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < 1):
        raise InvalidValue(f"{name} must be at least 0 and below 1, got {value!r}")
    return value


_registry = Registry(Optimizer, "optimizer")
Optimizer.opt_registry = _registry.classes
