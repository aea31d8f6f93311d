"""Where gradients differ. Unless a kink needs a stated value, differences of the row's reference decide."""

from dataclasses import replace

import numpy as np

from tests.compat.differential.calls import example
from tests.compat.differential.known.entry import NORMS, Result, gives, has_ties
from tests.compat.differential.references import by, by_numpy, by_table, either, widened, with_formula, zeros
from tests.compat.differential.worker import head
from tests.optable import loss
from tests.optable.activation import SELU_ALPHA, SELU_SCALE
from tests.optable.bounding_boxes import FOUND
from tests.optable.reduce import over_axes
from tests.optable.sort import argsort
from tests.optable.spec import Fixed, normal, spaced


def gradient(quote, names, when, call, reference=by_table):
    return Result(quote, names, "gradient", when, reference, call)


def equal_shares(d):
    x, axis = d.call.x, d.call["axis"]
    function = np.max if d.call.name.endswith("max") else np.min
    if d.call.name.startswith("np."):
        extreme, total = function(x, axis, keepdims=True), lambda tied: tied.sum(axis, keepdims=True)
    else:
        where = dict(axis=tuple(axis) if isinstance(axis, list) else axis, keepdims=True, exclude=d.call["exclude"])
        extreme, total = over_axes(function)(x, **where), lambda tied: over_axes(np.sum)(tied, **where)
    tied = x == extreme
    return head(extreme.astype(float), 0) * tied / total(tied)


def prescribed(d):
    """A loss layer's gradient is stated, and takes the head only with `out_grad`."""
    slope = with_formula(loss.LAYERS[d.call.name][1], widened(d.call))[0]
    return slope * head(slope, 0) if d.call["out_grad"] else slope


def beside_a_tie(key):
    """Sums that are equal may not be so once they are rounded, and then the gradient goes to one of them."""

    def moved(x):
        return x.values + 1e-4 * normal(*x.values.shape, key=key)

    return lambda d: by_numpy(replace(d, call=widened(d.call).with_arrays(moved)))


def to_the_chosen(d):
    c = d.call
    x, axis = (c.x.ravel(), 0) if c["axis"] is None else (c.x, c["axis"])
    order = argsort(x, axis, c["is_ascend"]).take(range(c["k"] if (c["k"] or 0) > 0 else x.shape[axis]), axis)
    result = np.zeros(x.shape)
    np.put_along_axis(result, order, head(order.astype(float), 0), axis)
    return result.reshape(c.x.shape)


def selu_slope(d):
    x = d.call.x.astype(float)
    return head(x, 0) * SELU_SCALE * np.where(x > 0, 1, SELU_ALPHA * np.exp(np.minimum(x, 0)))


def remainder(a, b=None, scalar=None):
    """0 for a divisor of 0, and as near to it as finite differences go."""
    b = scalar if b is None else b
    return np.where(abs(b) < 1e-5, 0, np.mod(a, b))


def has_probabilities(call):
    return call.x.shape == call["label"].shape


def has_a_zero(call):
    return call["scalar"] == 0 or any(np.any(x == 0) for x in (*call.arrays, call["lhs"], call["rhs"]) if x is not None)


def has_the_base_0(call):
    return any(isinstance(call[name], int | float) and call[name] == 0 for name in ("scalar", "base", "x1"))


X, MAPS, ONES = spaced(2, 3), spaced(1, 1, 5, 5), np.ones(3)
LABELS, CHANCES = Fixed([0, 2]), Fixed([[0.25, 0.5, 0.25]] * 2)

