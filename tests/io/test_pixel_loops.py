"""The one-pass loops over images of bytes, against the plain ways to the same values."""

import numpy as np
import pytest

from ndgrad import nd
from ndgrad._cpu.pixels import normalize
from ndgrad._formats.pixels import pixels_of

pytestmark = pytest.mark.cpu_only


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_an_image_is_resized_as_a_batch_is(interp, channels):
    for shape in (1, 1), (37, 53), (20, 131):
        image = nd.array(noise(*shape, channels), dtype="uint8")
        for size in (1, 1), (53, 11), (17, 37), (90, 71), shape[::-1]:
            expected = nd.image.resize(image.expand_dims(0), size, interp=interp)[0]
            np.testing.assert_array_equal(nd.image.resize(image, size, interp=interp).asnumpy(), expected.asnumpy())


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("mean_rows", [1, 5])
def test_normalize(channels, mirror, mean_rows):
    whole, mean = noise(9, 80, channels), noise(channels, mean_rows, 71).astype("float32") / 3
    gain, shift = np.linspace(0.1, 2, 2 * channels, dtype="float32").reshape(2, -1)
    for image in whole[2:7, 3:74], whole[6:1:-1, 3:74], whole[:5, 73:2:-1]:
        normalize(out := np.empty((channels, 5, 71), "float32"), image, mean, gain, shift, mirror)
        expected = (image.transpose(2, 0, 1) - mean) * gain[:, None, None] + shift[:, None, None]
        np.testing.assert_array_equal(out, expected[..., ::-1] if mirror else expected)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 6, 3), (7, 13, 3), (2100, 2100, 3), (4, 5), (4, 5, 4)])
def test_pixels_of_a_pillow_image(shape):
    Image = pytest.importorskip("PIL.Image")
    pixels = noise(*shape)
    assert np.array_equal(pixels_of(Image.fromarray(pixels)), np.atleast_3d(pixels))
