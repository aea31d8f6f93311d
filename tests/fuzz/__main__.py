"""python -m tests.fuzz TARGET [libFuzzer's options]: fuzz one reader, with its corpus and faults in build/fuzz."""

import hashlib
import importlib
import random
import resource
import sys
import warnings
from pathlib import Path

import atheris

MOST_BYTES = 256 << 20  # of address space beyond what the process starts with, so untouched pages count too
MOST_SECONDS = 10
# ndgrad imports these on first use, which would be too late for the fuzzer to see their branches.
MODULES = dict(params=["_formats.arrays"], symbol=["symbol", "numpy", "_graph.np_call"], records=["recordio"])

name, *options = sys.argv[1:]
with atheris.instrument_imports(include=["ndgrad"]):
    for module in MODULES[name]:
        importlib.import_module(f"ndgrad.{module}")
    from tests.fuzz.targets import TARGETS

from tests.fuzz import graphs  # noqa: E402
from tests.fuzz.seeds import SEEDS  # noqa: E402


def change_graph(data, most, seed):
    chance = random.Random(seed)
    try:
        if chance.random() < 0.85 and len(changed := graphs.changed(data, chance.choice(seeds), chance)) <= most:
            return changed
    except (ValueError, IndexError, RecursionError):
        pass
    return atheris.Mutate(data, most)


warnings.simplefilter("ignore")
seeds, corpus = list(SEEDS[name]()), Path("build/fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for each in seeds:
    (corpus / hashlib.sha1(each).hexdigest()).write_bytes(each)

limits = [f"-timeout={MOST_SECONDS}", "-max_len=8192", f"-artifact_prefix={corpus}-", "-print_final_stats=1"]
mutator = dict(custom_mutator=change_graph) if name == "symbol" else {}
atheris.Setup([sys.argv[0], *limits, *options, str(corpus)], TARGETS[name], **mutator)
cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MOST_BYTES
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
atheris.Fuzz()
