"""Right answers that do not come from ndgrad. Each takes a `Difference`, and gives what to expect in its place."""

import contextlib
import functools
import inspect
import typing
import warnings
from dataclasses import replace

import numpy as np

import ndgrad as mx
from tests.compat.differential.calls import TABLE, declared
from tests.compat.differential.choices import arrays_in, members
from tests.compat.differential.expected import Along, AnyOf, Such
from tests.compat.differential.worker import Array, head
from tests.optable.spec import listed

STEP = 1e-6
ONE_BY_ONE = 64  # elements, up to which a gradient is differenced in each
# They say where a result goes, or how it is stored or computed.
_NO_EFFECT = "out", "ctx", "workspace", "cudnn_tune", "cudnn_off", "lazy_update", "is_int"


def widened(call, integers=False):
    """With its floats in float64, and with `integers` its other data too."""

    def wide(x):
        return x.values.astype("float64") if x.values.dtype.kind == "f" or (integers and x.data) else x.values

    return call.with_arrays(wide)


def _plain(value):
    if type(value) is list:
        return [_plain(each) for each in value]
    return value.values.copy() if isinstance(value, Array) else value


@contextlib.contextmanager
def _quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def in_numpy(call):
    """NumPy's outputs for a call of `np`, or None if it refuses."""
    args, kwargs = replace(call, spelling="plain").spelled()
    kwargs = {key: _plain(x) for key, x in kwargs.items() if key in call.changed and key not in ("ctx", "out")}
    if isinstance(kwargs.get("axis"), list):
        kwargs["axis"] = tuple(kwargs["axis"])
    if kwargs.pop("normed", False):
        kwargs["density"] = True
    if interpolation := kwargs.pop("interpolation", None):
        kwargs["method"] = interpolation
    if call.name.startswith("np.random."):
        kwargs.pop("dtype", None)
    function = functools.reduce(getattr, call.name.split(".")[1:], np)
    try:
        with _quietly():
            return [np.asarray(each) for each in listed(function(*_plain(args), **kwargs))]
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        if "keyword argument" in str(error):  # it knows the call by other names, which says nothing about it
            raise
    return None


def _as_in_a_row(parameter, value):
    """A row gives a tuple wherever one is allowed."""
    kinds = members(parameter.annotation)
    if any(typing.get_origin(kind) is tuple for kind in kinds) and not arrays_in(value):
        alone = isinstance(value, int | float) and not {int, float} & set(kinds)
        return (value,) if alone else tuple(value) if isinstance(value, list) else value
    return _plain(value)


def with_formula(formula, call):
    """The outputs of a function that takes its arguments as the reference of the operator's row does."""
    own, taken = declared(call.name), inspect.signature(formula).parameters
    args, kwargs = [], {}
    for at, (key, value) in enumerate(call.arguments.items()):
        if key in _NO_EFFECT or (key.endswith("dtype") and key not in taken):
            continue
        value, is_required = _as_in_a_row(own[key], value), key in taken and taken[key].default is taken[key].empty
        if at < call.leading:
            args += value if own[key].kind is own[key].VAR_POSITIONAL else [value]
        elif is_required or isinstance(value, np.ndarray) or value != own[key].default:
            kwargs[key] = value
    with _quietly(), mx.autograd.train_mode() if call.case.train else mx.autograd.predict_mode():
        return [np.asarray(each) for each in listed(formula(*args, **kwargs))]


def in_table(call):
    """The outputs of the reference of the operator's row."""
    return with_formula(next(row.reference for row in TABLE[call.name] if row.reference), call)


def _gradient(outputs, call, at):
    """Central differences, under the heads that the harness gives the outputs."""
    variable = [each for each in arrays_in(call.arguments) if each.data][at]
    shape, size = variable.values.shape, variable.values.size

    def loss(move):
        moved = call.with_arrays(lambda x: x.values + move if x is variable else x.values)
        floats = [(place, x) for place, x in enumerate(outputs(moved)) if x.dtype.kind == "f"]
        return sum((x * head(x, place).astype(call.dtype)).sum() for place, x in floats)

    small = size <= ONE_BY_ONE
    directions = np.eye(size).reshape(size, *shape) if small else np.random.default_rng(0).normal(size=(4, *shape))
    with _quietly():
        slopes = np.array([(loss(STEP * way) - loss(-STEP * way)) / (2 * STEP) for way in directions], "float64")
    return slopes.reshape(shape) if small else Along(directions, slopes)


def derived(outputs, integers=False):
    """The reference for outputs, `out` and gradients that follows from a function which gives a call's outputs."""

    def reference(d):
        call = widened(d.call, integers)
        if d.kind == "gradient":
            return _gradient(outputs, call, d.at)
        if (results := outputs(call)) is None:
            return None
        if d.kind == "state":
            targets = arrays_in(d.call.arguments.get("out"))
            array = list(dict.fromkeys(arrays_in(d.call.arguments)))[d.at]
            return results[targets.index(array)] if array in targets else array.values
        return results[d.at] if d.at < len(results) else None

    return reference


def by(formula):
    return derived(functools.partial(with_formula, formula))


by_table, by_table_in_floats = derived(in_table), derived(in_table, integers=True)
by_numpy, by_numpy_in_floats = derived(in_numpy), derived(in_numpy, integers=True)


def by_mxnet(d):
    """For a difference in form alone."""
    return d.theirs


def unchanged(d):
    """The input as it was before the call."""
    return d.call.arrays[d.at]


def zeros(d):
    return np.zeros(d.theirs.shape)


def with_arguments(reference, **arguments):
    return lambda d: reference(replace(d, call=replace(d.call, arguments=d.call.arguments | arguments)))


def when_sensitive(name, error):
    """Near a pole, rounding is magnified. Any result will do that a small relative error in that parameter explains."""

    def reference(d):
        tries = [with_arguments(by_table, **{name: d.call[name] * (1 + x)})(d) for x in np.linspace(-error, error, 9)]
        with _quietly():
            low, high = np.nanmin(tries, 0), np.nanmax(tries, 0)
        slack, may_be_nan = 4 * error * np.maximum(abs(high), 1), np.isnan(tries).any(0)
        return Such(low.shape, lambda x: (low - slack <= x) & (x <= high + slack) | np.isnan(x) & may_be_nan)

    return reference


def only_at(place, reference):
    """For one output or input; there is no excuse for the others."""
    return lambda d: reference(d) if d.at == place else None


def either(*references):
    """One that refuses the call has no answer."""

    def answer(reference, d):
        with contextlib.suppress(ValueError, TypeError):
            return reference(d)

    return lambda d: AnyOf(answer(each, d) for each in references)
