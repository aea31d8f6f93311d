"""Loads one of NVIDIA's libraries through ctypes."""

import ctypes
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any


def places_of(file: str) -> Iterator[str]:
    """In NVIDIA's wheels, and then wherever the system looks."""
    for folder in sys.path:
        yield from map(str, sorted(Path(folder, "nvidia").glob(f"*/lib/{file}")))
    yield file


def load(
    name: str, candidates: Iterable[str], declare: Callable[[Any], None], job: str, package: str
) -> tuple[Any, str]:
    """The library and where it is from, or None and why. `declare` raises OSError if one does not suit."""
    variable = f"NDGRAD_{name.upper()}"
    chosen = os.environ.get(variable)
    if chosen == "0":
        return None, f"{name} is turned off by {variable}=0"
    cause = f"no {name} for this driver was found, so ndgrad uses its own {job}; {package} has it"
    for path in [chosen] if chosen else candidates:
        try:
            loaded = ctypes.CDLL(path)
            declare(loaded)
            return loaded, f"{name} is {path}"
        except (OSError, AttributeError) as error:
            if chosen or os.path.isabs(path):
                cause = f"ndgrad cannot load {variable if chosen else path}, and uses its own {job}: {error}"
    if chosen:
        warnings.warn(cause, stacklevel=1)
    return None, cause
