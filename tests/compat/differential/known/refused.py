"""Calls that MXNet lets pass although one of their arguments has no meaning. `misfits.py` has those of shapes."""

import functools
import math

import numpy as np

from tests.compat.differential.calls import example
from tests.compat.differential.known.entry import NORMS, SOFTMAXES, Refusal, takes_integers
from tests.compat.differential.known.misfits import MAPS, ONES, POSITIONS, REGION, X
from tests.compat.differential.references import in_numpy
from tests.optable.image import IMAGE
from tests.optable.spec import Fixed, Several, normal
from tests.optable.updates import inputs

domain = functools.partial(Refusal, "a parameter outside its domain")
too_large = functools.partial(Refusal, "a number that the dtype cannot hold")
ignored = functools.partial(Refusal, "an argument that MXNet would ignore")
WINDOWS = "Pooling* *Convolution* Deconvolution im2col col2im"
DRAWS = "*random* sample_*"


def numbers(call, names):
    """All the numbers in those arguments."""
    return [x for name in names.split() if call[name] is not None for x in np.ravel(call[name]).tolist()]


def negative(names):
    return lambda c: any(x < 0 for x in numbers(c, names))


def not_positive(names):
    return lambda c: any(x <= 0 for x in numbers(c, names))


def missing(names, keys, call, message="expected .*, got None"):
    def when(c):
        return any(c.arguments.get(key, 0) is None for key in keys.split())

    return Refusal("None for a required argument", names, message, when, call)


def cannot_hold(dtype, values):
    limits = np.iinfo(dtype) if np.dtype(dtype).kind in "iu" else None
    return bool(limits) and not all(limits.min <= x <= limits.max for x in values)


def range_is_too_wide(c):
    dtype = c["dtype"] or ("int64" if c.name.startswith("np.") else "int32")
    low, high = (numbers(c, "low"), numbers(c, "high")) if c["high"] is not None else ([], numbers(c, "low"))
    return not c.arrays and cannot_hold(dtype, low + [x - 1 for x in high])


def has_no_integer_result(c):
    """A fraction beside integers, or a number that makes every result wrap."""
    given = [x for key, x in c.arguments.items() if isinstance(x, int | float) and key != "is_int"]
    given += [math.sqrt(c.x.shape[-1])] * c.name.endswith("div_sqrt_dim")
    return (
        takes_integers(c)
        and c["is_int"] not in (False, 0)
        and (any(x % 1 for x in given) or cannot_hold(c.x.dtype, given))
    )


def has_too_many(c):
    rank = 2 if c["kernel"] is None else np.size(c["kernel"]) or c.x.ndim - 2
    return any(
        np.size(c[x]) > rank for x in ("stride", "dilate", "pad", "h_w", "offset") if isinstance(c[x], tuple | list)
    )


def is_no_size(c):
    stated = c["output_size"] if c["target_shape"] is None else c["target_shape"]
    if c["mode"] == "to_even_down":
        return 1 in c.x.shape[2:]
    if stated is None:
        scaled = zip(c.x.shape[2:], (c["scale_height"], c["scale_width"]), (c["height"], c["width"]), strict=True)
        return any(length < 1 if scale is None else n * scale < 1 for n, scale, length in scaled)
    return c["transform_type"] != "warp" and (np.size(stated) > 2 or np.min(stated, initial=1) < 1)


def clips_wrongly(c):
    low, high = c["lstm_state_clip_min"], c["lstm_state_clip_max"]
    if low is None and high is None:
        return c["lstm_state_clip_nan"]
    return c["mode"] != "lstm" or low is None or high is None or low > high


def region_is_too_long(c):
    return c["sampling_ratio"] <= 0 and np.max(c["rois"][:, 3:5] * c["spatial_scale"]) > 2 * max(c.x.shape[2:])


