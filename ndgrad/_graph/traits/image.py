"""The traits of the image operators."""

import numpy

from ndgrad._graph.traits import describe

_RANDOM = (
    "flip_left_right",
    "flip_top_bottom",
    "brightness",
    "contrast",
    "saturation",
    "hue",
    "color_jitter",
    "lighting",
)
describe(" ".join(["_image_normalize", *[f"_image_random_{name}" for name in _RANDOM]]), same_shape=slice(1))
describe("_image_to_tensor", result_dtypes=lambda p, _: [numpy.float32])
