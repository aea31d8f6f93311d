"""A function of each row of a row-sparse table, which is computed only for the rows that are read.

So `dot(x, w * 2)` costs by `x`, and its gradient has only the rows that `x` uses.
"""

from collections.abc import Callable
from typing import Any

from ndgrad._core import engine
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive, frozen
from ndgrad._core.operator import published
from ndgrad._core.scopes import ModeScope
from ndgrad._core.tape import is_recording, is_training
from ndgrad._core.watch import Watching

MOST_DEPTH = 8  # of formulas over formulas, each of which holds its table


class Formula:
    def __init__(self, function: Callable[[NDArray], NDArray], source: Any, depth: int) -> None:
        """`source` never changes, and has the table's history."""
        self.function, self.source, self.depth = function, source, depth

    def at(self, rows: NDArray) -> NDArray:
        return self.function(published(self.source._values_at(rows)))

    def values(self) -> NDArray:
        with ModeScope(False, is_training()), Watching(None):
            return frozen(self.function(published(frozen(self.source._values))))


def _dense_vjp(g: NDArray, formula: Formula) -> NDArray:
    is_linked = is_recording()
    with ModeScope(True, is_training()):
        dense = formula.source._dense()
        result = formula.function(dense)
    return engine.grad([result], [dense], [g], True, is_linked, is_training())[0]


# The history of the whole result, for the uses that read all of it.
recomputed = Primitive(
    "by_rows", forward=lambda x, formula: formula.function(x), params=("formula",), vjp=dict(x=_dense_vjp)
)
