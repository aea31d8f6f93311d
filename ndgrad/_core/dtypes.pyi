from typing import Any, Literal, NamedTuple

import numpy

from ndgrad._base.types import DType

class Row(NamedTuple):
    name: str
    kind: Literal["float", "signed", "unsigned", "bool"]
    size: int
    compute_type: DType
    digits: int
    mxnet_code: int
    safetensors_name: str
    cpp_type: str

TABLE: tuple[Row, ...]
DTYPES: tuple[DType, ...]
NUMBERS: tuple[DType, ...]
FLOATS: tuple[DType, ...]
NARROW_FLOATS: tuple[DType, ...]
INTEGER_RANGES: dict[DType, tuple[int, int]]
MXNET_BFLOAT16: numpy.dtype[Any]

def as_dtype(dtype: object) -> DType: ...
def row_of(dtype: object) -> Row: ...
def loaded_name(name: str) -> str: ...
def kind_of(descriptor: numpy.dtype[Any]) -> str: ...
def float_info(dtype: object) -> numpy.finfo[Any]: ...
def compute_dtype(dtype: object) -> DType: ...
