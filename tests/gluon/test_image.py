"""`mx.image`. tests/compat/test_image.py compares its values and draws with MXNet's."""

import json
import pickle
import random

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, image, nd
from tests.core.support import assert_values, run_alone, variable
from tests.gluon.test_vision import PIXELS, Image, encoded, unusual_files

PNG = encoded(Image.fromarray(PIXELS))
BOXES = np.array([[1, 0.25, 0.25, 0.5, 0.75, 9]])
EVERYTHING = dict(rand_mirror=True, mean=True, std=True, brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3)
EVERYTHING |= dict(pca_noise=0.1, rand_gray=0.5, resize=7, rand_crop=1)


def pixels(dtype="float32"):
    return nd.array(PIXELS, dtype=dtype)


def seeded(function, *arguments):
    random.seed(0)
    np.random.seed(0)
    return function(*arguments)


def with_boxes(x):
    label = BOXES
    for each in image.CreateDetAugmenter((3, 4, 5), rand_pad=1, **EVERYTHING):
        x, label = each(x, label)
    return x


def files():
    grey, flat = PIXELS[..., :1].repeat(3, 2), np.full((8, 8, 3), 90, "uint8")
    deep, palette = Image.fromarray(PIXELS[..., 0].astype("uint16") * 257), Image.fromarray(PIXELS).quantize()
    found = unusual_files() | dict(
        bits=(encoded(Image.fromarray(PIXELS[..., 0] > 99)), (grey > 99) * 255),
        grey_alpha=(encoded(Image.fromarray(PIXELS[..., :2].copy())), grey),
        deep_tiff=(encoded(deep, "tiff"), grey),
        deep_pgm=(encoded(deep, "ppm"), grey),
        progressive=(encoded(Image.fromarray(flat), "jpeg", progressive=True), flat),
        gif=(encoded(palette, "gif"), np.asarray(palette.convert("RGB"))),
        webp=(encoded(Image.fromarray(PIXELS), "webp", lossless=True), PIXELS),
        bmp=(encoded(Image.fromarray(PIXELS), "bmp"), PIXELS),
    )
    return found | dict(turned=(found["turned"][0], np.rot90(found["turned"][1])))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", files())
def test_reading(tmp_path, kind):
    data, expected = files()[kind]
    (tmp_path / "é.any").write_bytes(data)
    read = image.imread(tmp_path / "é.any")
    assert (read.dtype, read.context) == (np.uint8, mx.cpu())
    assert_values(read.astype("int32"), expected, atol=2 * (kind == "cmyk"))
    assert_values(image.imdecode(data, to_rgb=False), read.asnumpy()[..., ::-1])
    assert_values(image.imdecode(data, 0).astype("int32"), expected @ [[0.299], [0.587], [0.114]], atol=2)


@pytest.mark.parametrize("form", [bytearray, memoryview, lambda x: np.frombuffer(x, "uint8")])
def test_decoding_from_any_bytes_into_out(form):
    out = nd.zeros(PIXELS.shape, dtype="uint8")
    assert image.imdecode(form(PNG), out=out) is out
    assert_values(out, PIXELS)
    assert_values(image.imdecode(nd.array(list(PNG), dtype="uint8")), PIXELS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["png", "jpeg", "bmp", "tiff", "webp", "gif", "ppm"])
def test_a_file_that_is_cut_short_is_refused_or_whole(format):
    data = encoded(Image.fromarray(PIXELS), format)
    for length in range(len(data)):
        try:
            read = image.imdecode(data[:length])
        except mx.MXNetError as error:
            assert "image" in str(error)
        else:
            assert_values(read, image.imdecode(data).asnumpy())


def test_any_changed_pixel_of_a_png_is_noticed():
    for at in range(PNG.index(b"IDAT"), PNG.index(b"IEND") - 4):
        with pytest.raises(mx.MXNetError, match="image"):
            image.imdecode(PNG[:at] + bytes([PNG[at] ^ 1]) + PNG[at + 1 :])


@pytest.mark.cpu_only
def test_nothing_is_imported_before_its_use():
    script = "import sys; print('ndgrad.image' in sys.modules); mx.npx.image.imread; print('PIL' in sys.modules)"
    assert run_alone(script).split() == ["False", "False"]


DIFFERENTIABLE = [
    lambda x: image.imresize(x, 5, 9, 2),
    lambda x: image.resize_short(x, 4, 3),
    lambda x: image.random_size_crop(x, (3, 4), 0.3, (0.5, 2))[0],
    lambda x: image.copyMakeBorder(x, 1, 2, 3, 9, 4),
    lambda x: image.color_normalize(x, x[0, 0], x[1, 1] + 300),
    lambda x: image.random_rotate(x, (10, 50), zoom_in=True),
    lambda x: image.imrotate(x.reshape(2, 1, 9, 8), x[0, :2, 0] / 7 + 0.3, zoom_out=True),
    lambda x: image.SequentialAug(image.CreateAugmenter((3, 4, 5), **EVERYTHING))(x),
    with_boxes,
]


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_gradients_and_classes(function, monkeypatch):
    monkeypatch.setattr(image.CastAug, "__call__", lambda self, src: src)  # differences need float64
    x, step = variable(PIXELS, dtype="float64"), np.random.default_rng(0).normal(0, 1e-6, PIXELS.shape)
    with autograd.record():
        y = seeded(function, x)
        loss = (y * y).sum()
    loss.backward()
    ahead, behind = (seeded(function, nd.array(PIXELS + each, dtype="float64")).asnumpy() for each in (step, -step))
    assert (x.grad.asnumpy() * step).sum() == pytest.approx((ahead**2 - behind**2).sum() / 2, rel=1e-4)
    assert_values(x, PIXELS)
    same = seeded(function, x.as_np_ndarray())
    assert (type(y), type(same), y.context) == (nd.NDArray, mx.np.ndarray, x.context)
    assert_values(same, y.asnumpy())


