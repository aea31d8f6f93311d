"""The other optimizers' steps. States change in place, and the weight only through `out`. float16 is widened."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.write import check_step
from ndgrad._ops.definition import ALL, always
from ndgrad._ops.optim.update_states import in_float32, keep, stepping
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives.layout import astype, reshape, widened


def _read(weight: NDArray, grad: NDArray, *states: NDArray) -> list[NDArray]:
    check_step(weight, grad, states, False)
    return [widened(each) for each in (weight, grad, *states)]


def _keep(state: NDArray, value: NDArray) -> NDArray:
    keep((state, value))
    return value


def _clipped(x: NDArray, bound: float) -> NDArray:
    return x if bound < 0 else prim.clip(x, -bound, bound)


def _blend(old: NDArray, new: NDArray, kept: float) -> NDArray:
    return kept * old + (1 - kept) * new


def _check_time(t: int) -> None:
    if t < 1:
        raise ValueError(f"t counts steps from 1, got {t}")


@operator("nag_mom_update", **stepping("mom"))
def nag_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, lr: float, momentum: float = 0.0, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """Nesterov's momentum: `mom` changes as in `sgd_mom_update`, and the weight looks one such step ahead."""
    w, g, velocity = _read(weight, grad, mom)
    change = lr * (_clipped(g * rescale_grad, clip_gradient) + wd * w)
    return astype(w + (momentum * _keep(mom, momentum * velocity - change) - change), weight.dtype)


