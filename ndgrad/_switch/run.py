"""Runs a whole program with ndgrad as its MXNet, as `python` itself would run it."""

import os
import sys
import traceback
from importlib.util import find_spec
from types import CodeType, ModuleType

from ndgrad._switch import install_as_mxnet
from ndgrad._switch.finder import FOLDER


def _module_code(name: str, main: ModuleType) -> CodeType:
    try:
        spec = find_spec(name)
        spec = find_spec(f"{name}.__main__") if spec and spec.submodule_search_locations is not None else spec
    except ModuleNotFoundError as error:
        if not name.startswith(f"{error.name}."):
            raise
        spec = None
    if spec is None:
        raise SystemExit(f"ndgrad run: there is no module {name!r} to run")
    vars(main).update(__spec__=spec, __package__=spec.parent, __loader__=spec.loader, __file__=spec.origin)
    sys.argv[0] = str(spec.origin)
    return spec.loader.get_code(spec.name)  # type: ignore[union-attr]


def _script_code(path: str, main: ModuleType) -> CodeType:
    if not os.path.isfile(path):
        raise SystemExit(f"ndgrad run: there is no file {path!r}")
    main.__file__ = os.path.abspath(path)
    with open(path, "rb") as file:
        return compile(file.read(), main.__file__, "exec", dont_inherit=True)


def run(target: str, arguments: list[str], is_module: bool) -> None:
    sys.argv[:] = [target, *arguments]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")]))
    if not is_module and not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(target))
    install_as_mxnet()
    sys.path.insert(1, sys.path.pop(0))  # programs take `sys.path[0]` for their own folder
    sys.modules["__main__"] = main = ModuleType("__main__")  # runpy would take it away again before the exit handlers
    try:
        exec((_module_code if is_module else _script_code)(target, main), vars(main))
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") == __name__:
            frames = frames.tb_next
        hook = traceback.print_exception if sys.excepthook is sys.__excepthook__ else sys.excepthook
        hook(type(error), error, frames)
        raise SystemExit(1) from None
