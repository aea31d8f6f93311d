"""Every operator with varied arguments, here and in MXNet 1.9.1. Each difference must be a documented one.

`NDGRAD_DIFFERENTIAL=7x5` draws five times as many calls from seed 7. With `-s`, the run prints its counts.
"""

import collections
import os

import pytest

import ndgrad as mx
from tests.compat.differential import signatures
from tests.compat.differential.calls import TABLE, calls, optional, table_calls
from tests.compat.differential.compare import MXNet, compare, differences, run
from tests.compat.differential.corruption import unnoticed
from tests.compat.differential.known import KNOWN, PAGES, is_known
from tests.compat.differential.known.entry import Excuse, Refusal
from tests.compat.differential.uncompared import SIGNATURES, UNCOMPARED
from tests.compat.differential.worker import CRASHED, evaluate, function_of, signature
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT
from tests.optable.symbols import is_numpy

pytestmark = needs_mxnet
SEED, ROUNDS = map(int, os.environ.get("NDGRAD_DIFFERENTIAL", "0x1").split("x"))
RETRIES = 12  # further rounds, for a parameter that chance has left out


@pytest.fixture(scope="module")
def mxnet():
    worker = MXNet(MXNET_PYTHON)
    yield worker
    worker.close()


@pytest.fixture(scope="module")
def mxnet_in_dirty_memory():
    """So that what MXNet leaves unwritten cannot be right by chance."""
    worker = MXNet(MXNET_PYTHON, MALLOC_PERTURB_="65")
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


def comparable(name, theirs):
    """The operator, as "", and the optional parameters that both libraries have."""
    shared = {each[0] for each in theirs["parameters"]} | set(theirs["described"])
    if is_numpy(name) and not is_numpy(getattr(function_of(mx, name), "_name", name)):
        shared = set()  # it is an operator of `nd`, whose row answers for them
    return {"", *[key for key in optional(name) if key in shared]}


def keys_of(name, entries):
    return {key for operator, _, key in (each.partition(":") for each in entries) if operator == name}


@pytest.mark.parametrize("name", TABLE)
def test_signature(name, their_signatures):
    theirs, expected = their_signatures[name], all(row.in_mxnet for row in TABLE[name])
    if theirs is None:
        assert is_numpy(name) or not expected, "MXNet has no such operator; if that is meant, set `in_mxnet=False`"
        assert not keys_of(name, [*SIGNATURES, *UNCOMPARED]), "MXNet lacks it, so it needs no entry"
    else:
        assert expected, "MXNet has this operator, though its row says otherwise"
        found = signatures.differences(name, theirs)
        assert set(found) == keys_of(name, SIGNATURES), found


@pytest.mark.parametrize("name", TABLE)
def test_calls(name, mxnet, their_signatures, counts):
    if (theirs := their_signatures[name]) is None:
        pytest.skip("MXNet lacks this function")
    takes_out = bool(theirs["described"]) or any(each[0] == "out" for each in theirs["parameters"])
    counts["operators"] += 1
    wanted, spared = comparable(name, theirs), keys_of(name, UNCOMPARED)
    left, compared, problems = set() if "" in spared else wanted - spared, set(), []
    for attempt in range(1 + RETRIES):
        drawn = calls(name, f"{SEED}.{attempt}", 1 if attempt else ROUNDS, takes_out)
        outcome = compare(mxnet, [x for x in drawn if not attempt or left & {"", *x.changed}], is_known)
        counts.update(outcome.counts)
        problems += map(str, outcome.unknown)
        problems += [line for each in outcome.excused for line in unnoticed(*each, is_known)]
        compared |= outcome.compared
        if not (left := left - compared):
            break
    problems += [f"{name}:{key} is never compared" for key in sorted(left)]
    problems += [f"{name}:{key} needs no entry in UNCOMPARED" for key in sorted(spared - (wanted - compared))]
    assert not problems, "\n".join(problems[:10])


@pytest.mark.parametrize("excuse", KNOWN, ids=str)
def test_an_excuse_is_needed_and_checks_our_result(excuse, mxnet_in_dirty_memory):
    call = excuse.example
    answers = (mxnet_in_dirty_memory.ask(evaluate, *call.request()) for _ in range(RETRIES))
    ours, theirs = run(call), next((each for each in answers if "output" in each), CRASHED)  # some crash by chance
    found = differences(call, ours, theirs)
    assert found, f"{call} does not differ. {theirs.get('error', '')}"
    assert [str(d) for d in found if not is_known(d)] == []
    is_needed = any(not any(other.covers(d) for other in KNOWN if other is not excuse) for d in found)
    assert is_needed, f"other excuses cover {call}"
    assert unnoticed(call, ours, theirs, is_known) == []


@pytest.mark.parametrize("excuse", [each for each in KNOWN if isinstance(each, Refusal)], ids=str)
def test_a_refusal_holds_for_no_valid_call(excuse):
    valid = [call for name in TABLE if excuse.concerns(name) for call in table_calls(name)]
    assert [str(call) for call in valid if excuse.when(call)] == []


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


def test_the_lists_name_operators_that_exist():
    assert [each for each in [*UNCOMPARED, *SIGNATURES] if each.partition(":")[0] not in TABLE] == []
    assert [x for each in KNOWN for x in each.names.split() if not any(map(Excuse("", x).concerns, TABLE))] == []
