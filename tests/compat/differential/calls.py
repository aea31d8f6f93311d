"""The calls of one operator: its row's cases, changed in their parameters, dtypes, shapes and spelling."""

import contextlib
import functools
import inspect
import pickle
import random
import re
import typing
from dataclasses import dataclass, replace

import numpy as np

import ndgrad as mx
from tests.compat.differential.choices import arrays_in, choices
from tests.compat.differential.uncompared import is_erratic
from tests.compat.differential.worker import CPU, Array, dumps, evaluate, function_of
from tests.optable import rows
from tests.optable.spec import EVERY_DTYPE, NUMBERS, Case, Fixed
from tests.optable.symbols import grouped, is_numpy

LARGEST = 3000  # elements in a case that is worth varying
SPELLINGS = "positional", "keywords", "text", "method"
TABLE = {}  # the rows of each operator
for row in rows():
    if row.compared:
        TABLE.setdefault(row.name, []).append(row)


@functools.cache
def declared(name):
    """The parameters by name, with their annotations resolved."""
    function = function_of(mx, name)
    function = function._definition.body if hasattr(function, "_definition") else inspect.unwrap(function)
    hints = typing.get_type_hints(getattr(function, "func", function))
    parameters = inspect.signature(function).parameters.values()
    return {x.name: x.replace(annotation=hints.get(x.name)) for x in parameters if x.name[0] != "_"}


def optional(name):
    """The parameters that have a default, and can have another value."""
    found = [x for x in declared(name).values() if x.default is not x.empty and x.name != "out"]
    return [x.name for x in found if x.annotation != typing.Literal[x.default]]


@dataclass
class Call:
    name: str
    case: Case
    arguments: dict  # by name, with `Array` for each input
    leading: int  # how many of them the case gives by position
    dtype: str
    spelling: str = "plain"

    def __getitem__(self, name):
        """An argument or its default; an input as a NumPy array."""
        parameter = declared(self.name).get(name)
        value = self.arguments.get(name, parameter and parameter.default)
        return value.values if isinstance(value, Array) else value

    @property
    def arrays(self):
        return [each.values for each in arrays_in(self.arguments)]

    @property
    def is_arbitrary(self):
        """Only its shapes and dtypes are compared."""
        return bool(re.search(r"(?<!image\.)random(?!_pdf)|sample_|rand_|shuffle|empty", self.name))

    @property
    def is_recorded(self):
        smooth = self.case.smooth or self.case.grad is not None
        in_floats = self.dtype.startswith("float")
        return smooth and in_floats and not self.case.differs_in("gradient") and "out" not in self.arguments

    @property
    def changed(self):
        defaults = {key: x.default for key, x in declared(self.name).items()}
        given = {
            key: bool(x) if type(defaults.get(key)) is bool and type(x) is int else x
            for key, x in self.arguments.items()
        }
        return [key for key, x in given.items() if repr(x) != repr(defaults.get(key))]

    @property
    def x(self):
        return self.arrays[0]

    def with_arrays(self, change, **fields):
        def changed(value):
            if isinstance(value, Array):
                return Array(np.array(change(value), order="C"), value.data)
            return [changed(each) for each in value] if type(value) is list else value

        return replace(self, arguments={key: changed(x) for key, x in self.arguments.items()}, **fields)

    def with_argument(self, name, value):
        return replace(self, arguments=self.arguments | {name: value})

    def spelled(self):
        rest, args = dict(self.arguments), []
        parameters = [x for x in declared(self.name).values() if x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD)]
        variadic = any(x.kind is x.VAR_POSITIONAL for x in parameters)
        count = self.leading if variadic else 0 if self.spelling == "keywords" else self.leading
        if self.spelling == "positional":
            count = max((at + 1 for at, x in enumerate(parameters) if x.name in rest), default=0)
        for each in parameters[:count]:
            value = rest.pop(each.name, each.default)
            args += value if each.kind is each.VAR_POSITIONAL else [value]
        if self.spelling == "text" and not self.name.startswith("np."):
            plain = int | float | tuple | list
            rest = {key: str(x) if isinstance(x, plain) and not arrays_in(x) else x for key, x in rest.items()}
        return args, rest

    def request(self):
        return self.name, *self.spelled(), self.case.train, self.is_recorded, self.spelling == "method"

    def __str__(self):
        args, kwargs = self.spelled()
        text = ", ".join([*map(repr, args), *[f"{key}={value!r}" for key, value in kwargs.items()]])
        notes = [self.case.id, self.case.train and "training", self.spelling == "method" and "as a method"]
        return f"{self.name}({text}) {' '.join(filter(None, notes))}"


def _portable(value):
    if isinstance(value, mx.nd.NDArray):
        return Array(value.asnumpy(), False)
    if type(value) is list:
        return [_portable(each) for each in value]
    return CPU if isinstance(value, mx.Context) else value


def _from_case(name, case, dtype):
    with mx.np_array(is_numpy(name)), np.errstate(all="ignore"):
        host = case.host_inputs(dtype)
    inputs = [
        Array(x, not isinstance(given, Fixed)) if isinstance(x, np.ndarray) else x
        for x, given in zip(host, case.inputs, strict=True)
    ]
    rest, arguments = grouped(inputs, case.groups), {}
    for each in declared(name).values():
        if rest and each.kind is each.VAR_POSITIONAL:
            arguments[each.name], rest = rest, []
        elif rest:
            arguments[each.name] = rest.pop(0)
    params = {key: _portable(x) for key, x in case.params.items()}
    return Call(name, case, arguments | params, len(arguments), dtype)


