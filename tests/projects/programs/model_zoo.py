"""Runs the test that each of the named modules of gluoncv2 has at its end, and prints the models that were tested."""

import contextlib
import io
import json
import runpy
import sys


def tested_by(module):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        runpy.run_module(f"gluoncv2.models.{module}", run_name="__main__")
    return shown.getvalue().splitlines()


if __name__ == "__main__":
    print(json.dumps({module: tested_by(module) for module in sys.argv[1:]}))
