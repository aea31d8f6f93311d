"""The operators of `np` and `npx`: NumPy's signatures and rules, with float32 as the default, over the same primitives.

Importing this package registers them all. That waits for their first use, to keep `import ndgrad` fast.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
