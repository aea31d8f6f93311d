"""Image datasets and transforms."""

import functools
import gzip
import http.server
import io
import struct
import sys
import tarfile
import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._formats import images, recordio
from ndgrad.base import MXNetError
from ndgrad.gluon.data import DataLoader, vision
from ndgrad.gluon.data.vision import transforms as T
from tests.core.support import assert_values

Image = pytest.importorskip("PIL.Image")
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "uint8")
DIGITS = np.random.default_rng(1).integers(0, 256, (3, 28, 28), "uint8")
PHOTOS = np.random.default_rng(2).integers(0, 256, (2, 32, 32, 3), "uint8")


@pytest.fixture(autouse=True)
def no_repository(monkeypatch, tmp_path):
    monkeypatch.setenv("MXNET_GLUON_REPO", tmp_path.as_uri())


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def write_mnist(folder, suffix=".gz", pack=gzip.compress):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"train-images-idx3-ubyte{suffix}").write_bytes(pack(idx(DIGITS)))
    (folder / f"train-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(np.uint8([7, 0, 9]))))


def cifar(*labels):
    return b"".join(bytes(labels) + each.transpose(2, 0, 1).tobytes() for each in PHOTOS)


def encoded(image, format="png", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("suffix, pack", [(".gz", gzip.compress), ("", bytes), (".gz", bytes)])
@pytest.mark.parametrize("kind", [vision.MNIST, vision.FashionMNIST])
def test_mnist(tmp_path, kind, suffix, pack):
    write_mnist(tmp_path, suffix, pack)
    ((x, y),) = DataLoader(kind(tmp_path), 3, num_workers=1)
    assert (x.dtype, y.dtype, y.asnumpy().tolist()) == (np.uint8, np.int32, [7, 0, 9])
    np.testing.assert_array_equal(x.asnumpy(), DIGITS[..., None])
    assert kind(tmp_path, transform=lambda x, y: (x.shape, y))[2] == ((28, 28, 1), 9)


@pytest.mark.parametrize(
    "damage, text",
    [(lambda old: old[:-20], "damaged"), (lambda _: idx(DIGITS)[:-1], "damaged"), (lambda _: b"<html>", "HTML")],
)
def test_damaged_mnist(tmp_path, damage, text):
    write_mnist(tmp_path)
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(MXNetError, match=f"{path.name}: .*{text}"):
        vision.MNIST(tmp_path)


def test_downloads(tmp_path, monkeypatch):
    write_mnist(tmp_path / "gluon/dataset/fashion-mnist")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        try:
            assert len(vision.FashionMNIST(tmp_path / "new")) == 3
            with pytest.raises(FileNotFoundError, match=r"put cifar-10-binary\.tar\.gz in .*new"):
                vision.CIFAR10(tmp_path / "new")
        finally:
            server.shutdown()


@pytest.mark.parametrize("form", ["flat", "folder", "archive"])
def test_cifar10(tmp_path, form):
    folder = tmp_path / {"flat": "", "folder": "cifar-10-batches-bin", "archive": "elsewhere"}[form]
    folder.mkdir(exist_ok=True)
    for at, name in enumerate(["test_batch.bin", *[f"data_batch_{at}.bin" for at in range(1, 6)]]):
        (folder / name).write_bytes(cifar(at))
    if form == "archive":
        with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as tar:
            tar.add(folder, "cifar-10-batches-bin")
    assert [label for _, label in vision.CIFAR10(tmp_path)] == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    np.testing.assert_array_equal(vision.CIFAR10(tmp_path, train=False)[1][0].asnumpy(), PHOTOS[1])
    path = tmp_path / "cifar-10-binary.tar.gz" if form == "archive" else folder / "test_batch.bin"
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(MXNetError, match=f"{path.name}: .*damaged"):
        vision.CIFAR10(tmp_path, train=False)


def test_cifar100(tmp_path):
    (tmp_path / "train.bin").write_bytes(cifar(19, 87))
    assert [vision.CIFAR100(tmp_path, fine)[0][1] for fine in (False, True)] == [19, 87]


def test_image_folders(tmp_path):
    for name in "dog/b.PNG", "dog/a.jpg", "cat/z.png", "cat/._z.png", "cat/notes.txt", ".cache/a.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded(Image.fromarray(PIXELS)))
    with pytest.warns(UserWarning, match="notes.txt:"):
        dataset, grey = vision.ImageFolderDataset(tmp_path), vision.ImageFolderDataset(tmp_path, flag=0)
    assert dataset.synsets == ["cat", "dog"]
    assert [(path[-5:], label) for path, label in dataset.items] == [("z.png", 0), ("a.jpg", 1), ("b.PNG", 1)]
    np.testing.assert_array_equal(dataset[2][0].asnumpy(), PIXELS)
    assert_values(grey[0][0], PIXELS @ [[0.299], [0.587], [0.114]], atol=0.51)
    (tmp_path / "cat/z.png").write_bytes(encoded(Image.fromarray(PIXELS))[:90])
    with pytest.raises(MXNetError, match=r"z\.png: the image cannot be decoded"):
        dataset[0]


def test_image_records(tmp_path):
    png = encoded(Image.fromarray(PIXELS))
    contents = (3, png), ([1, 2], png), (0, b"junk")
    recordio.write(tmp_path / "a.rec", enumerate(recordio.pack((0, label, 0, 0), data) for label, data in contents))
    dataset = vision.ImageRecordDataset(tmp_path / "a.rec")
    np.testing.assert_array_equal(dataset[0][0].asnumpy(), PIXELS)
    assert (dataset[0][1], dataset[1][1].tolist()) == (3, [1, 2])
    with pytest.raises(MXNetError, match=r"a\.rec, record 2: this is not an image"):
        dataset[2]


def unusual_files():
    """By name: a file, and the RGB pixels that it shows."""
    plain, turn = Image.fromarray(PIXELS), Image.Exif()
    turn[0x0112] = 6
    palette, grey = plain.quantize(), PIXELS[..., :1].repeat(3, 2)
    flat = np.full((8, 16, 3), (200, 100, 50), "uint8")
    halves = np.concatenate([flat * 0, flat * 0 + 255], 1)
    turned = encoded(Image.fromarray(halves), "jpeg", quality=100, exif=turn)
    return dict(
        grey=(encoded(Image.fromarray(PIXELS[..., 0])), grey),
        deep=(encoded(Image.fromarray(PIXELS[..., 0].astype("uint16") * 256 + 200)), grey),
        palette=(encoded(palette, transparency=bytes(range(48))), np.asarray(palette.convert("RGB"))),
        alpha=(encoded(Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0] * 0]))), PIXELS),
        cmyk=(encoded(Image.fromarray(flat).convert("CMYK"), "jpeg", quality=100), flat),
        turned=(turned, np.rot90(halves, -1)),
        camera=(turned[:2] + turned[20:], np.rot90(halves, -1)),  # no JFIF segment
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", unusual_files())
def test_decoding(kind):
    data, expected = unusual_files()[kind]
    np.testing.assert_allclose(images.decode(data).astype(int), expected, atol=2 * (kind == "cmyk"))
    assert images.decode(data, colour=False).shape == (*expected.shape[:2], 1)


