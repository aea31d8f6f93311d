"""Python that a trace must follow: autograd's modes, and an update of a value that has two names.

A graph's text has the flag `traced`. It is false for the plain symbols of a bound graph, which know nothing of either.
"""

import textwrap

from tests.programs.draft import EXACT, FLAT
from tests.programs.forms import operation
from tests.programs.program import Step

# A block within `record()`, and whether it then records and trains.
_BLOCKS = {
    "autograd.train_mode()": (True, True),
    "autograd.predict_mode()": (True, False),
    "autograd.pause()": (False, False),
    "autograd.pause(train_mode=True)": (False, True),
    "autograd.pause(), autograd.record()": (True, True),
    "autograd.pause(), autograd.record(train_mode=False)": (True, False),
    "autograd.predict_mode(), autograd.train_mode()": (True, True),
}


def _with_statements(draft, eager, graph):
    """Give the newest step other texts, in which `{0}` is its result."""
    step, name = draft.steps[-1], draft.values[-1].name
    graph = "\n".join(["if traced:", textwrap.indent(graph.format(name), "    "), f"else: {step.graph}"])
    draft.steps[-1] = step._replace(eager=eager.format(name) if eager else step.eager, graph=graph)


@operation(6)
def in_a_mode(draft):
    x, block = draft.pick(), draft.rng.choice(list(_BLOCKS))
    records, trains = _BLOCKS[block]
    dropout = "nd.Dropout" if draft.interface == "nd" else "npx.dropout"
    choices = [
        (f"{x} * (2 if autograd.is_training() else -1)", 2 if trains else -1),
        (f"{x} * (2 if autograd.is_recording() else -1)", 2 if records else -1),
        *[(f"{dropout}({x}, 0.5) * 2", 2)] * (not trains),
    ]
    text, factor = draft.rng.choice(choices)
    plain = f"{x} * {factor}" if records else f"held({x} * {factor})"
    draft.add(Step("mode", *[plain] * 4), EXACT if records else FLAT, [x])
    _with_statements(draft, *[f"with {block}: {{0}} = {text}"] * 2)


@operation(5)
def updated_under_two_names(draft):
    x, sign = draft.pick(), draft.rng.choice("+-*")
    y = draft.shaped(*x.shape) if draft.rng.random() < 0.7 else None
    operand, operands = (3, [x]) if y is None else (y, [x, y])
    draft.add(Step("alias", *[f"((-{x}) {sign} {operand}) * 2 + {x}"] * 4), EXACT, operands)
    holder, held = draft.rng.choice([("other = one", "other"), ("other = [one]", "other[0]")])
    statements = f"one = -{x}; {holder}; before = one * 1\none {sign}= {operand}\n{{0}} = {held} + one - before"
    # Eager code refuses to update a recorded result.
    _with_statements(draft, None if draft.values[-1].live else statements, statements)
