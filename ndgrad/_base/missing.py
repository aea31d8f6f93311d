"""What users are told of a name that ndgrad does not have."""

_SPARSE = "sparse", "Sparse", "csr_matrix", "CSRNDArray", "LibSVMIter", "getnnz"


def lacking(dotted: str) -> str:
    if any(word in part for part in dotted.split(".") for word in _SPARSE):
        return "ndgrad has no sparse storage, so use dense arrays"
    return "ndgrad does not have it, and `python -m ndgrad check PATH` lists all that a program would miss"


def no_attribute(module: str, name: str) -> AttributeError:
    return AttributeError(f"module {module!r} has no attribute {name!r}: {lacking(name)}")
