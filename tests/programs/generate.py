"""The program of a seed."""

import contextlib
import itertools
import re

from tests.programs import arithmetic, halves, layers, layout, modes, storage, unused, writes  # noqa: F401
from tests.programs.draft import Draft
from tests.programs.forms import OPERATIONS
from tests.programs.program import Pass, Program
from tests.programs.reference import Unfit

LONGEST = 10
_WEIGHTS = {key: list(itertools.accumulate(each[0] for each in rows)) for key, rows in OPERATIONS.items()}


def generate(seed, most=LONGEST):
    """With a lower `most`, the same program up to that many steps."""
    draft = Draft(seed)
    rng, length = draft.rng, min(draft.rng.randint(3, LONGEST), most)
    draft.new_input(draft.shape())
    while len(draft.steps) < length:
        [(_, _, operation)] = rng.choices(OPERATIONS[draft.interface], cum_weights=_WEIGHTS[draft.interface])
        with contextlib.suppress(Unfit):
            operation(draft)

    # Every result that no later step reads is an output, so that no step goes unchecked.
    read = set(re.findall(r"(?<=.)\b[xv]\d+\b", "\n".join(step.numpy for step in draft.steps)))
    made = [each for each in draft.values if each.name not in draft.inputs or each.assigned]
    outputs = [each for each in made if each.name not in read or each.assigned] + [rng.choice(draft.values)]
    outputs += draft.finished
    if not any(each.live for each in outputs):
        outputs.append(draft.pick(lambda x: x.live))
    live, passes = [at for at, each in enumerate(outputs) if each.live], []
    for count in range(rng.choice([1, 1, 2, 2, 3])):
        used = rng.sample(live, rng.randint(1, len(live))) if count and rng.random() < 0.3 else live
        heads = {at: draft.data(outputs[at].shape) + 0.25 if rng.random() < 0.9 else None for at in used}
        passes.append(Pass(not count or rng.random() < 0.4, heads))

    texts = [*[text for step in draft.steps for text in step[1:]], *[each.name for each in outputs]]
    names = set(re.findall(r"\b[xk]\d+\b", " ".join(texts))) | {"x1"}
    inputs = {name: each for name, each in draft.inputs.items() if name in names}
    requests = {name: each for name, each in draft.requests.items() if name in names}
    names = [each.name for each in outputs]
    program = Program(seed, draft.interface, inputs, requests, draft.steps, names, passes, draft.coarse)
    program.overwrites = rng.random() < 0.3 and not any(each.memory in draft.copied_slices for each in outputs)
    program.carries = rng.random() < 0.4 and not draft.second_order
    if draft.second_order:
        program.directions = {name: draft.data(inputs[name].shape) / 2 + 0.125 for name in program.variables}
    return program
