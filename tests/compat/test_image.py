"""`mx.image`, and datasets in NumPy mode, beside MXNet 1.9.1. Seeded calls make the same draws in both."""

import json
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._formats import recordio
from tests.compat.environment import needs_mxnet
from tests.compat.test_files import in_mxnet
from tests.gluon.test_vision import unusual_files

pytestmark = needs_mxnet
SETUP = """
import inspect, json, random
I, nd, data = mx.image, mx.nd, mx.gluon.data
T = data.vision.transforms
pixels = np.random.RandomState(0).randint(0, 256, (20, 31, 3))
def image(dtype="float32"):
    return (mx.np if mx.is_np_array() else nd).array(pixels, dtype=dtype)
def tensors():
    return nd.array([pixels, pixels[::-1]]).transpose((0, 3, 1, 2))
def boxes():
    corners = np.sort(np.random.uniform(size=(3, 2, 2)), 1).reshape(3, 4)
    return np.hstack([[[0], [1], [2]], corners, [[7], [8], [9]]])
def through(augmenters, *sample):
    for each in augmenters:
        sample = each(*sample) if len(sample) > 1 else (each(*sample),)
    return sample
def often(augmenters, count=12):
    return [through(augmenters, image()) for _ in range(count)]
def often_with_boxes(augmenters, count=150):
    blank = lambda: nd.array(np.random.uniform(size=(*np.random.randint(3, 40, 2), 3)))
    return [through(augmenters, blank(), boxes()) for _ in range(count)]
def described(value):
    value = json.loads(value) if isinstance(value, str) and value[0] == "[" else value
    if isinstance(value, dict):
        return [[key, described(each)] for key, each in value.items()]
    return [described(each) for each in value] if isinstance(value, list) else value
def parameters(name):
    found = inspect.signature(getattr(I, name)).parameters.values()
    return [[x.name, repr(x.default)] for x in found if x.kind is x.POSITIONAL_OR_KEYWORD]
def hybridized(block):
    block.hybridize()
    return block
def plain(value):
    if isinstance(value, (list, tuple)):
        return [plain(each) for each in value]
    if isinstance(value, (nd.NDArray, np.ndarray, np.generic)):
        kind = "np" if isinstance(value, mx.np.ndarray) else "nd" if isinstance(value, nd.NDArray) else "host"
        host = value if kind == "host" else value.asnumpy()
        return dict(kind=kind, dtype=host.dtype.name, values=host.tolist())
    return value
def result(call):
    random.seed(3), np.random.seed(3)
    return plain(eval(call))
"""
COLOURS = "mean=True, std=True, brightness=.1, contrast=.2, saturation=.3, hue=.4, pca_noise=.5, rand_gray=.3"
CLASSIFYING = f"I.CreateAugmenter((3, 8, 9), 16, True, True, True, {COLOURS})"
DETECTING = f"I.CreateDetAugmenter((3, 8, 9), 24, .6, .6, rand_mirror=True, inter_method=1, {COLOURS})"
UNTYPED = "copyMakeBorder", "imdecode", "imread", "imresize"  # MXNet's signatures hide their arguments
CALLS = [
    *[f"parameters({name!r})" for name in mx.image.__all__ if name not in UNTYPED],
    *[f"I.imread({name!r}, {how})" for name in unusual_files() for how in ("1", "0", "to_rgb=False")],
    "I.imdecode(np.fromfile('alpha', 'uint8'))",
    "[I.scale_down(*np.random.randint(1, 60, (2, 2)).tolist()) for _ in range(2000)]",
    "[I.image._get_interp_method(at, np.random.randint(1, 4, 4).tolist()) for at in [0, 4, 9, 10] * 40]",
    "I.image._get_interp_method(9)",
    *[f"I.imresize(image({dtype!r}), 13, 40, {at})" for dtype in ("uint8", "float32") for at in (0, 1, 2, 4, 5)],
    *[f"I.resize_short(image(), {size}, {at})" for size in (7, 33) for at in (2, 3, 9, 10)],
    "I.fixed_crop(image('uint8'), 25, 2, 10, 5)",
    "I.fixed_crop(image(), 1, 2, 10, 5, (4, 9))",
    *[f"I.{crop}_crop(image(), {size})" for crop in ("center", "random") for size in ((7, 5), (70, 50), (40, 3))],
    *[f"I.random_size_crop(image(), (7, 5), {area}, (.5, .6))" for area in (0.1, (0.2, 0.3), (0.99, 1))],
    "I.color_normalize(image(), nd.array([1, 2, 3]), nd.array([4, 5, 6]))",
    *[f"I.copyMakeBorder(image('uint8'), 1, 25, 0, 3, {at}, values=(5.6, 300, -2))" for at in range(5)],
    *[f"I.imrotate(tensors(), nd.array([30, -100]), {zoom})" for zoom in ("False", "True", "False, True")],
    "I.imrotate(tensors(), 12.5)",
    "I.random_rotate(tensors(), (-40, 10))",
    "I.random_rotate(tensors()[0], (-40, 10))",
    *[f"often([I.{name}JitterAug(.7)])" for name in ("Brightness", "Contrast", "Saturation", "Hue")],
    "often([I.SequentialAug([I.ColorJitterAug(.1, 0, .3), I.RandomCropAug((4, 4)), I.ForceResizeAug((9, 7), 10)])])",
    "often([I.CastAug('float64')], 1)",
    "often(I.CreateAugmenter((3, 8, 9), mean=np.array([1, 2, 3])))",
    f"often({CLASSIFYING})",
    f"often_with_boxes({DETECTING}, 40)",
    *[f"described([each.dumps() for each in {made}])" for made in (CLASSIFYING, DETECTING)],
    "often_with_boxes([I.DetRandomCropAug()])",
    "often_with_boxes([I.DetRandomCropAug(.6, (.3, 3), (.3, .5), .8, 4)])",
    "often_with_boxes([I.DetRandomPadAug()])",
    "often_with_boxes([I.DetRandomPadAug((.3, 3), (1.5, 2), 3, (1, 2, 3))])",
    "often_with_boxes([I.CreateMultiRandCropAugmenter([.1, .5, .9], area_range=[(.1, 1)], skip_prob=.2)])",
]
NUMPY_CALLS = [
    "I.imread('alpha')",
    "I.resize_short(image(), 7)",
    "I.random_crop(image('uint8'), (7, 5))",
    "I.color_normalize(image(), mx.np.array([1, 2, 3]))",
    "mx.npx.image.center_crop(image(), (70, 50))",
    "data.vision.ImageRecordDataset('a.rec')[0]",
    "data.vision.ImageFolderDataset('classes', 0)[0]",
    "data.ArrayDataset(image()[0], image()[0, :, 0])[1]",
    "list(data.DataLoader(data.ArrayDataset(image()[0], image()[0, :, 0], range(31)), 16, num_workers=1))",
    *[
        f"{how}(T.Compose([T.Resize(9), T.CenterCrop(6), T.Cast(), T.ToTensor(), T.Normalize(.5, 2)]))(image())"
        for how in ("", "hybridized")
    ],
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    for name, (contents, _) in unusual_files().items():
        (folder / name).write_bytes(contents)
    png = unusual_files()["grey"][0]
    (folder / "classes/one").mkdir(parents=True)
    (folder / "classes/one/a.png").write_bytes(png)
    recordio.write(folder / "a.rec", [(0, recordio.pack((0, [1, 2], 0, 0), png))])
    source = f"""
        import pickle
        exec({SETUP!r})
        found = {{call: result(call) for call in {CALLS!r}}}
        mx.npx.set_np()
        found.update({{"np " + call: result(call) for call in {NUMPY_CALLS!r}}})
        with open("results", "wb") as file:
            pickle.dump(found, file)
    """
    in_mxnet(folder, source)
    return folder


@pytest.fixture(scope="module")
def theirs(folder):
    return pickle.loads((folder / "results").read_bytes())


def assert_alike(got, want, slack):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair, slack)
    elif isinstance(want, dict):
        assert (got["kind"], got["dtype"]) == (want["kind"], want["dtype"])
        assert np.shape(got["values"]) == np.shape(want["values"])
        np.testing.assert_allclose(got["values"], want["values"], atol=1e-6 if want["kind"] == "host" else slack)
    else:
        assert got == (pytest.approx(want) if isinstance(want, float) else want)


