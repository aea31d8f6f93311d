"""Gives programs ndgrad when they ask for MXNet."""

import importlib
import os
import sys

# It holds `mxnet.py` alone. Child processes inherit the search path, however `multiprocessing` starts them.
FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "path")


def install_as_mxnet() -> None:
    """From now on, `import mxnet` and every `mxnet.x.y` give ndgrad, here and in worker processes."""
    loaded = sys.modules.get("mxnet")
    if loaded is not None and not hasattr(loaded, "_ndgrad"):
        place = getattr(loaded, "__file__", None) or "an unknown place"
        raise ImportError(f"the real MXNet is already imported, from {place}; call install_as_mxnet() before that")
    sys.path[:] = [FOLDER, *[each for each in sys.path if each != FOLDER]]
    importlib.import_module("mxnet")
