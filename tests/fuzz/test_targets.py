"""The fuzzer's seeds, and what it has found."""

import json
import struct
import tracemalloc

import pytest

import ndgrad as mx
from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import TARGETS


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", TARGETS)
def test_each_seed_and_its_first_half_is_read_or_refused(name):
    assert len([TARGETS[name](part) for seed in SEEDS[name]() for part in (seed, seed[: len(seed) // 2])]) > 2


@pytest.mark.parametrize(
    "op, attrs, words",
    [
        ("multi_sgd_update", dict(lrs="(1,)", wds="(0,)", num_weights="1000000"), "at most"),
        ("_npi_identity", dict(shape="3"), "two equal lengths"),
        ("_npi_hsplit", dict(indices="3"), "begin with 0"),
    ],
)
def test_malformed_attributes(op, attrs, words):
    node = dict(op=op, name="node", attrs=attrs, inputs=[])
    with pytest.raises(mx.MXNetError, match=words):
        mx.sym.load_json(json.dumps(dict(nodes=[node], arg_nodes=[], heads=[[0, 0, 0]])))


def test_a_record_that_claims_half_a_gigabyte_gets_no_memory(tmp_path):
    (tmp_path / "a.rec").write_bytes(struct.pack("<II", 0xCED7230A, 2**29 - 1))
    tracemalloc.start()
    try:
        with (
            pytest.raises(mx.MXNetError, match="ends inside"),
            mx.recordio.MXRecordIO(tmp_path / "a.rec", "r") as reader,
        ):
            reader.read()
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_joining_a_vector_to_a_matrix():
    with pytest.raises(mx.MXNetError, match="has no axis 1"):
        mx.np.diff(mx.np.ones((2, 5)), prepend=[-1])
