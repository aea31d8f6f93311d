"""Operators: MXNet's signatures, defaults and quirks, composed from primitives.

Importing this package registers them all.
"""

import importlib
import pkgutil

from ndgrad._ops import legacy, nn

for _package in (legacy, nn):
    for _family in pkgutil.iter_modules(_package.__path__):
        importlib.import_module(f"{_package.__name__}.{_family.name}")
