"""How MXNet's files hold a call of a function of `np`."""

from collections.abc import Callable
from typing import Any, NamedTuple

Values = dict[str, Any]
INPUT = object()  # stands for a node's input among a call's arguments; a tuple of them, for a list
MOST_INPUTS = 2**20


class StoredForm(NamedTuple):
    """One of MXNet's nodes. Both `write` and `read` see INPUT in the place of each input."""

    names: str  # the first is written, and all are read
    write: Callable[[Any], Values | None]  # the attributes for a call's settings, or None if this form cannot hold them
    read: Callable[..., Values]  # takes the attributes, and gives the arguments
    order: str = ""  # of the inputs, if it is not the function's
    opens_files: bool = True  # False if a file's node of this name is read as another form


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def inputs(count: Any) -> tuple[Any, ...]:
    if type(count) is not int or not 0 <= count <= MOST_INPUTS:
        raise ValueError(f"{count!r} is not a number of inputs")
    return (INPUT,) * count


def node(
    names: str, arrays: str, attributes: str = "", only: Callable[[Any], bool] = lambda p: True, **fixed: Any
) -> StoredForm:
    """A form whose inputs are `arrays`, or with a star one list, and whose `attributes` are 'name' or 'theirs=ours'.

    It is written `only` for settings that MXNet can read. `fixed` attributes may not be anything else.
    """
    renamed = {theirs: ours or theirs for theirs, _, ours in (each.partition("=") for each in attributes.split())}
    listed = arrays[1:] if arrays.startswith("*") else None

    def write(p: Any) -> Values | None:
        if not only(p):
            return None
        count = dict(num_args=len(getattr(p, listed))) if listed else {}
        written = {theirs: getattr(p, ours) for theirs, ours in renamed.items()} | count | fixed
        return {key: each for key, each in written.items() if each is not None or key == "axis"}

    def read(**given: Any) -> Values:
        values: Values = (
            {listed: inputs(given.pop("num_args", None))} if listed else dict.fromkeys(arrays.split(), INPUT)
        )
        for key, value in given.items():
            if key in renamed:
                values[renamed[key]] = value
            elif key not in fixed or value != fixed[key]:
                raise TypeError(f"the attribute {key}={value} is not supported")
        return values

    return StoredForm(names, write, read, arrays)
