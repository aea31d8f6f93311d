"""The arithmetic of every optimizer, for the update operators and the classes alike. fusing.py explains a rule."""

from ndgrad._core.array import NDArray
from ndgrad._ops.optim.fusing import Bound, Decay, Number, UpdateRule
from ndgrad._primitives import elementwise as prim

Two = tuple[NDArray, NDArray]
Three = tuple[NDArray, NDArray, NDArray]
Four = tuple[NDArray, NDArray, NDArray, NDArray]

# Shared steps. NaN passes through a clip, and a running mean that has decayed to a subnormal number becomes 0.


def _clipped(x: NDArray, bound: Bound) -> NDArray:
    return x if bound is None else prim.clip(x, -bound, bound)


def _scaled(grad: NDArray, rescale: Number, clip: Bound) -> NDArray:
    return rescale * grad if clip is None else prim.multiply_clip(rescale, grad, clip)


def _clipped_then_decayed(weight: NDArray, grad: NDArray, wd: Number, rescale: Number, clip: Bound) -> NDArray:
    if clip is None:
        return prim.weighted_sum(rescale, grad, wd, weight)
    return prim.multiply_add(wd, weight, _scaled(grad, rescale, clip))


def _decayed_then_clipped(weight: NDArray, grad: NDArray, wd: Number, rescale: Number, clip: Bound) -> NDArray:
    return _clipped(prim.weighted_sum(rescale, grad, wd, weight), clip)


def _mean(old: NDArray, new: NDArray, decay: Decay) -> NDArray:
    return prim.decayed_sum(decay.kept, old, decay.rest, new)


def _mean_square(old: NDArray, new: NDArray, decay: Decay) -> NDArray:
    return prim.decayed_sum_of_squares(decay.kept, old, decay.rest, new)


def _moved(weight: NDArray, direction: NDArray, lr: Number, wd: Number) -> NDArray:
    return prim.add_weighted_sum(weight, -lr, direction, -lr * wd, weight)


def check_step_number(t: int) -> None:
    if t < 1:
        raise ValueError(f"t counts steps from 1, got {t}")


def bias_correction(decay: float, t: int) -> float:
    """The share of a running mean that is not its starting zero, after `t` steps."""
    check_step_number(t)
    return 1 - decay**t


@UpdateRule
def unchanged(weight: NDArray, grad: NDArray, /) -> NDArray:
    """Its step only brings a master copy up to date."""
    return weight


# One rate for all elements.


@UpdateRule
def sgd(
    weight: NDArray, grad: NDArray, mom: NDArray | None, /, lr: Number, wd: Number, rescale: Number, clip: Bound,
    momentum: Number,
) -> tuple[NDArray, NDArray | None]:  # fmt: skip
    if mom is None and clip is None:
        return prim.add_weighted_sum(weight, -lr * rescale, grad, -lr * wd, weight), None
    if mom is None:
        return _moved(weight, _scaled(grad, rescale, clip), lr, wd), None
    mom = prim.decayed_sum(momentum, mom, -lr, _clipped_then_decayed(weight, grad, wd, rescale, clip))
    return weight + mom, mom


@UpdateRule
def nag(
    weight: NDArray, grad: NDArray, mom: NDArray | None, /, lr: Number, wd: Number, rescale: Number, clip: Bound,
    momentum: Number, late_decay: Number | None,
) -> tuple[NDArray, NDArray | None]:  # fmt: skip
    """With a `late_decay` of `lr * wd`, the velocity keeps the decay of the new weight in place of the old one's."""
    if mom is None:
        return sgd(weight, grad, None, lr, wd, rescale, clip, momentum)
    slope = _clipped_then_decayed(weight, grad, wd, rescale, clip)
    mom = prim.decayed_sum(momentum, mom, -lr, slope)
    change = prim.weighted_sum(momentum, mom, -lr, slope)
    return weight + change, mom if late_decay is None else prim.multiply_add(-late_decay, change, mom)


@UpdateRule
def signum(
    weight: NDArray, grad: NDArray, mom: NDArray | None, /, lr: Number, wd: Number, rescale: Number, clip: Bound,
    momentum: Decay, wd_lh: Number,
) -> tuple[NDArray, NDArray | None]:  # fmt: skip
    if mom is None:
        return _moved(weight, prim.sign(_scaled(grad, rescale, clip)), lr, wd + wd_lh), None
    slope = _clipped_then_decayed(weight, grad, wd, rescale, clip)
    mom = prim.weighted_sum(momentum.kept, mom, -momentum.rest, slope)  # however small it is, its sign counts
    return _moved(weight, -prim.sign(mom), lr, wd_lh), mom