def example(name, *inputs, given="float32", out=None, **params):
    """A call that is written as a `Case` is, with data of the dtype `given`. `out` has the shape of each target."""
    call = _from_case(name, Case(*inputs, **params), given)
    targets = [Array(np.ones(shape, given), False) for shape in out or ()]
    return call.with_argument("out", targets if len(targets) > 1 else targets[0]) if targets else call


def _reshaped(call, rng):
    """Other ranks and lengths, changed alike in all inputs or in just one."""
    arrays = arrays_in(call.arguments)
    lengths = sorted({length for each in arrays for length in each.values.shape if length > 1})
    changes = [lambda x: x[None], lambda x: x[..., None], lambda x: np.stack([x, x[::-1] if x.ndim else x])]
    changes += [
        lambda x: x[0] if x.ndim > 1 and len(x) else x,
        lambda x: x.reshape(-1),
        lambda x: x[:1] if x.ndim else x,
    ]
    changes += [lambda x: x[..., 0] if x.ndim > 1 and x.size else x, lambda x: x[(slice(1),) * x.ndim]]
    changes += [lambda x, n=n: x[tuple(slice(1 if m == n else None) for m in x.shape)] for n in lengths]
    for change in changes if arrays else ():
        yield call.with_arrays(lambda each, change=change: change(each.values))
        one = rng.choice(arrays)
        yield call.with_arrays(lambda each, change=change, one=one: change(each.values) if each is one else each.values)


def _with_index_dtype(call, dtype):
    def cast(each):
        with np.errstate(all="ignore"):
            values = each.values.astype(dtype)
        return each.values if each.data or not np.array_equal(values, each.values) else values

    return call.with_arrays(cast)


def _with_out(call):
    """Into fresh arrays, and for an optimizer's step also into the weight."""
    outputs = evaluate(mx, *call.request()).get("output")
    if outputs:
        targets = [Array(np.ones_like(each), False) for each in outputs]
        yield call.with_argument("out", targets if len(targets) > 1 else targets[0])
        if call.name.endswith("_update") and len(targets) == 1:
            yield call.with_argument("out", arrays_in(call.arguments)[0])


def _usable(call):
    """Outside its NumPy mode, MXNet has no arrays without elements or axes."""
    arrays_fit = all(x.size <= LARGEST and (is_numpy(call.name) or (x.size and x.ndim)) for x in call.arrays)
    return arrays_fit and not is_erratic(call) and (call.is_arbitrary or not call.case.differs_in(call.dtype))


def table_calls(name):
    """The row's own cases, as far as MXNet can be given them."""
    for case, dtypes in [(case, case.dtypes or op.dtypes) for op in TABLE[name] for case in op.cases]:
        call = _from_case(name, case, "float32" if "float32" in dtypes else dtypes[0])
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):  # such as a function
            if _usable(call) and b"tests.optable" not in (text := dumps(call.arguments)) and b"ndgrad" not in text:
                yield call


def calls(name, seed, rounds=1, takes_out=False):
    """Each round tries every choice of each parameter, every dtype, shape and spelling, and then mixtures."""
    rng, seeds = random.Random(f"{name} {seed}"), list(table_calls(name))
    others = [each.arguments for each in seeds]
    parameters = [x for x in declared(name).values() if x.kind is not x.VAR_POSITIONAL and x.name != "out"]
    parameters = [x for x in parameters if x.kind is not x.VAR_KEYWORD]

    def values(call, parameter):
        if arrays_in(call.arguments.get(parameter.name)):
            return []
        return choices(parameter.name, parameter.annotation, call.arguments, others, rng)

    def in_dtype(dtype):
        return _from_case(name, rng.choice(seeds).case, dtype)

    def mixture():
        call = in_dtype(rng.choice(EVERY_DTYPE)) if rng.random() < 0.3 else rng.choice(seeds)
        if rng.random() < 0.4:
            call = rng.choice([call, *_reshaped(call, rng)])
        for parameter in rng.sample(parameters, min(len(parameters), rng.randint(1, 3))):
            if found := values(call, parameter):
                call = call.with_argument(parameter.name, rng.choice(found))
        return call

    found = list(seeds)
    for _ in range(rounds if seeds else 0):
        for parameter in parameters:
            # A parameter often has an effect only beside certain others.
            call = rng.choice([x for x in seeds if parameter.name in x.arguments and rng.random() < 0.8] or seeds)
            found += [call.with_argument(parameter.name, value) for value in values(call, parameter)]
        found += [in_dtype(dtype) for dtype in EVERY_DTYPE]
        found += [_with_index_dtype(rng.choice(seeds), dtype) for dtype in NUMBERS]
        found += _reshaped(rng.choice(seeds), rng)
        found += [mixture() for _ in range(2 * len(parameters))]
        # MXNet's steps of several weights need `out`.
        bases = rng.sample(found, min(len(found), 80 if "multi_" in name else 8)) if "update" in name else []
        found += [x for each in (rng.choice(seeds), *bases) for x in _with_out(each)] * takes_out
        for spelling in SPELLINGS:
            if spelling != "method" or (name.removeprefix("np.").count(".") == 0 and seeds[0].leading):
                found += [replace(each, spelling=spelling) for each in (rng.choice(seeds), mixture())]
    return list({(id(each.case), str(each)): each for each in found if _usable(each)}.values())
