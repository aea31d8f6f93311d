"""What users are told of a name that ndgrad does not have."""

LACKING = "ndgrad does not have it, and `python -m ndgrad check PATH` lists all that a program would miss"


def no_attribute(module: str, name: str) -> AttributeError:
    return AttributeError(f"module {module!r} has no attribute {name!r}: {LACKING}")
