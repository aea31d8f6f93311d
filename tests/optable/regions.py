"""Averages over regions of interest, against plain loops."""

import math

import numpy as np

from tests.optable.detection import SLOPES, WIDE, names
from tests.optable.spec import Case, Op, Raises, normal


def pixel_at(maps, y, x):
    """Bilinear, with zeros around the maps."""
    total = np.zeros(maps.shape[:-2])
    for i in math.floor(y), math.floor(y) + 1:
        for j in math.floor(x), math.floor(x) + 1:
            if 0 <= i < maps.shape[-2] and 0 <= j < maps.shape[-1]:
                total = total + maps[..., i, j] * (1 - abs(y - i)) * (1 - abs(x - j))
    return total


def nearest_inside(maps, y, x):
    return pixel_at(maps, np.clip(y, 0, maps.shape[-2] - 1), np.clip(x, 0, maps.shape[-1] - 1))


def bin_means(maps, height, width, size, ratio, place):
    """`place` turns distances from a region's corner into a position in the maps."""
    result = np.zeros((len(maps), *size))
    counts = [
        ratio if ratio > 0 else max(math.ceil(side / bins), 0) for side, bins in zip((height, width), size, strict=True)
    ]
    for i, j, a, b in np.ndindex(*size, *counts):
        y, x = place((i + (a + 0.5) / counts[0]) * height / size[0], (j + (b + 0.5) / counts[1]) * width / size[1])
        if -1 <= y <= maps.shape[1] and -1 <= x <= maps.shape[2]:
            result[:, i, j] += nearest_inside(maps, y, x) / math.prod(counts)
    return result


def image_of(data, number):
    return data[int(number)] if 0 <= int(number) < len(data) else data[0] * 0


def align(data, rois, pooled_size, spatial_scale, sample_ratio=-1, position_sensitive=False, aligned=False):
    result = np.zeros((len(rois), data.shape[1], *pooled_size))
    for roi, out in zip(rois, result, strict=True):
        left, top, right, bottom = roi[1:] * spatial_scale - aligned / 2
        sides = [side if aligned else max(side, 1) for side in (bottom - top, right - left)]
        out[:] = bin_means(
            image_of(data, roi[0]),
            *sides,
            pooled_size,
            sample_ratio,
            lambda y, x, top=top, left=left: (y + top, x + left),
        )
    if position_sensitive:
        return np.einsum("rcijij->rcij", result.reshape(len(rois), -1, *pooled_size, *pooled_size))
    return result


def rotated(data, rois, pooled_size, spatial_scale, sampling_ratio=-1):
    def pooled(roi):
        centre, sides = complex(*roi[1:3]) * spatial_scale, np.maximum(roi[3:5] * spatial_scale, 1)

        def place(y, x):
            point = centre + (complex(x, y) - complex(*sides) / 2) * np.exp(-1j * math.radians(roi[5]))
            return point.imag, point.real

        return bin_means(image_of(data, roi[0]), sides[1], sides[0], pooled_size, sampling_ratio, place)

    return np.array([pooled(roi) for roi in rois])


def regions(*rows):
    """Image numbers are truncated, so a little more survives finite differences."""
    return np.array(rows) + np.eye(len(rows[0]))[0] * 0.01


MAPS, LARGE = normal(2, 3, 7, 9), normal(2, 16, 40, 50)
ROIS = regions(
    [0, 0.317, 0.23, 7.91, 5.77],
    [1, 2.53, 1.13, 3.1, 4.47],
    [1, -3.37, -2.19, 13.13, 20.21],
    [0, 30.17, 0.13, 40.3, 3.39],
)
ABSENT = regions([-2, 0.3, 0.2, 7.9, 5.7], [2, 0.3, 0.2, 7.9, 5.7], [0, 5.2, 5.1, 2.3, 2.2])
TURNED = regions([0, 4.1, 3.2, 5.3, 2.9, 31], [1, 2.2, 5.1, 16.7, 11.3, -112], [1, 3.3, 2.2, 0.4, 0.7, 3])
BINS = dict(pooled_size=(2, 3), spatial_scale=1)
NO_GRADIENT = dict(differs="MXNet has none", only="gradient")
UNCHECKED = dict(differs="MXNet reads outside the batch, or aborts")

ROWS = [
    Op(
        names("ROIAlign"),
        align,
        [
            Case(MAPS, ROIS, **BINS, **SLOPES),
            Case(MAPS, ROIS, pooled_size=(3, 1), spatial_scale=0.5, sample_ratio=2, **SLOPES),
            Case(MAPS, ROIS, **BINS, aligned=True, **SLOPES),
            Case(normal(2, 12, 7, 9), ROIS, **BINS, position_sensitive=True, **SLOPES),
            Case(LARGE, ROIS, **BINS, sample_ratio=2, aligned=True, **SLOPES, id="gathered"),
            Case(normal(40, 1, 3, 4), np.vstack([ROIS, ABSENT]), **BINS, **UNCHECKED, id="many-images"),
            Case(MAPS, [[0, 0, 0, 6, 4], [1, -2, -2, 10, 8], [1, 0, 0, 9, 7]], **BINS, smooth=False, id="whole-pixels"),
            Case(MAPS, ABSENT, **BINS, aligned=True, **UNCHECKED),
            Case(LARGE[:, :1], ABSENT, **BINS, sample_ratio=1, **UNCHECKED),
            Case(MAPS, np.zeros((0, 5)), **BINS),
        ],
        [
            Raises("(regions, 5)", MAPS, normal(2, 4), **BINS),
            Raises("two positive", MAPS, ROIS, pooled_size=(2,), spatial_scale=1),
            Raises("multiple of 6", MAPS, ROIS, **BINS, position_sensitive=True),
        ],
        WIDE,
        slack=4,
    ),
    Op(
        names("RROIAlign"),
        rotated,
        [
            Case(MAPS, TURNED, **BINS, **NO_GRADIENT),
            Case(LARGE, TURNED, pooled_size=(3, 2), spatial_scale=0.75, sampling_ratio=2, **NO_GRADIENT),
        ],
        [Raises("(regions, 6)", MAPS, ROIS, **BINS), Raises("limited to 18", MAPS, [[0, 1, 1, 50, 2, 0]], **BINS)],
        WIDE,
        slack=8,
    ),
]  # fmt: skip
