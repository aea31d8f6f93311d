"""A struct that Cython hands to C++ or CUDA has one definition, in a C header that both sides include."""

import re

import pytest

from tests.core.support import ROOT

pytestmark = pytest.mark.cpu_only


def texts(folders, *suffixes):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


CYTHON = texts(["pyx/ndgrad/_cpu", "pyx/ndgrad/_cuda"], ".pyx", ".pxd")
NATIVE_FOLDERS = "pyx/simd", "ndgrad/_formulas", "ndgrad/_cuda/kernels"


def cython_structs(text):
    """The names of the fields of each struct that Cython itself lays out."""
    for name, body in re.findall(r"^c(?:type)?def (?:packed )?struct (\w+):.*\n((?: .*\n)+)", text, re.M):
        yield name, set(re.findall(r"(\w+)(?:\[\w*\])* *(?:,|$)", re.sub("#.*", "", body), re.M))


def cpp_structs(text):
    """The same for the data members of each struct at the top of a file."""
    for name, body in re.findall(r"^(?:template <.*> )?struct (\w+) \{\n((?s:.*?))^\};", text, re.M):
        members = [line for line in re.sub("//.*", "", body).splitlines() if re.match(r"    \w[^(){}]*; *$", line)]
        yield name, set(re.findall(r"(\w+)(?:\[\w*\])*[,;]", "".join(members)))


def twins(cython, cpp):
    """Pairs of structs with nearly the same fields, as when a field was added to only one."""
    ours = [(path, *each) for path, text in cython.items() for each in cython_structs(text)]
    theirs = [(path, *each) for path, text in cpp.items() for each in cpp_structs(text)]
    return [(a[:2], b[:2]) for a in ours for b in theirs if a[2] & b[2] and len(a[2] & b[2]) >= 0.75 * len(a[2] | b[2])]


def test_no_struct_is_defined_on_both_sides():
    assert twins(CYTHON, texts(NATIVE_FOLDERS, ".cpp", ".hpp", ".cu", ".cuh")) == []


def test_a_struct_that_is_defined_on_both_sides_is_found():
    cython = "cdef struct Job:\n    char* out  # a, b\n    int64_t rows, cols\n    double rates[7]\n"
    cpp = "template <class T> struct Work {\n    T* out;\n    i64 rows, cols, added;\n    double rates[7];\n};\n"
    assert twins({"a.pyx": cython}, {"a.cpp": cpp}) == [(("a.pyx", "Job"), ("a.cpp", "Work"))]