def test_decoding_without_pillow(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImportError, match=r"ndgrad\[vision\]"):
        images.decode(b"")


def image():
    return nd.array(PIXELS, dtype="uint8")


HALVED = PIXELS.reshape(3, 2, 4, 2, 3).mean((1, 3))
TENSOR = PIXELS.transpose(2, 0, 1) / 255
EXACT = [
    (lambda: T.Cast("int32"), PIXELS, 0),
    (T.ToTensor, TENSOR, 1e-6),
    (lambda: T.Compose([T.ToTensor(), T.Normalize((0, 1, 2), 0.5)]), (TENSOR - [[[0]], [[1]], [[2]]]) * 2, 1e-6),
    (lambda: T.Compose([T.CenterCrop(6), T.ToTensor(), T.Rotate(90)]), np.rot90(TENSOR[..., 1:7], 1, (1, 2)), 1e-6),
    (lambda: T.Compose([T.ToTensor(), T.RandomRotation((180, 180)), lambda x: -x]), -TENSOR[:, ::-1, ::-1], 1e-6),
    (lambda: T.Compose([T.ToTensor(), T.RandomRotation((9, 90), rotate_with_proba=0)]), TENSOR, 1e-6),
    (lambda: T.Resize(3, keep_ratio=True), HALVED, 0.5),
    (lambda: T.Resize((2, 2), interpolation=3), PIXELS.reshape(2, 3, 2, 4, 3).mean((1, 3)), 0.51),
    (lambda: T.Resize((16, 6), interpolation=0), PIXELS.repeat(2, 1), 0),
    (lambda: T.CenterCrop((4, 2)), PIXELS[2:4, 2:6], 0),
    (lambda: T.CenterCrop(12, 0), PIXELS[:, 1:7].repeat(2, 0).repeat(2, 1), 0),
    (lambda: T.CropResize(2, 0, 4, 6), PIXELS[:, 2:6], 0),
    (lambda: T.CropResize(2, 0, 4, 6, (2, 3)), HALVED[:, 1:3], 0.5),
    (lambda: T.RandomResizedCrop((4, 3), (1, 1), (4 / 3, 4 / 3), 9), HALVED, 0.5),
    (T.RandomColorJitter, PIXELS, 0),
    (lambda: T.RandomHue(0), PIXELS, 0),
]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("make, expected, slack", EXACT)
def test_transforms_of_images_and_batches(make, expected, slack, hybrid):
    transform = make()
    transform.hybridize(hybrid)
    for x, want in (image(), expected), (nd.stack(image(), image()), np.stack([expected] * 2)):
        result = transform(x)
        assert result.shape == want.shape
        assert_values(result, want, atol=slack)


