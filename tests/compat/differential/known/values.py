"""Where the results of `nd` differ."""

from dataclasses import replace

import numpy as np

from tests.compat.differential.calls import declared, example
from tests.compat.differential.compare import run
from tests.compat.differential.known.entry import SOFTMAXES, Result, gives, has_nonfinite, has_ties, takes_integers
from tests.compat.differential.references import (
    by,
    by_mxnet,
    by_table,
    by_table_in_floats,
    either,
    in_table,
    only_at,
    unchanged,
    when_sensitive,
    widened,
    zeros,
)
from tests.optable.spec import Fixed, normal, spaced

NAN, INF = np.nan, np.inf


def as_with(**arguments):
    """Nothing else makes our draws. So they must be those of a call whose form is compared, and that a row checks."""
    return lambda d: run(replace(d.call, arguments=d.call.arguments | arguments, spelling="plain"))["output"][d.at]


def has_no_dtype(call):
    stated = "dtype" in call.arguments or call.spelling == "positional"
    return "dtype" in declared(call.name) and call["dtype"] is None and stated


def default_dtype(call):
    return "int32" if "multinomial" in call.name else call.x.dtype if call.name == "cumsum" else "float32"


def as_by_default(d):
    return as_with(dtype=default_dtype(d.call))(d) if d.call.is_arbitrary else either(by_mxnet, by_table)(d)


def result_dtype(call):
    return np.dtype(call["dtype"] or call.dtype)


def has_no_integer(call):
    if (dtype := result_dtype(call)).kind not in "iu":
        return False
    limits = np.iinfo(dtype)
    results = [x.astype(float) for x in in_table(widened(call, True))]
    return not all(((x > limits.min - 1.0) & (x < limits.max + 1.0)).all() for x in results)


def moved_statistic(d):
    call = widened(d.call)
    others = tuple(set(range(call.x.ndim)) - {(1 if call["axis"] is None else call["axis"]) % call.x.ndim})
    seen = (np.mean if d.at == 3 else np.var)(call.x, others)
    return call.arrays[d.at] * call["momentum"] + seen * (1 - call["momentum"]) if d.at in (3, 4) else None


def uses_moving_statistics(call):
    return call["use_global_stats"] or not call.case.train


def beside_a_number(call):
    return len(call.arrays) == 1 and takes_integers(call)


def crossed_clip(x, a_min, a_max):
    """MXNet's order of tests, with the bounds truncated."""
    return np.where(x > int(a_max), int(a_max), np.maximum(x, int(a_min)))


def gamma_with_poles(d):
    """Those at negative numbers have no sign, and so give NaN."""
    x = d.call.x
    poles = np.where((x == 0) | d.call.name.endswith("ln"), INF, NAN)
    return np.where(x <= 0, poles, np.nan_to_num(by_table_in_floats(d), nan=INF))


def in_integers(d):
    """Integer arithmetic wraps, and a division by 0 gives 0."""
    exact = by_table_in_floats(d)
    wrapped = np.square(d.call.x) if d.call.name.endswith("square") else exact
    return np.where(np.isinf(exact), 0, wrapped) if d.call.name.endswith("reciprocal") else wrapped


def integer_power(a, b):
    return np.where(b < 0, np.where(abs(a) == 1, a ** (b % 2), 0), a ** np.maximum(b, 0))


def rrelu(d):
    return [by_table(replace(d, kind="output")).astype(d.call.dtype)]


X, ONES = spaced(2, 3), np.ones(3)
MOVING = Fixed([0.5] * 3), Fixed([2] * 3)

