"""The update operators under `contrib` and `sparse`."""

from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import numbered_if_several
from ndgrad._ops.optim import layerwise, rules
from ndgrad._ops.optim.declaring import in_float32, multi_update_operator, numbered, stepping, update_operator
from ndgrad._ops.optim.fusing import wide_dtype
from ndgrad._ops.optim.states import Group, all_stepped, check_groups, keep, stepped
from ndgrad._ops.registry import operator
from ndgrad._primitives.layout import astype, cast, reshape, widened

ROLES = "weight", "grad", "mean", "var", "weight32"  # of each weight's arrays; only the mp_ forms have the last


def _adamw(
    groups: list[Group], rescale_grad: NDArray, rates: list[tuple[float, float, float]], beta1: float, beta2: float,
    epsilon: float, clip_gradient: float, in_place: bool,
) -> Any:  # fmt: skip
    """`rates` has each weight's `lr`, `wd` and `eta`."""
    if rescale_grad.size != 1:
        raise ValueError(f"rescale_grad must have one element, got shape {rescale_grad.shape}")
    dtypes = [wide_dtype(weight._type, master is not None) for weight, _, master, _ in groups]
    scales = {dtype: astype(reshape(rescale_grad, ()), dtype) for dtype in dict.fromkeys(dtypes)}
    settings = [
        (lr, wd, scales[dtype], clip_gradient, beta1, beta2, epsilon, eta)
        for dtype, (lr, wd, eta) in zip(dtypes, rates, strict=True)
    ]
    return all_stepped(rules.adamw, groups, settings, in_place, epsilon)


@update_operator(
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
    _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """See `contrib.adamw_update`."""
    group = weight, grad, None, (mean, var)
    return _adamw([group], rescale_grad, [(lr, wd, eta)], beta1, beta2, epsilon, clip_gradient, _in_place)


@update_operator(
    "_mp_adamw_update",
    input_shapes=lambda p, shape: dict(rescale_grad=(1,)),
    auxiliary=ROLES[2:],
    same_shape=slice(5),
    **in_float32(*ROLES[2:], "rescale_grad"),
)
def mp_adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray, rescale_grad: NDArray, lr: float,
    beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0.0, *, eta: float,
    clip_gradient: float = -1.0, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """See `contrib.mp_adamw_update`."""
    group = weight, grad, weight32, (mean, var)
    return _adamw([group], rescale_grad, [(lr, wd, eta)], beta1, beta2, epsilon, clip_gradient, _in_place)


def _lamb(group: Group, lr: float, bounds: tuple[float, float], epsilon: float, **settings: Any) -> NDArray:
    """The direction and the norms stay in float32."""
    weight, grad, master, (mean, var) = group
    start = widened(weight) if master is None else master
    wide = widened(mean), widened(var)
    direction = layerwise.lamb_direction(start, astype(grad, start._type), *wide, epsilon=epsilon, **settings)
    if wide[0] is not mean or wide[1] is not var:
        keep([(mean, wide[0]), (var, wide[1])], (var, epsilon))
    moved = layerwise.lamb_step(start, direction, lr, *bounds, in_place=master is not None)
    return astype(moved, weight._type) if master is None else cast(master, weight._type)


def _groups(data: tuple[NDArray, ...], width: int, count: int, **each: tuple[float, ...]) -> list[Group]:
    """There must be a value in `each` for every weight."""
    if count < 1 or len(data) != count * width:
        raise ValueError(f"needs {', '.join(ROLES[:width])} for each of {count} weights, got {len(data)} arrays")
    for name, values in each.items():
        if len(values) != count:
            raise ValueError(f"{name} needs {count} values, got {len(values)}")
    parts = [data[at : at + width] for at in range(0, len(data), width)]
    return [(weight, grad, rest[0] if rest else None, (mean, var)) for weight, grad, mean, var, *rest in parts]


def _define_multi(start: str, width: int) -> None:
    def adamw(
        *data: NDArray, lrs: tuple[float, ...], wds: tuple[float, ...], etas: tuple[float, ...], beta1: float = 0.9,
        beta2: float = 0.999, epsilon: float = 1e-8, clip_gradient: float = -1.0, num_weights: int = 1,
        _in_place: bool = False,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        """AdamW for several weights, whose arrays come in turn and are followed by `rescale_grad`."""
        groups = _groups(data[:-1], width, num_weights, lrs=lrs, wds=wds, etas=etas)
        rates = list(zip(lrs, wds, etas, strict=True))
        return _adamw(groups, data[-1], rates, beta1, beta2, epsilon, clip_gradient, _in_place)

    def lamb(
        *data: NDArray, learning_rates: tuple[float, ...], wds: tuple[float, ...], step_count: tuple[int, ...],
        beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-6, rescale_grad: float = 1.0,
        lower_bound: float = -1.0, upper_bound: float = -1.0, clip_gradient: float = -1.0,
        bias_correction: bool = True, num_tensors: int = 1,
    ) -> NDArray | list[NDArray]:  # fmt: skip
        """Both phases of LAMB for several weights, whose arrays come in turn."""
        groups = _groups(data, width, num_tensors, learning_rates=learning_rates, wds=wds, step_count=step_count)
        check_groups(groups)
        if bias_correction:
            rules.check_step_number(min(step_count))
        shared = dict(rescale=rescale_grad, clip=clip_gradient, beta1=beta1, beta2=beta2)
        results = [
            _lamb(group, lr, (lower_bound, upper_bound), epsilon, wd=wd, t=t if bias_correction else None, **shared)
            for group, lr, wd, t in zip(groups, learning_rates, wds, step_count, strict=True)
        ]
        return results if num_tensors > 1 else results[0]

    def facts(count: str, *last: str) -> dict[str, Any]:
        return dict(
            input_names=lambda p: [*numbered(ROLES[:width], getattr(p, count)), *last],
            outputs=lambda p: numbered_if_several(getattr(p, count)),
            own_dtype="all",
            result_dtypes=lambda p, given: given[: width * getattr(p, count) : width],
        )

    multi_update_operator(f"{start}_adamw_update", width, **facts("num_weights", "rescale_grad"))(adamw)
    operator(f"{start}_lamb_update", precision="own", **facts("num_tensors"))(lamb)


_define_multi("_multi", 4)
_define_multi("_multi_mp", 5)


@update_operator(
    "_contrib_group_adagrad_update", "contrib.group_adagrad_update", auxiliary=("history",), same_shape=slice(2)
)
def group_adagrad_update(
    weight: NDArray, grad: NDArray, history: NDArray, lr: float, rescale_grad: float = 1.0, clip_gradient: float = -1.0,
    epsilon: float = 1e-5, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """AdaGrad with one rate for each row of a matrix: `history` sums the mean squares of the row's gradients."""
    divisors = layerwise.row_divisors(weight, grad, history, rescale_grad, clip_gradient, epsilon)
    return stepped(rules.divided_step, weight, grad, None, (), (lr, rescale_grad, clip_gradient, divisors), _in_place)


@update_operator("_sparse_adagrad_update", "sparse.adagrad_update", **stepping("history"))
def adagrad_update(
    weight: NDArray, grad: NDArray, history: NDArray, lr: float, epsilon: float = 1e-7, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`history` sums the gradient's squares. The gradient is divided by the root of that plus `epsilon`."""
    settings = lr, wd, rescale_grad, clip_gradient, epsilon
    return stepped(rules.adagrad, weight, grad, None, (history,), settings, _in_place)
