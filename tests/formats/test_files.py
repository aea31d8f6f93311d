"""Atomic saves, and errors that name the file."""

import errno
import os

import pytest

from ndgrad import nd
from ndgrad._formats.files import looks_like, reading
from ndgrad._formats.saving import replacing
from ndgrad.base import MXNetError
from tests.core.support import run_alone
from tests.formats.support import params

pytestmark = pytest.mark.cpu_only


def put(path, content=b"new"):
    with replacing(path) as file:
        file.write(content)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, ValueError, OSError])
def test_a_failed_save_changes_nothing(tmp_path, fault):
    put(tmp_path / "old", b"old")
    for name in "old", "new":
        with pytest.raises(fault), replacing(tmp_path / name) as file:
            file.write(bytes(100_000))
            raise fault
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"old"}


@pytest.mark.parametrize("name", ["x.params", "x.npz", "x.safetensors"])
def test_running_out_of_room(tmp_path, name):
    put(tmp_path / name, b"old")
    said = run_alone(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            nd.save({str(tmp_path / name)!r}, nd.ones(100_000))
        except mx.base.MXNetError as error:
            print(error)
    """)
    assert said == f"{tmp_path / name}: {os.strerror(errno.EFBIG)}"
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: b"old"}


def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(tmp_path):
    path, previous = tmp_path / "x", os.umask(0o027)
    try:
        put(path)
        assert path.stat().st_mode & 0o777 == 0o640
        path.chmod(0o606)
        put(path)
        assert path.stat().st_mode & 0o777 == 0o606
    finally:
        os.umask(previous)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_not_replaced(tmp_path):
    put(tmp_path / "x", b"old")
    (tmp_path / "x").chmod(0o444)
    with pytest.raises(PermissionError):
        put(tmp_path / "x")
    assert (tmp_path / "x").read_bytes() == b"old"


def test_a_link_stays_and_its_target_changes(tmp_path):
    (tmp_path / "link").symlink_to("target")
    for content in b"made", b"replaced":
        put(tmp_path / "link", content)
        assert (tmp_path / "link").is_symlink()
        assert (tmp_path / "target").read_bytes() == content


def test_the_longest_name(tmp_path):
    path = tmp_path / ("n" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    put(path)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize("call", [nd.load, put])
@pytest.mark.parametrize(
    ("name", "kind"), [("no/x", FileNotFoundError), ("no/", FileNotFoundError), (".", OSError), ("a\0", ValueError)]
)
def test_errors_are_of_both_kinds(tmp_path, call, name, kind):
    with pytest.raises(kind, match=f"^{tmp_path}/{name}: ") as caught:
        call(f"{tmp_path}/{name}")
    assert isinstance(caught.value, MXNetError)
    assert list(tmp_path.iterdir()) == []


def test_a_number_is_no_file_name():
    with pytest.raises(MXNetError, match="not int"):
        nd.load(0)


def test_a_value_error_gains_the_name():
    with pytest.raises(MXNetError, match=f"^{__file__}: bad$"), reading(__file__):
        raise ValueError("bad")


def test_looks_like():
    assert [looks_like(each) for each in (params(), b" [1]", b"words")] == ["an MXNet array file", "JSON", None]
