"""How operations are declared: a family draws the fields, and each of its forms is text with those fields."""

import re
from typing import NamedTuple

from tests.programs.program import Step

SAME = object()
OPERATIONS = {"nd": [], "np": []}  # of (weight, label, function of a draft)
_NO_GRADIENT = dict.fromkeys(["i", "j", "c"], "")  # the fields for indices and conditions


class Form(NamedTuple):
    kind: int
    numpy: str
    torch: str
    nd: str | None
    np: str | None = SAME  # as `numpy`


def _operation(draw, form, text):
    def apply(draft):
        fields = draw(draft)
        ours, reference, torch = (each.format_map(fields) for each in (text, form.numpy, form.torch))
        names = re.findall(r"\b[xv]\d+\b", text.format_map(fields | _NO_GRADIENT))
        operands = [each for each in draft.values if each.name in names]
        draft.add(Step(text, ours, ours, reference, torch), form.kind, operands)

    return apply


def family(weight, *forms):
    """The forms that an interface has share the weight."""

    def register(draw):
        for interface, operations in OPERATIONS.items():
            texts = [(form, getattr(form, interface)) for form in forms]
            texts = [(form, form.numpy if text is SAME else text) for form, text in texts if text]
            operations += [(weight / len(texts), text, _operation(draw, form, text)) for form, text in texts]
        return draw

    return register


def operation(weight):
    """For a function that adds its own steps to the draft."""

    def register(function):
        for operations in OPERATIONS.values():
            operations.append((weight, None, function))
        return function

    return register
