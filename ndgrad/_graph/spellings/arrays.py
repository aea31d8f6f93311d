"""Functions that make, reduce and rearrange arrays."""

from typing import Any

import numpy

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._ops.np.stored import INPUT, Values, inputs

# Arrays from nothing. A length of -1 is to be inferred.

for _name in "zeros", "ones":
    alike(f"_npi_{_name}", f"np.{_name}", "", "shape dtype")
describe("np.zeros np.ones", open_shape=lambda p: tuple([None if length == -1 else length for length in p.shape]))
alike("_npi_full", "np.full", "", "shape value=fill_value dtype", only=lambda p: type(p.fill_value) is not bool)
alike("_npi_full_like", "np.full_like", "a", "fill_value dtype", only=lambda p: type(p.fill_value) is not bool)
alike("_npi_arange", "np.arange", "", "start stop step dtype")
alike("_npi_eye", "np.eye", "", "N M k dtype")
alike("_npi_indices", "np.indices", "", "dimensions dtype")
alike("_npi_linspace", "np.linspace", "", "start stop num endpoint dtype")
alike("_npi_logspace", "np.logspace", "", "start stop num endpoint base dtype")


def _identity(shape: Any, dtype: Any = "float32") -> Values:
    if type(shape) is not tuple or len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"shape must be two equal lengths, got {shape!r}")
    return dict(n=shape[0], dtype=dtype)


spell("_npi_identity", "np.identity", lambda p: dict(shape=(p.n, p.n), dtype=p.dtype), _identity)
describe("np.linspace", outputs=lambda p: 2 if p.retstep else ["output"])
describe("np.meshgrid", outputs=lambda p: len(p.xi))

# Reductions.

alike("_np_sum", "np.sum", "a", "axis dtype keepdims initial")
alike("_np_prod _np_product", "np.prod", "a", "axis dtype keepdims initial")
alike("_np_max _np_amax", "np.max", "a", "axis keepdims initial")
alike("_np_min _np_amin", "np.min", "a", "axis keepdims initial")
alike("_np_all", "np.all", "a", "axis keepdims")
alike("_np_any _np_sometrue", "np.any", "a", "axis keepdims")
alike("_npi_mean", "np.mean", "a", "axis dtype keepdims")
alike("_np_cumsum", "np.cumsum", "a", "axis dtype")
for _name in "var", "std":
    alike(f"_npi_{_name}", f"np.{_name}", "a", "axis dtype ddof keepdims")
describe("np.var", outputs=lambda p: ["var"])
describe("np.std", outputs=lambda p: ["std"])
for _name in "argmax", "argmin":
    alike(f"_npi_{_name}", f"np.{_name}", "a", "axis keepdims")
spell(
    "_npi_average",
    "np.average",
    lambda p: dict(axis=p.axis, returned=p.returned, weighted=p.weights is INPUT),
    lambda axis=None, returned=False, weighted=True: dict(
        a=INPUT, weights=INPUT if weighted else None, axis=axis, returned=returned
    ),
)
describe("np.average", outputs=lambda p: 2 if p.returned else ["output0"], outputs_in_mxnet=2)

# Rearrangements.

alike("_np_reshape", "np.reshape", "a", "newshape", order="C")
alike("_np_copy", "np.copy", "a")
alike("_np_transpose", "np.transpose", "a", "axes")
alike("_npi_swapaxes", "np.swapaxes", "a", "dim1=axis1 dim2=axis2")
alike("_np_moveaxis", "np.moveaxis", "a", "source destination")
alike("_npi_expand_dims", "np.expand_dims", "a", "axis")
alike("_np_squeeze", "np.squeeze", "a", "axis")
alike("_npi_broadcast_to", "np.broadcast_to", "array", "shape")
alike("_npi_flip", "np.flip", "m", "axis")
alike("_npi_rot90", "np.rot90", "m", "k axes")
alike("_np_roll", "np.roll", "a", "shift axis")
alike("_npi_tile", "np.tile", "A", "reps")
alike("_np_repeat", "np.repeat", "a", "repeats axis")
alike("_npi_tril", "np.tril", "m", "k")
alike("_np_diag", "np.diag", "v", "k")
alike("_np_diagflat", "np.diagflat", "v", "k")
alike("_np_diagonal", "np.diagonal", "a", "offset axis1 axis2")
alike("_np_trace", "np.trace", "a", "offset axis1 axis2")
spell(
    "_npi_take",
    "np.take",
    lambda p: None if p.axis is None else dict(axis=p.axis, mode=p.mode),
    lambda axis=0, mode="clip": dict(a=INPUT, indices=INPUT, axis=axis, mode=mode),
)
for _ndim in 1, 2, 3:
    alike(f"_np_atleast_{_ndim}d", f"np.atleast_{_ndim}d", "*arys")
    describe(f"np.atleast_{_ndim}d", outputs=lambda p: ["output"] if len(p.arys) == 1 else len(p.arys))
describe("np.broadcast_arrays np.ix_", outputs=lambda p: len(p.args))
describe("np.unravel_index", outputs=lambda p: len(p.shape))
describe("np.diag_indices", outputs=lambda p: p.ndim)
describe("np.argwhere np.flatnonzero", result_dtypes=lambda p, given: [numpy.int64])
describe(
    "np.tril_indices np.triu_indices np.tril_indices_from np.triu_indices_from",
    result_dtypes=lambda p, given: [numpy.int64] * 2,
)
describe("np.compress np.extract", result_dtypes=lambda p, given: given[-1:])

# Joining and splitting.

alike("_npi_concatenate", "np.concatenate", "*seq", "axis")
alike("_npi_stack", "np.stack", "*arrays", "axis")
for _name in "vstack", "hstack", "dstack", "column_stack":
    alike(f"_npi_{_name}", f"np.{_name}", "*tup")
spell(
    "_npi_rnn_param_concat",
    "np.concatenate",
    lambda p: None,
    lambda num_args, dim=1: dict(seq=inputs(num_args), axis=dim),
)
describe("np.concatenate", joins_along=lambda p: p.axis if all(each is INPUT for each in p.seq) else None)
describe("np.concatenate np.hstack np.dstack np.matmul", outputs=lambda p: ["out"])


def _split(stored_as: str, function: str, axis: int | None) -> None:
    def write(p: Any) -> Values:
        cuts = p.indices_or_sections
        parts = dict(indices=(), sections=cuts) if isinstance(cuts, int) else dict(indices=(0, *cuts), sections=0)
        return parts | dict(axis=p.axis if axis is None else axis, squeeze_axis=False)

    def read(indices: Any, sections: int = 0, squeeze_axis: bool = False, **along: int) -> Values:
        if squeeze_axis or not (sections or (type(indices) is tuple and indices[:1] == (0,))):
            raise ValueError("needs sections, or indices that begin with 0, and no squeeze_axis")
        return dict(ary=INPUT, indices_or_sections=sections or indices[1:], **along if axis is None else {})

    spell(stored_as, function, write, read)


_split("_npi_split", "np.split", None)
_split("_npi_hsplit", "np.hsplit", 1)
_split("_npi_dsplit", "np.dsplit", 2)
describe(
    "np.split np.array_split np.hsplit np.vsplit np.dsplit",
    outputs=lambda p: cuts if isinstance(cuts := p.indices_or_sections, int) else len(cuts) + 1,
)
