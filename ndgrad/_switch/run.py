"""Runs a whole program with ndgrad as its MXNet, as `python` itself would run it."""

import os
import runpy
import sys
import traceback
from importlib.util import find_spec

from ndgrad._switch import FOLDER, install_as_mxnet


def _exists(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError as error:
        if not module.startswith(f"{error.name}."):
            raise
        return False


def run(target: str, arguments: list[str], is_module: bool) -> None:
    sys.argv[:] = [target, *arguments]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")]))
    if not is_module and not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(target))
    install_as_mxnet()
    sys.path.insert(1, sys.path.pop(0))  # programs take `sys.path[0]` for their own folder
    try:
        if not (_exists(target) if is_module else os.path.exists(target)):
            raise SystemExit(f"ndgrad run: there is no {'module' if is_module else 'file'} {target!r}")
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        hook = traceback.print_exception if sys.excepthook is sys.__excepthook__ else sys.excepthook
        hook(type(error), error, frames)
        raise SystemExit(1) from None
