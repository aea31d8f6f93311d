"""Parameters by their full names, and loading them all or not at all."""

import re
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy

from ndgrad import initializer
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidValue, Mismatch
from ndgrad._core.array import NDArray
from ndgrad._formats import files
from ndgrad._graph.queries import some
from ndgrad.context import Context
from ndgrad.gluon._parameter import Constant, Contexts, Parameter


def read_named(filename: files.Path) -> dict[str, NDArray]:
    """The arrays of a file, without the 'arg:' and 'aux:' of a checkpoint."""
    loaded = nd.load(filename) or {}
    if not isinstance(loaded, dict):
        raise Mismatch(f"{files.name_of(filename)}: the arrays have no names, so they cannot be parameters")
    return {re.sub("^(arg|aux):", "", name): array for name, array in loaded.items()}


def load_all(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    source: str,
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """A shared parameter needs only one of its names. Nothing changes until everything has been checked."""
    if dtype_source not in ("current", "saved"):
        raise InvalidValue(f"dtype_source must be 'current' or 'saved', got {dtype_source!r}")
    found = {parameters[name]: array for name, array in arrays.items() if name in parameters}
    missing = [] if allow_missing else [repr(name) for name, each in parameters.items() if each not in found]
    extra = [] if ignore_extra else [repr(name) for name in arrays if name not in parameters]
    faults = [f"it lacks {some(missing)} (allow_missing=True would skip that)"] if missing else []
    faults += [f"no parameter is named {some(extra)} (ignore_extra=True would skip that)"] if extra else []
    if faults:
        raise Mismatch(f"{source}: {'; and '.join(faults)}")
    for name in arrays.keys() & parameters.keys():
        try:
            parameters[name]._check_loadable(arrays[name], ctx, cast_dtype)
        except Mismatch as error:
            raise Mismatch(f"{source}: {name!r}: {error}") from None
    for parameter, array in found.items():
        parameter._load_init(array, ctx, cast_dtype, dtype_source)


class ParameterDict:
    """Parameters whose names start with `prefix`. `get` looks in `shared` before it makes one."""

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self._prefix, self._shared, self._params = prefix, shared, dict[str, Parameter]()

    @property
    def prefix(self) -> str:
        return self._prefix

    def __repr__(self) -> str:
        return "\n".join([f"{self._prefix} (".lstrip(), *[f"  {each}" for each in self.values()], ")"])

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`, made with `kwargs` if it is new. If it is not, they must agree with it."""
        name = self._prefix + name
        parameter = self._find(name)
        if parameter is None:
            parameter = self._params[name] = Parameter(name, **kwargs)
            return parameter
        wanted = Parameter(name, **kwargs)
        for key in [key for key, value in kwargs.items() if value is not None]:
            if key == "shape":
                parameter.shape = wanted.shape
            elif key == "init" and parameter.init is None:
                parameter.init = wanted.init
            elif key in ("grad_req", "dtype", "lr_mult", "wd_mult", "init"):
                old, new = getattr(parameter, key), getattr(wanted, key)
                if old != new and (key != "init" or initializer.create(old) != initializer.create(new)):
                    raise Mismatch(f"parameter {name!r} has {key}={old}, but {new} was asked for")
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """Like `get`, for a `Constant`."""
        name = self._prefix + name
        found = self._find(name)
        if found is None:
            if value is None:
                raise KeyError(f"there is no constant {name!r} yet, so it needs a value")
            found = self._params[name] = Constant(name, value)
        elif value is not None:
            given = Constant(name, value).value
            if not isinstance(found, Constant) or not numpy.array_equal(found.value.asnumpy(), given.asnumpy()):
                raise Mismatch(f"{name!r} exists already, and is not a constant with that value")
        return found

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise Mismatch(f"two different parameters are named {name!r}; give their blocks different prefixes")
        self._params.update(other.items())

    def initialize(
        self, init: Any = None, ctx: Contexts = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """`init` is for the parameters that have none of their own. By default it is uniform within 0.07."""
        init = initializer.create(init or "uniform") if isinstance(init, str | None) else init
        if verbose:
            init.set_verbosity(verbose)
        for each in self.values():
            each.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        for each in self.values():
            each.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        for each in self.values():
            each.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        return list(dict.fromkeys(place for each in self.values() for place in each.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as 'grad_req' or 'lr_mult', of every parameter."""
        for each in self.values():
            setattr(each, name, value)

    def save(self, filename: files.Path, strip_prefix: str = "") -> None:
        """Save the values under their full names, less `strip_prefix`."""
        if wrong := [name for name in self if not name.startswith(strip_prefix)]:
            raise InvalidValue(f"the prefix {strip_prefix!r} cannot be stripped from {some(wrong)}")
        nd.save(filename, {name.removeprefix(strip_prefix): each._reduce() for name, each in self.items()})

    def load(
        self,
        filename: files.Path,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load what `save` or `export` wrote. See `Block.load_parameters`."""
        arrays, source = read_named(filename), files.name_of(filename)
        self.load_dict(arrays, ctx, allow_missing, ignore_extra, restore_prefix, source, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: str | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Like `load`, from arrays by name. `filename` is for messages."""
        arrays = {restore_prefix + re.sub("^(arg|aux):", "", name): array for name, array in param_dict.items()}
        load_all(
            self._params, arrays, filename or "load_dict", ctx, allow_missing, ignore_extra, cast_dtype, dtype_source
        )
