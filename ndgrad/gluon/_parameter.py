"""A parameter: an array on each of its contexts, with a gradient buffer, whose shape may wait for the first input."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from ndgrad import autograd, initializer
from ndgrad import ndarray as nd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidType, InvalidValue, Mismatch, MXNetError
from ndgrad._base.types import Shape
from ndgrad._core.array import NDArray, as_nd, ndarray
from ndgrad._core.calls import share_history
from ndgrad._core.composite import as_dense
from ndgrad._core.dtypes import FLOATS, as_dtype
from ndgrad._core.modes import is_np_array, is_np_shape
from ndgrad._core.watch import Watching
from ndgrad._formats.files import naming
from ndgrad._ops.arguments import as_context, as_shape, device
from ndgrad._ops.contrib import sync_batch_norm
from ndgrad._ops.shared.conversion import in_current_class
from ndgrad._ops.shared.storage import DENSE, ROW_SPARSE, checked_stype
from ndgrad._ops.sparse.selection import pulled
from ndgrad._primitives.streams import supplied
from ndgrad.context import Context, cpu, current_context

Contexts = Context | Sequence[Context] | None

_lock = threading.RLock()  # threads may race to make a block's first call
os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.RLock()))


class DeferredInitializationError(MXNetError):
    """The parameter waits for the first forward pass to give its shape."""


def contexts(ctx: Contexts) -> list[Context]:
    listed = [current_context()] if ctx is None else list(ctx) if isinstance(ctx, list | tuple) else [ctx]
    if not listed:
        raise InvalidValue("the list of contexts is empty")
    return list(dict.fromkeys(device(as_context(each)) for each in listed))


def is_known(shape: Shape | None) -> bool:
    return shape is not None and min(shape, default=is_np_shape()) > 0


def current_array(value: Any, ctx: Context | None = None) -> NDArray:
    """`array` of the current mode. Only that of `np` keeps a NumPy array's dtype."""
    return (nd.np if is_np_array() else nd).array(value, ctx=ctx)


class _FromData(property):
    """A member that follows from `_data`. A subclass that takes over another parameter's `_data` sets these too."""

    def __set__(self, instance: Any, value: Any) -> None:
        pass