@UpdateRule
def sgld(
    weight: NDArray, grad: NDArray, /, lr: Number, wd: Number, rescale: Number, clip: Bound, noise: NDArray
) -> NDArray:
    return sgd(weight, grad, None, lr / 2, wd, rescale, clip, None)[0] + noise


@UpdateRule
def summed_sgd(
    weight: NDArray, grad: NDArray, mom: NDArray | None, /, total: NDArray, lr: Number, wd: Number, rescale: Number,
    clip: Bound, momentum: Number,
) -> tuple[NDArray, NDArray | None]:  # fmt: skip
    """By the `total` of several gradients, which is wider than a float16 one."""
    return sgd(weight, total, mom, lr, wd, rescale, clip, momentum)


@UpdateRule
def dcasgd(
    weight: NDArray, grad: NDArray, mom: NDArray | None, earlier: NDArray, /, lr: Number, wd: Number, rescale: Number,
    clip: Bound, momentum: Number, lamda: Number,
) -> tuple[NDArray, NDArray | None, NDArray]:  # fmt: skip
    slope = _scaled(grad, rescale, clip)
    compensated = prim.multiply_add(lamda * slope * slope, weight - earlier, slope)
    moved, mom = sgd(weight, compensated, mom, lr, wd, 1, None, momentum)
    return moved, mom, weight


# A rate for each element.


@UpdateRule
def adam(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, /, lr: Number, wd: Number, rescale: Number,
    clip: Bound, beta1: Decay, beta2: Decay, epsilon: Number,
) -> Three:  # fmt: skip
    slope = _decayed_then_clipped(weight, grad, wd, rescale, clip)
    mean, var = _mean(mean, slope, beta1), _mean_square(var, slope, beta2)
    return prim.subtract_over_root(weight, lr, mean, var, epsilon), mean, var


@UpdateRule
def adamw(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, /, lr: Number, wd: Number, rescale: NDArray,
    clip: Bound, beta1: Decay, beta2: Decay, epsilon: Number, eta: Number,
) -> Three:  # fmt: skip
    """Nothing changes if `rescale` is 0, infinite or NaN."""
    taken, slope = prim.logical_and(rescale, prim.is_finite(rescale)), _scaled(grad, rescale, clip)
    mean = prim.where(taken, _mean(mean, slope, beta1), mean)
    var = prim.where(taken, _mean_square(var, slope, beta2), var)
    direction = prim.subtract_over_root(wd * weight, -lr, mean, var, epsilon)
    return prim.where(taken, prim.multiply_add(-eta, direction, weight), weight), mean, var


@UpdateRule
def adamax(
    weight: NDArray, grad: NDArray, mean: NDArray, peak: NDArray, /, lr: Number, wd: Number, rescale: Number,
    clip: Bound, beta1: Decay, beta2: Number,
) -> Three:  # fmt: skip
    slope = _decayed_then_clipped(weight, grad, wd, rescale, clip)
    mean, peak = _mean(mean, slope, beta1), prim.maximum(beta2 * peak, prim.abs(slope))
    direction = mean / prim.nonzero(peak)  # an element that has had no gradient stays where it is
    return prim.multiply_add(-lr, direction, weight), mean, peak


@UpdateRule
def nadam(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, /, lr: Number, wd: Number, rescale: Number,
    clip: Bound, beta1: Decay, beta2: Decay, epsilon: Number, slope_share: Number, mean_share: Number,
    correction2: Number,
) -> Three:  # fmt: skip
    slope = _decayed_then_clipped(weight, grad, wd, rescale, clip)
    mean, var = _mean(mean, slope, beta1), _mean_square(var, slope, beta2)
    direction = prim.weighted_sum(slope_share, slope, mean_share, mean)
    return prim.subtract_over_root(weight, lr, direction, var * (1 / correction2), epsilon), mean, var


@UpdateRule
def adagrad(
    weight: NDArray, grad: NDArray, history: NDArray, /, lr: Number, wd: Number, rescale: Number, clip: Bound,
    epsilon: Number,
) -> Two:  # fmt: skip
    slope = _scaled(grad, rescale, clip)
    history = prim.multiply_add(slope, slope, history)
    return _moved(weight, slope / prim.sqrt(history + epsilon), lr, wd), history


@UpdateRule
def adadelta(
    weight: NDArray, grad: NDArray, slopes: NDArray, steps: NDArray, /, wd: Number, rescale: Number, clip: Bound,
    rho: Decay, epsilon: Number,
) -> Three:  # fmt: skip
    """Its states are the mean squares of the slopes and of the steps."""
    slope = _scaled(grad, rescale, clip)
    slopes = _mean_square(slopes, slope, rho)
    step = slope * prim.sqrt((steps + epsilon) / (slopes + epsilon))
    return prim.add_weighted_sum(weight, -1, step, -wd, weight), slopes, _mean_square(steps, step, rho)


