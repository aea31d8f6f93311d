from typing import Literal, NamedTuple

from ndgrad._base.types import DType

class Row(NamedTuple):
    name: str
    type: DType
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
BY_MXNET_CODE: dict[int, DType]

def as_dtype(dtype: object) -> DType: ...
def row_of(dtype: object) -> Row: ...
def compute_dtype(dtype: object) -> DType: ...