VALUES = [
    Result(
        "`dtype=None` means the default",
        "*",
        "dtype",
        has_no_dtype,
        as_by_default,
        example("random.normal", shape=3, dtype=None),
        default_dtype,
        "float64",
    ),
    Result(
        "`zeros_like` and `ones_like` honour `dtype`",
        "zeros_like ones_like",
        "dtype",
        gives("dtype"),
        by_table,
        example("ones_like", X, dtype="int32"),
        gives("dtype"),
    ),
    Result(
        "`slice_like(axes=None)`",
        "slice_like",
        "shape",
        lambda c: c["axes"] is None,
        by(lambda x, like, **_: x[tuple(map(slice, like.shape))]),
        example("slice_like", X, normal(1, 2), axes=None),
    ),
    Result(
        "`softsign(inf)`, `gelu(-inf)`",
        "softsign Activation LeakyReLU",
        "output",
        has_nonfinite,
        by_table,
        example("softsign", [INF]),
    ),
    Result("`Dropout(p=1)`", "Dropout", "output", lambda c: c["p"] == 1, zeros, example("Dropout", X, p=1, train=True)),
    Result(
        "returns one array, not the output and a mask",
        "LeakyReLU",
        "count",
        lambda c: c["act_type"] == "rrelu",
        rrelu,
        example("LeakyReLU", X, act_type="rrelu"),
    ),
    Result(
        "`isinf` and `isfinite` of integers",
        "isinf isfinite",
        "output",
        takes_integers,
        by_table,
        example("contrib.isinf", [0, 1], given="uint8"),
    ),
    Result(
        "integers compare exactly with any number",
        "*equal* greater* lesser* logical_*",
        "output",
        beside_a_number,
        by_table_in_floats,
        example("equal", [1, 2], 1.5, given="int32"),
    ),
    Result(
        "not rounded or wrapped on the way",
        "maximum* minimum*",
        "output",
        beside_a_number,
        by_table_in_floats,
        example("maximum", [1, 2], -1, given="uint8"),
    ),
    Result(
        "not rounded or wrapped on the way",
        "norm smooth_l1 sigmoid radians degrees mean moments allclose",
        "output",
        takes_integers,
        by_table_in_floats,
        example("mean", [100, 100], given="int8"),
    ),
    Result(
        "not rounded or wrapped on the way",
        "histogram",
        "output",
        lambda c: takes_integers(c) and c["range"],
        by_table_in_floats,
        example("histogram", [0, 1, 2, 3], bins=3, range=(0, 4), given="int32"),
    ),
    Result(
        "not rounded or wrapped on the way",
        "histogram",
        "dtype",
        lambda c: takes_integers(c) and c["range"],
        only_at(1, by_table_in_floats),
        example("histogram", [0, 1], bins=8, range=(-2, 2), given="uint8"),
        "float64",
        r"u?int\d+",
    ),
    Result(
        "crossed bounds on integers",
        "clip",
        "output",
        lambda c: takes_integers(c) and c["a_min"] > c["a_max"],
        by(crossed_clip),
        example("clip", [0, 1, 2], a_min=1, a_max=-0.4, given="int8"),
    ),
    Result(
        "`amp_cast` to integers",
        "amp_cast",
        "output",
        lambda c: result_dtype(c).kind in "iu",
        by_table,
        example("amp_cast", [2.75], dtype="uint8"),
    ),
    Result(
        "`arange` counts", "arange", "shape", lambda c: c["stop"] == 1e30, by_table, example("arange", 0, 1e30, 1e30)
    ),
    Result(
        "float16 `arange`",
        "arange arange_like np.arange",
        "output",
        lambda c: result_dtype(c) == "float16",
        by_table,
        example("arange", 0, 1, 1e30, dtype="float16"),
    ),
    Result(
        "do not drift or overflow",
        f"norm {SOFTMAXES}",
        "output",
        lambda c: "float16" in (c.dtype, c["dtype"], c["out_dtype"]) or (np.nan_to_num(c.x, posinf=0) > 1e30).any(),
        by_table,
        example("norm", [INF, INF], given="float16"),
    ),
    Result(
        "moves its running statistics in forward",
        "*BatchNorm*",
        "state",
        lambda c: not uses_moving_statistics(c) and not c.is_recorded,
        moved_statistic,
        example("BatchNorm", X, ONES, ONES, *MOVING, train=True, smooth=False),
    ),
    Result(
        "`fix_gamma` leaves `gamma` unchanged",
        "*BatchNorm*",
        "state",
        gives("fix_gamma"),
        only_at(1, unchanged),
        example("BatchNorm", X, ONES * 2, ONES, *MOVING, train=True),
    ),
    Result(
        "`SyncBatchNorm`'s extra results outside training",
        "SyncBatchNorm",
        "output",
        lambda c: c["output_mean_var"] and uses_moving_statistics(c),
        by_table,
        example("contrib.SyncBatchNorm", X, ONES, ONES, *MOVING, key="a", output_mean_var=True),
    ),
    Result(
        "normalises each whole instance",
        "SoftmaxActivation SoftmaxOutput",
        "output",
        lambda c: c.x.ndim != 2,
        by_table,
        example("SoftmaxActivation", normal(2, 3, 2)),
    ),
    Result(
        "of a line with NaN or +inf",
        SOFTMAXES,
        "output",
        has_nonfinite,
        by_table,
        example("softmax", [[1, NAN], [INF, 0]]),
    ),
    Result(
        "with a `length` past the axis",
        "softmax",
        "output gradient",
        lambda c: c["use_length"] and c["length"].max() > c.x.shape[c["axis"]],
        by_table,
        example("softmax", X, Fixed([5, 2], "int32"), use_length=True),
    ),
    Result(
        "a negative class label",
        "softmax_cross_entropy",
        "output gradient",
        lambda c: c["label"].min() < 0,
        by_table,
        example("softmax_cross_entropy", X, Fixed([1, -1])),
    ),
    Result(
        "stable, with NaN as the greatest value",
        "sort argsort topk",
        "output",
        lambda c: has_ties(c) or has_nonfinite(c),
        by_table,
        example("argsort", spaced(301), given="int32"),
    ),
    Result(
        "`unravel_index` of a matrix",
        "unravel_index",
        "shape",
        lambda c: c.x.ndim > 1,
        by_table,
        example("unravel_index", [[5, 1], [0, 3]], shape=(2, 3), smooth=False),
    ),
    Result(
        "`repeat` with 0 repeats",
        "repeat np.repeat",
        "shape",
        lambda c: not np.any(c["repeats"]),
        by_table,
        example("repeat", X, 0, 1),
    ),
    Result(
        "a window that lies wholly outside",
        "Pooling_v1",
        "output",
        lambda c: (c["pool_type"], c["pooling_convention"]) == ("max", "full"),
        lambda d: np.maximum(d.theirs, np.finfo(d.theirs.dtype).min),
        example("Pooling_v1", spaced(1, 1, 2, 2), kernel=(1, 1), stride=(2, 2), pooling_convention="full"),
    ),
    Result(
        "recorded outside training",
        "RNN",
        "output",
        lambda c: c["p"] and c.is_recorded and not c.case.train,
        by_table,
        example(
            "RNN",
            normal(1, 1, 1),
            normal(88),
            *[normal(2, 1, 2)] * 2,
            mode="lstm",
            state_size=2,
            num_layers=2,
            p=0.5,
            given="float64",
        ),
    ),
    Result(
        "if the input's dtype could not hold every position",
        "argmax argmin",
        "dtype",
        lambda c: c.x.size > 127 and c.x.itemsize < 4,
        by_table,
        example("argmax", np.arange(200.0) // 199, axis=0, given="int8"),
        "float32",
    ),
    Result(
        "`LRN` with a negative `knorm`",
        "LRN",
        "output",
        lambda c: c["knorm"] < 0,
        when_sensitive("knorm", 1e-5),
        example("LRN", normal(1, 6, 3, 7), nsize=4, alpha=2, beta=0.6, knorm=-1),
    ),
    Result(
        "`leaky` with a slope of 0",
        "LeakyReLU",
        "output",
        lambda c: c["slope"] == 0 and has_nonfinite(c),
        by(lambda x, *_, **__: np.maximum(x, 0)),
        example("LeakyReLU", [-INF, NAN, 1], slope=0),
    ),
    Result(
        "`CTCLoss` of an impossible label",
        "CTCLoss",
        "output",
        lambda c: np.isinf(in_table(widened(c))[0]).any(),
        by_table,
        example("CTCLoss", normal(4, 1, 3), Fixed([[1, 1, 1]]), smooth=False),
    ),
    Result(
        "no integer result",
        "linspace reciprocal np.reciprocal square np.square *sqrt *cbrt exp* log* arc* sinh cosh tan erfinv div_scalar",
        "output",
        has_no_integer,
        in_integers,
        example("sqrt", [-1, 9], given="int32"),
    ),
    Result(
        "no integer result",
        "gamma gammaln",
        "output",
        has_no_integer,
        gamma_with_poles,
        example("gamma", [0, -1, 4], given="int32"),
    ),
    Result(
        "no integer result",
        "broadcast_power",
        "output",
        has_no_integer,
        by(integer_power),
        example("broadcast_power", [0, 2], [-1, 3], given="int32"),
    ),
    Result(
        "no integer result",
        "rpower_scalar",
        "output",
        has_no_integer,
        by(lambda x, scalar: integer_power(int(scalar), x)),
        example("_internal._rpower_scalar", [-1, 3], scalar=0, given="int32"),
    ),
]