@UpdateRule
def rmsprop(
    weight: NDArray, grad: NDArray, squares: NDArray, /, lr: Number, wd: Number, rescale: Number, clip: Bound,
    gamma1: Decay, epsilon: Number, clip_weights: Bound,
) -> Two:  # fmt: skip
    slope = _decayed_then_clipped(weight, grad, wd, rescale, clip)
    squares = _mean_square(squares, slope, gamma1)
    return _clipped(prim.subtract_over_root(weight, lr, slope, squares + epsilon, 0), clip_weights), squares


@UpdateRule
def centered_rmsprop(
    weight: NDArray, grad: NDArray, squares: NDArray, mean: NDArray, step: NDArray, /, lr: Number, wd: Number,
    rescale: Number, clip: Bound, gamma1: Decay, epsilon: Number, clip_weights: Bound, gamma2: Number,
) -> Four:  # fmt: skip
    slope = _decayed_then_clipped(weight, grad, wd, rescale, clip)
    squares, mean = _mean_square(squares, slope, gamma1), _mean(mean, slope, gamma1)
    variance = prim.relu(squares - mean * mean)  # a steady gradient can round it below zero
    step = prim.decayed_sum(gamma2, step, -lr, slope / prim.sqrt(variance + epsilon))
    return _clipped(weight + step, clip_weights), squares, mean, step


@UpdateRule
def ftml(
    weight: NDArray, grad: NDArray, scale: NDArray, squares: NDArray, total: NDArray, /, lr: Number, wd: Number,
    rescale: Number, clip: Bound, beta1: Decay, beta2: Decay, epsilon: Number, correction1: Number,
    correction2: Number,
) -> Four:  # fmt: skip
    slope = _decayed_then_clipped(weight, grad, wd, rescale, clip)
    squares, old_scale = _mean_square(squares, slope, beta2), beta1.kept * scale
    scale = (prim.sqrt(squares * (1 / correction2)) + epsilon) * (correction1 / lr)
    total = _mean(total, slope, beta1) - (scale - old_scale) * weight
    return -total / scale, scale, squares, total


@UpdateRule
def ftrl(
    weight: NDArray, grad: NDArray, total: NDArray, squares: NDArray, /, lr: Number, wd: Number, rescale: Number,
    clip: Bound, lamda1: Number, beta: Number,
) -> Three:  # fmt: skip
    slope, old_root = _scaled(grad, rescale, clip), prim.sqrt(squares)
    squares = prim.multiply_add(slope, slope, squares)
    root = prim.sqrt(squares)
    total = total + (slope - (root - old_root) * weight / lr)
    shrunk = (prim.sign(total) * lamda1 - total) / ((beta + root) / lr + wd)
    return prim.where(prim.less_equal(prim.abs(total), lamda1), 0, shrunk), total, squares


# The passes before and after a reduction; layerwise.py joins them. The first gives its result in the weight's place.


@UpdateRule
def lamb_direction(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, /, wd: Number, rescale: Number, clip: Bound,
    beta1: Decay, beta2: Decay, epsilon: Number, correction1: Number, correction2: Number,
) -> Three:  # fmt: skip
    slope = _scaled(grad, rescale, clip)
    mean, var = _mean(mean, slope, beta1), _mean_square(var, slope, beta2)
    return prim.subtract_over_root(wd * weight, -1 / correction1, mean, var * (1 / correction2), epsilon), mean, var


@UpdateRule
def lamb_step(
    weight: NDArray, direction: NDArray, /, lr: Number, weight_norm: NDArray, direction_norm: NDArray, lower: Bound,
    upper: Bound,
) -> NDArray:  # fmt: skip
    length = weight_norm if lower is None else prim.maximum(weight_norm, lower)
    length = length if upper is None else prim.minimum(length, upper)
    trust = prim.where(prim.logical_and(length, direction_norm), length / direction_norm, 1)
    return prim.multiply_add(-lr * trust, direction, weight)


@UpdateRule
def lamb(
    weight: NDArray, grad: NDArray, /, direction: NDArray, lr: Number, weight_norm: NDArray, direction_norm: NDArray,
    lower: Bound, upper: Bound,
) -> NDArray:  # fmt: skip
    """For a direction that is wider than a float16 gradient."""
    return lamb_step(weight, direction, lr, weight_norm, direction_norm, lower, upper)


@UpdateRule
def squared_slope(weight: NDArray, grad: NDArray, /, rescale: Number, clip: Bound) -> NDArray:
    return prim.square(_scaled(grad, rescale, clip))


@UpdateRule
def divided_step(
    weight: NDArray, grad: NDArray, /, lr: Number, rescale: Number, clip: Bound, divisor: NDArray
) -> NDArray:
    return prim.multiply_add(-lr, _scaled(grad, rescale, clip) / divisor, weight)
