"""The names that files hold for operators, where they are not ours."""

from ndgrad._graph.traits import OLD_NAMES, describe

LAWS = ["uniform", "normal", "exponential", "gamma", "poisson", "negative_binomial", "generalized_negative_binomial"]
DRAWS = " ".join(f"random_{law}" for law in [*LAWS, "randint"])
SAMPLES = " ".join(f"sample_{law}" for law in LAWS)
_RENAMED = dict(
    concat="Concat", flatten="Flatten", pad="Pad", reshape="Reshape", split="SliceChannel", swapaxes="SwapAxis",
    identity="_copy", cumsum="_np_cumsum", moveaxis="_np_moveaxis", flip="reverse", broadcast_axes="broadcast_axis",
)  # fmt: skip
for _name in f"{DRAWS} {SAMPLES} sample_multinomial shuffle ravel_multi_index unravel_index".split():
    _RENAMED[_name] = f"_{_name}"
for _name in "zeros", "ones", "arange", "linspace", "eye":
    _RENAMED[_name] = f"_{_name}"
for _name, _stored in _RENAMED.items():
    describe(_name, stored_as=_stored)

OLD_NAMES.update(
    _plus="elemwise_add", _add="elemwise_add", _grad_add="elemwise_add", _minus="elemwise_sub", _sub="elemwise_sub",
    _mul="elemwise_mul", _div="elemwise_div", _copyto="identity", _CrossDeviceCopy="identity",
    CuDNNBatchNorm="BatchNorm", _crop_assign="_slice_assign", _crop_assign_scalar="_slice_assign_scalar",
    _scatter_plus_scalar="_plus_scalar", _scatter_minus_scalar="_minus_scalar", _scatter_elemwise_div="elemwise_div",
)  # fmt: skip
