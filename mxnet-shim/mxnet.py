"""ndgrad, under MXNet's name and version. Every module below this one is ndgrad's own."""

from ndgrad._switch.top_module import fill as _fill

_fill(__name__)
