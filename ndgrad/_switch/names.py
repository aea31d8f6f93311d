"""Finds the MXNet names in Python source that ndgrad lacks, without running it."""

import ast
import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ndgrad._core.operator import Operator
from ndgrad._graph.ir import is_note, stored_key
from ndgrad._switch.finder import module_for

_ROOTS = "mxnet", "ndgrad"
_FRONT_ENDS = {"mxnet.nd", "mxnet.sym"}  # what `F` may be

Names = dict[str, set[str]]  # the dotted names that each variable may stand for


def _resolved(dotted: str) -> tuple[object, str | None]:
    """What it names, or else its shortest start that names nothing. Only modules and classes are looked into."""
    found, parts = importlib.import_module("ndgrad"), dotted.split(".")
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, ModuleType | type):
            return None, None
        start = ".".join(parts[:count])
        if hasattr(found, part):
            found = getattr(found, part)
        elif isinstance(found, ModuleType) and (module := module_for(f"{found.__name__}.{part}")):
            found = module
        else:
            return None, start
    return found, None


def _refuses(function: Any, keyword: str) -> bool:
    """Only operators are asked, since their arguments are all declared."""
    is_operator = isinstance(function, Operator) or getattr(function, "__module__", "") == "ndgrad.symbol"
    definition = getattr(function, "_definition", None) if is_operator else None
    if definition is None or keyword in ("name", "out", "attr") or is_note(stored_key(keyword)):
        return False
    signature = definition.signature
    return not signature.variadic and keyword not in signature.python.parameters  # a symbol takes *args by name too


class _Reader(ast.NodeVisitor):
    """It follows imports and plain assignments, in the order of the text."""

    def __init__(self) -> None:
        self.names: Names = {}
        self.found: set[tuple[int, str]] = set()
        self.bodies: list[tuple[ast.AST, Names]] = []

    def meanings(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.Attribute):
            return {f"{each}.{node.attr}" for each in self.meanings(node.value)}
        if isinstance(node, ast.IfExp):
            return self.meanings(node.body) | self.meanings(node.orelse)
        return self.names.get(node.id, set()) if isinstance(node, ast.Name) else set()

    def front_ends(self) -> set[str]:
        """What a variable named `F` is taken for, in a file that imports MXNet."""
        return _FRONT_ENDS if any(self.names.values()) else set()

    def check(self, line: int, meanings: set[str]) -> None:
        missing = [_resolved(each)[1] for each in sorted(meanings)]
        if missing and all(missing):
            self.found.add((line, str(missing[0])))

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            root = alias.name.partition(".")[0]
            self.names[alias.asname or root] = {alias.name if alias.asname else root} if root in _ROOTS else set()
            self.check(alias.lineno, {alias.name} if root in _ROOTS else set())

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        is_ours = not node.level and str(node.module).partition(".")[0] in _ROOTS
        for alias in node.names:
            if alias.name != "*":
                meanings = self.names[alias.asname or alias.name] = (
                    {f"{node.module}.{alias.name}"} if is_ours else set()
                )
                self.check(alias.lineno, meanings)
            elif is_ours:
                self.check(node.lineno, {str(node.module)})
                module = _resolved(str(node.module))[0]
                self.names |= {name: {f"{node.module}.{name}"} for name in getattr(module, "__all__", ())}

    def visit_Assign(self, node: ast.Assign) -> None:
        meanings = self.meanings(node.value)
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.names[target.id] = meanings or (self.front_ends() if target.id == "F" else set())

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.names[node.id] = set()

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and self.meanings(node):
            self.check(node.lineno, self.meanings(node))
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        meanings = sorted(self.meanings(node.func))
        for keyword in node.keywords:
            if meanings and keyword.arg and all(_refuses(_resolved(each)[0], keyword.arg) for each in meanings):
                self.found.add((keyword.lineno, f"{meanings[0]}({keyword.arg}=)"))
        self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        """The body waits, as it may use a name that is imported further down."""
        for each in *getattr(node, "decorator_list", ()), node.args:
            self.visit(each)
        self.bodies.append((node, self.names))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def read(self, tree: ast.AST) -> None:
        self.visit(tree)
        while self.bodies:
            function, outer = self.bodies.pop()
            own = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]  # type: ignore[attr-defined]
            self.names = outer
            self.names = outer | {name: self.front_ends() if name == "F" else set() for name in own}
            body = function.body  # type: ignore[attr-defined]
            for statement in body if isinstance(body, list) else [body]:
                self.visit(statement)


def missing_names(source: bytes) -> Iterator[tuple[int, str]]:
    """Each with its line."""
    reader = _Reader()
    reader.read(ast.parse(source))
    yield from sorted(reader.found)
