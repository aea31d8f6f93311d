from ndgrad._core.array import NDArray
from ndgrad.context import Context

CPU_DEVICE: tuple[int, int]

def to_capsule(array: NDArray, versioned: bool) -> object: ...
def from_capsule(capsule: object, context: Context) -> NDArray: ...