@pytest.mark.parametrize(
    "make",
    [T.RandomFlipLeftRight, T.RandomFlipTopBottom, functools.partial(T.RandomResizedCrop, 4, interpolation=10)]
    + [functools.partial(kind, 0.4) for kind in (T.RandomBrightness, T.RandomContrast, T.RandomSaturation)]
    + [functools.partial(kind, 0.4) for kind in (T.RandomHue, T.RandomLighting, T.RandomColorJitter)],
)
def test_random_transforms_vary_and_repeat_also_when_hybridized(make):
    transform, runs = make(), []
    for hybrid in False, True:
        transform.hybridize(hybrid)
        mx.random.seed(1)
        runs.append(np.stack([transform(image()).asnumpy() for _ in range(12)]))
    assert runs[0].dtype == np.uint8 and len(np.unique(runs[0], axis=0)) > 1
    np.testing.assert_array_equal(*runs)


def test_brightness_covers_its_range_and_saturates():
    mx.random.seed(1)
    pixels = T.RandomBrightness(0.5)(nd.full((2000, 1, 1, 3), 200, dtype="uint8")).asnumpy()
    assert 100 <= pixels.min() < 103 and 0.18 < (pixels == 255).mean() < 0.28


def test_random_apply():
    mx.random.seed(1)
    transform = T.RandomApply(T.Cast("int32"), 0.2)
    assert 50 < sum(transform(image()).dtype is np.int32 for _ in range(400)) < 110


def test_zooming_in_leaves_no_corner_and_zooming_out_loses_nothing():
    ones = nd.ones((1, 40, 40))
    assert T.Rotate(45, zoom_in=True)(ones).asnumpy().min() > 0.999
    assert T.Rotate(45, zoom_out=True)(ones).asnumpy().mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda: T.Normalize((1, 2, 3))(image()), "channels come first"),
        (lambda: T.Normalize(0, 0), "std must not be 0"),
        (lambda: T.Resize((1, 2, 3)), "size must be"),
        (lambda: T.Resize(2, interpolation=9), "interpolation"),
        (lambda: T.CenterCrop(2)(PIXELS), "needs an NDArray"),
        (lambda: T.RandomHue(0.1)(T.ToTensor()(image())), "before ToTensor"),
        (lambda: T.RandomResizedCrop(2, scale=(1, 0.5)), "scale must be"),
        (lambda: T.Rotate(3)(image()), "ToTensor first"),
        (lambda: T.Rotate(3, True, True), "exclude each other"),
        (lambda: T.RandomApply([], 2), "p must be"),
    ],
)
def test_errors(call, text):
    with pytest.raises(MXNetError, match=text):
        call()
