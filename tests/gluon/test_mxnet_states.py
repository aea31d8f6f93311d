"""States files in MXNet's layout, written here. tests/compat/test_stored_jobs.py has those of MXNet itself."""

import contextlib
import io
import os
import pickle
import subprocess

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad._formats import params as params_format
from tests.core.support import assert_values


class Pickled:
    """It pickles as a call of the class `path`, and then a state."""

    def __init__(self, path, args, state):
        self.reduced = type(path.replace(".", "/"), (), {}), args, state

    def __reduce__(self):
        return self.reduced


def dumps(value):
    class Pickler(pickle._Pickler):
        def save_global(self, kind, name=None):
            if "/" not in kind.__name__:
                return super().save_global(kind, name)
            module, _, name = kind.__name__.replace("/", ".").rpartition(".")
            return self.write(f"c{module}\n{name}\n".encode())

    Pickler(file := io.BytesIO(), 3).dump(value)
    return file.getvalue()


def array(*values):
    params_format.write(file := io.BytesIO(), [nd.array(values, mx.cpu())])
    return Pickled("mxnet.ndarray.ndarray.NDArray", (None,), dict(handle=bytearray(file.getvalue()[24:-8])))


def optimizer(kind="SGD", **attributes):
    counts = dict(num_update=4, _index_update_count={0: 4, 1: 3}, _all_index_update_counts={})
    return Pickled(f"mxnet.optimizer.optimizer.{kind}", (), counts | attributes)


@pytest.fixture
def job(tmp_path):
    params = {name: gluon.Parameter(name, shape=(1,), init="zeros") for name in ("w9", "w10")}
    for each in params.values():
        each.initialize()
    trainer = gluon.Trainer(params, "sgd", dict(momentum=0.5))

    def load_and_step(content):
        (tmp_path / "job.states").write_bytes(content)
        trainer.load_states(tmp_path / "job.states")
        with autograd.record():
            loss = (params["w9"].data() + params["w10"].data()) * 0
        loss.backward()
        trainer.step(1)
        return nd.concat(params["w9"].data(), params["w10"].data(), dim=0)

    return trainer, load_and_step


def test_states_reach_the_parameters_in_mxnets_order(job):
    trainer, load_and_step = job
    saved = {0: array(10), 1: array(9)}, optimizer(momentum=np.float32(0.25), rescale_grad=0.125, aggregate_num=4)
    assert_values(load_and_step(dumps(saved)), [2.25, 2.5])
    assert (trainer.optimizer._index_update_count, trainer.optimizer.rescale_grad) == ({0: 4, 1: 5}, 1)


@pytest.mark.parametrize(
    "saved, cause",
    [
        (({}, optimizer("Adam")), "of the optimizer Adam, not of SGD"),
        ({2: array(1)}, "there is no parameter 2"),
        ({0: array(1, 2)}, r"has shape \(1,\), but its state was saved for \(2,\)"),
        (({}, optimizer(lr=5, lr_scheduler=Pickled("own.Cyclic", (), {}))), "had a Cyclic where this one has none"),
        ([1, 2], "does not hold the states"),
        ({0: np.array([None])}, "which are not numbers"),
    ],
)
def test_a_refused_file_changes_nothing(saved, cause, job):
    trainer, load_and_step = job
    with pytest.raises(ValueError, match=cause):
        load_and_step(dumps(saved))
    assert (trainer.learning_rate, trainer.optimizer.num_update, trainer._updaters[0].states) == (0.01, 0, {})


def test_a_damaged_file_raises_only_our_errors(job):
    content, updater = dumps(({0: array(1)}, optimizer(lr=np.float64(1)))), job[0]._updaters[0]
    for at in range(len(content)):
        with pytest.raises(mx.MXNetError):
            updater.set_states(content[:at])
        with contextlib.suppress(mx.MXNetError):
            updater.set_states(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])


@pytest.mark.parametrize("function", [os.system, subprocess.Popen, eval, "mxnet.gluon.utils.download"])
def test_a_pickle_runs_no_code(function, job, tmp_path):
    marker = tmp_path / "ran"
    call = Pickled(str(function), (f"open({str(marker)!r}, 'w')" if function is eval else f"touch {marker}",), None)
    if callable(function):
        call.reduced = function, *call.reduced[1:]
    with pytest.raises(ValueError, match="could run code"):
        job[1](dumps({0: call}))
    assert not marker.exists()
