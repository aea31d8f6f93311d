"""What an entry of the lists is, and the conditions that several share."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.compat.differential.compare import close, has_true_gradient, in_numpy, run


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


NORMS = "LayerNorm *BatchNorm* InstanceNorm GroupNorm"
WINDOWS = "Pooling* *Convolution* Deconvolution im2col col2im"
DRAWS = "*random* sample_*"
SOFTMAXES = "softmax log_softmax softmin"
