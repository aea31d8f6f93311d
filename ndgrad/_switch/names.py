"""Finds what Python source uses of MXNet that ndgrad lacks, without running it."""

import ast
import builtins
from dataclasses import dataclass, field
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy

import ndgrad
from ndgrad._core.operator import Operator
from ndgrad._switch import calls, members, old_numpy
from ndgrad._switch.finder import module_for

_ROOTS = "mxnet", "ndgrad", "numpy"
_FRONT_ENDS = {"mxnet.nd", "mxnet.sym"}  # what `F` may be
_INSTANCE = "()"  # after a dotted name: what calling it gives

Names = dict[str, set[str]]  # the dotted names that each variable may stand for


@dataclass
class Reading:
    """Of one file. Whether a member is missing depends on what the other files define."""

    found: set[tuple[int, str]] = field(default_factory=set)
    # The line, the member, the class that lacks it, and whether the object is `self`.
    members: set[tuple[int, str, str, bool]] = field(default_factory=set)
    defined: set[str] = field(default_factory=set)
    set_on_self: set[str] = field(default_factory=set)  # in a subclass, under a name that its base has in MXNet
    imported: set[str] = field(default_factory=set)
    computed: set[int] = field(default_factory=set)  # the lines that look a name up in one of MXNet's modules

    def missing(self, project: list["Reading"]) -> list[tuple[int, str]]:
        """Each with its line."""
        found = set(self.found)
        for line, name, owner, is_self in self.members:
            if not any(name in each.defined or (is_self and name in each.set_on_self) for each in project):
                found.add((line, f"{owner}.{name}"))
        return sorted(found)


def _resolved_in_numpy(name: str = "", *inner: str) -> tuple[Any, str | None]:
    """Only its top level is looked into."""
    if not name or old_numpy.is_restored(name):
        return None, None
    if not hasattr(numpy, name) and not find_spec(f"numpy.{name}"):
        return None, f"numpy.{name}"
    return None if inner else getattr(numpy, name, None), None


def _resolved(dotted: str) -> tuple[Any, str | None]:
    """What it names, or else its shortest start that names nothing. Only modules and classes are looked into."""
    parts = dotted.split(".")
    if _INSTANCE in dotted:
        return None, None
    if parts[0] == "numpy":
        return _resolved_in_numpy(*parts[1:])
    found: Any = ndgrad
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, ModuleType | type):
            return None, None
        if hasattr(found, part):
            found = getattr(found, part)
        elif isinstance(found, ModuleType) and (module := module_for(f"{found.__name__}.{part}")):
            found = module
        else:
            return None, ".".join(parts[:count])
    return found, None


def _class_of(meanings: set[str]) -> type | None:
    """Of an object that can only be what one call gives."""
    if len(meanings) != 1 or not (dotted := next(iter(meanings))).endswith(_INSTANCE) or dotted.startswith("numpy"):
        return None
    maker = _resolved(dotted.removesuffix(_INSTANCE))[0]
    if isinstance(maker, type):
        return maker
    if isinstance(maker, Operator) or maker is ndgrad.nd.array:
        return ndgrad.nd.NDArray
    return ndgrad.sym.Symbol if getattr(maker, "__module__", "") == "ndgrad.symbol" or maker is ndgrad.sym.var else None


def _is_self(node: ast.AST) -> bool:
    match node:
        case ast.Name("self") | ast.Call(ast.Name("super")):
            return True
    return False


def _bound_names(tree: ast.AST) -> set[str]:
    """All that the file binds, in any scope."""
    bound = set(dir(builtins))
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            bound.add((node.asname or node.name).partition(".")[0])
        else:
            bound.update(each for key in ("name", "arg", "rest") if isinstance(each := getattr(node, key, None), str))
    return bound


