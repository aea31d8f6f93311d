"""Contexts whose arrays have shapes and dtypes, but no elements."""

from typing import ClassVar

from ndgrad._core.device import Device
from ndgrad._core.tracer import Tracer
from ndgrad.context import Context


class StandIn(Context):
    devtype2str: ClassVar[dict[int, str]] = {0: "shapes"}
    devstr2type: ClassVar[dict[str, int]] = {"shapes": 0}

    def __init__(self, device: Device) -> None:
        super().__init__("shapes")
        self._device, self.unrolled = device, 0  # it counts the operators that loops have run


TRACING = StandIn(Tracer())
