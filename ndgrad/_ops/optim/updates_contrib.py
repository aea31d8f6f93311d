"""The optimizers' steps under `contrib`. States change in place, and the weight only through `out`."""

from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.write import check_step
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.optim.update_states import in_float32, keep, numbered
from ndgrad._ops.optim.updates_composed import (
    _blend,
    _check_time,
    _clipped,
    _keep,
    _read,
    lamb_update_phase1,
    lamb_update_phase2,
)
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives import reduce
from ndgrad._primitives.layout import astype, reshape, widened

ROLES = "weight", "grad", "mean", "var", "weight32"  # of each weight's arrays; only the mp_ forms have the last


def _check(arrays: tuple[NDArray, ...]) -> None:
    check_step(arrays[0], arrays[1], arrays[2:], len(arrays) == len(ROLES))


def _stepped(arrays: tuple[NDArray, ...]) -> tuple[NDArray, ...]:
    """The weight that takes the step, its gradient in the same dtype, and the two means."""
    weight, grad, mean, var, *master = arrays
    return (master[0], astype(grad, numpy.float32), mean, var) if master else (weight, grad, mean, var)


def _finished(arrays: tuple[NDArray, ...], moved: NDArray) -> NDArray:
    return astype(_keep(arrays[-1], moved) if len(arrays) == len(ROLES) else moved, arrays[0].dtype)


def _adamw(
    arrays: tuple[NDArray, ...], rescale_grad: NDArray, lr: float, wd: float, eta: float, beta1: float, beta2: float,
    epsilon: float, clip_gradient: float,
) -> NDArray:  # fmt: skip
    _check(arrays)
    if rescale_grad.size != 1:
        raise ValueError(f"rescale_grad must have one element, got shape {rescale_grad.shape}")
    w, g, first, second = map(widened, _stepped(arrays))
    scale = astype(reshape(rescale_grad, ()), w.dtype)
    taken = prim.logical_and(scale, prim.is_finite(scale))
    g = _clipped(g * scale, clip_gradient)
    first = prim.where(taken, _blend(first, g, beta1), first)
    second = prim.where(taken, _blend(second, g * g, beta2), second)
    keep((arrays[3], second), (arrays[2], first), root_floor=epsilon)
    return _finished(arrays, prim.where(taken, w - eta * (lr * first / (prim.sqrt(second) + epsilon) + wd * w), w))


@operator(
    "_adamw_update",
    input_shapes=lambda p, shape: dict(rescale_grad=(1,)),
    auxiliary=ROLES[2:4],
    same_shape=slice(4),
    own_dtype=("rescale_grad",),
    input_dtypes=lambda p, weight: dict(rescale_grad=weight),
)
def adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, rescale_grad: NDArray, lr: float, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0.0, *, eta: float, clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """See `contrib.adamw_update`."""
    return _adamw((weight, grad, mean, var), rescale_grad, lr, wd, eta, beta1, beta2, epsilon, clip_gradient)


@operator(
    "_mp_adamw_update",
    input_shapes=lambda p, shape: dict(rescale_grad=(1,)),
    auxiliary=ROLES[2:],
    same_shape=slice(5),
    **in_float32(*ROLES[2:], "rescale_grad"),
)
def mp_adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray, rescale_grad: NDArray, lr: float,
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0.0, *, eta: float,
    clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """See `contrib.mp_adamw_update`."""
    return _adamw((weight, grad, mean, var, weight32), rescale_grad, lr, wd, eta, beta1, beta2, epsilon, clip_gradient)


def _lamb(arrays: tuple[NDArray, ...], lr: float, bounds: tuple[float, float], **settings: Any) -> NDArray:
    weight, grad, mean, var = _stepped(arrays)
    w, first, second = widened(weight), widened(mean), widened(var)
    direction = lamb_update_phase1(w, widened(grad), first, second, **settings)
    if first is not mean or second is not var:
        keep((var, second), (mean, first), root_floor=settings["epsilon"])
    norms = [reduce.norm(reshape(each, (w.size,)), (0,)) for each in (w, direction)]
    return _finished(arrays, lamb_update_phase2(w, direction, *norms, lr, *bounds))


