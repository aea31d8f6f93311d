"""Image files as cameras, editors and interrupted programs leave them."""

import io
import struct
import zlib

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._formats import images

Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.filterwarnings("error")
NOISE = np.random.RandomState(1).randint(0, 256, (20, 24, 3), "uint8")


def encoded(kind, pixels=NOISE, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


JPEG, PNG = encoded("JPEG"), encoded("PNG")
JFIF = JPEG[2:20]
STORED = np.asarray(Image.open(io.BytesIO(JPEG)))


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def jpeg_with(*segments):
    return b"".join([JPEG[:2], *segments, JPEG[20:]])


def png_with(name, content, damage=0):
    check = zlib.crc32(name + content) ^ damage
    return PNG[:33] + struct.pack(">I", len(content)) + name + content + struct.pack(">I", check) + PNG[33:]


def exif(orientation, order="<"):
    """Its first tag points outside it."""
    tags = struct.pack(order + "HHII", 271, 2, 99, 9999) + struct.pack(order + "HHIHH", 274, 3, 1, orientation, 0)
    return b"Exif\0\0" + (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2) + tags + bytes(4)


def read(data, flag=1):
    return mx.image.imdecode(data, flag).asnumpy()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_orientations(orientation, order):
    swapped = STORED.swapaxes(0, 1) if 5 <= orientation <= 8 else STORED
    axes = {2: 1, 3: (0, 1), 4: 0, 6: 1, 7: (0, 1), 8: 0}.get(orientation, ())
    upright, tags = np.flip(swapped, axes), segment(0xE1, exif(orientation, order))
    assert np.array_equal(read(jpeg_with(tags)), upright)
    assert np.array_equal(read(jpeg_with(tags, JFIF)), upright)
    assert np.array_equal(read(jpeg_with(JFIF, tags)), STORED)
    assert np.array_equal(images.decode(jpeg_with(JFIF, tags)), upright)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
def test_orientation_in_other_formats(kind):
    tags = Image.Exif()
    tags[274] = 6
    data = encoded(kind, exif=tags, lossless=True)
    assert np.array_equal(images.decode(data), np.rot90(NOISE, -1))
    assert np.array_equal(read(data), np.rot90(NOISE, -1) if kind == "TIFF" else NOISE)


@pytest.mark.parametrize(
    "odd",
    [
        segment(0xE0, b"JFIF\0"),
        segment(0xE1, b"Exif\0\0II*\0\xff"),
        segment(0xE1, b"Exif\0\0" + JPEG),
        segment(0xE2, b"ICC_PROFILE\0"),
        segment(0xE2, b"MPF\0none"),
        segment(0xED, b"Photoshop 3.0\08BIM\4\4"),
        segment(0xEE, b"Adobe"),
        JFIF + b"\0\0\xff\xff",
    ],
    ids=range(8),
)
def test_a_jpeg_with_faulty_metadata(odd):
    assert np.array_equal(images.decode(jpeg_with(odd)), STORED)


@pytest.mark.parametrize(
    "data",
    [
        png_with(b"tEXt", b"a\0b", damage=1),
        png_with(b"iCCP", b"a\0\0" + zlib.compress(bytes(2**21))),
        png_with(b"pHYs", b"a"),
        png_with(b"tRNS", b"a"),
        png_with(b"eXIf", b"none"),
        PNG[:-12],
        PNG + b"more",
    ],
    ids=range(7),
)
def test_a_png_with_faulty_metadata(data):
    assert np.array_equal(images.decode(data), NOISE)


@pytest.mark.parametrize("options", [{}, dict(progressive=True), dict(restart_marker_blocks=1)], ids=str)
@pytest.mark.parametrize("pixels", [NOISE, NOISE[..., 0]], ids=["colour", "grey"])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(pixels, options):
    data = encoded("JPEG", pixels, **options)
    for missing in 1, 2:
        assert np.array_equal(read(data[:-missing]), read(data))
    for length in range(data.index(b"\xff\xda"), len(data) - 2):
        try:
            decoded = images.decode(data[:length])
        except ValueError as error:
            assert "cannot be decoded" in str(error)
        else:
            assert np.array_equal(decoded, read(data))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "PPM"])
def test_the_limit_of_pillow_is_neither_applied_nor_changed(monkeypatch, kind):
    data = encoded(kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read(data).shape == NOISE.shape
    assert Image.MAX_IMAGE_PIXELS == 10
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(data))


def test_an_image_over_the_limit_is_refused():
    size = JPEG.index(b"\xff\xc0") + 5
    huge = JPEG[:size] + struct.pack(">HH", 30000, 20000) + JPEG[size + 4 :]
    for data in huge, huge[:-2]:
        with pytest.raises(mx.MXNetError, match="20000 by 30000, over the limit"):
            read(data)


def test_32_bit_pixels_are_refused_unless_they_are_kept():
    labels = NOISE[..., :1].astype("int32")
    data = encoded("TIFF", labels[..., 0])
    with pytest.raises(mx.MXNetError, match="int32"):
        read(data, 0)
    np.testing.assert_array_equal(images.decode_unchanged(data), labels, strict=True)


def test_a_16_bit_tiff_whose_zero_is_white():
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    data = encoded("TIFF", NOISE[..., 0].astype("uint16") * 256).replace(black_is_zero, white_is_zero)
    assert np.array_equal(read(data, 0), 255 - NOISE[..., :1])


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bit_greys(kind):
    deep = NOISE[..., :1].astype("uint16") * 256 + 9
    data = encoded(kind, deep[..., 0])
    assert np.array_equal(read(data, 0), NOISE[..., :1])
    np.testing.assert_array_equal(images.decode_unchanged(data), deep, strict=True)
