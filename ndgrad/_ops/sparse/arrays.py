"""The sparse classes as users see them."""

import importlib
import numbers
import operator as python
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy

from ndgrad._base.errors import REPORTED, InvalidType, MissingExtra, NotSupportedForSparseNDArray, report
from ndgrad._base.types import Shape
from ndgrad._core import write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.composite import as_dense, is_sparse
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.host import to_numpy, wait_for
from ndgrad._core.operator import published
from ndgrad._core.tape import is_recording
from ndgrad._ops.arguments import as_context, device
from ndgrad._ops.registry import OPERATORS
from ndgrad._ops.shared.conversion import assemble
from ndgrad._ops.shared.storage import CLASSES, CSR, ROW_SPARSE
from ndgrad._ops.sparse import components, dispatch
from ndgrad._ops.sparse.stored import Stored, summed_rows
from ndgrad._primitives import index, layout
from ndgrad._primitives.sparse import Csr, Rows

_PICKLE_VERSION = 1


def _is_whole(key: Any) -> bool:
    return key is ... or (type(key) is slice and key == slice(None))


def _copy_of(component: NDArray) -> NDArray:
    return published(layout.reshape(component, component.shape))


class BaseSparseNDArray(Stored):
    """What `CSRNDArray` and `RowSparseNDArray` share. Each means the dense array with zeros where it has nothing."""

    __slots__ = ()
    __module__ = "ndgrad.ndarray.sparse"
    __hash__ = NDArray.__hash__

    def _operate(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return dispatch.operate(operator, args, kwargs)

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (_PICKLE_VERSION, self.stype, self.shape, _copy_of(self._pattern.keys), self.data.detach())

    # Components.

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return _copy_of(self._values_at(self._pattern.keys) if self._has_live_zeros else self._values)

    def check_format(self, full_check: bool = True) -> None:
        """Raises nothing: indices are put right or refused when an array is made, and cannot change."""

    def wait_to_read(self) -> None:
        wait_for(self._values)

    # Conversions.

    def asnumpy(self) -> numpy.ndarray:
        """A dense NumPy array with the elements."""
        return to_numpy(self.tostype("default"))

    def asscalar(self) -> Any:
        return self.tostype("default").asscalar()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        return self.tostype("default").__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self._dense() if self.size <= 1 else layout.full(self.shape, 0, self._type, self.context))

    def __int__(self) -> int:
        return int(self._dense())

    def __float__(self) -> float:
        return float(self._dense())

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The elements as `dtype`, in the same storage type. With `copy=False`, that may be the array itself."""
        if not copy and as_dtype(dtype) is self._type:
            return self
        return dispatch.on_values(lambda x: OPERATORS["cast"](x, dtype), self)

    def copyto(self, other: Any) -> Any:
        """Copy into an array of the same shape, in its dtype and storage type, or into a new one on a context."""
        try:
            if not isinstance(other, NDArray):
                return self._moved(device(as_context(other)))
            write.write(as_nd(other), self.astype(other._type, False)._moved(other.context))
        except REPORTED as error:
            raise report(error, "copyto", (self, other), {}) from None
        return other

    def as_in_context(self, context: Any) -> Any:
        return self if self.context == context else self.copyto(as_context(context))

    @property
    def T(self) -> NDArray:
        """A dense copy with the axes reversed. `dot` takes a transpose without one."""
        return self if self.ndim < 2 else OPERATORS["transpose"](self)

    def reshape(self, *shape: Any, **kwargs: Any) -> NoReturn:
        raise NotSupportedForSparseNDArray(self.reshape, None, shape)

    def as_np_ndarray(self) -> NoReturn:
        raise InvalidType("np arrays are dense; convert a sparse array with tostype('default') first")

    def __dlpack_device__(self) -> NoReturn:
        raise BufferError("DLPack has no sparse arrays; share the components, or convert with tostype('default')")

    # Indexing.

    def __getitem__(self, key: Any) -> Any:
        if _is_whole(key):
            return self
        try:
            return self._rows_at(key)
        except REPORTED as error:
            raise report(error, "getitem", (self, key), {}) from None

    def _rows_at(self, key: Any) -> Any:
        raise IndexError("a row_sparse array takes only the index [:]; use retain or take")

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            if not _is_whole(key):
                raise IndexError("a sparse array can only be assigned as a whole, with [:]")
            write.write(self, self._fitted(value))
        except REPORTED as error:
            raise report(error, "setitem", (self, key, value), {}) from None

    def _fitted(self, value: Any) -> NDArray:
        if isinstance(value, numbers.Number) and value == 0:
            return self._zeros(self.shape, self._type, self.context)
        given = components.assembled(value, self._type, self.context)
        return given if given.shape == self.shape else layout.broadcast_to(as_dense(given), self.shape)

    # Arithmetic. `_define_infix` adds the binary forms.

    def _takes_rows_of(self, other: Any) -> bool:
        """Whether it can be added where it lies, at the cost of its rows."""
        is_alike = (other.shape, other._type, other.context) == (self.shape, self._type, self.context)
        is_plain = self._type is not numpy.bool_ and not is_recording()
        return is_alike and is_plain and self.stype == other.stype == ROW_SPARSE and self._pattern.is_full

    def __neg__(self) -> Any:
        return OPERATORS["negative"](self)

    def __abs__(self) -> Any:
        return OPERATORS["abs"](self)

    def __invert__(self) -> Any:
        return ~self._dense()

    def __matmul__(self, other: Any) -> Any:
        return OPERATORS["dot"](self, other) if _are_matrices(self, other) else self._dense() @ other

    def __rmatmul__(self, other: Any) -> Any:
        return OPERATORS["dot"](other, self) if _are_matrices(self, other) else other @ self._dense()


def _are_matrices(*operands: Any) -> bool:
    return all(isinstance(each, NDArray) and each.ndim in (1, 2) for each in operands)


def _is_one_factor(other: Any, x: NDArray) -> bool:
    return type(other) is NDArray and other.size == 1 and other.ndim <= x.ndim


def _define_infix(special: str, general: str | None = None, same_shape: str | None = None, writes: bool = True) -> None:
    """By the `general` operator, or for arrays of the `same_shape` by that one. With neither, on dense copies."""
    on_dense: Callable[[Any, Any], Any] = getattr(python, f"__{special}__")

    def compute(a: Any, b: Any) -> Any:
        if general is None or not all(isinstance(each, NDArray | numbers.Real) for each in (a, b)):
            return on_dense(as_dense(a), as_dense(b))
        is_alike = same_shape and is_sparse(a) and isinstance(b, NDArray) and a.shape == b.shape
        return OPERATORS[same_shape if is_alike and same_shape else general](a, b)

    def update(self: BaseSparseNDArray, other: Any) -> BaseSparseNDArray:
        try:
            if special in _SIGNS and is_sparse(other) and self._takes_rows_of(other):
                other._frozen()._add_to(self._in_place(), _SIGNS[special])
            elif special in ("mul", "truediv") and _is_one_factor(other, self):
                factor = layout.reshape(other, (1,))
                write.write(self, dispatch.on_values(lambda x: on_dense(x, factor), self))
            else:
                write.write(self, compute(self, other))
        except REPORTED as error:
            raise report(error, f"in-place {general or special}", (self, other), {}) from None
        return self

    setattr(BaseSparseNDArray, f"__{special}__", compute)
    if special not in _COMPARISONS:
        setattr(BaseSparseNDArray, f"__r{special}__", lambda self, other: compute(other, self))
    if writes:
        setattr(BaseSparseNDArray, f"__i{special}__", update)


_SIGNS = dict(add=1, sub=-1)
_COMPARISONS = dict(eq="equal", ne="not_equal", lt="lesser", le="lesser_equal", gt="greater", ge="greater_equal")
for _special, _name in _COMPARISONS.items():
    _define_infix(_special, _name, writes=False)
_define_infix("add", "add", "elemwise_add")
_define_infix("sub", "subtract", "elemwise_sub")
_define_infix("mul", "multiply", "elemwise_mul")
_define_infix("truediv", "divide")
_define_infix("pow", writes=False)
for _special in "floordiv", "mod", "and", "or", "xor":
    _define_infix(_special)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores only some of its rows: `data[i]` is the row `indices[i]`. See `sparse.row_sparse_array`."""

    __slots__ = ()
    __module__ = "ndgrad.ndarray.sparse"
    stype = ROW_SPARSE

    @classmethod
    def _pattern_for(cls, shape: Shape, keys: NDArray) -> Rows:
        return Rows(shape, keys)

    @property
    def indices(self) -> NDArray:
        """A copy of the numbers of the stored rows, in ascending order."""
        return _copy_of(self._pattern.keys)

    def retain(self, *args: Any, **kwargs: Any) -> NDArray:
        """Like `sparse.retain`."""
        return OPERATORS["sparse.retain"](self, *args, **kwargs)

    def _summed_rows(self, rows: list[tuple[NDArray, NDArray]]) -> "RowSparseNDArray":
        return self._with_keys(*summed_rows(self.shape, self._type, rows))

    def _add_to(self, target: NDArray, sign: int) -> bool:
        is_alike = (target.shape, target._type, target.context) == (self.shape, self._type, self.context)
        if not is_alike or write.needs_gradient(self) or write.needs_gradient(target) or self._type is numpy.bool_:
            return False
        write.update(
            as_nd(target), index.scatter_add, self._pattern.keys, self._values if sign > 0 else -self._values, 0
        )
        return True


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse rows. Row `i` has the values `data[indptr[i]:indptr[i + 1]]`, in the columns that
    the same part of `indices` names. See `sparse.csr_matrix`."""

    __slots__ = ()
    __module__ = "ndgrad.ndarray.sparse"
    stype = CSR

    @classmethod
    def _pattern_for(cls, shape: Shape, keys: NDArray) -> Csr:
        return Csr(shape, keys=keys)

    @property
    def indices(self) -> NDArray:
        """A copy of the column of each stored value. They ascend within a row."""
        return _copy_of(self._pattern.indices)

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts among the stored values, and where the last ends."""
        return _copy_of(self._pattern.indptr)

    def asscipy(self) -> Any:
        """A `scipy.sparse.csr_matrix` with a copy of the components."""
        try:
            scipy = importlib.import_module("scipy.sparse")
        except ImportError:
            raise MissingExtra("asscipy needs SciPy: pip install scipy") from None
        return scipy.csr_matrix(tuple(map(to_numpy, (self.data, self.indices, self.indptr))), shape=self.shape)

    def _rows_at(self, key: Any) -> Any:
        if type(key) is tuple and len(key) == 2 and all(type(each) is slice for each in key):
            columns = range(*key[1].indices(self.shape[1]))
            if columns.step == 1:
                return OPERATORS["slice"](self[key[0]], (None, columns.start), (None, max(columns.stop, columns.start)))
        key = key[0] if type(key) is tuple and len(key) == 1 else key
        if type(key) is slice:
            rows = range(len(self))[key]
            if rows.step == 1:
                return OPERATORS["slice"](self, (rows.start,), (max(rows.stop, rows.start),))
            key = rows
        elif isinstance(key, numbers.Integral):
            key = [key]
        if isinstance(key, tuple) or key is None:
            raise IndexError("a csr array takes an index for its rows, and for its columns only a slice with no step")
        given = key if isinstance(key, NDArray) else numpy.asarray(key)
        if given.ndim != 1 or given.dtype == numpy.bool_:
            raise IndexError("a csr array takes a row, a slice, or a vector of rows")
        rows_given = assemble(given, given._type if isinstance(given, NDArray) else numpy.int64, self.context)
        return OPERATORS["take"](self, published(index.as_index(rows_given, len(self), "from_end")))

    def _summed_rows(self, rows: list[tuple[NDArray, NDArray]]) -> "CSRNDArray":
        distinct, sums = summed_rows(self.shape, self._type, rows)
        return OPERATORS["cast_storage"](RowSparseNDArray(Rows(self.shape, distinct), sums), CSR)


CLASSES.update({ROW_SPARSE: RowSparseNDArray, CSR: CSRNDArray})


def _restore(version: int, stype: str, shape: Shape, keys: NDArray, values: NDArray) -> BaseSparseNDArray:
    """Stored pickles name this function, so it stays and reads every version."""
    if version != _PICKLE_VERSION:
        raise ValueError(
            f"this array was pickled in format {version} by a newer ndgrad; this one reads {_PICKLE_VERSION}"
        )
    return components.from_keys(stype, shape, keys, values)


_restore.__module__ = "ndgrad.ndarray.sparse"
