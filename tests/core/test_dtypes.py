"""The dtype table, against NumPy and the libraries whose codes it lists."""

import json

import ml_dtypes
import numpy as np
import pytest

from ndgrad._core import dtypes

pytestmark = pytest.mark.cpu_only
each_row = pytest.mark.parametrize("row", dtypes.TABLE, ids=lambda row: row.name)


@each_row
def test_a_row_agrees_with_numpy(row):
    described = np.dtype(row.name)
    assert (row.name, row.size) == (described.name, described.itemsize)
    assert row.kind == dict(f="float", i="signed", u="unsigned", b="bool")[dtypes.kind_of(described)]
    assert dtypes.row_of(row.name) is dtypes.row_of(described.type) is dtypes.row_of(described) is row
    if row.kind == "float":
        assert row.digits == ml_dtypes.finfo(described).nmant + 1


@each_row
def test_a_row_agrees_with_safetensors(row):
    content = pytest.importorskip("safetensors.numpy").save({"x": np.zeros(1, row.name)})
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    assert header["x"]["dtype"] == row.safetensors_name


def test_mxnets_codes():
    names = "float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"
    assert {row.mxnet_code: row.name for row in dtypes.TABLE} == dict(enumerate(names)) | {12: "bfloat16"}


def classes(group):
    return set(map(dtypes.as_dtype, group))


def test_the_groups():
    integers = np.uint8, np.int8, np.int32, np.int64
    assert classes(dtypes.FLOATS) == {np.float16, ml_dtypes.bfloat16, np.float32, np.float64}
    assert classes(dtypes.NUMBERS) == {*classes(dtypes.FLOATS), *integers} == classes(dtypes.DTYPES) - {np.bool_}
    assert {each: (np.iinfo(each).min, np.iinfo(each).max) for each in integers} == dtypes.INTEGER_RANGES


def test_only_a_narrow_float_is_computed_in_another_dtype():
    widened = {x: dtypes.compute_dtype(x) for x in classes(dtypes.DTYPES) if dtypes.compute_dtype(x) is not x}
    assert widened == {np.float16: np.float32, ml_dtypes.bfloat16: np.float32}
    assert set(widened) == classes(dtypes.NARROW_FLOATS)
    with pytest.raises(TypeError, match="complex64"):
        dtypes.compute_dtype("complex64")
