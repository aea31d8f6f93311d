"""Imports `mxnet.x.y` as the very module `ndgrad.x.y`, so that there is one of each class."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ndgrad._base.missing import LACKING

# It holds `mxnet.py` alone. Child processes inherit the search path, however `multiprocessing` starts them.
FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def module_for(name: str) -> ModuleType | None:
    """Some of MXNet's modules are only attributes here, such as `ndarray.ndarray`."""
    found = sys.modules["ndgrad"]
    for part in name.split(".")[1:]:
        path = f"{found.__name__}.{part}"
        try:
            found = importlib.import_module(path)
        except ModuleNotFoundError as error:
            if not f"{path}.".startswith(f"{error.name}."):
                raise
            member = getattr(found, part, None)
            if not (isinstance(member, ModuleType) and member.__name__.startswith("ndgrad.")):
                return None
            found = member
    return found


def register(name: str, module: ModuleType) -> None:
    sys.modules[name] = module
    vars(module).setdefault("__path__", [])  # it may be a package in MXNet; Python asks for no child without this


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "mxnet":  # whatever the program has since put on the search path
            return PathFinder.find_spec(name, [FOLDER])
        if not name.startswith("mxnet."):
            return None
        if module_for(name) is None:
            raise ModuleNotFoundError(f"No module named {name!r}: {LACKING}", name=name)
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        register(module.__name__, module_for(module.__name__) or module)


def install() -> None:
    sys.meta_path[:] = [Finder(), *[each for each in sys.meta_path if not isinstance(each, Finder)]]
