"""Datasets, transforms and loaders in NumPy mode."""

import numpy
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, np, npx
from ndgrad.gluon.data import ArrayDataset, DataLoader, vision
from ndgrad.gluon.data.vision import transforms as T
from tests.core.support import assert_values
from tests.gluon.test_vision import DIGITS, EXACT, PHOTOS, PIXELS, Image, cifar, encoded, write_mnist

pytestmark = pytest.mark.numpy_mode
WORKERS = [{}, dict(num_workers=2), dict(num_workers=2, thread_pool=True)]


@pytest.mark.parametrize("workers", WORKERS)
def test_mnist(tmp_path, workers):
    write_mnist(tmp_path)
    dataset = vision.FashionMNIST(tmp_path)
    (x, y), (xs, ys) = dataset[2], dataset[:2]
    assert {type(each) for each in (x, y, xs, ys)} == {np.ndarray}
    assert (y.shape, y.dtype, int(y), xs.squeeze(axis=-1).shape, ys.tolist()) == ((), "int32", 9, (2, 28, 28), [7, 0])
    ((x, y),) = DataLoader(dataset.transform_first(T.Compose([T.Resize(28), T.ToTensor()])), 3, **workers)
    assert (type(x), type(y), y.dtype, y.tolist()) == (np.ndarray, np.ndarray, "int32", [7, 0, 9])
    assert_values(x, DIGITS[:, None] / 255)


def test_cifar(tmp_path):
    (tmp_path / "test_batch.bin").write_bytes(cifar(4))
    dataset = vision.CIFAR10(tmp_path, train=False)
    assert type(dataset[0:2][0]) is np.ndarray and len(dataset.filter(lambda sample: sample[1] == 4)) == 2
    assert_values(dataset[0:2][0], PHOTOS)


@pytest.mark.parametrize("workers", WORKERS)
def test_workers_take_the_mode_of_a_with_block(tmp_path, workers):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/a.png").write_bytes(encoded(Image.fromarray(PIXELS)))
    npx.reset_np()
    dataset = vision.ImageFolderDataset(tmp_path, transform=lambda x, y: (x, isinstance(x, np.ndarray)))
    with mx.np_shape(), mx.np_array():
        ((x, seen),) = DataLoader(dataset, 1, **workers)
    assert type(x) is np.ndarray and seen.tolist() == [True]


@pytest.mark.cpu_only
@pytest.mark.parametrize("workers", WORKERS)
def test_fields_of_every_form(workers):
    fields = np.ones((3, 2)), np.arange(3), np.array([1, 0, 1]) > 0, [np.array(at) for at in range(3)], [4, 5, 6]
    (batch,) = DataLoader(ArrayDataset(*fields), 3, **workers)
    assert {type(each) for each in batch} == {np.ndarray}
    assert [each.tolist() for each in batch] == [[[1, 1]] * 3, [0, 1, 2], [True, False, True], [0, 1, 2], [4, 5, 6]]
    assert [each.dtype for each in batch] == ["float32", "float32", "bool", "float32", "int64"]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("make, expected, slack", EXACT)
def test_transforms(make, expected, slack, hybrid):
    transform = make()
    transform.hybridize(hybrid)
    for x, want in (PIXELS, expected), (numpy.stack([PIXELS] * 2), numpy.stack([expected] * 2)):
        result = transform(np.array(x, dtype="uint8"))
        assert type(result) is np.ndarray
        assert_values(result, want, atol=slack)


@pytest.mark.parametrize("hybrid", [False, True])
def test_random_transforms_draw_alike_for_both_classes(hybrid):
    steps = [T.RandomResizedCrop(5), T.RandomFlipLeftRight(), T.RandomFlipTopBottom(), T.RandomLighting(0.1)]
    steps += [T.RandomColorJitter(0.5, 0.5, 0.5, 0.5), T.RandomApply(T.RandomHue(0.2), 1), T.ToTensor()]
    transform, results = T.Compose([*steps, T.RandomRotation((-30, 30))]), []
    transform.hybridize(hybrid)
    for module in np, nd:
        mx.random.seed(2)
        results.append(transform(module.array(PIXELS, dtype="uint8")))
    assert [type(each) for each in results] == [np.ndarray, nd.NDArray]
    assert_values(results[0], results[1].asnumpy())


def test_a_block_on_npx_image_is_exported(tmp_path):
    class Prepare(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.npx.image.normalize(F.npx.image.to_tensor(F.npx.image.flip_left_right(x)), 0.5, 2).mean(axis=0)

    block, x = Prepare(), np.array(PIXELS, dtype="uint8")
    results = [block(x)]
    block.hybridize()
    results.append(block(x))
    block.export(tmp_path / "net")
    results.append(gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data")(x))
    for each in results:
        assert type(each) is np.ndarray
        assert_values(each, (PIXELS[:, ::-1].mean(2) / 255 - 0.5) / 2, atol=1e-6)
