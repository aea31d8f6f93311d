"""The operator table: one module of `ROWS` for each family. `test_table.py` checks every row."""

import importlib
import pkgutil


def rows():
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("test_")]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    return [row for module in modules for row in getattr(module, "ROWS", ())]
