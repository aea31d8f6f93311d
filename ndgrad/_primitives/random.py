"""Random primitives. The params `key` and `call` name a Philox stream, so each is a pure function."""

import ndgrad._cpu.random  # noqa: F401
from ndgrad._base.errors import InvalidValue
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.shapes import same_shape
from ndgrad._core.views import reshaped

# Each `distribution` with its `numbers`: "uniform" (centre, half width, least, greatest), "normal" (mean, deviation),
# "exponential" (scale,) and "integers" (least, greatest).
draw = Primitive(
    "draw",
    shape=lambda distribution, numbers, shape, dtype, context, key, call: shape,
    params=("distribution", "numbers", "shape", "dtype", "context", "key", "call"),
    vjp={},
)


def _sample_vjp(g: NDArray) -> NDArray:
    raise InvalidValue("a gamma draw has no gradient with respect to alpha; pass alpha.detach()")


# "gamma" with scale 1, or "poisson", in float64. The parameter's shape is the start of `shape`.
sample = Primitive(
    "sample",
    shape=lambda parameter, distribution, shape, key, call: shape,
    params=("distribution", "shape", "key", "call"),
    vjp=dict(parameter=_sample_vjp),
)

# Backward makes the same mask again, which is cheaper than keeping it.
dropout = Primitive(
    "dropout",
    shape=same_shape,
    params=("p", "key", "call"),
    vjp=dict(x=lambda g, p, key, call: dropout(g, p, key, call)),
    linear=True,
)

# A floating-point array as it is, or an error that states `demand` if an element is outside [low, high].
bounded = Primitive("bounded", shape=same_shape, params=("low", "high", "demand"), vjp=dict(x=lambda g: g), raises=True)


def _zeros_or_error(g: NDArray, why: str) -> NDArray:
    try:
        return bounded(g, 0, 0, why)
    except ValueError:
        raise InvalidValue(why) from None


# An array as it is. Backward gives the error `why`, unless the gradient is all zeros.
only_zero_gradient = Primitive(
    "only_zero_gradient", view=lambda x, why: reshaped(x, x.shape), params=("why",), vjp=dict(x=_zeros_or_error)
)
