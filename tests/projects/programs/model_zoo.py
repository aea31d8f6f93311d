"""Runs the test that each of the named modules of gluoncv2 has at its end, and prints the names of those that pass."""

import importlib
import json
import sys

if __name__ == "__main__":
    passed = []
    for name in sys.argv[1:]:
        importlib.import_module(f"gluoncv2.models.{name}")._test()
        passed.append(name)
    print(json.dumps(passed))
