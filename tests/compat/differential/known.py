"""The differences from MXNet that are meant. Each quotes the line of the documentation that states it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.compat.differential.compare import close, has_true_gradient, in_numpy, run
from tests.compat.differential.worker import head

PAGES = "mxnet.md", "numpy.md", "training.md", "data.md"  # the first refers to the others


def _plain(name):
    """`npx` has the operators of `nd` in another spelling."""
    return re.sub(r"^npx\.|^contrib\.|^_internal\._(contrib_)?|_", "", name).lower()


@dataclass
class Known:
    """names: the operators, where `*` stands for any text. kinds: of `Difference`. when: which of their calls."""

    quote: str
    names: str
    kinds: str
    when: Callable

    def __post_init__(self):
        self.pattern = re.compile("|".join(re.escape(_plain(x)).replace(r"\*", ".*") for x in self.names.split()))

    def covers(self, d):
        return d.kind in self.kinds.split(", ") and self.pattern.fullmatch(_plain(d.call.name)) and self.when(d)


def refusal(quote, names, message):
    return Known(quote, names, "refused, backward refused", lambda d: re.search(message, d.ours))


def refusals(quote, *pairs):
    return [refusal(quote, *pair) for pair in pairs]


def wrong_gradient(quote, names, when):
    """Finite differences must side with ndgrad."""
    return Known(quote, names, "gradient", lambda d: when(d) and has_true_gradient(d.call))


def unequal(d):
    return ~close(d.ours, d.theirs, 2e-2 if d.call.dtype == "float16" else 2e-4)


def in_float64(d):
    """Our result for the same numbers as floats."""
    call = d.call.with_arrays(lambda x: x.values.astype("float64") if x.data else x.values)
    call.arguments.pop("out", None)
    if call.arguments.get("dtype"):
        call.arguments["dtype"] = "float64"
    return run(call)["output"][d.at]


def is_integral(d):
    return d.ours.dtype.kind in "iu"


def has_no_integer(d):
    if not is_integral(d):
        return False
    exact, limits = in_float64(d), np.iinfo(d.ours.dtype)
    return not ((exact > limits.min) & (exact < limits.max))[unequal(d)].any()


def is_exact(d):
    return is_integral(d) and np.isclose(in_float64(d), d.ours, 1e-12, 0.9999)[unequal(d)].all()


def theirs_is_nan(d):
    return not np.isfinite(d.theirs[unequal(d)]).any()


def has_nonfinite(d):
    return not all(np.isfinite(x).all() for x in d.call.arrays)


def has_ties(d):
    return np.unique(d.call.x).size < d.call.x.size


def takes_integers(d):
    return any(x.dtype.kind != "f" for x in d.call.arrays)


def is_numpys(d):
    wanted = in_numpy(d.call)
    if wanted is None or d.kind == "shape":
        return wanted is not None and wanted[d.at].shape == d.ours
    return wanted[d.at].size == d.ours.size and close(d.ours.ravel(), wanted[d.at].ravel(), 2e-2).all()


def leaves_out_alone(d):
    return "out" in d.call.arguments and (d.theirs == 1).all()


def dtypes(ours, theirs):
    return lambda d: re.fullmatch(ours, d.ours.name) and re.fullmatch(theirs, d.theirs.name)


def gives(name):
    return lambda d: d.call[name]


NORMS = "LayerNorm BatchNorm* InstanceNorm GroupNorm"
WINDOWS = "Pooling* Convolution* Deconvolution im2col col2im"
DRAWS = "*random* sample_*"
SOFTMAXES = "softmax log_softmax softmin"

REFUSALS = [
    *refusals(
        "shapes that do not fit each other",
        (NORMS, r"(gamma|beta|moving_\w+) must have shape"),
        ("im2col", "data must have . dimensions for kernel"),
        ("col2im", "data must have shape"),
        ("MultiBox*", r"_pred must have shape"),
        ("full", "cannot broadcast"),
        ("cvcopyMakeBorder", "values has . entries"),
        ("batch_take", "needs a matrix"),
        ("stack", "shapes .* differ"),
        ("CTCLoss", "needs data of shape"),
        ("*random.*", "do not broadcast|p must have shape|without replacement"),
    ),
    *refusals(
        "an index, label or length out of range",
        ("scatter_nd ravel_multi_index unravel_index softmax_cross_entropy", "index .* is out of range"),
        ("CTCLoss", "each label must be a class"),
        ("Sequence*", "each sequence_length must be"),
        ("image.crop", "does not lie inside"),
    ),
    *refusals(
        "a parameter outside its domain",
        (f"{NORMS} L2Normalization", "eps must not be negative"),
        ("LRN", "nsize must be at least"),
        (WINDOWS, r"(kernel|stride|dilate|pad) (needs|must be) .* got .*(-|\b0)"),
        (SOFTMAXES, "temperature must be"),
        ("arange_like", "repeat must be positive"),
        ("image.resize", "interp must be"),
        ("eye", "negative length"),
        ("*ravel*_index", "is not the shape of an array"),
        ("split_v2", "into -. parts"),
        ("histogram", "bins must be positive"),
        ("ftml_update *lamb_update_phase1", "t counts steps from 1"),
        (
            DRAWS,
            "must be finite and|must be above 0|"
            "must not be negative|relative error of [-0]|sum of p must be|dtype must be float|"
            "a must be positive",
        ),
    ),
    refusal(
        "a number that the dtype cannot hold",
        "full one_hot arange SequenceMask np.full* np.clip *randint",
        r"does not fit in|out of range for",
    ),
    *refusals(
        "an argument that MXNet would ignore",
        (f"{WINDOWS} Crop", r"(stride|dilate|pad|h_w|offset) (needs|must be) (\d) .* got \((-?\d+, ){2}"),
        (WINDOWS, r"(stride|dilate|pad) (needs|must be) 1 .* got \(\d+, \d"),
        ("image.adjust_lighting", "alpha must have 3 values, got [4-9]"),
        ("UpSampling", "num_args is"),
        ("RNN", "clipping needs"),
        ("histogram", "range cannot be given together"),
        ("broadcast_like", "must both name axes"),
        ("*all_finite", "needs an out"),
    ),
    refusal(
        "None for a required argument", "full Crop tile np.tile np.arange constraint_check", r"expected .*, got None"
    ),
    refusal("None for a required argument", "concatenate reshape", "True or False, got None"),
    refusal("None for a required argument", "np.isclose", "tol: the source must hold"),
    refusal("positions that the result's dtype would round", "*", "cannot hold a position"),
    Known("`slice_like(axes=None)`", "slice_like", "shape", lambda d: d.call["axes"] is None),
    refusal("`slice_like(axes=None)`", "slice_like", "without axes"),
    refusal("`nd.reshape` to fewer elements", "reshape", "cannot reshape"),
    refusal("quantised", "BatchNorm*", "calib_range"),
    refusal("quantised", "Convolution", "int8 arrays are not supported"),
    refusal("more class labels than samples", "SoftmaxOutput SVMOutput", "a gradient needs a label of shape"),
    refusal("`use_ignore` with probability labels", "SoftmaxOutput", "use_ignore needs class labels"),
    Known(
        "an empty array of the wrong dtype", "*", "refused", lambda d: "needs floating" in d.ours and not d.call.x.size
    ),
]

GRADIENTS = [
    wrong_gradient("`output_mean_var`", NORMS, gives("output_mean_var")),
    wrong_gradient("`LRN` of one element", "LRN", lambda d: d.call.x.size == 1),
    wrong_gradient(
        "'avg' with `pooling_convention='full'`",
        "Pooling",
        lambda d: (d.call["pool_type"], d.call["pooling_convention"]) == ("avg", "full"),
    ),
    wrong_gradient(
        "MXNet passes the gradient on unchanged", "image.*", lambda d: np.array_equal(d.theirs, head(d.theirs, 0))
    ),
    wrong_gradient("of matrix norms", "np.linalg.norm", lambda d: d.call["ord"] is not None and d.call.x.ndim > 1),
    wrong_gradient(
        "with both `dilate` and `stride`",
        "Convolution_v1",
        lambda d: min(np.max(d.call[x] or 1) for x in ("dilate", "stride")) > 1,
    ),
    wrong_gradient("`x % 0`", "*mod modulo *mod_scalar", lambda d: not d.ours[unequal(d)].any()),
    wrong_gradient("`trsm` with `alpha=0`", "linalg.trsm", lambda d: not d.call["alpha"]),
    Known("`power` at base 0", "*power *power_scalar norm *hypot*", "gradient", theirs_is_nan),
    Known("`prod` at a zero", "*prod", "gradient", theirs_is_nan),
    Known("ties in `max` and `min`", "max min np.max np.min", "gradient", has_ties),
    Known(
        "`selu` below 0",
        "LeakyReLU",
        "gradient",
        lambda d: d.call["act_type"] == "selu" and (d.call.x[unequal(d)] < 0).all(),
    ),
    Known("`SoftmaxOutput(out_grad=True)`", "SoftmaxOutput", "gradient", gives("out_grad")),
    wrong_gradient("of `rot90`", "np.rot90", lambda d: d.call["k"] % 2),
    wrong_gradient("of `average`'s sum of weights", "np.average", gives("returned")),
]

VALUES = [
    Known(
        "`dtype=None` means the default",
        "*",
        "dtype",
        lambda d: (
            d.call["dtype"] is None
            and d.theirs == "float64"
            and ("dtype" in d.call.arguments or d.call.spelling == "positional")
        ),
    ),
    Known("`zeros_like` and `ones_like` honour `dtype`", "zeros_like ones_like", "dtype", gives("dtype")),
    Known(
        "`softsign(inf)`, `gelu(-inf)`", "softsign LeakyReLU", "output", lambda d: has_nonfinite(d) and theirs_is_nan(d)
    ),
    Known("`Dropout(p=1)`", "Dropout", "output", lambda d: d.call["p"] == 1),
    Known(
        "returns one array, not the output and a mask", "LeakyReLU", "count", lambda d: d.call["act_type"] == "rrelu"
    ),
    Known("no integer result", "*", "output", has_no_integer),
    Known(
        "not rounded or wrapped on the way", "norm smooth_l1 sigmoid radians degrees mean moments", "output", is_exact
    ),
    Known(
        "not rounded or wrapped on the way",
        "histogram",
        "output, dtype",
        lambda d: d.call.x.dtype.kind in "iu" and d.call["range"],
    ),
    Known("`arange` counts", "arange", "shape", lambda d: d.call["stop"] == 1e30),
    Known(
        "Colour changes round where MXNet truncates, and resizing may differ by 1",
        "image.resize image.random_* image.adjust_lighting",
        "output",
        lambda d: is_integral(d) and (abs(d.ours - d.theirs.astype(float)) <= 1).all(),
    ),
    Known(
        "do not drift or overflow",
        f"norm {SOFTMAXES}",
        "output",
        lambda d: d.ours.dtype == "float16" and theirs_is_nan(d),
    ),
    Known("float16 `arange`", "arange arange_like", "output", lambda d: d.ours.dtype == "float16"),
    Known("`amp_cast` to integers", "amp_cast", "output", is_integral),
    Known(
        "moves its running statistics in forward",
        "BatchNorm*",
        "state",
        lambda d: d.at in (3, 4) and not d.call.request()[4],
    ),
    Known("`fix_gamma` leaves `gamma` unchanged", "BatchNorm*", "state", lambda d: d.at == 1 and d.call["fix_gamma"]),
    Known(
        "normalises each whole instance",
        "SoftmaxActivation SoftmaxOutput",
        "output",
        lambda d: d.call.x.ndim != 2 and np.allclose(d.theirs.sum(-1), 1, 1e-2),
    ),
    Known("of a line with NaN or +inf", SOFTMAXES, "output", lambda d: has_nonfinite(d) and theirs_is_nan(d)),
    Known(
        "stable, with NaN as the greatest value",
        "sort argsort topk",
        "output, gradient",
        lambda d: has_ties(d) or has_nonfinite(d),
    ),
    Known("`unravel_index` of a matrix", "unravel_index", "shape", lambda d: d.call.x.ndim > 1),
    Known("`repeat` with 0 repeats", "repeat np.repeat", "shape", lambda d: d.theirs == (0,)),
    Known(
        "keeps the middle line of an odd length",
        "image.*flip_left_right",
        "output, state",
        lambda d: d.call.x.shape[-2] % 2,
    ),
    Known(
        "keeps the middle line of an odd length",
        "image.*flip_top_bottom",
        "output, state",
        lambda d: d.call.x.shape[-3] % 2,
    ),
    Known(
        "colour changes of one channel",
        "image.adjust_lighting image.random_*",
        "output, state",
        lambda d: d.call.x.shape[-1] == 1,
    ),
    Known("MXNet leaves the others undefined", "cvcopyMakeBorder", "output", lambda d: np.size(d.call["values"]) == 1),
    Known(
        "int64 and bool images", "image.resize cvcopyMakeBorder", "output", lambda d: d.ours.dtype in ("int64", "bool")
    ),
    Known(
        "`random_color_jitter` by 0",
        "image.random_color_jitter",
        "output, state",
        lambda d: max(d.call[x] for x in ("brightness", "contrast", "saturation", "hue")) == 0,
    ),
    Known(
        "`mom` takes the decay of the new weight",
        "*nag_mom_update",
        "state",
        lambda d: d.at == 2 and d.call["wd"] and ("mp_" in d.call.name or d.call["out"] is d.call["weight"]),
    ),
    Known("Leaves `weight32` as it was", "mp_lamb_update_phase2", "state", lambda d: d.at == 4),
    Known(
        "Ignores the sign of `rescale_grad`",
        "signsgd_update",
        "output, state",
        lambda d: d.call["rescale_grad"] <= 0 or not d.call["clip_gradient"],
    ),
    Known(
        "a negative variance",
        "rmspropalex_update",
        "output, state",
        lambda d: not 0 < d.call["gamma1"] <= 1 or d.call["epsilon"] < 0,
    ),
    Known(
        "Ignores `weight32` beside float32 weights",
        "multi_mp_sgd*",
        "output, state",
        lambda d: d.call.x.dtype == "float32",
    ),
    Known(
        "a window that lies wholly outside", "Pooling_v1", "output", lambda d: (d.theirs[unequal(d)] == -np.inf).all()
    ),
    Known(
        "crossed bounds on integers", "clip", "output", lambda d: is_integral(d) and d.call["a_min"] > d.call["a_max"]
    ),
    Known("Returns `[]`", "reset_arrays", "count", lambda d: not d.theirs[0]),
]

# MXNet hands these to NumPy 1.
BORROWED = """interp correlate unwrap i0 spacing modf frexp heaviside select cov corrcoef nan* poly* roots histogram2d
histogram_bin_edges float_power trapz linalg.qr linalg.cond linalg.lstsq linalg.matrix_power"""
BORROWED = " ".join(f"np.{name}" for name in BORROWED.split())
# MXNet's results for these can depart from NumPy's. Ours must then be NumPy's.
ITS_OWN = """prod mean sum clip reshape ravel diff around linspace logspace pad lexsort nanquantile
nanpercentile linalg.pinv linalg.norm"""
ITS_OWN = " ".join(f"np.{name}" for name in ITS_OWN.split())
UNCHECKED = "broadcast|differ|out of range|has no extreme|needs|is not a norm|"
UNCHECKED += "negative integer power|does not give a pair|change its kind"

NUMPY = [
    Known(
        "a call that NumPy refuses",
        "np.*",
        "refused",
        lambda d: re.search(UNCHECKED, d.ours) and in_numpy(d.call) is None,
    ),
    *refusals(
        "a call that NumPy refuses",
        ("np.polydiv", "is a vector of coefficients"),
        ("np.rot90 np.min np.max np.all np.any", "is out of range for . dim"),
    ),
    refusal("None for a required argument", "np.choose np.polyfit", "expected one of .*, got None"),
    refusal("a `dtype` that the arithmetic cannot use", "np.*", "cannot compute on float.. in"),
    Known(
        "`out` in `vstack`",
        f"{BORROWED} np.*_like np.*stack np.compress np.choose np.ptp np.linalg.multi_dot",
        "state",
        leaves_out_alone,
    ),
    Known(
        "of `take` with no indices", "np.take", "gradient", lambda d: not d.call.arrays[-1].size and not d.ours.any()
    ),
    Known(
        "`nanquantile`",
        "np.nanquantile np.nanpercentile",
        "output, shape",
        lambda d: np.ndim(d.call["q"]) > 1 and d.call["axis"] in ((), []),
    ),
    Known("its own rules", ITS_OWN, "output, shape", is_numpys),
    Known("its own rules", "np.var np.std np.mean np.average", "output", lambda d: takes_integers(d) and is_numpys(d)),
    Known(
        "a bool or a narrow integer beside a number",
        "np.*equal np.less np.greater",
        "output",
        lambda d: takes_integers(d) and is_numpys(d),
    ),
    Known(
        "a bool or a narrow integer beside a number",
        "np.*",
        "dtype",
        lambda d: dtypes("int64|int8", "bool")(d) and any(x.dtype == bool for x in d.call.arrays),
    ),
    Known(
        "cut off to integers", "np.*", "dtype", lambda d: dtypes("float32", r"u?int\d+|bool")(d) and takes_integers(d)
    ),
    Known("that it hands to NumPy", BORROWED, "dtype", dtypes("float32|float16", "float64|float32|float16")),
    Known("that it hands to NumPy", "np.nan*", "dtype", dtypes("int32|int64", "u?int64")),
    Known(
        "that it hands to NumPy",
        BORROWED,
        "output",
        lambda d: d.ours.dtype == "float16" and np.isinf(d.ours[unequal(d)]).all(),
    ),
    Known("`histogram`'s `density`", "np.histogram", "dtype, output", lambda d: d.call["density"] or d.call["normed"]),
    Known(
        "`diff`'s `prepend` and `append`",
        "np.diff",
        "shape",
        lambda d: (d.call["prepend"], d.call["append"]) != (None, None),
    ),
    Known("integer windows", "np.hamming np.hanning np.blackman", "output", is_exact),
    Known("that it hands to NumPy", "np.spacing np.unwrap np.histogram_bin_edges", "output, shape", takes_integers),
    Known(
        "`linalg` of integers", "np.linalg.*", "dtype", lambda d: dtypes("float32", "float64")(d) and takes_integers(d)
    ),
    Known("`linspace`'s step", "np.linspace", "dtype", lambda d: d.at == 1),
    Known(
        "a quantile that picks an element",
        "np.quantile np.percentile",
        "dtype",
        lambda d: d.ours == d.call.x.dtype and d.theirs == "float32",
    ),
    Known("sums of 8-bit integers", "np.sum np.prod np.cumsum np.trace", "dtype", dtypes("int64", "u?int8")),
    Known("`unravel_index` and `bincount`", "np.unravel_index np.bincount", "dtype", dtypes("int64", r"u?int\d+")),
    Known("`clip` with crossed bounds", "np.clip", "gradient", lambda d: d.call["a_min"] > d.call["a_max"]),
    Known(
        "a lower-case `UPLO`", "np.linalg.eigh np.linalg.eigvalsh", "output, gradient", lambda d: d.call["UPLO"] == "u"
    ),
    Known(
        "the signs of singular vectors",
        "np.linalg.svd np.linalg.eig*",
        "output",
        lambda d: close(abs(d.ours), abs(d.theirs), 1e-3).all(),
    ),
    Known("Unspecified results", "np.isclose", "output", lambda d: min(d.call["rtol"], d.call["atol"]) < 0),
    Known("Unspecified results", "np.unwrap", "output", lambda d: d.call["period"] <= 0),
    Known("Unspecified results", "np.linalg.pinv", "output, gradient", lambda d: abs(d.theirs).max() > 1e6),
    Known("Unspecified results", "np.searchsorted", "output", lambda d: (d.call.x[1:] < d.call.x[:-1]).any()),
    Known(
        "Unspecified results",
        "np.intersect1d np.setxor1d np.setdiff1d np.isin np.in1d",
        "output, shape",
        gives("assume_unique"),
    ),
    Known(
        "`partition` sorts fully",
        "np.partition np.argpartition",
        "output",
        lambda d: np.array_equal(np.sort(d.ours, None), np.sort(d.theirs, None), equal_nan=True),
    ),
    Known('`bins="auto"` follows NumPy 2.3', "np.histogram_bin_edges", "shape", lambda d: d.call["bins"] == "auto"),
]

KNOWN = [*REFUSALS, *GRADIENTS, *VALUES, *NUMPY]


def is_known(difference):
    return any(each.covers(difference) for each in KNOWN)
