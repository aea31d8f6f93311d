"""The fused optimizer steps: SGD, momentum and Adam. States change in place, and the weight only through `out`."""

import functools
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.extracts import check_keywords
from ndgrad._core.write import check_step, write
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.optim.update_states import keep, numbered, stepping
from ndgrad._ops.registry import Operator, operator
from ndgrad._primitives import layout
from ndgrad._primitives.updates import descend

# The arrays that a multi_ operator takes for each weight.
ROLES = dict(
    multi_sgd_update=("weight", "grad"),
    multi_sgd_mom_update=("weight", "grad", "mom"),
    multi_mp_sgd_update=("weight", "grad", "weight32"),
    multi_mp_sgd_mom_update=("weight", "grad", "mom", "weight32"),
)


class _InPlace(Operator):
    """When `out` is the weights themselves, the function steps them where they lie and returns nothing."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        check_keywords(kwargs)
        out = kwargs.get("out")
        if out is None or not self._is_weights(out, args or (kwargs.get("weight"),)):
            return Operator.__call__(self, *args, **kwargs)
        kwargs["out"] = None
        Operator.__call__(self, *args, _in_place=True, **kwargs)
        return out

    def _is_weights(self, out: Any, args: tuple[Any, ...]) -> bool:
        if self._name not in ROLES:
            return out is args[0]
        targets = out if isinstance(out, list | tuple) else [out]
        return list(map(id, targets)) == list(map(id, args[:: len(ROLES[self._name])]))


_fused = functools.partial(operator, kind=_InPlace)


def _step(in_place: bool, weight: NDArray, *rest: Any) -> Any:
    target = weight if in_place else tie(weight, ())
    (_descend_float16 if weight._type is numpy.float16 else descend)(target, *rest)
    return None if in_place else target


def _descend_float16(weight: NDArray, grad: NDArray, master: Any, first: Any, second: Any, rates: Any) -> None:
    """The kernel takes float32 states, so it steps copies of float16 ones."""
    states = [each for each in (second, first) if each is not None]
    if master is not None or all(each._type is not numpy.float16 for each in states):
        descend(weight, grad, master, first, second, rates)
        return
    check_step(weight, grad, (first, second), False)
    moved, wide = tie(weight, ()), [tie(layout.widened(each), ()) for each in states]
    descend(moved, grad, None, wide[-1], None if second is None else wide[0], rates)
    keep(*zip(states, wide, strict=True), root_floor=None if second is None else rates[-1])
    write(weight, moved)


@_fused("sgd_update", **stepping())
def sgd_update(
    weight: NDArray, grad: NDArray, lr: float, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`weight - lr * (clip(rescale_grad * grad) + wd * weight)`. `lazy_update` concerns sparse gradients only."""
    return _step(_in_place, weight, grad, None, None, None, (lr, wd, rescale_grad, clip_gradient, 0, 0, 0))


@_fused("sgd_mom_update", **stepping("mom"))
def sgd_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, lr: float, momentum: float = 0.0, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`mom` becomes `momentum * mom` plus the change that `sgd_update` would make. Gives `weight + mom`."""
    return _step(_in_place, weight, grad, None, mom, None, (lr, wd, rescale_grad, clip_gradient, momentum, 0, 0))


@_fused("mp_sgd_update", **stepping("weight32"))
def mp_sgd_update(
    weight: NDArray, grad: NDArray, weight32: NDArray, lr: float, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`sgd_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    return _step(_in_place, weight, grad, weight32, None, None, (lr, wd, rescale_grad, clip_gradient, 0, 0, 0))


@_fused("mp_sgd_mom_update", **stepping("mom", "weight32"))
def mp_sgd_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, weight32: NDArray, lr: float, momentum: float = 0.0,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0, lazy_update: bool = True, *,
    _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`sgd_mom_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    return _step(_in_place, weight, grad, weight32, mom, None, (lr, wd, rescale_grad, clip_gradient, momentum, 0, 0))


@_fused("adam_update", **stepping("mean", "var"))
def adam_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, lr: float, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """Average `clip(rescale_grad * grad + wd * weight)` into `mean`, and its square into `var`.

    Gives `weight - lr * mean / (sqrt(var) + epsilon)`; any bias correction belongs in `lr`.
    """
    rates = lr, wd, rescale_grad, clip_gradient, beta1, beta2, epsilon
    return _step(_in_place, weight, grad, None, mean, var, rates)


def _step_each(
    name: str, data: tuple[NDArray, ...], lrs: tuple[float, ...], wds: tuple[float, ...],
    shared: tuple[float, float, float], count: int, in_place: bool,
) -> Any:  # fmt: skip
    roles = ROLES[name]
    if count < 1 or len(data) != count * len(roles):
        raise ValueError(f"needs {', '.join(roles)} for each of num_weights={count}, got {len(data)} arrays")
    if not len(lrs) == len(wds) == count:
        raise ValueError(f"lrs and wds need {count} values each, got {len(lrs)} and {len(wds)}")
    groups = [dict(zip(roles, data[at:], strict=False)) for at in range(0, len(data), len(roles))]
    for each in groups:  # so that a refused call changes nothing
        check_step(each["weight"], each["grad"], (each.get("weight32"), each.get("mom")), "weight32" in each)
    results = [
        _step(in_place, one["weight"], one["grad"], one.get("weight32"), one.get("mom"), None, (lr, wd, *shared, 0, 0))
        for one, lr, wd in zip(groups, lrs, wds, strict=True)
    ]
    return results if count > 1 else results[0]


def _define_multi(name: str) -> None:
    def plain(
        *data: NDArray, lrs: tuple[float, ...], wds: tuple[float, ...], rescale_grad: float = 1.0,
        clip_gradient: float = -1.0, num_weights: int = 1, _in_place: bool = False,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        return _step_each(name, data, lrs, wds, (rescale_grad, clip_gradient, 0), num_weights, _in_place)

    def with_momentum(
        *data: NDArray, lrs: tuple[float, ...], wds: tuple[float, ...], momentum: float = 0.0,
        rescale_grad: float = 1.0, clip_gradient: float = -1.0, num_weights: int = 1, _in_place: bool = False,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        return _step_each(name, data, lrs, wds, (rescale_grad, clip_gradient, momentum), num_weights, _in_place)

    function = with_momentum if "mom" in ROLES[name] else plain
    function.__doc__ = f"`{name.removeprefix('multi_')}` of several weights, given as {', '.join(ROLES[name])} in turn."
    facts: dict[str, Any] = dict(input_names=lambda p: numbered(ROLES[name], p.num_weights))
    if "weight32" in ROLES[name]:
        facts.update(own_dtype="all", result_dtypes=lambda p, given: given[:: len(ROLES[name])])
    _fused(name, outputs=lambda p: numbered_if_several(p.num_weights), **facts)(function)


for _name in ROLES:
    _define_multi(_name)


@operator(
    "reset_arrays",
    input_names=lambda p: numbered(("array",), p.num_arrays),
    outputs=lambda p: numbered_if_several(p.num_arrays),
    own_dtype="all",
    result_dtypes=lambda p, given: given,
)
def reset_arrays(*data: NDArray, num_arrays: int) -> NDArray | list[NDArray]:
    """Set every element of the arrays to zero, in place. Gives copies of them."""
    check_count("num_arrays", num_arrays, data)
    for each in data:
        write(each, layout.full(each.shape, 0, each.dtype, each.context))
    copies = [tie(each, ()) for each in data]
    return copies if num_arrays > 1 else copies[0]