def compare(call, want):
    scope = dict(np=np, mx=mx)
    exec(SETUP, scope)
    # OpenCV resizes bytes, and finds their grey, in fixed point.
    rounded = "imresize(image('uint8')" in call or "'cmyk'" in call or ("imread" in call and call.endswith("0)"))
    assert_alike(scope["result"](call), want, 1 if rounded else 2e-3)


@pytest.mark.parametrize("call", CALLS)
def test_results(folder, theirs, monkeypatch, call):
    monkeypatch.chdir(folder)
    compare(call, theirs[call])


@pytest.mark.numpy_mode
@pytest.mark.parametrize("call", NUMPY_CALLS)
def test_results_in_numpy_mode(folder, theirs, monkeypatch, call):
    monkeypatch.chdir(folder)
    compare(call, theirs["np " + call])


def test_both_read_the_nodes_of_npx(tmp_path):
    graph = json.loads(mx.sym.image.to_tensor(mx.sym.image.flip_left_right(mx.sym.var("x"))).tojson())
    for node in graph["nodes"][1:]:
        node["op"] = "_npx_" + node["op"]
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    run = "mx.sym.load({!r}).eval(x=mx.nd.arange(24).reshape(2, 4, 3))[0].asnumpy()".format(
        str(tmp_path / "graph.json")
    )
    in_mxnet(tmp_path, f"np.save('result.npy', {run})")
    np.testing.assert_allclose(eval(run), np.load(tmp_path / "result.npy"), rtol=1e-6)


def test_random_flips_and_saturation_go_both_ways(tmp_path):
    """The table cannot compare these, but none of them changes a black image."""
    chain = "S.random_saturation(S.random_flip_left_right(S.random_flip_top_bottom(mx.sym.var('x'))), 0.5, 1.5)"
    eval(chain, dict(mx=mx, S=mx.sym.npx.image)).save(tmp_path / "our.json")
    source = f"""
        S = mx.sym.image
        {chain}.save("their.json")
        np.save("result.npy", mx.sym.load("our.json").eval(x=nd.zeros((2, 4, 3)))[0].asnumpy())
    """
    in_mxnet(tmp_path, source)
    (ours,) = mx.sym.load(tmp_path / "their.json").eval(x=mx.nd.zeros((2, 4, 3)))
    for each in ours.asnumpy(), np.load(tmp_path / "result.npy"):
        np.testing.assert_array_equal(each, np.zeros((2, 4, 3), "float32"), strict=True)
