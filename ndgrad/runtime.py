"""What this installation can do, and what the CPU kernels are running on."""

import dataclasses as _dataclasses
import numbers as _numbers
import platform as _platform
from collections import OrderedDict as _OrderedDict

import ndgrad._cpu.loops as _loops
import ndgrad._cpu.parallel as _parallel
from ndgrad._base import machine as _machine
from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad.context import num_gpus as _num_gpus

__all__ = [
    "Feature",
    "Features",
    "allow_tf32",
    "dot_products",
    "feature_list",
    "has_openmp",
    "instruction_set",
    "set_thread_count",
    "thread_count",
]

_FEATURES = """CUDA CUDNN NCCL CUDA_RTC TENSORRT CPU_SSE CPU_SSE2 CPU_SSE3 CPU_SSE4_1 CPU_SSE4_2 CPU_SSE4A CPU_AVX
CPU_AVX2 OPENMP SSE F16C JEMALLOC BLAS_OPEN BLAS_ATLAS BLAS_MKL BLAS_APPLE LAPACK MKLDNN OPENCV CAFFE PROFILER
DIST_KVSTORE CXX14 INT64_TENSOR_SIZE SIGNAL_HANDLER DEBUG TVM_OP"""
_WITH_AVX2 = "CPU_SSE3 CPU_SSE4_1 CPU_SSE4_2 CPU_AVX CPU_AVX2 F16C"


def instruction_set() -> str:
    """'baseline', 'avx2', 'avx512' or 'neon': the best that the processor runs, or `NDGRAD_ISA`."""
    return _loops.INSTRUCTION_SET


def dot_products() -> list[str]:
    """Which of 'int8' and 'bfloat16' are multiplied by the processor's own instructions; none with
    `NDGRAD_DOT_PRODUCTS=0`."""
    return list(_loops.DOT_PRODUCTS)


def thread_count() -> int:
    """How many threads a large operator uses, while other programs leave it the cores."""
    return _parallel.thread_count()


def set_thread_count(count: int) -> None:
    """Replace the number that `OMP_NUM_THREADS` or the machine gave, for the whole process. No result changes."""
    if not isinstance(count, _numbers.Integral) or isinstance(count, bool):
        raise _InvalidType(f"the thread count must be an integer, got {count!r}")
    if not 1 <= count <= _machine.MOST_THREADS:
        raise _InvalidValue(f"the thread count must be from 1 to {_machine.MOST_THREADS}, got {count}")
    try:
        _parallel.set_thread_count(count)
    except ValueError as error:
        raise _InvalidValue(str(error)) from None


def allow_tf32(allowed: bool = True) -> bool:
    """Let a GPU's float32 products and convolutions round their factors to 11 bits, for the speed of its tensor cores.

    It holds for the whole process, and is off at first. Returns the old state.
    """
    from ndgrad._cuda import matmul

    return matmul.allow_tf32(allowed)


def has_openmp() -> bool:
    """False if the compiler lacked OpenMP, which leaves the kernels on one thread."""
    return _parallel.OPENMP


@_dataclasses.dataclass(frozen=True, repr=False)
class Feature:
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """MXNet's build options, and whether each holds here. 'CUDA' holds if a GPU can be used."""
    enabled = dict(LAPACK=True, INT64_TENSOR_SIZE=True, PROFILER=True, OPENMP=has_openmp(), CUDA=_num_gpus() > 0)
    enabled |= dict.fromkeys(["CPU_SSE", "CPU_SSE2"], _platform.machine().lower() in ("x86_64", "amd64"))
    enabled |= dict.fromkeys(_WITH_AVX2.split(), instruction_set() in ("avx2", "avx512"))
    return [Feature(name, bool(enabled.get(name))) for name in _FEATURES.split()]


class Features(_OrderedDict[str, Feature]):
    """Each `Feature` by its name."""

    def __init__(self) -> None:
        super().__init__((each.name, each) for each in feature_list())

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """The name may be in any case."""
        if feature_name.upper() not in self:
            raise _InvalidValue(f"the feature {feature_name!r} is unknown; the known ones are {', '.join(self)}")
        return self[feature_name.upper()].enabled
