"""Spoils our side of an excused difference, to show that the excuse looks at it."""

import numpy as np

from tests.compat.differential.compare import close, differences


def _with_element(array, value):
    """In place of the largest, since a tolerance grows with the size of the other elements."""
    spoiled = array.copy()
    spoiled.flat[np.nan_to_num(np.abs(array.astype(float)), nan=-1, posinf=-1).argmax()] = value
    return spoiled


def _wrong_values(array):
    if array.dtype == bool:
        return {"the opposite": ~array}
    number = 777 if array.itemsize > 1 else 77
    found = {str(number): _with_element(array, number)}
    return found | {"NaN": _with_element(array, np.nan)} if array.dtype.kind == "f" else found


def _agree(x, y):
    return x.shape == y.shape and close(x, y, 0.05).all()


def _corruptions(d, ours, theirs):
    """Our whole result, with one fault each."""
    if d.kind.endswith("refused"):
        return {"another error": ours | dict(error="MXNetError: something else went wrong")}
    stage = d.kind if d.kind in ("gradient", "state") else "output"
    array, others = ours[stage][d.at], [ours[stage][d.at], *theirs[stage][d.at :][:1]]
    # A value that either library gives there anyway is no fault that a comparison could find.
    spoiled = (
        {}
        if not array.size
        else {name: x for name, x in _wrong_values(array).items() if not any(_agree(x, y) for y in others)}
    )
    spoiled["a wrong shape"] = np.stack([array] * 7)
    with np.errstate(all="ignore"):
        spoiled["a wrong dtype"] = array.astype(
            next(x for x in ("float64", "float16", "int32") if all(y.dtype != x for y in others))
        )
    return {name: ours | {stage: [*ours[stage][: d.at], x, *ours[stage][d.at + 1 :]]} for name, x in spoiled.items()}


def unnoticed(call, ours, theirs, is_known):
    """A line for each corruption that leaves all of the call's differences excused."""
    return [
        f"{name} would be excused too in {d}"
        for d in differences(call, ours, theirs)
        for name, spoiled in _corruptions(d, ours, theirs).items()
        if all(map(is_known, differences(call, spoiled, theirs)))
    ]
