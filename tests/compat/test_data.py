"""Loaders, transforms, image files and RecordIO, beside MXNet 1.9.1."""

import numpy as np
import pytest

from ndgrad import nd, sym
from ndgrad._formats import images, recordio
from ndgrad.gluon import data
from tests.compat.environment import needs_mxnet
from tests.compat.test_files import in_mxnet
from tests.gluon.test_data import RECORDS
from tests.gluon.test_vision import unusual_files

pytestmark = needs_mxnet
SETUP = """
T = data.vision.transforms
pixels = np.random.RandomState(0).randint(0, 256, (12, 17, 3))
image, floats, tensor = nd.array(pixels, dtype="uint8"), nd.array(pixels), nd.array(pixels.transpose(2, 0, 1))
def adjust(name):
    return getattr(nd._internal, "_image_random_" + name, None) or getattr(nd.image, "random_" + name)
chain = T.CropResize(1, 2, 9, 8, (5, 6), 1), T.RandomBrightness(0), T.ToTensor(), T.Normalize((1, 2, 3), 2)
def graph(x):
    for each in chain:
        x = each(x)
    return x
def epochs(**options):
    np.random.seed(5)
    loader = data.DataLoader(data.ArrayDataset(np.arange(7), nd.arange(7)), 3, shuffle=True, **options)
    return nd.concat(*[batch[1] for _ in range(3) for batch in loader], dim=0)
"""
SIZES = "(7, 5)", "(30, 19)"
CALLS = [
    *[f"T.Resize({size}, interpolation={at})({x})" for size in SIZES for at in range(5) for x in ("image", "floats")],
    *[f"T.CenterCrop({size})(floats)" for size in (5, 13, (20, 4), (4, 20), (40, 30))],
    *[f"T.Rotate({angle}, {zoom})(tensor)" for angle in (30, -110) for zoom in ("False", "True", "False, True")],
    "T.Resize(7, keep_ratio=True)(floats)",
    "T.CropResize(1, 2, 8, 5, (4, 9), 1)(floats)",
    "T.Compose([T.ToTensor(), T.Normalize((0.1, 0.2, 0.3), 0.01)])(image)",
    *[f"adjust({name!r})(floats, 0.3, 0.3)" for name in ("brightness", "contrast", "hue")],
    *[f"epochs(last_batch={last!r})" for last in ("keep", "discard", "rollover")],
    *[f"data.dataloader.default_batchify_fn({each})" for each in ("[1, 2]", "[1.5]", "[True]", "[pixels]", "[image]")],
]


def our_scope():
    scope = dict(np=np, nd=nd, data=data)
    exec(SETUP, scope)
    return scope


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, (contents, _) in unusual_files().items():
        (folder / name).write_bytes(contents)
    our_scope()["graph"](sym.var("x")).save(folder / "our.json")
    source = f"""
        from mxnet.gluon import data
        exec({SETUP!r})
        results = {{str(at): eval(call).asnumpy() for at, call in enumerate({CALLS!r})}}
        for name in {list(unusual_files())}:
            for flag in 0, 1:
                results[name + str(flag)] = mx.image.imdecode(open(name, "rb").read(), flag).asnumpy()
        graph(mx.sym.var("x")).save("their.json")
        results["graph"] = mx.sym.load("our.json").eval(x=floats)[0].asnumpy()
        np.savez("results.npz", **results)
        writer = mx.recordio.MXIndexedRecordIO("their.idx", "their.rec", "w")
        packed = [mx.recordio.pack((0, label, 7, 8), b"x") for label in (3.0, [1, 2.5])]
        for key, record in enumerate({RECORDS!r} + packed):
            writer.write_idx(key, record)
        writer.close()
    """
    in_mxnet(folder, source)
    return folder


@pytest.mark.parametrize("call", CALLS)
def test_results(folder, call):
    ours, theirs = eval(call, our_scope()).asnumpy(), np.load(folder / "results.npz")[str(CALLS.index(call))]
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    # OpenCV resizes bytes in fixed point.
    np.testing.assert_allclose(ours.astype(float), theirs, atol=1 if "Resize" in call and "image" in call else 2e-3)


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("name", unusual_files())
def test_decoding(folder, name, flag):
    ours, theirs = images.decode((folder / name).read_bytes(), flag), np.load(folder / "results.npz")[f"{name}{flag}"]
    if name == "turned":  # MXNet leaves it on its side
        theirs = np.rot90(theirs, -1)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours.astype(int), theirs, atol=1 if name == "cmyk" or not flag else 0)


def test_record_files_are_the_same(folder):
    records = RECORDS + [recordio.pack((0, label, 7, 8), b"x") for label in (3.0, [1, 2.5])]
    assert list(data.RecordFileDataset(folder / "their.rec")) == records
    recordio.write(folder / "our.rec", enumerate(records))
    for suffix in "rec", "idx":
        assert (folder / f"our.{suffix}").read_bytes() == (folder / f"their.{suffix}").read_bytes()


def test_each_runs_the_others_graph(folder):
    (ours,) = sym.load(folder / "their.json").eval(x=our_scope()["floats"])
    np.testing.assert_allclose(ours.asnumpy(), np.load(folder / "results.npz")["graph"], atol=1e-5)
