from ndgrad._base.types import DType

DTYPES: tuple[DType, ...]
FLOATS: tuple[DType, ...]
NUMBERS: tuple[DType, ...]

def as_dtype(dtype: object) -> DType: ...
