"""Fetching files, and checking them."""

import hashlib
import os
import re
import time
import urllib.parse
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO

from ndgrad._base.errors import FileError, InvalidValue
from ndgrad._formats import files, saving

_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"


def repository_url() -> str:
    """`MXNET_GLUON_REPO`, or else MXNet's own; it ends in a slash."""
    return (os.environ.get("MXNET_GLUON_REPO") or _REPOSITORY).rstrip("/") + "/"


_BARE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_CHUNK = 1 << 20
_PATIENCE = 60  # seconds of silence from the server
_PAUSE = 0.1  # seconds before the first retry; it doubles, up to 32 times as long
_WORTH_RETRYING = 408, 429  # among the statuses that blame the client


class _Failed(Exception):
    """One attempt's failure, which is not the local file's."""

    def __init__(self, reason: object, final: bool = False) -> None:
        super().__init__(str(reason) or type(reason).__name__)
        self.final = final


def check_sha1(filename: files.Path, sha1_hash: str) -> bool:
    """Whether the file's SHA-1 is `sha1_hash`, in hexadecimal."""
    digest = hashlib.sha1(usedforsecurity=False)
    with files.reading(filename) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash.lower()


def replace_file(src: files.Path, dst: files.Path) -> None:
    """Move `src` to `dst` in one step. After an error, both are as they were."""
    with files.naming(f"{files.name_of(src)} -> {files.name_of(dst)}"):
        os.replace(src, dst)


def _in_ascii(url: str) -> str:
    """The URL as HTTP needs it. What is escaped already stays as it is."""
    parts = urllib.parse.urlsplit(url)
    path, query = (
        urllib.parse.quote(_BARE_PERCENT.sub("%25", each), safe="%/:?@!$&'()*+,;=[]")
        for each in (parts.path, parts.query)
    )
    return urllib.parse.urlunsplit((parts.scheme, parts.netloc.encode("idna").decode(), path, query, ""))


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """What gzip or zlib streams hold, in pieces of a bounded size."""
    stream = None
    for chunk in chunks:
        while chunk:
            if stream is None or stream.eof:
                stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # with either header
            yield stream.decompress(chunk, _CHUNK)
            chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream is not None and not stream.eof:
        raise _Failed("the connection ended inside the compressed data")


def _decoded(chunks: Iterator[bytes], content_encoding: str) -> Iterator[bytes]:
    for coding in content_encoding.lower().replace(",", " ").split():
        if coding in ("gzip", "x-gzip", "deflate"):
            chunks = _inflated(chunks)
        elif coding in ("br", "zstd", "compress", "x-compress"):  # other words, such as utf-8, are mislabelled files
            raise _Failed(f"its content encoding is {coding}, and only gzip and deflate can be undone", final=True)
    return chunks


def _attempt(url: str, file: BinaryIO, sha1_hash: str | None, verify_ssl: bool) -> None:
    import http.client  # these take as long to import as the rest of Gluon
    import ssl
    import urllib.error
    import urllib.request

    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    digest = hashlib.sha1(usedforsecurity=False)
    try:
        request = urllib.request.Request(_in_ascii(url), headers={"User-Agent": "ndgrad"})
        with urllib.request.urlopen(request, timeout=_PATIENCE, context=context) as response:
            promised = response.length
            encoding = ",".join(response.headers.get_all("Content-Encoding", []))
            for chunk in _decoded(iter(lambda: response.read(_CHUNK), b""), encoding):
                file.write(chunk)
                digest.update(chunk)
    except urllib.error.HTTPError as error:
        error.close()
        raise _Failed(error, final=error.code < 500 and error.code not in _WORTH_RETRYING) from None
    except (OSError, ValueError, zlib.error, http.client.HTTPException) as error:
        raise _Failed(error, final=isinstance(error, ValueError | http.client.InvalidURL)) from None
    if missing := response.length:
        raise _Failed(f"the connection ended after {promised - missing} of {promised} bytes")
    if sha1_hash and digest.hexdigest() != sha1_hash.lower():
        raise _Failed(f"its SHA-1 is {digest.hexdigest()}, not {sha1_hash}")


def _destination(url: str, path: files.Path | None) -> str:
    given = "" if path is None else os.path.expanduser(files.name_of(path))
    if os.path.basename(given) and not os.path.isdir(given):
        return given
    name = url.rpartition("/")[2]
    if name in ("", ".", ".."):
        raise InvalidValue(f"{url} does not end in a file name; give one as `path`")
    return os.path.join(given, name)


def download(
    url: str,
    path: files.Path | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Save `url` as the file `path`, or in that folder, and return the file's name. It appears whole or not at all.

    A file that is there already is kept, unless `overwrite` is set or it does not match `sha1_hash`.
    """
    if retries < 0:
        raise InvalidValue(f"retries must be at least 0, got {retries}")
    name = _destination(url, path)
    if not overwrite and os.path.exists(name) and (not sha1_hash or check_sha1(name, sha1_hash)):
        return name

    def saved() -> AbstractContextManager[BinaryIO]:
        with files.naming(name):
            os.makedirs(os.path.dirname(os.path.abspath(name)), exist_ok=True)
        return saving.replacing(name)

    fetch(url, name, saved, sha1_hash, retries, verify_ssl)
    return name


def fetch(
    url: str,
    name: str,
    new_file: Callable[[], AbstractContextManager[BinaryIO]],
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> None:
    """Write `url` into a `new_file()` for each attempt. Messages call that `name`."""
    advice = f"fetch it by hand and save it as {os.path.abspath(name)}"
    if not url.lower().startswith(("http://", "https://")):
        raise InvalidValue(f"cannot download {url}, which is not an http or https URL; {advice}")
    if not verify_ssl:
        warnings.warn(f"the certificate of {url} is not verified", stacklevel=3)
    print(f"Downloading {url} to {name}")
    for attempt in range(retries + 1):
        try:
            with new_file() as file:
                _attempt(url, file, sha1_hash, verify_ssl)
            break
        except _Failed as failure:
            if failure.final or attempt == retries:
                raise FileError(f"cannot download {url} ({failure}); {advice}") from None
        time.sleep(_PAUSE * 2 ** min(attempt, 5))