class _Reader(ast.NodeVisitor):
    """It follows imports and plain assignments, in the order of the text."""

    def __init__(self) -> None:
        self.names: Names = {}
        self.reading = Reading()
        self.bodies: list[tuple[Any, Names, set[str]]] = []
        self.instance: set[str] = set()  # what `self` is, in the class that is being read
        self.starred: list[str] = []  # the modules of `import *`

    def meanings(self, node: ast.AST) -> set[str]:
        if isinstance(node, ast.Attribute):
            return {f"{each}.{node.attr}" for each in self.meanings(node.value) if _INSTANCE not in each}
        if isinstance(node, ast.Call):
            return {each + _INSTANCE for each in self.meanings(node.func) if _INSTANCE not in each}
        if isinstance(node, ast.IfExp):
            return self.meanings(node.body) | self.meanings(node.orelse)
        return self.names.get(node.id, set()) if isinstance(node, ast.Name) else set()

    def uses_mxnet(self) -> bool:
        return bool(self.reading.imported & {"mxnet", "ndgrad"})

    def front_ends(self) -> set[str]:
        """What a variable named `F` is taken for, in a file that imports MXNet."""
        return _FRONT_ENDS if self.uses_mxnet() else set()

    def check(self, line: int, meanings: set[str]) -> None:
        missing = [_resolved(each)[1] for each in sorted(meanings)]
        if missing and all(missing):
            self.reading.found.add((line, str(missing[0])))

    # Names.

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.reading.imported.add(root := alias.name.partition(".")[0])
            self.names[alias.asname or root] = {alias.name if alias.asname else root} if root in _ROOTS else set()
            self.check(alias.lineno, {alias.name} if root in _ROOTS else set())

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        self.reading.imported.add(root := "" if node.level else str(node.module).partition(".")[0])
        for alias in node.names:
            if alias.name != "*":
                meanings = {f"{node.module}.{alias.name}"} if root in _ROOTS else set()
                self.names[alias.asname or alias.name] = meanings
                self.check(alias.lineno, meanings)
                continue
            module = _resolved(str(node.module))[0] if root in _ROOTS else None
            self.starred.append(str(node.module) if module else "")
            self.check(node.lineno, {str(node.module)} if root in _ROOTS else set())
            public = getattr(module, "__all__", [each for each in dir(module) if each[0] != "_"])
            self.names |= {name: {f"{node.module}.{name}"} for name in public}

    def visit_Assign(self, node: ast.Assign) -> None:
        meanings = self.meanings(node.value)
        self.generic_visit(node)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.names[target.id] = meanings or (self.front_ends() if target.id == "F" else set())

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.names[node.id] = set()
            self.reading.defined.add(node.id)  # it may be in a class's body

    def check_starred(self, tree: ast.AST) -> None:
        """A name that nothing binds must have come by `import *`."""
        if self.starred and all(self.starred):
            known = _bound_names(tree) | self.names.keys()
            for node in ast.walk(tree):
                if isinstance(node, ast.Name) and node.id not in known and not node.id.startswith("__"):
                    self.reading.found.add((node.lineno, f"{node.id}, from {self.starred[-1]} import *"))

    # Members.

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and self.meanings(node):
            self.check(node.lineno, self.meanings(node))
            return
        self.visit(node.value)
        is_self = _is_self(node.value)
        kind = _class_of(self.names.get("self", set()) if is_self else self.meanings(node.value))
        owner = kind or members.likely_owner(node.attr)
        is_mxnets = owner is not None and members.only_in_mxnet(owner, node.attr)
        if isinstance(node.ctx, ast.Store) and (is_self or not is_mxnets):
            (self.reading.set_on_self if kind and is_mxnets else self.reading.defined).add(node.attr)
        elif owner and members.lacks(owner, node.attr) and self.uses_mxnet():
            self.reading.members.add((node.lineno, node.attr, owner.__name__, is_self))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        outer, bases = self.instance, [self.meanings(each) for each in node.bases]
        self.instance = {each + _INSTANCE for each in bases[0]} if len(bases) == 1 else set()
        kind = _class_of(self.instance)
        for each in node.body:
            if kind and isinstance(each, ast.FunctionDef) and members.only_in_mxnet(kind, each.name):
                self.reading.found.add((each.lineno, f"{kind.__name__}.{each.name}, so nothing calls this override"))
        self.generic_visit(node)
        self.instance, self.names[node.name] = outer, set()

    # Calls.

    def visit_Call(self, node: ast.Call) -> None:
        self.check_lookup(node)
        name, refused = "", []
        if meanings := sorted(self.meanings(node.func)):
            by_meaning = [calls.refusals(_resolved(each)[0], node) for each in meanings]
            name, refused = meanings[0], by_meaning[0] if all(by_meaning) else []
        elif isinstance(node.func, ast.Attribute) and self.uses_mxnet():
            name, refused = node.func.attr, calls.refusals_of_any_object(node.func.attr, node)
            if not (refused or _is_self(node.func.value)) and (kind := _class_of(self.meanings(node.func.value))):
                name, refused = f"{kind.__name__}.{name}", calls.refusals(getattr(kind, name, None), node)
        self.reading.found.update((line, name + text) for line, text in refused)
        self.generic_visit(node)

    def check_lookup(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                self.visit(ast.copy_location(ast.Attribute(owner, name, ast.Load()), node))
            case ast.Call(ast.Name("getattr"), [owner, name, *_]) if not isinstance(name, ast.Constant):
                if any(each.startswith("mxnet") and _INSTANCE not in each for each in self.meanings(owner)):
                    self.reading.computed.add(node.lineno)
            case ast.Call(ast.Name("setattr"), [_, ast.Constant(str(name)), _]):
                self.reading.defined.add(name)
            case ast.Call(function, [ast.Constant(str(name))]) if name.startswith("mxnet."):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    self.check(node.lineno, {name})

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        """The body waits, as it may use a name that is imported further down."""
        for each in *getattr(node, "decorator_list", ()), node.args:
            self.visit(each)
        self.reading.defined.add(getattr(node, "name", ""))
        self.bodies.append((node, self.names, self.instance))

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def read(self, tree: ast.AST) -> None:
        self.visit(tree)
        self.check_starred(tree)
        while self.bodies:
            function, outer, instance = self.bodies.pop()
            own = [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]
            self.names = outer | {name: dict(F=self.front_ends(), self=instance).get(name, set()) for name in own}
            for statement in function.body if isinstance(function.body, list) else [function.body]:
                self.visit(statement)


def read_source(source: bytes) -> Reading:
    reader = _Reader()
    reader.read(ast.parse(source))
    return reader.reading
