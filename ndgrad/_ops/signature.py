"""What an operator's body declares. Eager calls, graphs, `help` and the stubs all read it from here."""

import inspect
import typing
from collections.abc import Callable
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import members

Arrays = tuple[NDArray, ...]


class Signature:
    """In a graph, the parameters that take arrays are a node's inputs, and the others are its attributes.

    One whose name starts with an underscore is for the operator's own class to pass, and is neither.
    """

    def __init__(self, body: Callable[..., Any]) -> None:
        self.python = inspect.signature(body)
        self.annotations = typing.get_type_hints(body)
        self.returns = self.annotations.get("return", Any)
        declared = self.python.parameters.values()
        self.positional = [each.name for each in declared if each.kind is each.POSITIONAL_OR_KEYWORD]
        self.variadic = next((each.name for each in declared if each.kind is each.VAR_POSITIONAL), None)

        public = [each for each in declared if each.name[0] != "_" and each.name != "out"]
        self.defaults = {each.name: each.default for each in public if each.default is not each.empty}
        self.lists = {each.name for each in public if each.name == self.variadic or self.takes(each.name, Arrays)}
        self.arrays = [each.name for each in public if each.name in self.lists or self.takes(each.name, NDArray)]
        self.attributes = [each.name for each in public if each.name not in self.arrays]

    def takes(self, name: str, kind: Any) -> bool:
        return kind in members(self.annotations.get(name, Any))

    def declared(self, name: str) -> tuple[str, Any, Any]:
        """A parameter's name, annotation and default, from which a converter is made."""
        return name, self.annotations[name], self.python.parameters[name].default
