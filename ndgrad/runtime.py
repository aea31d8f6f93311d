"""What the CPU kernels are running on."""

import ndgrad._cpu.loops as _loops
import ndgrad._cpu.parallel as _parallel

__all__ = ["has_openmp", "instruction_set", "thread_count"]


def instruction_set() -> str:
    """'baseline', 'avx2', 'avx512' or 'neon': the best that the processor runs, or `NDGRAD_ISA`."""
    return _loops.INSTRUCTION_SET


def thread_count() -> int:
    """How many threads a large operator uses."""
    return _parallel.thread_count()


def has_openmp() -> bool:
    """False if the compiler lacked OpenMP, which leaves the kernels on one thread."""
    return _parallel.OPENMP
