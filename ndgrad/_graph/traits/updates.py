"""The traits of the optimizers' steps."""

import functools
from typing import Any

import numpy

from ndgrad._graph.traits import describe
from ndgrad._ops.optim.updates import ROLES

_MOST_UPDATED = 2**14  # each input gets a name, and a few bytes of a file can claim any number
_STATES = dict(
    sgd_update="", sgd_mom_update="mom", nag_mom_update="mom", adam_update="mean var", ftml_update="d v z",
    ftrl_update="z n", rmsprop_update="n", rmspropalex_update="n g delta", signsgd_update="", signum_update="mom",
    lamb_update_phase1="mean var", mp_sgd_update="weight32", mp_sgd_mom_update="mom weight32",
    mp_nag_mom_update="mom weight32", mp_lamb_update_phase1="mean var weight32",
)  # fmt: skip


def _in_float32(name: str, inputs: tuple[str, ...]) -> None:
    describe(name, apart=inputs, input_dtypes=lambda p, dtype: dict.fromkeys(inputs, numpy.float32))


for _name, _states in _STATES.items():
    describe(_name, auxiliary=tuple(_states.split()), same_shape=slice(None))
    if _name.startswith("mp_"):
        _in_float32(_name, tuple(_states.split()))
describe("ftml_update", required=("t",))
describe("lamb_update_phase1 mp_lamb_update_phase1", required=("t", "wd"))
describe("mp_lamb_update_phase1", result_dtypes=lambda p, given: [numpy.float32])
describe("lamb_update_phase2 mp_lamb_update_phase2", same_shape=slice(2))
describe("lamb_update_phase2", input_shapes=lambda p, shape: dict(r1=(1,), r2=(1,)))
describe("mp_lamb_update_phase2", input_shapes=lambda p, shape: dict(r1=(1,), r2=(1,), weight32=shape))
describe("mp_lamb_update_phase2", auxiliary=("weight32",))
_in_float32("mp_lamb_update_phase2", ("g", "r1", "r2", "weight32"))
describe("multi_lars", same_shape=slice(None))


def numbered(roles: tuple[str, ...], count: int) -> list[str]:
    if count > _MOST_UPDATED:
        raise ValueError(f"a node updates at most {_MOST_UPDATED} arrays, not {count}")
    return [f"{role}_{at}" for at in range(count) for role in roles]


def _inputs(roles: tuple[str, ...], p: Any) -> list[str]:
    return numbered(roles, p.num_weights)


def _outputs(count: int) -> list[str] | int:
    return ["output"] if count == 1 else count


for _name, _roles in ROLES.items():
    describe(_name, inputs=functools.partial(_inputs, _roles), outputs=lambda p: _outputs(p.num_weights))
    if "weight32" in _roles:
        describe(_name, apart=None, result_dtypes=lambda p, given: given[:: len(given) // p.num_weights])
describe("reset_arrays", inputs=lambda p: numbered(("array",), p.num_arrays), apart=None)
describe("reset_arrays", outputs=lambda p: _outputs(p.num_arrays), result_dtypes=lambda p, given: given)
