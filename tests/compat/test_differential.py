"""Every operator with varied arguments, here and in MXNet 1.9.1. Each difference must be a documented one.

`NDGRAD_DIFFERENTIAL=7x5` draws five times as many calls from seed 7. With `-s`, the run prints its counts.
"""

import collections
import os

import pytest

import ndgrad as mx
from tests.compat.differential import signatures
from tests.compat.differential.calls import calls, optional
from tests.compat.differential.compare import MXNet, compare
from tests.compat.differential.known import KNOWN, PAGES, is_known
from tests.compat.differential.uncompared import SIGNATURES, UNCOMPARED
from tests.compat.differential.worker import CRASHED, function_of, signature
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT
from tests.optable.symbols import is_numpy
from tests.optable.test_table import ROWS

pytestmark = needs_mxnet
SEED, ROUNDS = map(int, os.environ.get("NDGRAD_DIFFERENTIAL", "0x1").split("x"))
RETRIES = 12  # further rounds, for a parameter that chance has left out
TABLE = collections.defaultdict(list)
for row in ROWS:
    TABLE[row.name].append(row)


@pytest.fixture(scope="module")
def mxnet():
    worker = MXNet(MXNET_PYTHON)
    yield worker
    worker.close()


@pytest.fixture(scope="module")
def their_signatures(mxnet):
    mxnet.start(signature, [(name,) for name in TABLE])
    return dict(zip(TABLE, mxnet.finish(), strict=True))


@pytest.fixture(scope="module")
def counts():
    total = collections.Counter()
    yield total
    print("\n" + ", ".join(f"{name}: {count}" for name, count in total.items()))


def to_compare(name, theirs):
    """The operator, as "", and the optional parameters that both libraries have."""
    if name in UNCOMPARED:
        return set()
    shared = {each[0] for each in theirs["parameters"]} | set(theirs["described"])
    registered = getattr(function_of(mx, name), "_name", name)
    if is_numpy(name) and not is_numpy(registered):
        shared = set()  # it is an operator of `nd`, whose row answers for them
    return {"", *[key for key in optional(name) if key in shared and f"{name}:{key}" not in UNCOMPARED]}


@pytest.mark.parametrize("name", TABLE)
def test_calls_and_signature(name, mxnet, their_signatures, counts):
    theirs, expected = their_signatures[name], all(row.in_mxnet for row in TABLE[name])
    if theirs is None:
        assert is_numpy(name) or not expected, "MXNet has no such operator; if that is meant, set `in_mxnet=False`"
        pytest.skip("MXNet lacks this function")
    assert expected, "MXNet has this operator, though its row says otherwise"
    takes_out = bool(theirs["described"]) or any(each[0] == "out" for each in theirs["parameters"])
    found = signatures.differences(name, theirs)
    problems = [f"{key} {text}" for key, text in found.items() if f"{name}:{key}" not in SIGNATURES]
    counts["operators"] += 1
    left = to_compare(name, theirs)
    for attempt in range(1 + RETRIES):
        drawn = calls(name, TABLE[name], f"{SEED}.{attempt}", 1 if attempt else ROUNDS, takes_out)
        outcome = compare(mxnet, [x for x in drawn if not attempt or left & {"", *x.changed}], is_known)
        counts.update(outcome.counts)
        problems += map(str, outcome.unknown)
        if not (left := left - outcome.compared):
            break
    problems += [f"{name}:{key} is never compared" for key in sorted(left)]
    assert not problems, "\n".join(problems[:10])


def test_damage_to_mxnet_stays_in_its_batch(mxnet):
    mxnet.ask(setattr, "nd", None)
    assert "axis" in mxnet.ask(signature, "take")["described"]


def test_a_request_that_ends_the_process_costs_one_answer(mxnet):
    mxnet.start(getattr, [("__name__",), ("absent",), ("__version__",), ("absent",)])
    assert mxnet.finish() == ["mxnet", CRASHED, "1.9.1", CRASHED]
    assert mxnet.ask(getattr, "__name__") == "mxnet"


def test_the_documentation_states_each_difference():
    text = " ".join(" ".join((ROOT / "docs" / page).read_text() for page in PAGES).split())
    assert sorted(x for x in {*[each.quote for each in KNOWN], *SIGNATURES.values()} if x not in text) == []


def test_the_lists_name_parameters_that_exist():
    for name, _, key in (each.partition(":") for each in UNCOMPARED):
        assert name in TABLE and (not key or key in optional(name)), (name, key)
    assert [each for each in SIGNATURES if each.partition(":")[0] not in TABLE] == []