def test_each_image_turns_by_its_own_angle():
    square = PIXELS[:, :6].transpose(2, 0, 1)
    turned = image.imrotate(nd.array([square] * 3), nd.array([0, 90, 180]))
    assert_values(turned, [np.rot90(square, turns, (1, 2)) for turns in range(3)], atol=1e-6)


def test_crops_report_their_rectangles():
    for crop in image.center_crop, image.random_crop:
        part, (x, y, width, height) = crop(pixels("uint8"), (3, 2))
        assert_values(part, PIXELS[y : y + height, x : x + width])
    assert image.center_crop(pixels(), (300, 2))[1] == (0, 2, 8, 1)
    assert_values(image.fixed_crop(pixels()[:, :, 0], 1, 2, 3, 9), PIXELS[2:, 1:4, 0])


@pytest.mark.parametrize("make", [image.BrightnessJitterAug, image.HueJitterAug, image.RandomGrayAug])
def test_bytes_do_not_wrap_round(make):
    assert_values(seeded(make(1), pixels("uint8")), seeded(make(1), pixels()).asnumpy())
    assert_values(image.color_normalize(pixels("uint8"), 200, [1, 2, 4]), (PIXELS - 200.0) / [1, 2, 4])


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, nd.array, mx.np.array])
@pytest.mark.parametrize(
    "augmenter", [image.DetHorizontalFlipAug(1), image.DetRandomCropAug(0.99), image.DetRandomPadAug(pad_val=2)]
)
def test_boxes_follow_their_objects(augmenter, form):
    scene, given = np.zeros((20, 24, 3)), form(BOXES)
    scene[5:15, 6:12] = 1
    random.seed(1)
    moved, label = augmenter(nd.array(scene), given)
    assert type(label) is (np.ndarray if isinstance(given, list) else type(given))
    rows, columns = np.nonzero(moved.asnumpy()[..., 0] == 1)
    box = np.divide([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], moved.shape[1::-1] * 2)
    label, given = (each.asnumpy() if isinstance(each, nd.NDArray) else each for each in (label, given))
    np.testing.assert_allclose(label, [[1, *box, 9]], atol=1e-6)
    assert not np.allclose(label, BOXES) and np.array_equal(given, BOXES)
    assert np.ptp(moved.asnumpy(), axis=2).max() == 0


def test_a_crop_leaves_an_image_without_objects_whole():
    moved, label = image.DetRandomCropAug()(pixels(), BOXES[:0])
    assert (moved.shape, label.shape) == (PIXELS.shape, (0, 6))


def test_augmenters_are_described_and_pickled():
    assert json.loads(image.Augmenter(a='"', b=nd.ones(2)).dumps()) == ["augmenter", dict(a='"', b=[1, 1])]
    chain = image.SequentialAug(image.CreateAugmenter((3, 4, 5), **EVERYTHING))
    assert_values(seeded(pickle.loads(pickle.dumps(chain)), pixels()), seeded(chain, pixels()).asnumpy())


@pytest.mark.parametrize(
    "call, kind, text",
    [
        (lambda: image.imread("nowhere.png"), FileNotFoundError, "nowhere.png"),
        (lambda: image.imdecode("a.png"), ValueError, "imread takes"),
        (lambda: image.imdecode(b""), ValueError, "empty"),
        (lambda: image.imdecode(b"<html>"), ValueError, "HTML"),
        (lambda: image.imdecode(PNG, -1), ValueError, "flag must be"),
        (lambda: image.imdecode(encoded(Image.new("F", (2, 2), 0.5), "tiff")), ValueError, "float32"),
        (lambda: image.imresize(pixels(), 0, 2), ValueError, "w must be"),
        (lambda: image.imresize(pixels(), 2, 2, 7), ValueError, "interpolation"),
        (lambda: image.fixed_crop(pixels(), 8, 0, 1, 1), ValueError, "outside"),
        (lambda: image.center_crop(pixels()[None], (2, 2)), ValueError, "height, width, channels"),
        (lambda: image.random_size_crop(pixels(), 2, (1, 0.5), (1, 2)), ValueError, "area must be"),
        (lambda: image.color_normalize(pixels()[..., :1], [1, 2, 3]), ValueError, "mean of shape"),
        (lambda: image.imrotate(pixels("uint8"), 3), TypeError, "floats"),
        (lambda: image.imrotate(pixels(), nd.ones(1)), TypeError, "one number"),
        (lambda: image.imrotate(pixels()[None], nd.ones(2)), ValueError, "one each"),
        (lambda: image.imrotate(pixels(), np.nan), ValueError, "finite"),
        (lambda: image.HueJitterAug(1)(pixels().T), ValueError, "1 or 3 channels"),
        (lambda: image.CreateAugmenter((3, 4, 4), rand_resize=True), AssertionError, "rand_crop"),
        (lambda: image.CreateMultiRandCropAugmenter([0.1, 0.2], max_attempts=[1, 2, 3]), AssertionError, "one length"),
        (lambda: image.DetBorrowAug(abs), TypeError, "Augmenter"),
        (lambda: image.DetRandomPadAug(area_range=(0.5, 1)), ValueError, "above 1"),
        (lambda: image.DetRandomCropAug()(pixels(), BOXES[0]), ValueError, "a row of numbers"),
    ],
)
def test_errors(call, kind, text):
    with pytest.raises(kind, match=text) as caught:
        call()
    assert isinstance(caught.value, mx.MXNetError)
