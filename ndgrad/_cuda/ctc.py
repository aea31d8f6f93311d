"""Kernels for the loss of connectionist temporal classification, and its gradient."""

import numpy

from ndgrad._core.array import NDArray
from ndgrad._cpu.ctc import packed_job, scratch_length
from ndgrad._cuda.launch import Family, empty, kernel

_DTYPES = numpy.float32, numpy.float64
_FAMILY = Family("ctc", _DTYPES)


def _run(name: str, out: NDArray, head: NDArray | None, logits: NDArray, index: NDArray) -> None:
    batch = logits.shape[1]
    scratch = empty((batch, scratch_length(logits, index, head is not None)), out, numpy.float64)
    _FAMILY.run(name, out, batch, packed_job(out, head, logits, index, scratch))


@kernel("ctc", _DTYPES)
def ctc(out: NDArray, logits: NDArray, index: NDArray) -> None:
    _run("ctc", out, None, logits, index)


@kernel("ctc_grad", _DTYPES)
def ctc_grad(out: NDArray, head: NDArray, logits: NDArray, index: NDArray) -> None:
    _run("ctc_grad", out, head, logits, index)
