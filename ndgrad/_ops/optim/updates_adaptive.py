"""The update operators that give each element, or each layer, a rate of its own."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._ops.definition import ALL, always
from ndgrad._ops.optim import layerwise, rules
from ndgrad._ops.optim.declaring import in_float32, stepping, update_operator
from ndgrad._ops.optim.states import stepped
from ndgrad._ops.registry import operator
from ndgrad._ops.stepping import check_step
from ndgrad._primitives import elementwise as prim
from ndgrad._primitives.layout import astype, cast, reshape, widened


@update_operator("adam_update", **stepping("mean", "var"))
def adam_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, lr: float, beta1: float = 0.9,
    beta2: float = 0.999, epsilon: float = 1e-8, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, lazy_update: bool = True, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """Average `clip(rescale_grad * grad + wd * weight)` into `mean`, and its square into `var`.

    Gives `weight - lr * mean / (sqrt(var) + epsilon)`; any bias correction belongs in `lr`.
    """
    settings = lr, wd, rescale_grad, clip_gradient, beta1, beta2, epsilon
    return stepped(rules.adam, weight, grad, None, (mean, var), settings, _in_place, (var, epsilon))


@update_operator("ftml_update", required=("t",), **stepping("d", "v", "z"))
def ftml_update(
    weight: NDArray, grad: NDArray, d: NDArray, v: NDArray, z: NDArray, lr: float, beta1: float = 0.6,
    beta2: float = 0.999, epsilon: float = 1e-8, t: int = 0, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_grad: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """Step number `t`, which must be given, of Follow the Moving Leader."""
    corrections = rules.bias_correction(beta1, t), rules.bias_correction(beta2, t)
    settings = lr, wd, rescale_grad, clip_grad, beta1, beta2, epsilon, *corrections
    return stepped(rules.ftml, weight, grad, None, (d, v, z), settings, _in_place, (v, epsilon))


@update_operator("ftrl_update", **stepping("z", "n"))
def ftrl_update(
    weight: NDArray, grad: NDArray, z: NDArray, n: NDArray, lr: float, lamda1: float = 0.01, beta: float = 1.0,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """A step of Follow the Regularized Leader. A weight is zero where `|z|` is at most `lamda1`."""
    settings = lr, wd, rescale_grad, clip_gradient, lamda1, beta
    return stepped(rules.ftrl, weight, grad, None, (z, n), settings, _in_place, (n, beta))


@update_operator("rmsprop_update", **stepping("n"))
def rmsprop_update(
    weight: NDArray, grad: NDArray, n: NDArray, lr: float, gamma1: float = 0.95, epsilon: float = 1e-8,
    wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0, clip_weights: float = -1.0, *,
    _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """A step along the gradient over `sqrt(n + epsilon)`, where `n` is the running mean of its square."""
    settings = lr, wd, rescale_grad, clip_gradient, gamma1, epsilon, clip_weights
    return stepped(rules.rmsprop, weight, grad, None, (n,), settings, _in_place, (n, abs(epsilon) ** 0.5))


@update_operator("rmspropalex_update", **stepping("n", "g", "delta"))
def rmspropalex_update(
    weight: NDArray, grad: NDArray, n: NDArray, g: NDArray, delta: NDArray, lr: float, gamma1: float = 0.95,
    gamma2: float = 0.9, epsilon: float = 1e-8, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0, clip_weights: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """Centred RMSProp: `g` is the gradient's running mean, and `delta` the step, with momentum `gamma2`."""
    settings = lr, wd, rescale_grad, clip_gradient, gamma1, epsilon, clip_weights, gamma2
    squares = n, abs(epsilon) ** 0.5
    return stepped(rules.centered_rmsprop, weight, grad, None, (n, g, delta), settings, _in_place, squares)


@operator("lamb_update_phase1", required=("t", "wd"), **stepping("mean", "var"))
def lamb_update_phase1(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-6, t: int = 0, bias_correction: bool = True, wd: float = 0.0, rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> NDArray:  # fmt: skip
    """LAMB's direction: Adam's at step number `t`, plus `wd * weight`."""
    settings = wd, rescale_grad, clip_gradient, beta1, beta2, epsilon, t if bias_correction else None
    return layerwise.lamb_direction(weight, grad, mean, var, *settings)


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


@update_operator("lamb_update_phase2", same_shape=slice(2), input_shapes=lambda p, shape: dict(r1=(1,), r2=(1,)))
def lamb_update_phase2(
    weight: NDArray, g: NDArray, r1: NDArray, r2: NDArray, lr: float, lower_bound: float = -1.0,
    upper_bound: float = -1.0, *, _in_place: bool = False,
) -> NDArray:  # fmt: skip
    """`weight - lr * r1 / r2 * g`, for the norms of weight and `g`. The bounds hold `r1`; 0 makes the ratio 1."""
    if r1.size != 1 or r2.size != 1:
        raise ValueError(f"r1 and r2 must have one element each, got shapes {r1.shape} and {r2.shape}")
    settings = lr, widened(reshape(r1, ())), widened(reshape(r2, ())), lower_bound, upper_bound
    return stepped(rules.lamb_step, weight, g, None, (), settings, _in_place)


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
    lamb_update_phase2(weight32, g, r1, r2, lr, lower_bound, upper_bound, _in_place=True)
    return cast(weight32, weight.dtype)


@operator("multi_lars", same_shape=ALL, precision="own")
def multi_lars(
    lrs: NDArray, weights_sum_sq: NDArray, grads_sum_sq: NDArray, wds: NDArray, eta: float, eps: float,
    rescale_grad: float = 1.0,
) -> NDArray:  # fmt: skip
    """Each layer's rate times `eta * |w| / (rescale_grad * |g| + wd * |w| + eps)`, or unchanged if a norm is zero."""
    if not lrs.shape == weights_sum_sq.shape == grads_sum_sq.shape == wds.shape:
        raise ValueError("the four arrays must have one shape")
    rates, w, g = widened(lrs), prim.sqrt(widened(weights_sum_sq)), prim.sqrt(widened(grads_sum_sq))
    usable = prim.logical_and(prim.greater(w, 0), prim.greater(g, 0))
    trust = layerwise.lars_trust(w, g * rescale_grad, widened(wds), eta, eps)
    return astype(prim.where(usable, rates * trust, rates), lrs.dtype)
