"""For `check`: the arguments of a call that ndgrad would refuse, as far as the source states them."""

import ast
import contextlib
import inspect
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import ndgrad
from ndgrad._base.errors import REPORTED
from ndgrad._core.operator import Operator
from ndgrad._graph.ir import is_note, stored_key
from ndgrad._ops.arguments import converter
from ndgrad._ops.np.keywords import shared_keywords

_UNKNOWN: Any = object()
# Making an object of these only checks and stores its arguments, so a trial is harmless.
_TRIED = "gluon.nn", "gluon.rnn", "gluon.loss", "gluon.contrib.nn", "gluon.contrib.rnn", "gluon.data.vision.transforms"
_TRIED_MODULES = tuple(f"ndgrad.{each}" for each in (*_TRIED, "initializer", "lr_scheduler", "metric", "optimizer"))

Refusal = tuple[int, str]  # the line, and the text that follows the function's name


def _stated(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
        node = ast.Dict([ast.Constant(each.arg) for each in node.keywords], [each.value for each in node.keywords])
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return _UNKNOWN


def _given(call: ast.Call, positional: list[str]) -> Iterator[tuple[str, ast.expr]]:
    for name, node in zip(positional, call.args, strict=False):
        if isinstance(node, ast.Starred):
            break
        yield name, node
    yield from [(each.arg, each.value) for each in call.keywords if each.arg]


def _refused_value(name: str, node: ast.expr, check: Any) -> Iterator[Refusal]:
    if (value := _stated(node)) is not _UNKNOWN and value is not None:
        try:
            check(value)
        except REPORTED as error:
            yield node.lineno, f"({name}={value!r}): {error}"


def _by_operator(definition: Any, call: ast.Call) -> Iterator[Refusal]:
    signature, shared = definition.signature, shared_keywords(definition) if hasattr(definition, "neutral") else ()
    for name, node in _given(call, signature.positional):
        if name in ("name", "out", "attr") or is_note(stored_key(name)):
            continue
        if name not in signature.python.parameters:
            if not (signature.variadic or name in shared or definition.ignores(name)):  # a symbol takes *args by name
                yield node.lineno, f"({name}=)"
        elif name in signature.attributes:
            with contextlib.suppress(LookupError, IndexError):  # an annotation that only `np` converts
                yield from _refused_value(name, node, converter(*signature.declared(name)))


def _parameters(function: Any) -> tuple[list[str], set[str] | None]:
    """The positional ones, and all that take a keyword, or None if any will do. Some classes pass them to a base."""
    is_class = isinstance(function, type)
    chain = [function.__init__ if is_class else function]
    if is_class and issubclass(function, ndgrad.gluon.Block | ndgrad.optimizer.Optimizer):
        chain = [vars(each)["__init__"] for each in function.__mro__ if "__init__" in vars(each)]
    positional, keywords = None, set[str]()
    for each in chain:
        if not isinstance(inspect.unwrap(each), FunctionType):
            break
        declared = [*inspect.signature(each).parameters.values()][is_class:]
        if positional is None:
            positional = [x.name for x in declared if x.kind <= x.POSITIONAL_OR_KEYWORD]
        keywords |= {x.name for x in declared}
        if all(x.kind is not x.VAR_KEYWORD for x in declared):
            return positional, keywords
    return positional or [], None


def _by_trial(kind: type, call: ast.Call) -> Iterator[Refusal]:
    args, kwargs = [*map(_stated, call.args)], {each.arg or "**": _stated(each.value) for each in call.keywords}
    if "**" not in kwargs and _UNKNOWN not in [*args, *kwargs.values()]:
        try:
            with ndgrad.name.NameManager():
                kind(*args, **kwargs)
        except REPORTED as error:
            yield call.lineno, f"(...): {error}"


def _by_choices(function: Any, given: list[tuple[str, ast.expr]]) -> Iterator[Refusal]:
    """Values that mean the same to every function that takes them."""
    from ndgrad.kvstore import _create, _local

    for name, node in given:
        if name in ("kvstore", "kv_store") or (name == "name" and function is _create.create):
            yield from _refused_value(name, node, _create.check_synchronous)
        elif name == "compression_params":
            yield from _refused_value(name, node, _local.check_no_compression)


def refusals(function: Any, call: ast.Call) -> list[Refusal]:
    """`function` is one of ndgrad's or NumPy's, a class, or a method that is called on an object."""
    is_operator = isinstance(function, Operator) or getattr(function, "__module__", "") == "ndgrad.symbol"
    if is_operator and (definition := getattr(function, "_definition", None)):
        return [*_by_operator(definition, call)]
    if not callable(function):
        return []
    positional, keywords = _parameters(function)
    given = [*_given(call, positional[positional[:1] == ["self"] :])]
    found = [(node.lineno, f"({name}=)") for name, node in given if keywords is not None and name not in keywords]
    found += _by_choices(function, given)
    if not found and isinstance(function, type) and function.__module__.startswith(_TRIED_MODULES):
        found += _by_trial(function, call)
    return found


def refusals_of_any_object(method: str, call: ast.Call) -> list[Refusal]:
    """For an object of unknown class, by the methods that only MXNet's objects have."""
    if method != "hybridize":
        return [*_by_choices(None, [*_given(call, [])])] if method in ("fit", "init_optimizer") else []
    block, found = ndgrad.gluon.HybridBlock(prefix=""), list[Refusal]()
    for name, node in _given(call, []):
        found += _refused_value(name, node, lambda value, name=name: block.hybridize(**{name: value}))
    return found
