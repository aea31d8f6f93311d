"""The context whose arrays have shapes and dtypes, but no elements."""

from typing import ClassVar

from ndgrad._core.tracer import Tracer
from ndgrad.context import Context


class _Tracing(Context):
    devtype2str: ClassVar[dict[int, str]] = {0: "shapes"}
    devstr2type: ClassVar[dict[str, int]] = {"shapes": 0}
    _device = Tracer()


TRACING = _Tracing("shapes")
