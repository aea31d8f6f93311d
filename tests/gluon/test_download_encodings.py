"""URLs that need escapes, and answers that come compressed."""

import gzip
import http.server
import threading
import zlib

import pytest

from ndgrad.gluon import utils

BODY = bytes(range(256)) * 10_000


@pytest.fixture
def server(monkeypatch):
    """It answers with its `body` and `encoding`, and notes the path that it was `asked` for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked = self.path
            self.send_response(200)
            self.send_header("Content-Encoding", server.encoding)
            self.end_headers()
            self.wfile.write(server.body)

    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.body, server.encoding = f"http://127.0.0.1:{server.server_port}/", b"", "identity"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("a b/é?q=ü x#top", "/a%20b/%C3%A9?q=%C3%BC%20x"),
        ("a%20b?s=x%2F+y&t=1", "/a%20b?s=x%2F+y&t=1"),
        ("50% x", "/50%25%20x"),
    ],
)
def test_a_url_is_escaped_once(server, tmp_path, given, sent):
    utils.download(server.url + given, tmp_path / "a")
    assert server.asked == sent


@pytest.mark.parametrize(
    ("encoding", "encode"),
    [
        ("GZIP", gzip.compress),
        ("x-gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("deflate", zlib.compress),
        ("deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
        ("utf-8", bytes),
    ],
)
def test_a_content_encoding_is_undone(server, tmp_path, encoding, encode):
    server.encoding, server.body = encoding, encode(BODY)
    utils.download(server.url, tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == BODY


@pytest.mark.parametrize(
    ("encoding", "body", "text"),
    [("gzip", gzip.compress(BODY)[:-4], "inside the compressed"), ("gzip", b"plain", "header"), ("br", b"x", "is br")],
    ids=["cut", "plain", "unknown"],
)
def test_what_cannot_be_decoded_is_not_saved(server, tmp_path, encoding, body, text):
    server.encoding, server.body = encoding, body
    with pytest.raises(OSError, match=text):
        utils.download(server.url, tmp_path / "a", retries=0)
    assert list(tmp_path.iterdir()) == []
