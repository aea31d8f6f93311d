import json

import pytest

import ndgrad as mx
from ndgrad import autograd, nd, profiler
from ndgrad.gluon import nn
from tests.autograd.support import network
from tests.core.support import in_threads, run_alone, variable


@pytest.fixture(autouse=True)
def trace(tmp_path):
    profiler.set_config(filename=tmp_path / "trace.json")
    yield tmp_path / "trace.json"
    profiler.set_state("stop")
    profiler.dumps(reset=True)


def counts(category="operator", **options):
    rows = json.loads(profiler.dumps(format="json", **options))["Time"].get(category, {})
    return {name: row["Count"] for name, row in rows.items()}


def events(trace, phase="X"):
    return [each for each in json.loads(trace.read_text())["traceEvents"] if each["ph"] == phase]


def test_time_and_memory_of_forward_and_backward(trace):
    x = variable([[1] * 100] * 100)
    profiler.set_state("run")
    with autograd.record():
        y = nd.mean(nd.dot(x, x) + 1)
    y.backward(retain_graph=True)
    y.backward()
    profiler.set_state("stop")
    x + x
    assert counts() == dict(dot=1, add=1, mean=1, _backward_dot=2, _backward_add=2, _backward_mean=2)
    memory = json.loads(profiler.dumps(format="json"))["Memory"]["operator"]
    assert 40 <= memory["add"]["Total"] < 41 and memory["mean"]["Total"] < 1
    rows = [line.split() for line in profiler.dumps().splitlines() if line.startswith("dot")]
    assert [row[:2] for row in rows] == [["dot", "1"]] * 2
    first, second = events(trace)[:2]
    assert (first["name"], second["name"]) == ("dot", "add") and first["args"]["line"].startswith(__file__)
    assert first["ts"] < first["ts"] + first["dur"] <= second["ts"]


@pytest.mark.parametrize(
    "options, names",
    [
        ({}, {"FullyConnected", "Activation", "sum"}),
        (dict(profile_symbolic=False), {"compiled_graph", "sum"}),
        (dict(profile_imperative=False), {"FullyConnected", "Activation"}),
        (dict(profile_imperative=False, profile_all=True), {"FullyConnected", "Activation", "sum"}),
        (dict(aggregate_stats=False), set()),
    ],
)
def test_a_hybridized_block(trace, options, names):
    net, x = network(nn.Dense(2, "relu"), hybrid=True), nd.ones((2, 2))
    profiler.set_config(filename=trace, **options)
    profiler.set_state("run")
    with autograd.record():
        net(x).sum().backward()
    assert counts() == dict.fromkeys(names | {f"_backward_{each}" for each in names}, 1)


def test_pausing_threads_sorting_and_resetting():
    x = nd.ones(1)
    profiler.set_state("run")
    in_threads(nd.exp, [x] * 3)
    profiler.pause()
    nd.log(x)
    profiler.resume()
    nd.sin(x)
    assert list(counts(sort_by="count", ascending=True).items()) == [("sin", 1), ("exp", 3)]
    assert list(counts(sort_by="count", reset=True)) == ["exp", "sin"] and counts() == {}


def test_the_file_waits_for_dump(trace):
    profiler.set_config(filename=trace, continuous_dump=False, profile_memory=False)
    profiler.set_state("run")
    assert nd.ones(1).size and not trace.exists()
    for finished, count in (False, 1), (True, 2), (True, 2):
        profiler.dump(finished)
        nd.ones(1)
        assert len(events(trace)) == count and not events(trace, "C")


def test_marks_whose_names_stay_text(trace):
    domain, odd = profiler.Domain("mine"), 'a "name"\n]}'
    profiler.set_state("run")
    with domain.new_task(odd), domain.new_frame("batch"), profiler.Event("once"):
        counter = domain.new_counter("rows", 3)
        counter += 2
        counter.decrement()
        domain.new_marker("here").mark("global")
    profiler.dump()
    assert (counts("mine"), counts("mine,frame"), counts("event")) == ({odd: 1}, {"batch": 1}, {"once": 1})
    assert [each["args"]["rows"] for each in events(trace, "C")] == [3, 5, 4]
    assert events(trace)[-1]["name"] == odd and events(trace, "i")[0]["s"] == "g"


def test_a_program_that_never_stops_it(trace):
    run_alone(f"mx.profiler.set_config(filename={str(trace)!r}); mx.profiler.set_state('run'); nd.ones(1)")
    assert [each["name"] for each in events(trace)] == ["ones"]


def test_refusals(trace):
    profiler.set_config(filename=trace / "below")
    for words, call in {
        "below": lambda: profiler.set_state("run"),
        "state must be": lambda: profiler.set_state("go"),
        "profile_process": lambda: profiler.pause("server"),
        "sort_by": lambda: profiler.dumps(sort_by="name"),
        "not started": profiler.Event("x").stop,
    }.items():
        with pytest.raises(mx.MXNetError, match=words):
            call()


def test_a_file_that_goes_away_stops_nothing(trace):
    profiler.set_config(filename=trace, dump_period=1e-9)
    profiler.set_state("run")
    trace.unlink()
    nd.ones(1)
    assert len(events(trace)) == 1
    trace.unlink()
    trace.parent.rmdir()
    with pytest.warns(RuntimeWarning, match="in memory"):
        nd.ones(1)
    trace.parent.mkdir()
    profiler.dump()
    assert len(events(trace)) == 1
