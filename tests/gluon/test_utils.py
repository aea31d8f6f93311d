import hashlib
import http.server
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import nd
from ndgrad.gluon import utils

BODY = bytes(range(256)) * 5000
SHA1 = hashlib.sha1(BODY).hexdigest()


@pytest.mark.parametrize(("length", "count"), [(8, 4), (11, 4), (2, 3), (5, 1)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_split_data(length, count, axis):
    data = np.arange(length**2).reshape(length, length)
    parts = utils.split_data(nd.array(data), count, axis, even_split=False)
    for got, want in zip(parts, np.array_split(data, count, axis), strict=True):
        assert_array_equal(got.asnumpy(), want)


def test_split_and_load_places_parts_and_passes_gradients():
    contexts = [mx.current_context(), mx.cpu(1)]
    assert [each.context for each in utils.split_and_load([1, 2, 3, 4], contexts)] == contexts
    x = nd.arange(4)
    x.attach_grad()
    with mx.autograd.record():
        heads = [part * (at + 1) for at, part in enumerate(utils.split_and_load(x, contexts))]
    mx.autograd.backward(heads)
    assert x.grad.asnumpy().tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: utils.split_data(nd.ones(5), 2), "even_split=False"),
        (lambda: utils.split_data(nd.ones(5), 0), "num_slice"),
        (lambda: utils.split_data(nd.ones(5), 1, 1), "batch_axis"),
        (lambda: utils.split_and_load(nd.ones(5), []), "ctx_list"),
        (lambda: utils.clip_global_norm([], 1), "0 arrays"),
        (lambda: utils.clip_global_norm([nd.ones(1)], -1), "max_norm"),
        (lambda: utils.clip_global_norm([nd.ones(1, dtype="int32")], 1), "floating-point"),
        (lambda: utils.download("weights.params", "absent/file"), "not an http"),
        (lambda: utils.download("folder/"), "file name"),
        (lambda: utils.download("name", retries=-1), "retries"),
    ],
)
def test_refusals(call, text):
    with pytest.raises(mx.MXNetError, match=text):
        call()


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    ("dtype", "unit", "limit"),
    [("float32", 1, 1), ("float32", 1, 9), ("float32", 1e30, 1), ("float64", 1, 2), ("float16", 15000, 0.001)],
)
def test_clip_global_norm(dtype, unit, limit, check):
    arrays = [nd.array([[3 * unit, 0]], dtype=dtype), nd.array([4 * unit], mx.cpu(1), dtype)]
    norm = utils.clip_global_norm(iter(arrays), limit, check)
    assert isinstance(norm, nd.NDArray) != check
    tolerance = 2e-3 if dtype == "float16" else 1e-6
    assert_allclose(norm if check else norm.asscalar(), 5 * unit, tolerance)
    assert_allclose([each.sum().asscalar() for each in arrays], np.array([0.6, 0.8]) * min(limit, 5 * unit), tolerance)


def test_a_norm_that_is_not_finite_changes_nothing():
    arrays = [nd.array([np.inf]), nd.ones(1)]
    with pytest.warns(UserWarning, match="not clipped"):
        assert utils.clip_global_norm(arrays, 1) == np.inf
    assert arrays[1].asscalar() == 1


def test_shape_is_known():
    assert [utils.shape_is_known(each) for each in (None, (), (2, 0), (-1,), (2, 3))] == [False] * 4 + [True]


def test_replace_file_and_check_sha1(tmp_path):
    (tmp_path / "new").write_bytes(BODY)
    (tmp_path / "old").write_bytes(b"old")
    assert not utils.check_sha1(tmp_path / "old", SHA1)
    utils.replace_file(tmp_path / "new", tmp_path / "old")
    with pytest.raises(FileNotFoundError, match="new"):
        utils.replace_file(tmp_path / "new", tmp_path / "old")
    assert utils.check_sha1(tmp_path / "old", SHA1.upper())


@pytest.fixture
def serve(monkeypatch):
    """Gives the URL of a local server that plays the answers, and the list of those that are left."""
    answers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.pop(0)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("Content-Length", str(len(BODY) * isinstance(answer, str)))
            self.end_headers()
            self.wfile.write(dict(whole=BODY, cut=BODY[:100], wrong=BODY[::-1]).get(answer, b""))

    def play(*planned):
        answers.extend(planned)
        return f"http://127.0.0.1:{server.server_port}/net.params", answers

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("ndgrad.gluon._download._PAUSE", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield play
        server.shutdown()


@pytest.mark.parametrize(
    ("path", "saved"), [(None, "net.params"), (".", "./net.params"), ("a/", "a/net.params"), ("a/b/c", "a/b/c")]
)
def test_where_a_download_goes(serve, tmp_path, monkeypatch, path, saved):
    monkeypatch.chdir(tmp_path)
    assert utils.download(serve("whole")[0], path) == saved
    assert (tmp_path / saved).read_bytes() == BODY


def test_a_download_retries(serve, tmp_path):
    url, left = serve(503, "cut", "wrong", "whole")
    assert utils.check_sha1(utils.download(url, tmp_path, sha1_hash=SHA1, retries=3), SHA1)
    assert left == []


@pytest.mark.parametrize(
    ("options", "content"), [({}, b"old"), (dict(overwrite=True), BODY), (dict(sha1_hash=SHA1), BODY)], ids=list("abc")
)
def test_an_existing_file_is_kept_unless_wrong(serve, tmp_path, options, content):
    (tmp_path / "net.params").write_bytes(b"old")
    utils.download(serve("whole")[0], tmp_path, **options)
    assert (tmp_path / "net.params").read_bytes() == content


@pytest.mark.parametrize(
    ("answers", "text"), [([404], "404"), ([500, "cut"], "after 100 of"), (["wrong", "wrong"], "SHA-1")]
)
def test_a_failed_download_loses_nothing_and_says_what_to_do(serve, tmp_path, answers, text):
    target = tmp_path / "net.params"
    target.write_bytes(b"old")
    url, left = serve(*answers, "whole")
    with pytest.raises(OSError, match=text) as caught:
        utils.download(url, tmp_path, sha1_hash=SHA1, retries=1)
    assert url in str(caught.value) and str(target) in str(caught.value)
    assert (left, list(tmp_path.iterdir()), target.read_bytes()) == (["whole"], [target], b"old")


def test_an_unverified_download_warns(serve, tmp_path):
    with pytest.warns(UserWarning, match="not verified"):
        utils.download(serve("whole")[0], tmp_path, verify_ssl=False)