class Parameter:
    """An array that training changes. `initialize` gives it values; a length of 0 in `shape` is inferred later.

    `grad_req` is 'write', 'add' or 'null'. An optimizer multiplies its rate by `lr_mult` and its weight decay by
    `wd_mult`. `init` overrides the initializer that the block is given.

    `grad_stype` is the storage type of the gradient. `stype` is the one in which the values are saved, and with
    'row_sparse' they can be read by `row_sparse_data`. In memory they are dense.
    """

    _on_first_values: Callable[["Parameter"], None] | None = None  # by which a Trainer gives it those of rank 0
    _written_before_sum: Any = None  # see _reduced.py
    _was_zeroed = False
    _trainer: Any = None  # a weak reference to the newest one, for libraries
    _stype = _grad_stype = DENSE
    _count_is_traced = False  # a graph depends on `_copy_counts`, and is traced again when they change

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: Any = None,
        dtype: Any = numpy.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        with naming(f"parameter {name!r}"):
            self._stype, self._grad_stype = checked_stype(stype), checked_stype(grad_stype)
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape: Shape | None = None if shape is None else as_shape(shape)
        self._dtype = numpy.dtype(as_dtype(dtype))
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._data: list[NDArray] | None = None
        self._deferred_init: tuple[Any, ...] = ()  # the initializer, the contexts and the default
        self._var: sym.Symbol | None = None
        self._is_numpy = is_np_array()
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        saved = 1, [each.grad for each in self._data or ()]
        return vars(self) | dict(_var=None, _on_first_values=None, _trainer=None, _saved=saved)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_saved" not in state:
            self._resume_from_mxnet(dict(state))
            return
        vars(self).update(state)
        version, buffers = vars(self).pop("_saved")
        if version != 1:
            raise InvalidValue(f"this parameter was pickled in format {version} by a newer ndgrad; this one reads 1")
        if self._data and self._grad_req != "null":
            autograd.mark_variables(self._data, buffers, self._grad_req)

    # Libraries read MXNet's members, which are None where the public methods would raise.

    @_FromData
    def _grad(self) -> list[NDArray] | None:
        return self.list_grad() if self._data and self._grad_req != "null" else None

    @_FromData
    def _ctx_list(self) -> list[Context] | None:
        return self.list_ctx() if self._data else None

    @_FromData
    def _ctx_map(self) -> list[list[int | None]] | None:
        """Each array's place in `_data`, by its device's number: the GPUs, and then the CPUs."""
        if not self._data:
            return None
        table: list[list[int | None]] = [[], []]
        for at, place in enumerate(self._contexts()):
            row = table[place.device_typeid % 2]
            row += [None] * (place.device_id + 1 - len(row))
            row[place.device_id] = at
        return table

    def _check_and_get(self, arr_list: list[NDArray] | None, ctx: Any) -> Any:
        """From `_data` or `_grad`, the array on `ctx`; or all of them, if that is `list`."""
        arrays = arr_list or self._arrays()
        if ctx is list:
            return arrays
        if ctx is None:
            if len(arrays) == 1:
                return arrays[0]
            ctx = current_context()
        for each in arrays:
            if each.context is ctx or each.context == ctx:
                return each
        raise MXNetError(f"parameter {self.name!r} is not on {ctx}, only on {self._contexts()}")

    def _init_impl(self, data: NDArray, ctx_list: Contexts) -> None:
        self.shape = data.shape
        self._place(data, contexts(ctx_list))

    def _init_grad(self) -> None:
        for each in self._arrays():
            self._attach_grad(each)

    def _set_trainer(self, trainer: Any) -> None:
        self._trainer = None if trainer is None else weakref.ref(trainer)

    @property
    def grad_req(self) -> str:
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req not in ("write", "add", "null"):
            raise Mismatch(f"parameter {self.name!r}: grad_req must be 'write', 'add' or 'null', got {req!r}")
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data:
                self._init_grad()

    def _attach_grad(self, array: NDArray) -> None:
        """The gradient of an `np` array stays dense, as all of those are."""
        if self._is_numpy:
            array.attach_grad(self._grad_req)
        else:
            array.attach_grad(self._grad_req, self._grad_stype)

    @property
    def dtype(self) -> Any:
        """Setting it casts the values."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Shape | None:
        """Setting it can only fill in unknown lengths. Those read as 0, or with NumPy shapes as -1."""
        if self._shape is None or min(self._shape, default=1) > 0:
            return self._shape
        return tuple([length if length > 0 else -is_np_shape() for length in self._shape])

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._shape = self._merged(as_shape(shape))

    def _merged(self, new: Shape) -> Shape:
        old = self._shape or (() if self._shape == () and (self._is_numpy or is_np_shape()) else new)
        if len(old) != len(new) or any(a > 0 and b > 0 and a != b for a, b in zip(old, new, strict=True)):
            raise Mismatch(f"parameter {self.name!r} has shape {old}, which does not fit {new}")
        return tuple(map(max, old, new))

    def _resume_from_mxnet(self, saved: dict[str, Any]) -> None:
        """From the attributes that MXNet pickled. Those of a user's subclass stay."""
        data, grads, deferred = saved.pop("_data"), saved.pop("_grad"), saved.pop("_deferred_init")
        grad_req, shape, dtype = saved.pop("_grad_req") or "null", saved.pop("_shape"), saved.pop("_dtype")
        Parameter.__init__(self, saved["name"], grad_req, shape, dtype)
        links = "_var", "_ctx_list", "_ctx_map", "_trainer"
        vars(self).update({name: each for name, each in saved.items() if name not in links})
        if isinstance(self, Constant):  # MXNet has the name of an initializer that only its own process knew
            self.init, self._differentiable = _Value(self.value), False
        if deferred:
            self._deferred_init = deferred[0], contexts(deferred[1]), deferred[2]
            if deferred[3] is not None:
                self.set_data(deferred[3])
        if data:
            self._is_numpy, self._data = isinstance(data[0], ndarray), list(map(as_dense, data))
            for each in self._data:
                self._attach_grad(each)
            with autograd.pause():
                for each, grad in zip(self._data, grads or (), strict=False):
                    grad.copyto(self._buffer(each))

    # Getting values.

    def initialize(
        self, init: Any = None, ctx: Contexts = None, default_init: Any = None, force_reinit: bool = False
    ) -> None:
        """Give it values on each context, by `init`, its own, or else `default_init`. A second call does nothing."""
        with _lock:
            if self._data is not None and not force_reinit:
                return
            if not (is_known(self._shape) or self._allow_deferred_init):
                raise InvalidValue(f"parameter {self.name!r} cannot be initialized with the unknown shape {self.shape}")
            default = initializer.Uniform() if default_init is None else default_init
            plan = next(each for each in (init, self.init, default) if each is not None), contexts(ctx), default
            if is_known(self._shape):
                self._create(*plan)
            else:
                self._deferred_init = plan

    def _finish_deferred_init(self) -> None:
        with _lock:
            if self._deferred_init:
                if not is_known(self._shape):
                    raise Mismatch(f"the inputs do not give the shape of parameter {self.name!r}, so far {self.shape}")
                self._create(*self._deferred_init)

    def _create(self, init: Any, places: list[Context], default: Any) -> None:
        # On the CPU, a seed gives the same weights for every device. A tool that reruns a first call must not see this.
        with autograd.pause(), cpu(), Watching(None), supplied(None):
            values = in_current_class(nd.zeros(self._shape, dtype=self._dtype))
            if isinstance(init, str | initializer.Initializer):
                caller = default if isinstance(default, initializer.Initializer) else initializer.Initializer()
                caller(initializer.InitDesc(self.name, {"__init__": init}), values)
            else:  # such as Mixed or Load, which choose by the name
                init(initializer.InitDesc(self.name), values)
        self._place(values, places)

    def _place(self, values: NDArray, places: list[Context]) -> None:
        with autograd.pause(), Watching(None):
            data = [nd.array(as_dense(values), place, self._dtype) for place in places]
        if self._is_numpy or is_np_array():
            self._is_numpy, data = True, [each.as_np_ndarray() for each in data]
        for each in data:
            self._attach_grad(each)
        self._data, self._deferred_init = data, ()
        if hook := vars(self).pop("_on_first_values", None):
            hook(self)

    def set_data(self, data: Any) -> None:
        """Copy values to every context, in this parameter's dtype."""
        if not isinstance(data, NDArray | numpy.ndarray):
            raise InvalidType(f"parameter {self.name!r}: set_data needs an array, got {type(data).__name__}")
        if not self._deferred_init:
            self._arrays()
        self.shape = data.shape
        with autograd.pause():
            if self._deferred_init:
                self._place(nd.array(data, cpu(), self._dtype), self._contexts())
            for each in self._arrays():
                each[...] = data

    def _check_loadable(self, data: NDArray, ctx: Contexts, cast_dtype: bool) -> None:
        self._merged(data.shape)
        widens_exactly = data._type.__name__ == "bfloat16" and self._dtype == numpy.float32
        if not cast_dtype and data.dtype != self._dtype and not widens_exactly:
            found = data._type.__name__
            raise Mismatch(f"parameter {self.name!r} is {self._dtype}, but the file has {found}; use cast_dtype=True")
        if ctx is not None and set(places := contexts(ctx)) != set(own := self._contexts() or places):
            raise Mismatch(f"parameter {self.name!r} is on {own}, so it cannot load on {places}; use reset_ctx")

    def _load_init(self, data: NDArray, ctx: Contexts, cast_dtype: bool = False, dtype_source: str = "current") -> None:
        self._check_loadable(data, ctx, cast_dtype)
        if cast_dtype and dtype_source == "saved":
            self.cast(data.dtype)
        if self._data is None:
            self._shape = data.shape
            self._place(data, self._contexts() or contexts(ctx))
        else:
            self.set_data(data)

    # Reading them.

    def _arrays(self) -> list[NDArray]:
        deferred = self._deferred_init  # read first, since another thread may be finishing it
        if self._data is not None:
            return self._data
        if deferred:
            raise DeferredInitializationError(
                f"parameter {self.name!r} gets its shape and values in the first forward pass; run one, or give its "
                "layer the number of inputs"
            )
        raise MXNetError(f"parameter {self.name!r} has not been initialized; call initialize() on its block")

    def _contexts(self) -> list[Context]:
        return (
            [each.context for each in self._data]
            if self._data
            else self._deferred_init[1]
            if self._deferred_init
            else []
        )

    def _copy_counts(self) -> tuple[int, int]:
        """On how many contexts it is, and how many ranks the job has."""
        return len(self._contexts()) or 1, sync_batch_norm.ranks.size

    def data(self, ctx: Context | None = None) -> NDArray:
        """The array on `ctx`; by default the only one, or that on the current context."""
        arrays = self._data
        return arrays[0] if ctx is None and arrays and len(arrays) == 1 else self._check_and_get(arrays, ctx)

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """A row-sparse copy with the rows that `row_id` names, on its context. Its gradient is this parameter's."""
        if not isinstance(row_id, NDArray):
            raise InvalidType(f"parameter {self.name!r}: row_id must be an NDArray, got {type(row_id).__name__}")
        return self._rows(self.data(row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """`row_sparse_data` for each context."""
        return [self.row_sparse_data(nd.array(row_id, each.context)) for each in self._arrays()]

    def _rows(self, array: NDArray, row_id: NDArray) -> NDArray:
        if self._stype != ROW_SPARSE:
            raise InvalidValue(f"parameter {self.name!r} has stype {self._stype!r}, not 'row_sparse'; use data()")
        rows = pulled(f"parameter {self.name!r}", array, row_id)
        share_history(rows, array)
        return rows

    def list_data(self) -> list[NDArray]:
        """The array on each context."""
        return list(self._arrays())

    def _buffer(self, array: NDArray) -> NDArray:
        if array.grad is None:
            raise MXNetError(f"parameter {self.name!r} has no gradient, since its grad_req is 'null'")
        return array.grad

    def grad(self, ctx: Context | None = None) -> NDArray:
        """The gradient buffer of `data(ctx)`."""
        return self._buffer(self._check_and_get(self._data, ctx))  # a subclass's `data` may be derived from it

    def list_grad(self) -> list[NDArray]:
        return [self._buffer(each) for each in self._arrays()]

    def list_ctx(self) -> list[Context]:
        return list(self._contexts()) or [each.context for each in self._arrays()]

    def _reduce(self) -> NDArray:
        """The mean over the contexts, on the CPU. Running statistics differ between them."""
        with autograd.pause():
            first, *others = [as_nd(each.copyto(cpu())) for each in self._arrays()]
            if others and first.dtype in FLOATS:
                first = first + nd.add_n(*[each - first for each in others]) / (len(others) + 1)  # exact if they agree
            return first if self._stype == DENSE else first.tostype(self._stype)

    def var(self) -> sym.Symbol:
        """The variable that stands for it in a graph."""
        with _lock:
            if self._var is None:
                init = self.init if isinstance(self.init, str | initializer.Initializer) else None
                self._var = sym.var(
                    self.name, None, self.shape, self.lr_mult, self.wd_mult, self._dtype, init, self._stype
                )
            return self._var.as_np_ndarray() if is_np_array() else self._var

    # Changing them.

    def zero_grad(self) -> None:
        self._was_zeroed = True
        with autograd.pause():
            for each in self._data or ():
                if each.grad is not None:
                    each.grad[...] = 0

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move it to other contexts."""
        if self._deferred_init:
            init, _, *rest = self._deferred_init
            self._deferred_init = init, contexts(ctx), *rest
        elif self._data is None:
            raise InvalidValue(f"parameter {self.name!r} has not been initialized, so it has no context to reset")
        else:
            self._place(self._reduce(), contexts(ctx))

    def cast(self, dtype: Any) -> None:
        """Give the values and the gradients another dtype."""
        dtype = numpy.dtype(as_dtype(dtype))
        if dtype == self._dtype:
            return
        self._dtype, self._var, old = dtype, None, self._data
        if old:
            with autograd.pause():
                self._data = [each.astype(dtype) for each in old]
                if self._grad_req != "null":
                    autograd.mark_variables(
                        self._data, [self._buffer(each).astype(dtype) for each in old], self._grad_req
                    )


class Constant(Parameter):
    """A parameter that holds `value`, and that training leaves alone."""

    def __init__(self, name: str, value: Any) -> None:
        self.value = value if isinstance(value, NDArray) else current_array(value)
        super().__init__(
            name, "null", self.value.shape, self.value.dtype, init=_Value(self.value), differentiable=False
        )


class _Value:
    """Not an Initializer, whose values would be written into every exported graph."""

    def __init__(self, value: NDArray) -> None:
        self.value = value

    def __call__(self, name: str, array: NDArray) -> None:
        array[...] = self.value
