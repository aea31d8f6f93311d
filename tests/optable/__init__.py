"""The operator table: one module of `ROWS` for each family. `test_table.py` checks every row."""

import importlib
import pkgutil


def rows(nested=True):
    """Without `nested`, only those of `nd`."""
    modules = (pkgutil.walk_packages if nested else pkgutil.iter_modules)(__path__, f"{__name__}.")
    names = [module.name for module in modules if ".test_" not in module.name]
    return [row for name in names for row in getattr(importlib.import_module(name), "ROWS", ())]
