"""Checks an argument that names one of a few options."""

from ndgrad._errors import InvalidValue


def check_choice(name: str, value: str, *options: str) -> str:
    if value not in options:
        raise InvalidValue(f"{name} must be one of {', '.join(options)}, got {value!r}")
    return value
