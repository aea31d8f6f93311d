"""The traits of the image operators."""

import numpy

from ndgrad._graph.traits import OLD_NAMES, describe
from ndgrad._ops.registry import images

_RESHAPING = "crop", "resize", "to_tensor"
describe(" ".join(f"_image_{name}" for name in images() if name not in _RESHAPING), same_shape=slice(1))
describe("_image_to_tensor", result_dtypes=lambda p, _: [numpy.float32])
OLD_NAMES.update({f"_npx__image_{name}": f"_image_{name}" for name in images()})
