"""Steps through float16 whose values are exact there, but whose Python numbers and slopes it cannot hold."""

from tests.programs.draft import EXACT
from tests.programs.forms import operation
from tests.programs.program import Step
from tests.programs.reference import Unfit

# Each is of a power of 4 between 1/4 and 4, and has the factor that brings it back to that range.
_FORMS = [
    ("{} / 32 * 2.0**17", 2**-12),
    ("{} / 32 / 2.0**-17", 2**-12),
    ("{} * 4096 / 2.0**17", 1),
    ("({} + 64) * 16 - 1024.25", 2**-4),
    ("2049 - ({} * 8 + 2048)", 2**-3),
    ("1 / ({} / 512)", 2**-9),
    ("2.0**17 / ({} * 1024)", 2**-7),
    ("({} / 4096) ** -0.5", 2**-8),
    ("({} / 32) ** -2", 2**-14),
    ("F.reciprocal({} / 1024)", 2**-12),
    ("F.sqrt({} / 4096)", 1),
]


@operation(3)
def through_float16(draft):
    if draft.second_order:
        raise Unfit
    # No other step reads the input, so only its own gradient is coarse.
    x = draft.new_input(draft.pick().shape)
    draft.values.remove(x)
    draft.inputs[x.name][...] = 4.0 ** draft.numbers.integers(-1, 2, x.shape)
    draft.coarse.add(x.name)
    form, factor = draft.rng.choice(_FORMS)
    ours = form.replace("F.", f"{draft.interface}.").format(f"{x}.astype('float16')")
    others = [f"({form.replace('F.', f'{library}.').format(x)}) * {factor}" for library in ("np", "torch")]
    draft.add(Step("float16", *[f"({ours}).astype('float64') * {factor}"] * 2, *others), EXACT, [x])
    draft.finished.append(draft.values.pop())  # a later step could hand it a gradient that truly overflows
