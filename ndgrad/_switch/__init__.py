"""Gives programs ndgrad when they ask for MXNet."""

import sys


def install_as_mxnet() -> None:
    """From now on, `import mxnet` and every `mxnet.x.y` give ndgrad, here and in worker processes."""
    from ndgrad._switch import finder, old_numpy

    loaded = sys.modules.get("mxnet")
    if loaded is not None and not hasattr(loaded, "_ndgrad"):
        place = getattr(loaded, "__file__", None) or "an unknown place"
        raise ImportError(f"the real MXNet is already imported, from {place}; call install_as_mxnet() before that")
    sys.path[:] = [finder.FOLDER, *[each for each in sys.path if each != finder.FOLDER]]
    finder.install()
    old_numpy.restore()
