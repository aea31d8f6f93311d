"""Writes a stub for each module that imports one, and `methods.pyi` for the classes."""

import ast
import importlib
import inspect
import re
import types
from pathlib import Path
from typing import Any

import ndgrad
from ndgrad._ops.registry import Operator
from ndgrad._stubs.functions import HEADER, function_stub

HERE = Path(__file__).parent
_ND, _NP, _SYM = "NDArray", "ndarray", "Symbol"


def _written_out(source: str) -> set[str]:
    """The names that a reader of the source can see."""
    names = set[str]()
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            names.update(each.asname or each.name for each in statement.names)
        elif isinstance(statement, ast.Assign):
            names.update(x.id for each in statement.targets for x in ast.walk(each) if isinstance(x, ast.Name))
    return names


def _stub(name: str, value: Any, array: str) -> str:
    if isinstance(value, types.ModuleType):
        return f"import {value.__name__} as {name}"
    if isinstance(value, type):
        return f"from {value.__module__} import {value.__name__} as {name}"
    if callable(value):
        return function_stub(name, value, array)
    return f"{name}: {'builtins.' + type(value).__name__ if type(value) in (int, float, str, bool) else 'Any'}"


def _module_stub(module: types.ModuleType, source: str) -> str:
    path = module.__name__
    array = "Any" if "symbol.numpy" in path else _SYM if "symbol" in path else _NP if "numpy" in path else _ND
    names = sorted(
        {name for name in (*dir(module), *getattr(module, "_LATER", ())) if name[0] != "_"} - _written_out(source)
    )
    return "\n".join([f"__all__ = {names}", *[_stub(name, getattr(module, name), array) for name in names]])


def _methods_stub(kind: type, array: str, source: str) -> str:
    """A base class for `kind`, with the methods that its `source` does not show."""
    lines = [f"class {kind.__name__}Methods:"]
    for name, value in sorted(vars(kind).items()):
        if name[0] != "_" and not re.search(rf"^    (def )?{name}\b", source, re.M):
            is_function = isinstance(value, Operator) or inspect.isfunction(value)
            text = function_stub(name, value, array, method=True) if is_function else f"{name}: Any"
            lines += [f"    {line}" for line in text.splitlines()]
    return "\n".join(lines)


def main() -> None:
    stubs = {}
    for path in sorted(HERE.parent.rglob("*.py")):
        if found := re.search(r"^    from ndgrad\._stubs\.(\w+) import \*", source := path.read_text("utf-8"), re.M):
            name = ".".join(path.relative_to(HERE.parents[1]).with_suffix("").parts).removesuffix(".__init__")
            stubs[found[1]] = _module_stub(importlib.import_module(name), source)
    arrays, symbols = ((HERE.parent / each).read_text("utf-8") for each in ("_core/array.pyi", "symbol/_symbol.py"))
    classes = (ndgrad.nd.NDArray, _ND, arrays), (ndgrad.np.ndarray, _NP, arrays), (ndgrad.sym.Symbol, _SYM, symbols)
    stubs["methods"] = "\n".join(_methods_stub(*each) for each in classes)
    for name, text in stubs.items():
        (HERE / f"{name}.pyi").write_text(f"{HEADER}\n{text}\n", "utf-8")


main()