@operator("mp_nag_mom_update", **stepping("mom", "weight32"))
def mp_nag_mom_update(
    weight: NDArray, grad: NDArray, mom: NDArray, weight32: NDArray, lr: float, momentum: float = 0.0,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """`nag_mom_update` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    check_step(weight, grad, (mom, weight32), True)
    moved = nag_mom_update(weight32, astype(grad, numpy.float32), mom, lr, momentum, wd, rescale_grad, clip_gradient)
    return astype(_keep(weight32, moved), weight.dtype)


@operator("ftml_update", required=("t",), **stepping("d", "v", "z"))
def ftml_update(
    weight: NDArray, grad: NDArray, d: NDArray, v: NDArray, z: NDArray, lr: float, beta1: float = 0.6,
    beta2: float = 0.999, epsilon: float = 1e-8, t: int = 0, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_grad: float = -1.0,
) -> NDArray:  # fmt: skip
    """Step number `t`, which must be given, of Follow the Moving Leader."""
    _check_time(t)
    w, g, old_scale, squares, total = _read(weight, grad, d, v, z)
    g = _clipped(g * rescale_grad + wd * w, clip_grad)
    squares = _blend(squares, g * g, beta2)
    scale = (prim.sqrt(squares / (1 - beta2**t)) + epsilon) * (1 - beta1**t) / lr
    total = _blend(total, g, beta1) - (scale - beta1 * old_scale) * w
    keep((v, squares), (z, total), (d, scale), root_floor=epsilon)
    return astype(-total / scale, weight.dtype)


@operator("ftrl_update", **stepping("z", "n"))
def ftrl_update(
    weight: NDArray, grad: NDArray, z: NDArray, n: NDArray, lr: float, lamda1: float = 0.01, beta: float = 1.0,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """A step of Follow the Regularized Leader. A weight is zero where `|z|` is at most `lamda1`."""
    w, g, total, squares = _read(weight, grad, z, n)
    g = _clipped(g * rescale_grad, clip_gradient)
    old_root, squares = prim.sqrt(squares), squares + g * g
    root = prim.sqrt(squares)
    total = total + (g - (root - old_root) * w / lr)
    keep((n, squares), (z, total), root_floor=beta)
    shrunk = (prim.sign(total) * lamda1 - total) / ((beta + root) / lr + wd)
    return astype(prim.where(prim.less_equal(prim.abs(total), lamda1), 0, shrunk), weight.dtype)


@operator("rmsprop_update", **stepping("n"))
def rmsprop_update(
    weight: NDArray, grad: NDArray, n: NDArray, lr: float, gamma1: float = 0.95, epsilon: float = 1e-8,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0, clip_weights: float = -1.0,
) -> NDArray:  # fmt: skip
    """A step along the gradient over `sqrt(n + epsilon)`, where `n` is the running mean of its square."""
    w, g, squares = _read(weight, grad, n)
    g = _clipped(g * rescale_grad + wd * w, clip_gradient)
    squares = _blend(squares, g * g, gamma1)
    keep((n, squares), root_floor=abs(epsilon) ** 0.5)
    return astype(_clipped(w - lr * g / prim.sqrt(squares + epsilon), clip_weights), weight.dtype)


@operator("rmspropalex_update", **stepping("n", "g", "delta"))
def rmspropalex_update(
    weight: NDArray, grad: NDArray, n: NDArray, g: NDArray, delta: NDArray, lr: float, gamma1: float = 0.95,
    gamma2: float = 0.9, epsilon: float = 1e-8, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, clip_weights: float = -1.0,
) -> NDArray:  # fmt: skip
    """Centred RMSProp: `g` is the gradient's running mean, and `delta` the step, with momentum `gamma2`."""
    w, slope, squares, mean, step = _read(weight, grad, n, g, delta)
    slope = _clipped(slope * rescale_grad + wd * w, clip_gradient)
    squares, mean = _blend(squares, slope * slope, gamma1), _blend(mean, slope, gamma1)
    variance = prim.relu(squares - mean * mean)  # a steady gradient can round it below zero
    step = gamma2 * step - lr * slope / prim.sqrt(variance + epsilon)
    keep((n, squares), (g, mean), (delta, step), root_floor=abs(epsilon) ** 0.5)
    return astype(_clipped(w + step, clip_weights), weight.dtype)


@operator("signsgd_update", **stepping())
def signsgd_update(
    weight: NDArray, grad: NDArray, lr: float, wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0
) -> NDArray:
    """`weight - lr * (sign(clip(rescale_grad * grad)) + wd * weight)`."""
    w, g = _read(weight, grad)
    return astype(w - lr * (prim.sign(_clipped(g * rescale_grad, clip_gradient)) + wd * w), weight.dtype)


@operator("signum_update", **stepping("mom"))
def signum_update(
    weight: NDArray, grad: NDArray, mom: NDArray, lr: float, momentum: float = 0.0, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0, wd_lh: float = 0.0,
) -> NDArray:  # fmt: skip
    """A step along the sign of `mom`, the negated running mean of the gradient. `wd_lh` decays the weight directly."""
    w, g, mean = _read(weight, grad, mom)
    mean = _keep(mom, _blend(mean, -(_clipped(g * rescale_grad, clip_gradient) + wd * w), momentum))
    return astype(w + lr * (prim.sign(mean) - wd_lh * w), weight.dtype)


@operator("lamb_update_phase1", required=("t", "wd"), **stepping("mean", "var"))
def lamb_update_phase1(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-6, t: int = 0, bias_correction: bool = True, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """LAMB's direction: Adam's at step number `t`, plus `wd * weight`."""
    if bias_correction:
        _check_time(t)
    w, g, first, second = _read(weight, grad, mean, var)
    g = _clipped(g * rescale_grad, clip_gradient)
    first, second = _blend(first, g, beta1), _blend(second, g * g, beta2)
    keep((var, second), (mean, first), root_floor=epsilon)
    if bias_correction:
        first, second = first / (1 - beta1**t), second / (1 - beta2**t)
    return astype(first / (prim.sqrt(second) + epsilon) + wd * w, weight.dtype)


@operator(
    "mp_lamb_update_phase1",
    required=("t", "wd"),
    result_dtypes=always(numpy.float32),
    **stepping("mean", "var", "weight32"),
)
def mp_lamb_update_phase1(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-6, t: int = 0, bias_correction: bool = True, wd: float = 0.0,
    rescale_grad: float = 1.0, clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """`lamb_update_phase1` of the float32 copy `weight32`. The result is float32."""
    check_step(weight, grad, (mean, var, weight32), True)
    settings = beta1, beta2, epsilon, t, bias_correction, wd, rescale_grad, clip_gradient
    return lamb_update_phase1(weight32, astype(grad, numpy.float32), mean, var, *settings)


@operator("lamb_update_phase2", same_shape=slice(2), input_shapes=lambda p, shape: dict(r1=(1,), r2=(1,)))
def lamb_update_phase2(
    weight: NDArray, g: NDArray, r1: NDArray, r2: NDArray, lr: float, lower_bound: float = -1.0,
    upper_bound: float = -1.0,
) -> NDArray:  # fmt: skip
    """`weight - lr * r1 / r2 * g`, for the norms of weight and `g`. The bounds hold `r1`; 0 makes the ratio 1."""
    w, direction = _read(weight, g)
    if r1.size != 1 or r2.size != 1:
        raise ValueError(f"r1 and r2 must have one element each, got shapes {r1.shape} and {r2.shape}")
    length, stride = widened(reshape(r1, ())), widened(reshape(r2, ()))
    length = length if lower_bound < 0 else prim.maximum(length, lower_bound)
    length = length if upper_bound < 0 else prim.minimum(length, upper_bound)
    trust = prim.where(prim.logical_and(length, stride), length / stride, 1)
    return astype(w - lr * trust * direction, weight.dtype)


@operator(
    "mp_lamb_update_phase2",
    auxiliary=("weight32",),
    same_shape=slice(2),
    input_shapes=lambda p, shape: dict(r1=(1,), r2=(1,), weight32=shape),
    **in_float32("g", "r1", "r2", "weight32"),
)
def mp_lamb_update_phase2(
    weight: NDArray, g: NDArray, r1: NDArray, r2: NDArray, weight32: NDArray, lr: float, lower_bound: float = -1.0,
    upper_bound: float = -1.0,
) -> NDArray:  # fmt: skip
    """`lamb_update_phase2` of the float32 copy `weight32`, in place. Gives that in the dtype of `weight`."""
    check_step(weight, weight, (weight32,), True)
    return astype(_keep(weight32, lamb_update_phase2(weight32, g, r1, r2, lr, lower_bound, upper_bound)), weight.dtype)


@operator("multi_lars", same_shape=ALL)
def multi_lars(
    lrs: NDArray, weights_sum_sq: NDArray, grads_sum_sq: NDArray, wds: NDArray, eta: float, eps: float,
    rescale_grad: float = 1.0,
) -> NDArray:  # fmt: skip
    """Each layer's rate times `eta * |w| / (rescale_grad * |g| + wd * |w| + eps)`, or unchanged if a norm is zero."""
    if not lrs.shape == weights_sum_sq.shape == grads_sum_sq.shape == wds.shape:
        raise ValueError("the four arrays must have one shape")
    rates, w, g = widened(lrs), prim.sqrt(widened(weights_sum_sq)), prim.sqrt(widened(grads_sum_sq))
    usable = prim.logical_and(prim.greater(w, 0), prim.greater(g, 0))
    return astype(prim.where(usable, rates * eta * w / (g * rescale_grad + widened(wds) * w + eps), rates), lrs.dtype)
