"""The one table of operators, from which `nd`, `np`, `sym` and the methods are made."""

import importlib
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from ndgrad._compiler.eager import compile_call
from ndgrad._core import operator as core
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.dtypes import TABLE
from ndgrad._core.masks import RULES
from ndgrad._core.replay import provide_compiler
from ndgrad._ops.arguments import parameter
from ndgrad._ops.definition import Definition, Precision, WideIf
from ndgrad._ops.help import shown_signature
from ndgrad.context import current_context

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Body = TypeVar("Body", bound=Callable[..., Any])

OPERATORS: dict[str, "Operator"] = {}
provide_compiler(compile_call, current_context)

_NARROW_BITS = sum(1 << code for code, row in enumerate(TABLE) if row.compute_type.__name__ != row.name)


def recast_bits(precision: Precision | WideIf) -> int:
    """The dtypes that mixed precision may cast, although all the operands share one. A bit stands for each row."""
    return -1 if precision == "narrow" else 0 if precision in ("widest", "own") else _NARROW_BITS


class Operator(core.Operator):
    """A body as users call it: its annotations convert and check the arguments, it takes `out=`, and errors name it."""

    _array = "NDArray"

    def __init__(self, definition: Definition, in_numpy: bool = False) -> None:
        super().__init__(definition.name, definition.body, in_numpy, definition.direct)
        self._definition, self._replays = definition, definition.replays
        self.__name__ = self.__qualname__ = definition.name.rpartition(".")[2]
        self.__doc__ = definition.body.__doc__
        on_masks = "keeps" if definition.rearranges else definition.on_masks
        self._extracts, self._mask_rule = definition.rearranges, RULES[on_masks] if on_masks else 0
        self._recast = recast_bits(definition.precision)

    @property
    def __signature__(self) -> inspect.Signature:
        return shown_signature(self._definition, self._array)

    def __repr__(self) -> str:
        return f"<operator {self._name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._name,)

    def _parameter(self, name: str, annotation: Any, default: Any) -> core.Parameter:
        return parameter(name, annotation, default)

    def _describe(self) -> tuple[tuple[core.Parameter, ...], core.Parameter | None, int, dict[str, core.Parameter]]:
        """The positional and variadic parameters, the place of `out`, and the parameters by name."""
        signature = self._definition.signature
        named = {name: self._parameter(*signature.declared(name)) for name in signature.python.parameters}
        self._reads_context = "ctx" in named
        positional = tuple([named[name] for name in signature.positional])
        if signature.variadic:
            return positional, named.pop(signature.variadic), -1, named
        return positional, None, list(named).index("out") if "out" in named else len(positional), named

    def _with_other_keywords(self, args: Arguments, kwargs: Keywords, out: Any) -> Any:
        """The result of a call with a keyword that the body lacks."""
        names = self._definition.signature.python.parameters
        for key, value in kwargs.items():
            if key not in names and not self._definition.ignores(key, value):
                raise TypeError(f"unknown argument {key!r}; the arguments are {', '.join(names)}")
        return self._evaluate(args, {key: value for key, value in kwargs.items() if key in names}, out)

    def _take_out(self, args: Arguments, kwargs: Keywords, out: Any, at: int) -> tuple[Arguments, Keywords, Any]:
        """For an `out` that is given by position, after the function's own arguments."""
        if len(args) > at + 1 or out is not None:
            raise TypeError(f"takes at most {at} arguments and out, got {len(args)}")
        return args[:at], kwargs, args[at]

    def _inherit(self, out: Any, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        """An operator that makes an array from nothing takes from `out` the shape, dtype and context it lacks."""
        names = self._definition.signature.positional
        first = out[0] if isinstance(out, list | tuple) and out else out
        given = dict(zip(names, args, strict=False)) | kwargs
        wanted = self._inherited(names, given) if isinstance(first, NDArray) else ()
        unset = {
            name: getattr(as_nd(first), name) for name in wanted if name in names and given.get(name) in (None, ())
        }
        return ((), given | unset) if unset else (args, kwargs)

    def _inherited(self, names: list[str], given: Keywords) -> tuple[str, ...]:
        return ("shape", "dtype", "ctx") if "ctx" in names else ()


def _find(name: str) -> Operator:
    """Pickles name this function."""
    if name not in OPERATORS:
        importlib.import_module("ndgrad._ops.np")
    return OPERATORS[name]


def enter(made: Operator) -> None:
    for name in made._name, *made._definition.aliases:
        if OPERATORS.setdefault(name, made) is not made:
            raise ValueError(f"operator {name} is defined twice")


def operator(name: str, *aliases: str, kind: type[Operator] = Operator, **facts: Any) -> Callable[[Body], Body]:
    """Register a function as `nd.<name>` and `sym.<name>`. The `facts` are the fields of a Definition.

    The function stays plain, for other operators to call.
    """

    def register(body: Body) -> Body:
        enter(kind(Definition(name=name, aliases=aliases, body=body, **facts)))
        return body

    return register


def public(module: str = "") -> dict[str, Operator]:
    """Those of `nd`, or of a module under it. Only graphs name the others, whose names start with an underscore."""
    parts = [(name.rpartition("."), each) for name, each in OPERATORS.items()]
    return {name: each for (where, _, name), each in parts if where == module and name[0] != "_"}


def methods(module: str = "") -> dict[str, Operator]:
    return {each.__name__: each for each in public(module).values() if each._definition.method}


def in_npx() -> dict[str, Operator]:
    """Those of `nd` that `npx` has too, by their names there."""
    return {each._definition.npx: each for each in OPERATORS.values() if each._definition.npx}


def internal() -> dict[str, Operator]:
    """Those of `_internal`, by each name with a leading underscore that MXNet gives them."""
    found = {name: each for name, each in OPERATORS.items() if name[0] == "_"}
    for name, each in OPERATORS.items():
        if "." not in name:
            others = each._definition.stored_as, *each._definition.read_as
            others += (f"_{name}",) * name.startswith(("random_", "sample_"))
            found |= {other: each for other in others if other and other[0] == "_" and other not in found}
    return found | {name: found[_in_lower_case(name)] for name in _CAPITALIZED.split()}


_CAPITALIZED = """_Div _DivScalar _Equal _EqualScalar _Greater _GreaterEqualScalar _GreaterScalar _Greater_Equal _Hypot
_HypotScalar _Lesser _LesserEqualScalar _LesserScalar _Lesser_Equal _LogicalAndScalar _LogicalOrScalar _LogicalXorScalar
_Logical_And _Logical_Or _Logical_Xor _Maximum _MaximumScalar _Minimum _MinimumScalar _Minus _MinusScalar _Mod
_ModScalar _Mul _MulScalar _NotEqualScalar _Not_Equal _Plus _PlusScalar _Power _PowerScalar _RDivScalar _RMinusScalar
_RModScalar _RPowerScalar"""


def _in_lower_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def images() -> dict[str, Operator]:
    """Those of `nd.image`."""
    return {name.removeprefix("_image_"): each for name, each in OPERATORS.items() if name.startswith("_image_")}


_ALSO_SPARSE = """ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput
MAERegressionOutput abs adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div
broadcast_minus broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees dot
elemwise_add elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p
log2 make_loss mean negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice
sqrt square stop_gradient sum tan tanh trunc where zeros_like"""


def for_sparse() -> dict[str, Operator]:
    """Those of `sym.sparse`: its own, and those of `sym` that MXNet repeats there."""
    return public("sparse") | {name: OPERATORS[name] for name in _ALSO_SPARSE.split()}
