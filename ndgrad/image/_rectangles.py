"""Choosing what to cut from an image, and how to resize it. A size is (width, height)."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ndgrad._base import checks
from ndgrad._base.errors import InvalidValue
from ndgrad._ops.vision.image import AREA, CUBIC, LANCZOS, LINEAR, NEAREST

Size = tuple[int, int]
Range = tuple[float, float]
Rectangle = tuple[int, int, int, int]  # left, top, width, height
Draws = Any  # the module `random`, or a `random.Random`

PLAIN = NEAREST, LINEAR, CUBIC, AREA, LANCZOS
_AUTOMATIC, _ANY = 9, 10


def known_interp(code: int, known: Sequence[int] = (*PLAIN, _AUTOMATIC, _ANY)) -> int:
    if code not in known:
        raise InvalidValue(f"interpolation must be one of {known}, got {code!r}")
    return code


def chosen_interp(code: int, sizes: Sequence[int], draws: Callable[[], Draws]) -> int:
    """One of PLAIN. `sizes` is empty, or has the two old lengths and then the two new ones."""
    if known_interp(code) == _ANY:
        return draws().randint(PLAIN[0], PLAIN[-1])
    if code != _AUTOMATIC:
        return code
    if len(sizes) not in (0, 4):
        raise InvalidValue(f"sizes must be the old height and width and then the new, got {sizes!r}")
    growth = [new - old for old, new in zip(sizes[:2], sizes[2:], strict=True)]
    return CUBIC if all(each > 0 for each in growth) else AREA if max(growth) < 0 else LINEAR


def lengths(size: Any) -> tuple[int, ...]:
    given = tuple(size) if isinstance(size, Iterable) else (size,)
    if len(given) not in (1, 2):
        raise InvalidValue(f"size must be a number or (width, height), got {size!r}")
    return tuple(checks.whole("size", each, 1) for each in given)


def pair(size: Any) -> Size:
    given = lengths(size)
    return given[0], given[-1]


def areas(name: str, given: Any) -> Range:
    """Shares of an image. One number is the least."""
    return checks.interval(name, (given, 1.0) if isinstance(given, numbers.Real) else given, 0)


def ratios(name: str, given: Any) -> Range:
    return checks.interval(name, given, 1e-9)


def scale_down(src_size: Size, size: Size) -> Size:
    """`size`, shrunk in proportion if it does not fit within `src_size`. Both are (width, height)."""
    if len(src_size) != 2 or len(size) != 2 or min(size) <= 0:
        raise InvalidValue(f"scale_down needs two sizes (width, height), got {src_size!r} and {size!r}")
    (columns, rows), (wide, tall) = src_size, size
    return int(min(wide, columns, wide * rows // tall)), int(min(tall, rows, tall * columns // wide))


def fitted(whole: Size, size: Size) -> Size:
    width, height = scale_down(whole, size)
    return max(1, width), max(1, height)


def central(whole: Size, size: Size) -> Rectangle:
    width, height = fitted(whole, size)
    return (whole[0] - width) // 2, (whole[1] - height) // 2, width, height


def anywhere(whole: Size, size: Size, draws: Draws) -> Rectangle:
    return draws.randint(0, whole[0] - size[0]), draws.randint(0, whole[1] - size[1]), *size


def drawn(whole: Size, area: Range, ratio: Range, draws: Draws) -> Rectangle | None:
    """One whose share of the image is within `area` and width over height within `ratio`, if ten tries find it."""
    for _ in range(10):
        pixels, shape = draws.uniform(*area) * math.prod(whole), math.exp(draws.uniform(*map(math.log, ratio)))
        width, height = round(math.sqrt(pixels * shape)), round(math.sqrt(pixels / shape))
        if 0 < width <= whole[0] and 0 < height <= whole[1]:
            return anywhere(whole, (width, height), draws)
    return None