def _groups(data: tuple[NDArray, ...], width: int, count: int, **each: tuple[float, ...]) -> list[tuple[Any, ...]]:
    """Each weight's arrays and its values of `each`. All are checked first, so that a refused call changes nothing."""
    if count < 1 or len(data) != count * width:
        raise ValueError(f"needs {', '.join(ROLES[:width])} for each of {count} weights, got {len(data)} arrays")
    for name, values in each.items():
        if len(values) != count:
            raise ValueError(f"{name} needs {count} values, got {len(values)}")
    groups = [data[at : at + width] for at in range(0, len(data), width)]
    for arrays in groups:
        _check(arrays)
    return list(zip(groups, *each.values(), strict=True))


def _define_multi(start: str, width: int) -> None:
    def adamw(
        *data: NDArray, lrs: tuple[float, ...], wds: tuple[float, ...], etas: tuple[float, ...], beta1: float = 0.9,
        beta2: float = 0.999, epsilon: float = 1e-8, clip_gradient: float = -1.0, num_weights: int = 1,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        """AdamW for several weights, whose arrays come in turn and are followed by `rescale_grad`."""
        results = [
            _adamw(arrays, data[-1], lr, wd, eta, beta1, beta2, epsilon, clip_gradient)
            for arrays, lr, wd, eta in _groups(data[:-1], width, num_weights, lrs=lrs, wds=wds, etas=etas)
        ]
        return results if num_weights > 1 else results[0]

    def lamb(
        *data: NDArray, learning_rates: tuple[float, ...], wds: tuple[float, ...], step_count: tuple[int, ...],
        beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-6, rescale_grad: float = 1.0,
        lower_bound: float = -1.0, upper_bound: float = -1.0, clip_gradient: float = -1.0,
        bias_correction: bool = True, num_tensors: int = 1,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        """Both phases of LAMB for several weights, whose arrays come in turn."""
        groups = _groups(data, width, num_tensors, learning_rates=learning_rates, wds=wds, step_count=step_count)
        if bias_correction:
            _check_time(min(step_count))
        shared = dict(beta1=beta1, beta2=beta2, epsilon=epsilon, bias_correction=bias_correction)
        shared.update(rescale_grad=rescale_grad, clip_gradient=clip_gradient)
        results = [_lamb(arrays, lr, (lower_bound, upper_bound), wd=wd, t=t, **shared) for arrays, lr, wd, t in groups]
        return results if num_tensors > 1 else results[0]

    def facts(count: str, *last: str) -> dict[str, Any]:
        return dict(
            input_names=lambda p: [*numbered(ROLES[:width], getattr(p, count)), *last],
            outputs=lambda p: numbered_if_several(getattr(p, count)),
            own_dtype="all",
            result_dtypes=lambda p, given: given[: width * getattr(p, count) : width],
        )

    operator(f"{start}_adamw_update", **facts("num_weights", "rescale_grad"))(adamw)
    operator(f"{start}_lamb_update", **facts("num_tensors"))(lamb)


_define_multi("_multi", 4)
_define_multi("_multi_mp", 5)


@operator("_contrib_group_adagrad_update", "contrib.group_adagrad_update", auxiliary=("history",), same_shape=slice(2))
def group_adagrad_update(
    weight: NDArray, grad: NDArray, history: NDArray, lr: float, rescale_grad: float = 1.0, clip_gradient: float = -1.0,
    epsilon: float = 1e-5,
) -> NDArray:  # fmt: skip
    """AdaGrad with one rate for each row of a matrix: `history` sums the mean squares of the row's gradients."""
    w, g = _read(weight, grad)
    if w.ndim != 2 or history.shape not in (w.shape[:1], (w.shape[0], 1)):
        raise ValueError(f"needs a matrix, and a history of one value a row, got shapes {w.shape} and {history.shape}")
    g = _clipped(g * rescale_grad, clip_gradient)
    squares = widened(history) + reshape(reduce.mean(g * g, (1,)), history.shape)
    keep((history, squares), root_floor=abs(epsilon) ** 0.5)
    return astype(w - lr * g / prim.sqrt(reshape(squares, (w.shape[0], 1)) + epsilon), weight.dtype)
