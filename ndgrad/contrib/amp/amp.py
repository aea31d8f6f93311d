"""Turning mixed precision on, and scaling the loss."""

import contextlib as _contextlib
import gc as _gc
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.dtypes import MXNET_BFLOAT16
from ndgrad._ops.precision import set_policy
from ndgrad.contrib.amp._convert import convert_bucketing_module, convert_hybrid_block, convert_model, convert_symbol
from ndgrad.contrib.amp._lists import (
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
)
from ndgrad.contrib.amp._policy import policy_for
from ndgrad.gluon import HybridBlock, Trainer, _loss_scale
from ndgrad.gluon._loss_scale import LossScaler

__all__ = [
    "convert_bucketing_module", "convert_hybrid_block", "convert_model", "convert_symbol", "init", "init_trainer",
    "list_conditional_fp32_ops", "list_fp32_ops", "list_loss_output_functions", "list_lp16_fp32_ops", "list_lp16_ops",
    "list_lp16_use_fp32_params", "list_widest_type_cast", "scale_loss", "unscale",
]  # fmt: skip

bfloat16 = MXNET_BFLOAT16
_amp_initialized = False  # libraries read it


def _drop_graphs() -> None:
    """Blocks have no registry, and this happens once or twice in a program."""
    for each in _gc.get_objects():
        if issubclass(type(each), HybridBlock) and "_traces_by_form" in vars(each):
            each._clear_cached_op()


def init(
    target_dtype: _Any = "float16", target_precision_ops: _Any = None, conditional_fp32_ops: _Any = None,
    fp32_ops: _Any = None,
) -> None:  # fmt: skip
    """From now on, run layers in `target_dtype`, float16 or bfloat16, and in float32 what needs that.

    It holds for eager calls, for blocks, and for symbols that are made later. Parameters stay float32. Each list of
    operators that is given replaces the usual one.
    """
    global _amp_initialized
    set_policy(policy_for(target_dtype, "target_precision_ops", target_precision_ops, fp32_ops, conditional_fp32_ops))
    _amp_initialized = True
    _drop_graphs()


def _checked(trainer: _Any, needs_scaler: bool = True) -> Trainer:
    if not isinstance(trainer, Trainer):
        raise _InvalidType(f"loss scaling needs a gluon.Trainer, got {type(trainer).__name__}")
    if needs_scaler and trainer._amp_loss_scaler is None:
        raise _InvalidValue("this Trainer has no loss scale; call amp.init_trainer on it first")
    return trainer


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a Trainer a loss scale. It then skips each step whose gradients are not finite, and adapts the scale."""
    trainer = _checked(optimizer_or_trainer, needs_scaler=False)
    if trainer._amp_loss_scaler is None:
        trainer._amp_loss_scaler = LossScaler()
        if trainer._loaded_loss_scale:
            trainer._amp_loss_scaler._resume(*trainer._loaded_loss_scale)
    if not _loss_scale.is_in_use():
        _loss_scale.start()
        _drop_graphs()  # a program may hold the gradient of a loss layer


@_contextlib.contextmanager
def scale_loss(loss: _Any, optimizer_or_trainer: Trainer) -> _Iterator[_Any]:
    """Gives a loss, or a list of them, times the Trainer's scale, to call backward on. A step divides by it again."""
    scaler, is_list = _checked(optimizer_or_trainer)._amp_loss_scaler, isinstance(loss, list | tuple)
    assert scaler
    losses = loss if is_list else [loss]
    if not all(isinstance(each, NDArray) for each in losses):
        raise _InvalidType("loss must be an array, or a list of arrays")
    found = [_loss_scale.scaled(each, scaler) for each in losses]
    yield found if is_list else found[0]


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the loss scale now, in order to read or clip them before the step."""
    trainer = _checked(optimizer_or_trainer)
    for array in [array for each in trainer._params if each.grad_req != "null" for array in each._data or ()]:
        _loss_scale.rescale(array._grad_buffer, 1.0, trainer._amp_loss_scaler)
