"""Where the gradients and values of `nd` differ."""

import numpy as np

from tests.compat.differential.compare import close, has_true_gradient
from tests.compat.differential.known.entry import (
    NORMS,
    SOFTMAXES,
    Known,
    gives,
    has_no_integer,
    has_nonfinite,
    has_ties,
    is_exact,
    is_integral,
    takes_integers,
    theirs_is_nan,
    unequal,
    wrong_gradient,
)
from tests.compat.differential.worker import head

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
    wrong_gradient(
        "includes the change from `in_format`", "box_nms", lambda d: d.call["in_format"] != d.call["out_format"]
    ),
    wrong_gradient(
        "`leaky` and `elu` with a negative slope",
        "LeakyReLU",
        lambda d: d.call["act_type"] in ("elu", "leaky") and d.call["slope"] < 0,
    ),
    wrong_gradient("a cropping `pad`", "pad", lambda d: min(d.call["pad_width"]) < 0),
    wrong_gradient(
        "max `Pooling` outside training", "Pooling", lambda d: d.call["pool_type"] == "max" and not d.call.case.train
    ),
    wrong_gradient(
        "`einsum` over an axis that broadcasts",
        "np.einsum np.matmul",
        lambda d: any(1 in x.shape for x in d.call.arrays),
    ),
    Known(
        "`smooth_alpha` with `multi_output` or probability labels",
        "SoftmaxOutput",
        "gradient",
        lambda d: d.call["smooth_alpha"] and (d.call["multi_output"] or d.call.x.shape == d.call.arrays[1].shape),
    ),
    Known(
        "`normalization` with probability labels",
        "SoftmaxOutput",
        "gradient",
        lambda d: d.call["normalization"] != "null" and d.call.x.shape == d.call.arrays[1].shape,
    ),
    Known(
        "`Correlation`'s difference of equal elements",
        "Correlation",
        "gradient",
        lambda d: not d.call["is_multiply"] and np.isin(*d.call.arrays[:2]).any(),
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
    Known(
        "a negative class label",
        "SoftmaxOutput SVMOutput",
        "gradient",
        lambda d: d.call.x.shape != d.call.arrays[1].shape and (d.call.arrays[1] < 0).any(),
    ),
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
        "`softsign(inf)`, `gelu(-inf)`",
        "softsign Activation LeakyReLU",
        "output",
        lambda d: has_nonfinite(d) and theirs_is_nan(d),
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
    Known("float16 `arange`", "arange arange_like np.arange", "output", lambda d: d.ours.dtype == "float16"),
    Known("`amp_cast` to integers", "amp_cast", "output", is_integral),
    Known(
        "moves its running statistics in forward",
        "*BatchNorm*",
        "state",
        lambda d: d.at in (3, 4) and not d.call.request()[4],
    ),
    Known("`fix_gamma` leaves `gamma` unchanged", "*BatchNorm*", "state", lambda d: d.at == 1 and d.call["fix_gamma"]),
    Known(
        "normalises each whole instance",
        "SoftmaxActivation SoftmaxOutput",
        "output",
        lambda d: d.call.x.ndim != 2 and np.allclose(d.theirs.sum(-1), 1, 1e-2),
    ),
    Known(
        "of a line with NaN or +inf",
        SOFTMAXES,
        "output, gradient",
        lambda d: has_nonfinite(d) and np.isnan(d.ours + d.theirs)[unequal(d)].all(),
    ),
    Known(
        "stable, with NaN as the greatest value",
        "sort argsort topk np.argsort",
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
        "multi_mp_sgd* multi_mp_adamw_update",
        "output, state",
        lambda d: d.call.x.dtype == "float32",
    ),
    Known(
        "a window that lies wholly outside", "Pooling_v1", "output", lambda d: (d.theirs[unequal(d)] == -np.inf).all()
    ),
    Known(
        "crossed bounds on integers", "clip", "output", lambda d: is_integral(d) and d.call["a_min"] > d.call["a_max"]
    ),
    Known(
        "recorded outside training",
        "RNN",
        "output",
        lambda d: d.call["p"] and d.call.request()[4] and not d.call.case.train,
    ),
    Known("`isinf` and `isfinite` of integers", "isinf isfinite", "output", takes_integers),
    Known("leaves `grad` alone", "*adamw_update", "state", lambda d: d.at == 1),
    Known(
        "`BilinearResize2D` with one scale",
        "BilinearResize2D",
        "shape",
        lambda d: (d.call["scale_height"] is None) != (d.call["scale_width"] is None),
    ),
    Known(
        "an affine grid of one row or column",
        "GridGenerator SpatialTransformer",
        "output",
        lambda d: 1 in d.call["target_shape"] and theirs_is_nan(d),
    ),
    Known(
        "a region of an image that is not in the batch",
        "*ROI*",
        "output, state, gradient",
        lambda d: d.call.arrays[1][..., 0].max() >= len(d.call.x),
    ),
    Known(
        "`topk` + 1 pairs",
        "bipartite_matching",
        "output",
        lambda d: d.call["topk"] > 0 and (d.ours[unequal(d)] == -1).all(),
    ),
    Known(
        "takes the norm of `weight32`",
        "multi_mp_lamb_update",
        "output, state",
        lambda d: not np.allclose(d.call.x, d.call.arrays[4], 1e-3),
    ),
    Known(
        "do not drift or overflow",
        "*",
        "gradient",
        lambda d: d.call.dtype == "float16" and close(d.ours, d.theirs, 0.15).all() and has_true_gradient(d.call),
    ),
    Known(
        "if the input's dtype could not hold every position",
        "argmax argmin",
        "dtype",
        lambda d: d.ours == "float32" and d.call.x.size > 127,
    ),
    Known(
        "how `arange` counts near 1e30", "linspace", "output", lambda d: is_integral(d) and abs(d.call["start"]) == 1e30
    ),
    Known("a border of int8 pixels", "cvcopyMakeBorder", "output, state", lambda d: d.ours.dtype == "int8"),
    Known(
        "`SyncBatchNorm`'s extra results outside training",
        "SyncBatchNorm",
        "output, state",
        lambda d: d.call["output_mean_var"] and d.at and (d.call["use_global_stats"] or not d.call.case.train),
    ),
    Known(
        "a decay rate outside 0 to 1",
        "*adam*_update *lamb*_update* ftml_update",
        "output, state",
        lambda d: d.call.dtype == "float16" and not 0 <= (d.call["beta2"] or 0) <= 1,
    ),
    Known(
        "honours `minimum_negative_samples`",
        "MultiBoxTarget",
        "output",
        lambda d: d.at == 2 and d.call["minimum_negative_samples"] and not d.ours[unequal(d)].any(),
    ),
    Known(
        "Gives other weights than in float32",
        "multi_adamw_update",
        "output, state",
        lambda d: d.call.x.dtype != "float32",
    ),
    Known(
        "with a `length` past the axis",
        SOFTMAXES,
        "output, gradient",
        lambda d: d.call["use_length"] and d.call.arrays[1].max() > d.call.x.shape[d.call["axis"]],
    ),
    Known(
        "`leaky` with a slope of 0",
        "LeakyReLU",
        "output",
        lambda d: d.call["slope"] == 0 and not np.isfinite(d.call.x[unequal(d)]).any(),
    ),
    Known("`CTCLoss` of an impossible label", "CTCLoss", "output", lambda d: np.isposinf(d.ours[unequal(d)]).all()),
    Known(
        "a negative class label",
        "softmax_cross_entropy",
        "output, gradient",
        lambda d: (d.call.arrays[1] < 0).any(),
    ),
    Known(
        "a dropped infinity or NaN", "Dropout", "output", lambda d: not d.ours[unequal(d)].any() and theirs_is_nan(d)
    ),
    Known("Returns `[]`", "reset_arrays", "count", lambda d: not d.theirs[0]),
    Known(
        "integers compare exactly with any number",
        "*equal* greater* lesser* logical_*",
        "output, state",
        lambda d: len(d.call.arrays) == 1 and is_exact(d),
    ),
    Known(
        "not rounded or wrapped on the way",
        "maximum* minimum*",
        "output, state",
        lambda d: len(d.call.arrays) == 1 and is_exact(d),
    ),
]
