"""Inception v3 (Szegedy and others, 2015)."""

from typing import Any

from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon.model_zoo.vision._parts import Branches, Classifier, chain
from ndgrad.gluon.nn._activations import Activation
from ndgrad.gluon.nn._conv import Conv2D
from ndgrad.gluon.nn._dense import Dense, Dropout
from ndgrad.gluon.nn._norm import BatchNorm
from ndgrad.gluon.nn._pool import AvgPool2D, MaxPool2D

# A plan is a step, a list of plans to run in turn, or a tuple of plans to run side by side. A step is a pooling's
# name, or a convolution as "<channels> <height>x<width>". That is padded to keep the image's size, unless it ends
# with "/<stride>".
Plan = str | list[Any] | tuple[Any, ...]
_STEM = ["32 3x3/2", "32 3x3/1", "64 3x3", "max", "80 1x1", "192 3x3/1", "max"]


def _modules() -> dict[str, Plan]:
    modules: dict[str, Plan] = {}
    for number, pooled in enumerate([32, 64, 64], 1):
        modules[f"A{number}_"] = (
            ["64 1x1"],
            ["48 1x1", "64 5x5"],
            ["64 1x1", "96 3x3", "96 3x3"],
            ["mean", f"{pooled} 1x1"],
        )
    modules["B_"] = ["384 3x3/2"], ["64 1x1", "96 3x3", "96 3x3/2"], ["max"]
    for number, width in enumerate([128, 160, 160, 192], 1):
        point, row, column = (f"{width} {size}" for size in ("1x1", "1x7", "7x1"))
        modules[f"C{number}_"] = (
            ["192 1x1"],
            [point, row, "192 7x1"],
            [point, column, row, column, "192 1x7"],
            ["mean", "192 1x1"],
        )
    modules["D_"] = ["192 1x1", "320 3x3/2"], ["192 1x1", "192 1x7", "192 7x1", "192 3x3/2"], ["max"]
    cross = ["384 1x3"], ["384 3x1"]
    modules["E1_"] = modules["E2_"] = (
        ["320 1x1"],
        [["384 1x1"], cross],
        [["448 1x1", "384 3x3"], cross],
        ["mean", "192 1x1"],
    )
    return modules


def _build(plan: Plan, prefix: str = "") -> HybridBlock:
    if isinstance(plan, tuple):
        return chain(map(_build, plan), prefix, Branches)
    if isinstance(plan, list):
        return chain(map(_build, plan))
    if plan in ("max", "mean"):
        return MaxPool2D(3, 2) if plan == "max" else AvgPool2D(3, 1, 1)
    shape, _, stride = plan.partition("/")
    channels, *size = map(int, shape.replace("x", " ").split())
    layer = Conv2D(channels, size, int(stride or 1), 0 if stride else [each // 2 for each in size], use_bias=False)
    return chain([layer, BatchNorm(epsilon=1e-3), Activation("relu")])


class Inception3(Classifier):
    """For images of 299 x 299."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            body = [*map(_build, _STEM), *(_build(plan, prefix) for prefix, plan in _modules().items())]
            self.features = chain([*body, AvgPool2D(8), Dropout(0.5)])
            self.output = Dense(classes)
