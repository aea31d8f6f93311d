"""Run the benchmarks of precision alone."""

import argparse
from pathlib import Path

from bench.precision.compare import compare
from ndgrad import runtime

parser = argparse.ArgumentParser(prog="python -m bench.precision", description=__doc__)
parser.add_argument("--only", default="", help="a regular expression for the names to run")
parser.add_argument("--rounds", type=int, default=9, help="turns for each library (default: 9)")
parser.add_argument("--keep", type=Path, help="a folder in which the float32 and ONNX files stay from run to run")
options = parser.parse_args()
compare(runtime.thread_count(), options.rounds, options.only, options.keep)
