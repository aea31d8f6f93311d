"""The update operators with one rate for all elements."""

from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import tie
from ndgrad._core.write import write
from ndgrad._ops.arguments import check_count
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.optim import rules
from ndgrad._ops.optim.declaring import multi_update_operator, numbered, stepping, update_operator
from ndgrad._ops.optim.states import all_stepped, stepped
from ndgrad._ops.registry import operator
from ndgrad._primitives import layout

# The arrays that a multi_ operator takes for each weight.
ROLES = dict(
    multi_sgd_update=("weight", "grad"),
    multi_sgd_mom_update=("weight", "grad", "mom"),
    multi_mp_sgd_update=("weight", "grad", "weight32"),
    multi_mp_sgd_mom_update=("weight", "grad", "mom", "weight32"),
)


@update_operator("sgd_update", **stepping())
def sgd_update(
    weight: NDArray, grad: NDArray, lr: float, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`weight - lr * (clip(rescale_grad * grad) + wd * weight)`.

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores.
    """
    return stepped(rules.sgd, weight, grad, None, (None,), (lr, wd, rescale_grad, clip_gradient, None), _in_place)


@update_operator("sgd_mom_update", **stepping("mom"))
def sgd_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, lr: float, momentum: float = 0.0, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`mom` becomes `momentum * mom` plus the change that `sgd_update` would make. Gives `weight + mom`."""
    return stepped(rules.sgd, weight, grad, None, (mom,), (lr, wd, rescale_grad, clip_gradient, momentum), _in_place)


@update_operator("mp_sgd_update", **stepping("weight32"))
def mp_sgd_update(
    weight: NDArray, grad: NDArray, weight32: NDArray, lr: float, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`sgd_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    return stepped(rules.sgd, weight, grad, weight32, (None,), (lr, wd, rescale_grad, clip_gradient, None), _in_place)


@update_operator("mp_sgd_mom_update", **stepping("mom", "weight32"))
def mp_sgd_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, weight32: NDArray, lr: float, momentum: float = 0.0,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0, lazy_update: bool = True, *,
    _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`sgd_mom_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    settings = lr, wd, rescale_grad, clip_gradient, momentum
    return stepped(rules.sgd, weight, grad, weight32, (mom,), settings, _in_place)


@update_operator("nag_mom_update", **stepping("mom"))
def nag_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, lr: float, momentum: float = 0.0, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """Nesterov's momentum: `mom` changes as in `sgd_mom_update`, and the weight looks one such step ahead."""
    settings = lr, wd, rescale_grad, clip_gradient, momentum, None
    return stepped(rules.nag, weight, grad, None, (mom,), settings, _in_place)


@update_operator("mp_nag_mom_update", **stepping("mom", "weight32"))
def mp_nag_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, weight32: NDArray, lr: float, momentum: float = 0.0,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`nag_mom_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    settings = lr, wd, rescale_grad, clip_gradient, momentum, None
    return stepped(rules.nag, weight, grad, weight32, (mom,), settings, _in_place)


@update_operator("signsgd_update", **stepping())
def signsgd_update(
    weight: NDArray, grad: NDArray, lr: float, wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0,
    *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`weight - lr * (sign(clip(rescale_grad * grad)) + wd * weight)`."""
    return stepped(rules.signum, weight, grad, None, (None,), (lr, wd, rescale_grad, clip_gradient, 0, 0), _in_place)


@update_operator("signum_update", **stepping("mom"))
def signum_update(
    weight: NDArray, grad: NDArray, mom: NDArray, lr: float, momentum: float = 0.0, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0, wd_lh: float = 0.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """A step along the sign of `mom`, the negated running mean of the gradient. `wd_lh` decays the weight directly."""
    settings = lr, wd, rescale_grad, clip_gradient, momentum, wd_lh
    return stepped(rules.signum, weight, grad, None, (mom,), settings, _in_place)


def _step_each(
    name: str, data: tuple[NDArray, ...], lrs: tuple[float, ...], wds: tuple[float, ...],
    shared: tuple[float, float, float | None], count: int, in_place: bool,
) -> Any:  # fmt: skip
    roles = ROLES[name]
    if count < 1 or len(data) != count * len(roles):
        raise ValueError(f"needs {', '.join(roles)} for each of num_weights={count}, got {len(data)} arrays")
    if not len(lrs) == len(wds) == count:
        raise ValueError(f"lrs and wds need {count} values each, got {len(lrs)} and {len(wds)}")
    by_role = [dict(zip(roles, data[at:], strict=False)) for at in range(0, len(data), len(roles))]
    groups = [(each["weight"], each["grad"], each.get("weight32"), (each.get("mom"),)) for each in by_role]
    return all_stepped(rules.sgd, groups, [(lr, wd, *shared) for lr, wd in zip(lrs, wds, strict=True)], in_place)


def _define_multi(name: str) -> None:
    def plain(
        *data: NDArray, lrs: tuple[float, ...], wds: tuple[float, ...], rescale_grad: float = 1.0,
        clip_gradient: float = -1.0, num_weights: int = 1, _in_place: bool = False,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        return _step_each(name, data, lrs, wds, (rescale_grad, clip_gradient, None), num_weights, _in_place)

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
    facts.update(outputs=lambda p: numbered_if_several(p.num_weights))
    multi_update_operator(name, len(ROLES[name]), **facts)(function)


for _name in ROLES:
    _define_multi(_name)


@operator(
    "reset_arrays",
    input_names=lambda p: numbered(("array",), p.num_arrays),
    outputs=lambda p: numbered_if_several(p.num_arrays),
    own_dtype="all",
    result_dtypes=lambda p, given: given,
    precision="own",
)
def reset_arrays(*data: NDArray, num_arrays: int) -> NDArray | list[NDArray]:
    """Set every element of the arrays to zero, in place. Gives copies of them."""
    check_count("num_arrays", num_arrays, data)
    for each in data:
        write(each, layout.full(each.shape, 0, each.dtype, each.context))
    copies = [tie(each, ()) for each in data]
    return copies if num_arrays > 1 else copies[0]
