"""Where the operators on images and boxes differ."""

import numpy as np

from tests.compat.differential.calls import example
from tests.compat.differential.compare import run
from tests.compat.differential.expected import Between
from tests.compat.differential.known.entry import Result, takes_integers
from tests.compat.differential.references import by, by_table, by_table_in_floats, widened
from tests.optable.detection import boxes
from tests.optable.image import BATCH, IMAGE, SIDES, bordered
from tests.optable.spec import Fixed, normal, uniform

COLOUR = "image.adjust_lighting image.random_brightness image.random_contrast image.random_hue image.random_saturation"


def within_one(d):
    theirs = d.theirs.astype(float)
    return Between(theirs - 1, theirs + 1)


def same_image(d):
    return d.call.x


def of_one_channel(d):
    """It has a brightness and a contrast, but no colour to change."""
    x, factor = d.call.x.astype(float), d.call["min_factor"]
    if d.call.name.endswith("brightness"):
        x = x * factor
    elif d.call.name.endswith("contrast"):
        x = x * factor + x.mean((-3, -2), keepdims=True) * (1 - factor)
    return as_pixels(x, d.call.x.dtype)


def as_pixels(values, dtype):
    """Rounded with halves up, and saturated."""
    if dtype.kind == "f":
        return values
    return np.floor(
        np.clip(values, *((0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max))) + 0.5
    )


def border(x, top, bot, left, right, type=0, value=0, values=()):
    if type:
        return bordered(x, top, bot, left, right, type)
    result = np.empty((top + x.shape[0] + bot, left + x.shape[1] + right, x.shape[2]))
    result[:] = as_pixels(np.resize(values or value, x.shape[2]), x.dtype)
    result[top : top + x.shape[0], left : left + x.shape[1]] = x
    return result


def resized_pixels(d):
    """Within rounding of the same image in floats. The row has only bilinear; the others are compared with MXNet's."""
    floats = widened(d.call, integers=True)
    exact = run(floats)["output"][0]
    return Between(as_pixels(exact - 1e-3, d.theirs.dtype), as_pixels(exact + 1e-3, d.theirs.dtype))


MAPS = normal(1, 2, 5, 6)
BORDER = "_internal._cvcopyMakeBorder"

IMAGES = [
    Result(
        "Colour changes round where MXNet truncates, and resizing may differ by 1",
        f"image.resize {COLOUR} image.random_color_jitter",
        "output",
        lambda c: takes_integers(c) and c.dtype != "bool",
        within_one,
        example("image.adjust_lighting", IMAGE, alpha=(-0.01, 0.2, 0.5), given="uint8"),
    ),
    Result(
        "no integer result",
        "image.normalize",
        "output",
        lambda c: c.dtype == "uint8",
        lambda d: np.clip(by_table_in_floats(d), 0, 255),
        example("image.normalize", np.ones((1, 1, 2)), mean=(3,), std=(1,), given="uint8"),
    ),
    Result(
        "keeps the middle line of an odd length",
        "image.flip_left_right",
        "output",
        lambda c: c.x.shape[-2] % 2,
        by_table,
        example("image.flip_left_right", uniform(1, 9, 4, 5, 3), smooth=False),
    ),
    Result(
        "keeps the middle line of an odd length",
        "image.flip_top_bottom",
        "output",
        lambda c: c.x.shape[-3] % 2,
        by_table,
        example("image.flip_top_bottom", BATCH[0], smooth=False),
    ),
    Result(
        "colour changes of one channel",
        f"{COLOUR} image.random_lighting image.random_color_jitter",
        "output",
        lambda c: c.x.shape[-1] == 1,
        of_one_channel,
        example("image.adjust_lighting", IMAGE[..., :1], alpha=(1, 1, 1), smooth=False),
    ),
    Result(
        "`random_color_jitter` by 0",
        "image.random_color_jitter",
        "output",
        lambda c: max(c[x] for x in ("brightness", "contrast", "saturation", "hue")) == 0,
        same_image,
        example("image.random_color_jitter", IMAGE, brightness=0, contrast=0, saturation=0, hue=0, smooth=False),
    ),
    Result(
        "MXNet leaves the others undefined",
        "cvcopyMakeBorder",
        "output",
        lambda c: np.size(c["values"]) == 1,
        by(border),
        example(BORDER, IMAGE, **SIDES, values=(5,), smooth=False),
    ),
    Result(
        "int64 and bool images",
        "cvcopyMakeBorder",
        "output",
        lambda c: c.dtype in ("int64", "bool"),
        by(border),
        example(BORDER, IMAGE, **SIDES, given="int64"),
    ),
    Result(
        "`image.resize` of int8",
        "image.resize",
        "output",
        lambda c: c.dtype in ("int8", "int64", "bool"),
        resized_pixels,
        example("image.resize", BATCH, size=(2, 3), given="int64"),
    ),
    Result(
        "`BilinearResize2D` with one scale",
        "BilinearResize2D",
        "shape",
        lambda c: (c["scale_height"] is None) != (c["scale_width"] is None),
        by_table,
        example("contrib.BilinearResize2D", MAPS, scale_width=1.5),
    ),
    Result(
        "an affine grid of one row or column",
        "GridGenerator SpatialTransformer",
        "output",
        lambda c: 1 in np.atleast_1d(c["target_shape"]),
        by_table,
        example("GridGenerator", normal(1, 6), transform_type="affine", target_shape=(1, 3)),
    ),
    Result(
        "a region of an image that is not in the batch",
        "*ROI*",
        "output gradient",
        lambda c: c.arrays[1][..., 0].max() >= len(c.x),
        by_table,
        example("contrib.ROIAlign", MAPS, Fixed([[1, 0, 0, 3, 3]]), pooled_size=(2, 2), spatial_scale=1, smooth=False),
    ),
    Result(
        "`topk` + 1 pairs",
        "bipartite_matching",
        "output",
        lambda c: c["topk"] > 0,
        by_table,
        example("contrib.bipartite_matching", uniform(1, 2, 3, 3), threshold=0, topk=1),
    ),
    Result(
        "honours `minimum_negative_samples`",
        "MultiBoxTarget",
        "output",
        lambda c: c["minimum_negative_samples"] > 0,
        by_table,
        example(
            "contrib.MultiBoxTarget",
            boxes(1, 30),
            [[[0, 0.2, 0.2, 0.3, 0.3]]],
            normal(1, 3, 30),
            negative_mining_ratio=1,
            minimum_negative_samples=5,
            smooth=False,
        ),
    ),
]
