"""The operators whose results remember where they came from; see `_core/extracts.pyx` and `_core/masks.pyx`."""

from ndgrad._core.masks import RULES

_REARRANGING = """reshape reshape_like flatten expand_dims squeeze transpose swapaxes moveaxis split split_v2 slice
slice_axis slice_like flip diag broadcast_to broadcast_axes broadcast_like"""
_REARRANGING_IN_NP = """reshape ravel transpose swapaxes moveaxis rollaxis expand_dims squeeze flip flipud fliplr rot90
split array_split vsplit hsplit dsplit diag diagonal broadcast_to atleast_1d atleast_2d atleast_3d real"""
EXTRACTING = frozenset([*_REARRANGING.split(), *[f"np.{name}" for name in _REARRANGING_IN_NP.split()]])


def _forms(names: str) -> str:
    return " ".join([f"{name} broadcast_{name} _{name} _{name}_scalar" for name in names.split()])


_COMPARISONS = "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or logical_xor"
_BY_RULE = dict(
    compares=f"{_forms(_COMPARISONS)} logical_not",
    multiplies=f"{_forms('maximum minimum')} multiply broadcast_mul elemwise_mul _mul_scalar _rminus_scalar",
    adds="add broadcast_add elemwise_add",
    subtracts="subtract broadcast_sub elemwise_sub",
    joins="concat stack where",
    keeps=f"{_REARRANGING} take pick identity BlockGrad tile repeat abs max min prod clip",
)
MASK_RULES = {name: RULES[rule] for rule, names in _BY_RULE.items() for name in names.split()}
