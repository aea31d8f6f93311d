"""Resizing feature maps, against plain loops."""

import math

import numpy as np

from tests.optable.detection import names
from tests.optable.spec import Case, Fixed, Op, Raises, normal


def adaptive(data, output_size=()):
    size = np.broadcast_to(output_size or 1, 2)
    result = np.zeros((*data.shape[:2], *size))
    for at in np.ndindex(*size):
        spans = zip(at, data.shape[2:], size, strict=True)
        rows, columns = (slice(i * n // bins, math.ceil((i + 1) * n / bins)) for i, n, bins in spans)
        result[:, :, at[0], at[1]] = data[:, :, rows, columns].mean((2, 3))
    return result


def resized(data, like=None, height=1, width=1, scale_height=None, scale_width=None, mode="size", align_corners=True):
    for axis, stated, scale in (2, height, scale_height), (3, width, scale_width):
        n = data.shape[axis]
        wanted = dict(
            size=int(n * scale) if scale else stated,
            like=like is not None and like.shape[axis],
            odd_scale=scale and (int((n - 1) * scale) + 1 if n % 2 else int(n * scale)),
            to_even_down=n // 2 * 2,
            to_even_up=(n + 1) // 2 * 2,
            to_odd_down=(n - 1) // 2 * 2 + 1,
            to_odd_up=n // 2 * 2 + 1,
        )[mode]
        at = (
            np.linspace(0, n - 1, wanted)
            if align_corners or wanted == 1
            else (np.arange(wanted) + 0.5) * n / wanted - 0.5
        )
        data = np.apply_along_axis(lambda line, at=at: np.interp(at, np.arange(len(line)), line), axis, data)
    return data


MAPS = normal(2, 3, 5, 6)

ROWS = [
    Op(
        names("AdaptiveAvgPooling2D"),
        adaptive,
        [Case(MAPS), *[Case(MAPS, output_size=size) for size in (3, (2, 4), (5, 2), (1, 3), (7, 13))]],
        [
            Raises("two positive", MAPS, output_size=(2, 0)),
            Raises("at least one pixel", normal(3, 5, 6)),
            Raises("floating-point", Fixed(MAPS, "int32")),
        ],
    ),
    Op(
        names("BilinearResize2D"),
        resized,
        [
            Case(MAPS, height=9, width=8),
            Case(MAPS, normal(1, 1, 3, 11), mode="like"),
            Case(MAPS, height=11, width=4, align_corners=False),
            Case(MAPS, scale_height=0.5, scale_width=1.5),
            Case(MAPS, scale_height=2, scale_width=0.5, mode="odd_scale"),
            *[Case(MAPS, mode=f"to_{kind}_{way}") for kind in ("even", "odd") for way in ("up", "down")],
            Case(MAPS, height=1, width=2, align_corners=False),
            Case(MAPS, height=5, width=6),
            Case(normal(2, 2, 1, 1), height=3, width=4),
            Case(MAPS, height=4, scale_width=2, differs="MXNet ignores a lone scale_width"),
        ],
        [
            Raises("two positive", MAPS, height=0),
            Raises("if, and only if", MAPS, mode="like"),
            Raises("needs scale_height", MAPS, mode="odd_scale"),
        ],
        slack=2,
    ),
]
