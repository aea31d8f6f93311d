"""Asks cuBLASLt how to run a product with an epilogue. epilogues.pyx makes the call.

It comes with cuBLAS, which links to it, and it takes cuBLAS's handle. Its matrices are column-major too.
"""

import ctypes
import functools
from ctypes import byref, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from ndgrad._cuda import cublas

# cuBLASLt's own numbers.
PLAIN, BIAS, SUMS_OF_B = 1, 4, 512  # epilogues; the last is BGRADB
_TRANSPOSE_A, _TRANSPOSE_B, _EPILOGUE, VECTOR = 3, 4, 7, 8  # attributes of a product; the last is BIAS_POINTER
_MOST_WORKSPACE, _REDUCTIONS, _ALIGNMENTS = 1, 3, (5, 6, 7, 8)  # attributes of a preference
_IN_COMPUTE_TYPE = 2  # the way to add up parts that repeats to the bit and rounds only once
_REAL_32, _REAL_64 = 0, 1

ALIGNMENT = 16  # of every array
_SETTER = c_void_p, c_int, c_void_p, c_size_t
_SIGNATURES: dict[str, Any] = dict(
    MatmulDescCreate=(c_void_p, c_int, c_int),
    MatrixLayoutCreate=(c_void_p, c_int, c_uint64, c_uint64, c_int64),
    MatmulPreferenceCreate=(c_void_p,),
    MatmulDescSetAttribute=_SETTER,
    MatmulPreferenceSetAttribute=_SETTER,
    MatmulAlgoGetHeuristic=(*[c_void_p] * 7, c_int, c_void_p, c_void_p),
    Matmul=None,
    **{f"{kind}Destroy": (c_void_p,) for kind in ("MatmulDesc", "MatrixLayout", "MatmulPreference")},
)


class _Heuristic(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace", c_size_t),
        ("status", c_int),
        ("waves", ctypes.c_float),
        ("reserved", c_int * 4),
    )


class Problem(NamedTuple):
    """An `m` x `k` matrix times a `k` x `n` one."""

    stored: int
    compute: int
    epilogue: int
    m: int
    n: int
    k: int
    transpose_a: int
    leading_a: int
    transpose_b: int
    leading_b: int


@functools.cache
def functions() -> dict[str, Any] | None:
    found = {name: getattr(cublas.library()[0], f"cublasLt{name}", None) for name in _SIGNATURES}
    for name, function in found.items():
        if function is None:
            return None
        function.argtypes = _SIGNATURES[name]
    return found


def address_of(name: str) -> int:
    return ctypes.cast((functions() or {})[name], c_void_p).value or 0


class Plan:
    """The descriptors of one problem, and the algorithm if there `is_one`. Making it needs the GPU's context."""

    def __init__(self, handle: int, problem: Problem, workspace: int) -> None:
        self._functions, self._made, self._status = functions() or {}, list[tuple[str, c_void_p]](), 0
        stored, compute, epilogue, m, n, k, transpose_a, leading_a, transpose_b, leading_b = problem
        product = self._new("MatmulDesc", compute, _REAL_64 if stored == _REAL_64 else _REAL_32)
        for attribute, value in (_TRANSPOSE_A, transpose_a), (_TRANSPOSE_B, transpose_b), (_EPILOGUE, epilogue):
            self._set("MatmulDesc", product, attribute, c_int32(value))
        if epilogue != PLAIN:  # the heuristic reads only the alignment
            self._set("MatmulDesc", product, VECTOR, c_void_p(ALIGNMENT))
        a = self._new("MatrixLayout", stored, *((k, m) if transpose_a else (m, k)), leading_a)
        b = self._new("MatrixLayout", stored, *((n, k) if transpose_b else (k, n)), leading_b)
        out = self._new("MatrixLayout", stored, m, n, m)

        preference = self._new("MatmulPreference")
        self._set("MatmulPreference", preference, _MOST_WORKSPACE, c_uint64(workspace))
        self._set("MatmulPreference", preference, _REDUCTIONS, c_uint32(_IN_COMPUTE_TYPE))
        for attribute in _ALIGNMENTS:
            self._set("MatmulPreference", preference, attribute, c_uint32(ALIGNMENT))
        self._best, count = _Heuristic(), c_int()
        self._call(
            "MatmulAlgoGetHeuristic", handle, product, a, b, out, out, preference, 1, byref(self._best), byref(count)
        )
        self.is_one = self._status == 0 and count.value == 1 and self._best.status == 0
        self.addresses = product.value, a.value, b.value, out.value, ctypes.addressof(self._best)

    def _call(self, name: str, *args: Any) -> None:
        self._status = self._status or self._functions[name](*args)

    def _new(self, kind: str, *args: int) -> c_void_p:
        made = c_void_p()
        self._call(f"{kind}Create", byref(made), *args)
        if made:
            self._made.append((kind, made))
        return made

    def _set(self, kind: str, descriptor: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", descriptor, attribute, byref(value), ctypes.sizeof(value))

    def __del__(self) -> None:
        for kind, made in self._made:
            self._functions[f"{kind}Destroy"](made)