GRADIENTS = [
    gradient(
        "`output_mean_var`", NORMS, gives("output_mean_var"), example("LayerNorm", X, ONES, ONES, output_mean_var=True)
    ),
    gradient(
        "'avg' with `pooling_convention='full'`",
        "Pooling",
        lambda c: (c["pool_type"], c["pooling_convention"]) == ("avg", "full"),
        example(
            "Pooling", spaced(1, 1, 6, 7), kernel=(3, 3), stride=(2, 2), pool_type="avg", pooling_convention="full"
        ),
    ),
    gradient(
        "MXNet passes the gradient on unchanged",
        "image.*flip* image.random_*",
        lambda c: c.is_recorded,
        example("image.flip_left_right", normal(2, 2, 3)),
    ),
    gradient(
        "of matrix norms",
        "np.linalg.norm",
        lambda c: c["ord"] is not None and c.x.ndim > 1,
        example("np.linalg.norm", [[1, 2], [2, 1]], np.inf),
        either(by_numpy, *[beside_a_tie(key) for key in range(8)]),
    ),
    gradient(
        "with both `dilate` and `stride`",
        "Convolution_v1",
        lambda c: min(np.max(c[x] or 1) for x in ("dilate", "stride")) > 1,
        example(
            "Convolution_v1",
            spaced(1, 1, 8, 7),
            normal(1, 1, 3, 2),
            kernel=(3, 2),
            num_filter=1,
            no_bias=True,
            dilate=(2, 2),
            stride=(2, 2),
        ),
    ),
    gradient(
        "includes the change from `in_format`",
        "box_nms",
        lambda c: c["in_format"] != c["out_format"],
        example("contrib.box_nms", FOUND[:1, :4], out_format="center"),
    ),
    gradient(
        "`leaky` and `elu` with a negative slope",
        "LeakyReLU",
        lambda c: c["act_type"] in ("elu", "leaky") and c["slope"] < 0,
        example("LeakyReLU", X, slope=-0.4, given="float16"),
    ),
    gradient(
        "`selu` below 0",
        "LeakyReLU",
        lambda c: c["act_type"] == "selu" and c.x.min() < 0,
        example("LeakyReLU", X, act_type="selu"),
        selu_slope,
    ),
    gradient(
        "a cropping `pad`",
        "pad",
        lambda c: min(c["pad_width"]) < 0,
        example("pad", MAPS, mode="constant", pad_width=(0, 0, 0, 0, -1, 1, 1, -1)),
    ),
    gradient(
        "max `Pooling` outside training",
        "Pooling",
        lambda c: c["pool_type"] == "max" and not c.case.train,
        example("Pooling", spaced(2, 2, 7), kernel=(3,)),
    ),
    gradient(
        "`einsum` over an axis that broadcasts",
        "np.einsum np.matmul",
        lambda c: any(1 in x.shape for x in c.arrays),
        example("np.einsum", "bij,bjk->bki", normal(1, 3, 1), normal(2, 2, 2)),
        by_numpy,
    ),
    gradient(
        "`smooth_alpha` with `multi_output` or probability labels",
        "SoftmaxOutput",
        lambda c: c["smooth_alpha"] and (c["multi_output"] or has_probabilities(c)),
        example("SoftmaxOutput", X, CHANCES, smooth_alpha=0.25),
        prescribed,
    ),
    gradient(
        "`normalization` with probability labels",
        "SoftmaxOutput",
        lambda c: c["normalization"] != "null" and has_probabilities(c),
        example("SoftmaxOutput", X, CHANCES, normalization="batch"),
        prescribed,
    ),
    gradient(
        "`SoftmaxOutput(out_grad=True)`",
        "SoftmaxOutput",
        gives("out_grad"),
        example("SoftmaxOutput", X, LABELS, out_grad=True),
        prescribed,
    ),
    gradient(
        "a negative class label",
        "SoftmaxOutput SVMOutput",
        lambda c: not has_probabilities(c) and c["label"].min() < 0,
        example("SVMOutput", X, Fixed([-1, 2])),
        prescribed,
    ),
    # At these kinks, central differences give the stated value.
    gradient(
        "`Correlation`'s difference of equal elements",
        "Correlation",
        lambda c: not c["is_multiply"] and np.isin(*c.arrays[:2]).any(),
        example("Correlation", MAPS, MAPS, is_multiply=False),
    ),
    gradient("`norm` and `hypot` at the origin", "norm *hypot*", has_a_zero, example("norm", [0, 0])),
    gradient("`prod` at a zero", "*prod", has_a_zero, example("prod", [4, 0])),
    gradient("`x % 0`", "broadcast_mod modulo mod_scalar", has_a_zero, example("modulo", X, 0), by(remainder)),
    gradient(
        "`trsm` with `alpha=0`",
        "linalg.trsm",
        lambda c: not c["alpha"],
        example("linalg.trsm", np.eye(2), X, alpha=0),
        zeros,
    ),
    gradient("`power` at base 0", "*power *power_scalar", has_a_zero, example("broadcast_power", [0, 2], [2, 3])),
    gradient(
        "`power` at base 0",
        "power np.power rpower_scalar",
        has_the_base_0,
        example("_internal._rpower_scalar", X, scalar=0),
        zeros,
    ),
    gradient("ties in `max` and `min`", "max min np.max np.min", has_ties, example("max", [2, 2, 2, 1]), equal_shares),
    gradient(
        "the gradient of `var`, `std`",
        "np.var np.std",
        lambda c: c["ddof"] > 0,
        example("np.std", [2], ddof=1),
        by_numpy,
    ),
    gradient(
        "`LRN` with a `knorm` of 0",
        "LRN",
        lambda c: c["knorm"] == c["alpha"] == 0,
        example("LRN", MAPS, nsize=1, alpha=0, knorm=0),
        lambda d: head(d.theirs, 0) * np.inf,
    ),
    gradient("of `rot90`", "np.rot90", lambda c: c["k"] % 2, example("np.rot90", X, 3), by_numpy),
    gradient(
        "of `average`'s sum of weights",
        "np.average",
        gives("returned"),
        example("np.average", X, None, X**2, True),
        by_numpy,
    ),
    gradient(
        "of `take` with no indices",
        "np.take",
        lambda c: not np.size(c["indices"]),
        example("np.take", normal(30, 4), Fixed([], "int64")),
        zeros,
    ),
    gradient(
        "stable, with NaN as the greatest value",
        "sort topk",
        has_ties,
        example("sort", np.arange(40.0) % 2, axis=None),
        to_the_chosen,
    ),
    gradient(
        "do not drift or overflow",
        "broadcast_* tile repeat",
        lambda c: c.dtype == "float16",
        example("broadcast_to", normal(1, 3, 1), shape=(70, 3, 67), given="float16"),
    ),
]
