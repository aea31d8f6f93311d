"""What the run cannot compare, and why; and the parameters that are meant to differ from MXNet's."""

import numpy as np

_STATES = "MXNet's `nd` cannot pass its auxiliary states; `test_mxnet.py` compares its graph"
_ON_A_CPU = "MXNet refuses or ignores it on a CPU"
_ONLY_DEFAULT = "MXNet refuses all but the default"

# An operator, or `operator:parameter`.
UNCOMPARED = {
    name: why
    for why, names in {
        _STATES: "BatchNorm_v1 IdentityAttachKLSparseReg",
        "it takes a function": "np.apply_along_axis np.apply_over_axes np.piecewise",
        "MXNet's has no outputs": "reset_arrays",
        _ON_A_CPU: """RNN:sequence_length RNN:use_sequence_length RNN:projection_size RNN:lstm_state_clip_min
            RNN:lstm_state_clip_max RNN:lstm_state_clip_nan""",
        _ONLY_DEFAULT: """contrib.BatchNormWithReLU:axis contrib.boolean_mask:axis SequenceReverse:axis np.sum:initial
            np.linspace:axis np.logspace:axis np.unravel_index:order np.quantile:overwrite_input np.zeros_like:ctx
            np.percentile:overwrite_input np.histogram:weights np.empty_like:shape
            np.zeros:order np.ones:order np.empty:order np.full:order log_softmax:use_length softmin:use_length""",
        "it needs an earlier result in `out`": "all_finite:init_output multi_all_finite:init_output",
        "arrays have no fields to order by": "np.sort:order np.argsort:order np.partition:order np.argpartition:order",
        "it has no effect on the edges": "np.histogram_bin_edges:weights",
        "MXNet has it only on a GPU": "contrib.count_sketch contrib.fft contrib.ifft",
        "MXNet's takes only sparse arrays": """contrib.group_adagrad_update sparse.adagrad_update sparse.retain
            _internal._square_sum contrib.getnnz contrib.SparseEmbedding:sparse_grad""",
        "its annotation offers no values": "contrib.rand_zipfian:ctx",
        "MXNet's grey is of blue alone": "image.random_saturation npx.image.random_saturation",
    }.items()
    for name in names.split()
}

# `operator:parameter`, under the words of docs/mxnet.md or docs/numpy.md that cover it.
SIGNATURES = {
    name: quote
    for quote, names in {
        "take their states as inputs": """BatchNorm_v1:eps BatchNorm_v1:momentum BatchNorm_v1:fix_gamma BatchNorm_v1:out
            BatchNorm_v1:use_global_stats BatchNorm_v1:output_mean_var IdentityAttachKLSparseReg:sparseness_target
            IdentityAttachKLSparseReg:penalty IdentityAttachKLSparseReg:momentum IdentityAttachKLSparseReg:out""",
        "and the `_adamw_update`s": """_internal._adamw_update:eta _internal._adamw_update:clip_gradient
            _internal._adamw_update:out _internal._mp_adamw_update:eta _internal._mp_adamw_update:clip_gradient
            _internal._mp_adamw_update:out""",
        "`out` comes later": "linalg.potrf:out linalg.potri:out np.trace:out np.copy:out",
        "`_full` and the": "_internal._full:value _internal._full:out",
        "`normalize` defaults to one mean": "image.normalize:mean image.normalize:std",
        "no Fortran order in memory": "np.zeros_like:order np.ones_like:order np.empty_like:order np.full_like:order",
        "`where=`": "np.nanprod:where np.nanmax:where np.nanmin:where",
        "`initial` in `nanmax` and `nanmin`": "np.nanmax:initial np.nanmin:initial",
        "`subok`": "np.empty_like:subok np.empty_like:shape",
        "`corrcoef`'s `bias` and `ddof`": "np.corrcoef:bias np.corrcoef:ddof",
        "stands where MXNet has `interpolation`": "np.quantile:interpolation np.percentile:interpolation",
    }.items()
    for name in names.split()
}


def is_erratic(call):
    """Whether MXNet's answer is rounding noise, or changes from one run to the next."""
    if call.name == "np.linalg.cond" and call.x.ndim > 1 and call.x.size and np.isfinite(call.x).all():
        return np.max(np.linalg.cond(call.x.astype(float))) > 1e6  # a singular value is rounding noise
    if call.name == "np.unwrap" and isinstance(call["period"], float):
        return np.max(abs(call.x.astype(float)), initial=0) > 2**40  # the input's last digit is many periods
    if call.name.upper().endswith("RNN"):
        return bool(call["projection_size"])  # whether it predicts or fails depends on the calls before
    if call.name == "np.random.multinomial":
        return isinstance(call["n"], int | float) and call["n"] < 0  # it crashes in some processes
    return call.name.endswith("cvcopyMakeBorder") and call.dtype == "int8"  # it writes past its result
