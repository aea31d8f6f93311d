"""Operators: MXNet's signatures, defaults and quirks, composed from primitives.

Importing this package registers all but those of `np`.
"""

import importlib
import pkgutil

from ndgrad._ops import contrib, nd, nn, optim, quantized, vision

for _package in nd, nn, contrib, vision, optim, quantized:
    for _family in pkgutil.iter_modules(_package.__path__):
        importlib.import_module(f"{_package.__name__}.{_family.name}")