def lengths_after(shape, codes):
    """Those that `reshape`'s codes state; -1 is left open."""
    rest, codes, found = [*shape, *[1] * 2 * len(codes)], list(codes), []
    while codes:
        code = codes.pop(0)
        taken = {-2: len(rest), -3: 2}.get(code, 1)
        if code == -4:
            pair, codes = codes[:2], codes[2:]
            code = 0 if -1 in pair else math.prod(pair)
        found.append(code if code > 0 or code == -1 else math.prod(rest[:taken]))
        rest = rest[taken:]
    return found


def changes_the_size(c):
    step, kept = -1 if c["reverse"] else 1, bool(c["keep_highest"])
    if codes := numbers(c, "shape"):
        lengths = lengths_after(c.x.shape[::step], codes[::step])
    else:
        lengths = [len(c.x)] * kept + [n or -1 for n in numbers(c, "target_shape")[kept:]]
    known = abs(math.prod(lengths))
    return c.x.size % known if -1 in lengths else known != c.x.size


def rounds_positions(c):
    length = (
        c.x.size
        if c["axis"] is None and "multinomial" not in c.name
        else c.x.shape[-1 if c["axis"] is None else c["axis"]]
    )
    return length > dict(bool=2, int8=128, uint8=256, float16=2048).get(np.dtype(c["dtype"]).name, np.inf)


def labels_outnumber_samples(c):
    return (
        not c["multi_output"]
        and not c["preserve_shape"]
        and c["label"].shape != c.x.shape
        and c["label"].size > len(c.x)
    )


def numpy_refuses(call):
    """Unlike NumPy's, this `choice` also draws rows, and this `norm` takes `inf` as text."""
    if call.name == "np.random.choice" and np.ndim(call["a"]) > 1:
        call = call.with_argument("a", len(call["a"]))
    if call["ord"] in ("inf", "-inf"):
        call = call.with_argument("ord", float(call["ord"]))
    return in_numpy(call) is None


def in_numpy_too(names, message, call):
    return Refusal(
        "a call that NumPy refuses", " ".join(f"np.{x}" for x in names.split()), message, numpy_refuses, call
    )


LAWS = " ".join(
    f"random.{x}"
    for x in [
        "beta",
        "chisquare",
        "exponential",
        "gamma",
        "gumbel",
        "logistic",
        "lognormal",
        "normal",
        "pareto",
        "power",
        "rayleigh",
        "uniform",
        "weibull",
    ]
)
NORMED = X, ONES, ONES, ONES, ONES
RNN = normal(3, 2, 3), normal(14), normal(1, 2, 2)

