"""Linear algebra and polynomials."""

import math
from typing import Any

import numpy

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.np.promotion import float_dtype, promote
from ndgrad._ops.np.stored import INPUT, Values

alike("_linalg_inverse _npi_inv", "np.linalg.inv", "a")
for _name in "det", "slogdet":
    alike(f"_linalg_{_name} _npi_{_name}", f"np.linalg.{_name}", "a")
for _name in "cholesky", "eig", "eigvals", "svd":
    alike(f"_npi_{_name}", f"np.linalg.{_name}", "a")
for _name in "eigh", "eigvalsh":
    alike(f"_npi_{_name}", f"np.linalg.{_name}", "a", "UPLO", only=lambda p: p.UPLO.isupper())
alike("_npi_solve", "np.linalg.solve", "a b")
alike("_npi_tensorinv", "np.linalg.tensorinv", "a", "ind")
alike("_npi_tensorsolve", "np.linalg.tensorsolve", "a b", "a_axes=axes")
alike("_npi_pinv", "np.linalg.pinv", "a rcond", "hermitian")
alike("_npi_pinv_scalar_rcond", "np.linalg.pinv", "a", "rcond hermitian", only=lambda p: type(p.rcond) in (int, float))
alike("_npi_polyval", "np.polyval", "p x")

# What the attribute `flag` of a norm means.
_WHOLE, _BY_ORD, _SPECTRAL, _SQUARES, _NUCLEAR = range(-2, 3)


def _write_norm(p: Any) -> Values | None:
    axes = None if p.axis is None else as_shape(p.axis)
    order, pair = p.ord, len(axes or ()) == 2
    if order is None:
        order, flag = 2, _WHOLE if axes is None else _SQUARES
    elif order in ("fro", "nuc"):
        order, flag = 2.0, _SQUARES if order == "fro" else _NUCLEAR  # 2.0, unlike 2, reads back as 'fro'
    elif isinstance(order, str) or math.isinf(order) or (pair and abs(order) != 2):
        return None
    else:
        flag = _SPECTRAL if pair else _BY_ORD
    return dict(ord=order, axis=axes, keepdims=p.keepdims, flag=flag)


def _read_norm(ord: float = 2, axis: Any = None, keepdims: bool = False, flag: int = _BY_ORD) -> Values:
    squares = "fro" if isinstance(ord, float) else None
    order = {_WHOLE: None, _SQUARES: squares, _NUCLEAR: "nuc"}.get(flag, ord)
    return dict(x=INPUT, ord=order, axis=axis, keepdims=keepdims)


spell("_npi_norm", "np.linalg.norm", _write_norm, _read_norm)


def _float(given: list[Any]) -> Any:
    return float_dtype(promote(given[0], given[:2][-1]))


def _fit_dtypes(p: Any, given: list[Any]) -> list[Any]:
    return [_float(given), _float(given), numpy.int32, _float(given), _float(given)]


describe("np.linalg.det np.linalg.norm", outputs=lambda p: ["output0"])
describe("np.linalg.norm", outputs_in_mxnet=4)
describe("np.linalg.qr", outputs=lambda p: ["output"] if p.mode == "r" else 2)
describe("np.linalg.svd", outputs=lambda p: 3 if p.compute_uv else ["output"])
describe("np.polyfit", outputs=lambda p: 5 if p.full else 2 if p.cov else ["output"], result_dtypes=_fit_dtypes)
describe("np.linalg.pinv", result_dtypes=lambda p, given: [float_dtype(given[0])])
describe("np.linalg.matrix_rank", result_dtypes=lambda p, given: [numpy.int64])
describe("np.polymul", result_dtypes=lambda p, given: [promote(given[0], given[-1])])
describe("np.polydiv np.roots np.linalg.tensorinv np.linalg.tensorsolve", result_dtypes=lambda p, x: [_float(x)] * 2)
