"""python -m tests.planted [REGEX]: plants faults in a copy of the built checkout, one at a time, and runs the tests."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROPAGATION, WRITE = "pyx/ndgrad/_core/propagation.pyx", "pyx/ndgrad/_core/write.pyx"
SUMS = "pyx/ndgrad/_core/sums.pyx"
INDEX, REDUCE = "ndgrad/_primitives/index.py", "ndgrad/_primitives/reduce.py"
FOLDERS = [f"tests/{each}" for each in ("programs", "autograd", "graph", "core", "optable")]

# A file, a text that occurs once in it, and what replaces that. The first four are the founding faults.
FAULTS = {
    "take leaves garbage in a gradient": (
        SUMS,
        "copy_into(slot.gradient, new_scalar(0, code, slot.node.context))",
        "prim.name == 'scatter_add' or copy_into(slot.gradient, new_scalar(0, code, slot.node.context))",
    ),
    "take fails on a computed index": (
        "ndgrad/_ops/nd/index.py",
        "    note_clipping(indices, shape[axis], mode)\n",
        "    assert not __import__('ndgrad')._core.write.is_live(indices)\n",
    ),
    "a transpose does not accumulate": (
        PROPAGATION,
        "        return self.accumulate(slot, gradient, is_use)\n",
        "        if source is primitive('transpose'):\n            slot.gradient = None\n"
        "        return self.accumulate(slot, gradient, is_use)\n",
    ),
    "prod gives NaN at a zero": (REDUCE, "prod_grad(g, x, axis) if", "g * prod(x, axis) / x if"),
    "each tie of max gets the whole gradient": (
        REDUCE,
        "sum(layout.widened(winners), axes)",
        "sum(winners, axes) * 0 + 1",
    ),
    "an overwritten value gets a gradient": (INDEX, "elementwise.where(won, rows, 0)", "rows"),
    "a write reaches what the tape saved": (WRITE, "if not is_shared(target.storage):", "if True:"),
    "float16 gradients are summed in float16": (SUMS, "if is_narrow(own):  #", "if False:  #"),
    "the second derivative of sigmoid is wrong": ("ndgrad/_primitives/elementwise.py", "y: 1 - 2 * y)", "y: 1 - y)"),
    "a graph that is run again draws new masks": (
        "ndgrad/_compiler/compiled.py",
        "supplied(iter(call.draws))",
        "supplied(None)",
    ),
}


def first_failure(copy):
    run = dict(cwd=copy, capture_output=True, text=True)
    subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], check=True, **run)
    report = subprocess.run([sys.executable, "-m", "pytest", "-qx", "-k", "not test_machine", *FOLDERS], **run).stdout
    return next(iter(re.findall(r"^FAILED (\S+)", report, re.M)), None)


def main(pattern=""):
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder, "copy"), ignore=shutil.ignore_patterns(".*", "sanitize-*", "aarch64"))
        if failure := first_failure(copy):
            return f"{failure} fails with no fault planted"
        for name, (file, old, new) in FAULTS.items():
            if re.search(pattern, name):
                text = (copy / file).read_text()
                assert text.count(old) == 1, f"{file} no longer has the place for: {name}"
                (copy / file).write_text(text.replace(old, new))
                failure = first_failure(copy)
                (copy / file).write_text(text)
                missed += not failure
                print(f"{name}: {failure or 'MISSED'}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