REFUSALS = [
    domain(
        f"{NORMS} L2Normalization", "eps must not be negative", negative("eps"), example("L2Normalization", X, eps=-0.4)
    ),
    domain("LRN", "nsize must be at least", not_positive("nsize"), example("LRN", MAPS, nsize=0)),
    domain(
        "LeakyReLU",
        "must not exceed upper_bound",
        lambda c: c["lower_bound"] > c["upper_bound"],
        example("LeakyReLU", X, act_type="rrelu", upper_bound=-0.4),
    ),
    domain(
        WINDOWS,
        "(kernel|stride|dilate|pad) (needs|must be)",
        lambda c: negative("pad")(c) or not_positive("kernel stride dilate")(c),
        example("im2col", MAPS, kernel=(2, 3), pad=(-1, 0)),
    ),
    domain(SOFTMAXES, "temperature must be", lambda c: c["temperature"] == 0, example("softmax", X, temperature=0)),
    domain(
        "arange_like", "repeat must be positive", not_positive("repeat"), example("contrib.arange_like", X, repeat=-1)
    ),
    domain(
        "image.resize", "interp must be", negative("interp"), example("image.resize", IMAGE, size=(6, 4), interp=-1)
    ),
    domain(
        "*Proposal",
        "must be positive",
        not_positive("scales ratios feature_stride rpn_post_nms_top_n"),
        example(
            "contrib.Proposal",
            np.ones((1, 2, 2, 2)),
            normal(1, 4, 2, 2),
            [[32, 32, 1]],
            scales=(1,),
            ratios=(1,),
            feature_stride=0,
            smooth=False,
        ),
    ),
    domain(
        "*PSROIPooling",
        "must be positive",
        lambda c: (
            not_positive("output_dim pooled_size sample_per_part")(c)
            or negative("part_size group_size")(c)
            or (c["group_size"] == 0 and "Deformable" in c.name)
        ),
        example("contrib.PSROIPooling", MAPS, REGION, **POSITIONS | dict(group_size=-1), smooth=False),
    ),
    domain(
        "Correlation",
        "must be positive",
        lambda c: not_positive("kernel_size stride1 stride2")(c) or negative("max_displacement pad_size")(c),
        example("Correlation", MAPS, MAPS, kernel_size=3, max_displacement=-1, smooth=False),
    ),
    domain(
        "rand_zipfian",
        "must be positive",
        not_positive("num_sampled range_max"),
        example("contrib.rand_zipfian", [0], num_sampled=2, range_max=0, smooth=False),
    ),
    domain(
        "AdaptiveAvgPooling2D BilinearResize2D GridGenerator SpatialTransformer",
        "must be two positive lengths",
        is_no_size,
        example("contrib.AdaptiveAvgPooling2D", MAPS, output_size=(5, 2, 1)),
    ),
    domain(
        "SyncBatchNorm",
        "ndev must be",
        not_positive("ndev"),
        example("contrib.SyncBatchNorm", *NORMED, key="a", ndev=0, smooth=False),
    ),
    domain("eye", "negative length", negative("N M"), example("eye", 2, -1)),
    domain(
        "*ravel*_index",
        "is not the shape of an array",
        lambda c: np.min(np.atleast_1d(c["shape"])[1:], initial=0) < 0,
        example("unravel_index", [1], shape=(2, -1), smooth=False),
    ),
    domain(
        "split_v2",
        "into -. parts",
        negative("sections"),
        example("_internal._split_v2", X, indices=(0, 1), sections=-1),
    ),
    domain(
        "histogram",
        "bins must be positive",
        lambda c: len(c.arrays) == 1 and not_positive("bin_cnt bins")(c),
        example("_internal._histogram", X, bin_cnt=0, range=(0, 4), smooth=False),
    ),
    domain(
        "ftml_update *lamb_update_phase1",
        "t counts steps from 1",
        not_positive("t"),
        example("ftml_update", *inputs("nnppn"), lr=1, t=0),
    ),
    domain(
        "image.random_color_jitter",
        "must not be negative",
        negative("brightness contrast saturation hue"),
        example("image.random_color_jitter", IMAGE, brightness=-1, contrast=0, saturation=0, hue=0),
    ),
    domain(
        DRAWS,
        "must be finite and not negative",
        negative("alpha_std scale sigma lam"),
        example("image.random_lighting", IMAGE, alpha_std=-1),
    ),
    domain(
        "*exponential* *gamma* *random.beta",
        "must be finite and positive",
        not_positive("lam alpha beta a b scale"),
        example("sample_exponential", [0], smooth=False),
    ),
    domain(
        "np.random.multivariate_normal",
        "to a relative error of",
        not_positive("tol"),
        example("np.random.multivariate_normal", ONES, np.eye(3), tol=-0.4, smooth=False),
    ),
    domain(
        "*negative_binomial*",
        "p must be above 0",
        lambda c: not all(0 < x <= 1 for x in numbers(c, "p")),
        example("random_negative_binomial", k=3, p=2.5, shape=2),
    ),
    domain(
        "*multinomial",
        "a row's sum must be",
        lambda c: c.arrays and not c.x.sum(-1).all(),
        example("sample_multinomial", [[0]], smooth=False),
    ),
    domain(
        "np.random.beta",
        "dtype must be bfloat16, float",
        lambda c: np.dtype(c["dtype"]).kind != "f",
        example("np.random.beta", 30, 8, dtype="int32"),
    ),
    too_large(
        "full np.full* one_hot SequenceMask",
        "does not fit in|out of range for",
        lambda c: cannot_hold(c["dtype"] or c.dtype, numbers(c, "val fill_value on_value off_value value")),
        example("full", 3, np.inf, dtype="uint8"),
    ),
    too_large(
        "arange linspace",
        "does not fit in int64",
        lambda c: np.dtype(c["dtype"]).kind in "iu" and cannot_hold("int64", numbers(c, "start stop step")),
        example("arange", 0, 1e30, 1e29, dtype="int32"),
    ),
    too_large("*randint", "does not fit in", range_is_too_wide, example("random.randint", -5, 2**62)),
    too_large(
        "*_scalar add subtract multiply divide modulo power div_sqrt_dim",
        r"fits? in u?int\d+(, the dtype of the result)?; use astype",
        has_no_integer_result,
        example("multiply", X, 0.5, given="int32"),
    ),
    ignored(
        f"{WINDOWS} Crop",
        r"(stride|dilate|pad|h_w|offset) (needs|must be) \d",
        has_too_many,
        example("Pooling", MAPS, kernel=(2, 2), stride=(2, 2, 1)),
    ),
    ignored(
        "image.adjust_lighting",
        "alpha must have 3 values",
        lambda c: np.size(c["alpha"]) > 3 or (np.size(c["alpha"]) < 3 and c.x.shape[-1] == 1),
        example("image.adjust_lighting", IMAGE, alpha=(1, 1, 1, 1)),
    ),
    ignored(
        "UpSampling",
        "num_args is",
        lambda c: c["num_args"] not in (None, len(c.arrays)),
        example("UpSampling", MAPS, normal(4, 1, 4, 4), scale=2, num_filter=4, num_args=3, sample_type="bilinear"),
    ),
    ignored(
        "Pooling",
        "needs data with . dimensions",
        lambda c: c["layout"] and len(c["layout"]) != c.x.ndim,
        example("npx.pooling", normal(2, 2, 7), kernel=(3,), global_pool=True, layout="NCDHW", train=True),
    ),
    ignored(
        "RNN",
        "clipping needs|only mode 'lstm' takes",
        clips_wrongly,
        example("RNN", *RNN, mode="rnn_relu", state_size=2, num_layers=1, lstm_state_clip_nan=True),
    ),
    ignored(
        "histogram",
        "range cannot be given together",
        lambda c: len(c.arrays) > 1 and c["range"] is not None,
        example("histogram", X, [0, 1], range=(0, 1), smooth=False),
    ),
    ignored(
        "broadcast_like",
        "must both name axes",
        lambda c: (c["lhs_axes"] is None) != (c["rhs_axes"] is None),
        example("broadcast_like", X[:1], X, lhs_axes=(-1,)),
    ),
    ignored(
        "*all_finite",
        "needs an out",
        lambda c: not c["init_output"] and c["out"] is None,
        example("all_finite", X, init_output=False, smooth=False),
    ),
    missing(
        "full Crop tile concatenate reshape constraint_check SyncBatchNorm GridGenerator image.adjust_lighting",
        "val h_w offset reps axis always_copy reverse msg key target_shape alpha",
        example("tile", X, reps=None),
    ),
    missing(
        "np.tile np.arange np.moveaxis np.nan_to_num np.choose np.polyfit",
        "reps start source destination nan mode cov",
        example("np.arange", None),
    ),
    missing(
        "np.isclose np.interp",
        "rtol atol x",
        example("np.interp", None, ONES, ONES, period=0.5, smooth=False),
        "the source must hold",
    ),
    Refusal(
        "`out` comes later",
        "linalg.potr*",
        "lower: expected True or False, got None",
        lambda c: c["lower"] is None,
        example("linalg.potri", np.eye(2), None),
    ),
    Refusal(
        "positions that the result's dtype would round",
        "sample_multinomial random.multinomial argsort topk",
        "cannot hold a position",
        rounds_positions,
        example("sample_multinomial", np.full(300, 1 / 300), dtype="uint8", smooth=False),
    ),
    Refusal(
        "descending histogram edges",
        "histogram",
        "width must not be negative",
        lambda c: len(c.arrays) > 1 and (c.arrays[1][1:] < c.arrays[1][:-1]).any(),
        example("histogram", X, [0, 2, 1], smooth=False),
    ),
    Refusal(
        "refuses a region more than twice as long",
        "RROIAlign",
        "sides are limited",
        region_is_too_long,
        example(
            "contrib.RROIAlign", MAPS, Fixed([[0, 2, 2, 20, 2, 0]]), pooled_size=(2, 2), spatial_scale=1, smooth=False
        ),
    ),
    Refusal(
        "a gradient that an integer array would round",
        "gradientmultiplier",
        "needs floating-point data",
        takes_integers,
        example("contrib.gradientmultiplier", X, scalar=-0.5, given="int32"),
    ),
    Refusal(
        "`slice_like(axes=None)`",
        "slice_like",
        "without axes",
        lambda c: c["axes"] is None and c.x.ndim != c.arrays[1].ndim,
        example("slice_like", X, normal(1, 2, 2), axes=None),
    ),
    Refusal(
        "`nd.reshape` to another size",
        "reshape",
        "cannot reshape|does not divide its",
        lambda c: c.name == "reshape" and changes_the_size(c),
        example("reshape", X, shape=(2, 2), smooth=False),
    ),
    Refusal(
        "`Convolution` of int8",
        "Convolution",
        "int8 arrays are not supported",
        lambda c: c.x.dtype == "int8",
        example("Convolution", MAPS, normal(1, 4, 3, 3), [1], kernel=(3, 3), num_filter=1, given="int8"),
    ),
    Refusal(
        "more class labels than samples",
        "SoftmaxOutput SVMOutput",
        "a gradient needs a label of shape",
        labels_outnumber_samples,
        example("SVMOutput", normal(1, 2, 2), Fixed([[0, 1]])),
    ),
    Refusal(
        "`use_ignore` with probability labels",
        "SoftmaxOutput",
        "use_ignore needs class labels",
        lambda c: c["use_ignore"] and c["label"].shape == c.x.shape,
        example("SoftmaxOutput", X, Fixed(X), use_ignore=True),
    ),
    Refusal(
        "an empty array of the wrong dtype",
        "Activation LeakyReLU",
        "needs floating",
        lambda c: c.arrays and not c.x.size and takes_integers(c),
        example("npx.leaky_relu", np.zeros((0, 2)), given="int8"),
    ),
    Refusal(
        "a `dtype` that the arithmetic cannot use",
        "np.signbit",
        r"cannot compute on \w+ in",
        lambda c: c["dtype"] and c.arrays and not np.can_cast(c.x.dtype, c["dtype"], "same_kind"),
        example("np.signbit", X, dtype="bool", smooth=False),
    ),
    in_numpy_too(
        f"insert pad stack {LAWS}",
        "broadcast|shapes .* differ|does not give a pair",
        example("np.stack", Several(X[None], X)),
    ),
    in_numpy_too(
        "all any flip insert linalg.norm max mean min prod rot90 std tensordot var",
        "is out of range for|twice",
        example("np.rot90", ONES, 4),
    ),
    in_numpy_too(
        "linalg.cholesky linalg.norm linalg.pinv",
        "needs square|is not a norm|needs one axis or two",
        example("np.linalg.norm", X, 3),
    ),
    in_numpy_too("max min", "has no extreme", example("np.max", np.zeros((0, 3)), axis=-2, smooth=False)),
    in_numpy_too(
        "random.choice",
        "without replacement|p must have shape|the sum of p|a must be positive",
        example("np.random.choice", -1),
    ),
    in_numpy_too("bitwise_* lcm", "needs integers or bools", example("np.bitwise_or", ONES, 2.5, given="int32")),
    in_numpy_too("power", "no negative integer power", example("np.power", [2], [-1], given="int32")),
    in_numpy_too(
        "subtract", "bools have no such arithmetic", example("np.subtract", np.zeros((0, 3)), ONES, given="bool")
    ),
    in_numpy_too("ediff1d", "would change its kind", example("np.ediff1d", ONES, 0.5, given="int32")),
]
