"""Saves into open and mounted files, from signal handlers and threads, and saves that fail or are killed."""

import errno
import itertools
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._formats import files, saving, staging
from tests.formats.test_files import put
from tests.limits.test_interruptions import interrupted

pytestmark = pytest.mark.cpu_only
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux calls")
OLD, NEW = b"old" * 1000, b"new" * 2000


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def save_pair(folder, content):
    saving.together(*[(str(folder / name), lambda name: put(name, content)) for name in "ab"])


def in_fork(action):
    """The exit code."""
    if not (child := os.fork()):
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def failing_at(at, fail):
    """A replacement of `os.pwrite` whose `at`-th call fails."""
    calls, pwrite = itertools.count(), os.pwrite
    return lambda *args: fail() if next(calls) == at else pwrite(*args)


def no_room():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("suffix", [".params", ".npz"])
def test_an_open_handle_sees_every_save(tmp_path, suffix):
    with tempfile.NamedTemporaryFile(dir=tmp_path, suffix=suffix) as file:
        for size in 500, 2, 900:
            nd.save(file.name, nd.ones(size))
            file.seek(0)
            assert contents(tmp_path) == {os.path.basename(file.name): (content := file.read())}
            assert nd.load_frombuffer(content)[0].shape == (size,)


def test_a_reader_sees_a_save_into_an_empty_file_and_keeps_the_content_that_it_opened(tmp_path):
    (path := tmp_path / "a").touch()
    with path.open("rb") as reader:
        put(path, OLD)
        put(path, NEW)
        assert (reader.read(), path.read_bytes()) == (OLD, NEW)


def test_a_file_without_a_name():
    with tempfile.TemporaryFile() as file:
        put(f"/dev/fd/{file.fileno()}", OLD)
        with pytest.raises(ValueError), saving.replacing(f"/dev/fd/{file.fileno()}"):
            raise ValueError
        assert file.read() == OLD


def test_open_files_of_a_checkpoint_survive_a_full_disk_at_any_write(tmp_path, monkeypatch):
    save_pair(tmp_path, OLD)
    with open(tmp_path / "a", "r+b") as a, open(tmp_path / "b", "r+b") as b:
        for at in range(12):  # three writes for each backup and each overwrite
            with monkeypatch.context() as patch, pytest.raises(mx.MXNetError, match=os.strerror(errno.ENOSPC)):
                patch.setattr(os, "pwrite", failing_at(at, no_room))
                save_pair(tmp_path, NEW)
            assert contents(tmp_path) == dict(a=OLD, b=OLD)
        save_pair(tmp_path, NEW)
        assert a.read() == b.read() == NEW


def test_an_interrupted_checkpoint_with_an_open_file_is_all_old_or_all_new(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for at in itertools.count():
        save_pair(tmp_path, OLD)
        with open(tmp_path / "a", "r+b"):
            if not interrupted(lambda: save_pair(tmp_path, NEW), at):
                break
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() in (OLD, NEW)
    assert at > 50 and contents(tmp_path) == dict(a=NEW, b=NEW)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("at", range(6))
def test_an_open_file_survives_a_kill_and_the_next_save_clears_up(tmp_path, at):
    def killed():
        os.pwrite = failing_at(at, kill)
        with open(tmp_path / "a", "r+b"):
            put(tmp_path / "a", NEW)

    put(tmp_path / "a", OLD)
    assert in_fork(killed) == -signal.SIGKILL
    assert len(contents(tmp_path)) > 1
    put(tmp_path / "other", NEW)
    assert contents(tmp_path) == dict(a=OLD, other=NEW)


def test_a_sweep_spares_saves_under_way_here_and_on_other_hosts(tmp_path):
    recent, stale = (tmp_path / f".ndgrad-00000000-{digit * 16}.tmp" for digit in "01")
    recent.touch()
    stale.touch()
    os.utime(stale, (0, 0))
    with saving.replacing(tmp_path / "a") as file:
        put(tmp_path / "b", NEW)
        file.write(OLD)
    assert contents(tmp_path) == {"a": OLD, "b": NEW, recent.name: b""}


def test_a_large_folder_is_not_listed_for_each_save(tmp_path, monkeypatch):
    listed = []
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or ["x"] * 9000)
    for _ in range(20):
        staging.sweep(str(tmp_path))
    assert len(listed) == 2


def test_threads_that_save_and_load_one_file_see_it_whole(tmp_path):
    def use(number):
        if number % 2:
            put(tmp_path / "a", OLD if number % 4 == 1 else NEW)
        return (tmp_path / "a").read_bytes()

    put(tmp_path / "a", OLD)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(use, range(200))) <= {OLD, NEW}
    assert os.listdir(tmp_path) == ["a"]


def test_a_signal_handler_may_save_the_checkpoint_that_it_interrupts(tmp_path):
    def handler(*_):
        save_pair(tmp_path, NEW)
        sys.exit()

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(SystemExit):
            saving.together((str(tmp_path / "a"), put), ("b", lambda _: signal.raise_signal(signal.SIGUSR1)))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert contents(tmp_path) == dict(a=NEW, b=NEW)


@on_linux
def test_a_mounted_file_in_a_read_only_folder(tmp_path):
    (tmp_path / "in side").mkdir()
    (tmp_path / "in side" / "a").touch()
    put(tmp_path / "outer", OLD)
    mounts = 'mount --bind -o ro "in side" "in side" && mount --bind outer "in side/a" && "$@"'
    shell = ["unshare", "-rm", "sh", "-c", mounts, "sh"]
    if not shutil.which("unshare") or subprocess.run([*shell, "true"], cwd=tmp_path, check=False).returncode:
        pytest.skip("needs a private mount namespace")
    program = "import ndgrad as mx; mx.sym.var('x').save('in side/a')"
    environment = os.environ | dict(PYTHONPATH=os.path.dirname(mx.__path__[0]))
    subprocess.run([*shell, sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert mx.sym.load(tmp_path / "outer").name == "x"


@on_linux
def test_an_access_list_is_neither_lost_nor_gained(tmp_path):
    entries = (1, 6, -1), (2, 6, os.getuid()), (4, 0, -1), (16, 6, -1), (32, 0, -1)
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    save_pair(tmp_path, OLD)
    try:
        os.setxattr(tmp_path / "a", "system.posix_acl_access", listed)
        os.setxattr(tmp_path, "system.posix_acl_default", listed)
    except OSError:
        pytest.skip("this file system has no access lists")
    save_pair(tmp_path, NEW)
    assert os.getxattr(tmp_path / "a", "system.posix_acl_access") == listed
    assert "system.posix_acl_access" not in os.listxattr(tmp_path / "b")


def test_file_uris(tmp_path):
    mx.model.save_checkpoint((tmp_path / "é 1").as_uri(), 0, mx.sym.var("w"), dict(w=nd.ones(2)), {})
    assert contents(tmp_path).keys() == {"é 1-symbol.json", "é 1-0000.params"}
    assert mx.model.load_checkpoint(f"file://localhost{tmp_path}/é 1", 0)[1]["w"].shape == (2,)
    with pytest.raises(mx.MXNetError, match="whole path"):
        nd.save("file://folder/a", [])


def test_a_load_that_meets_a_save_in_place_raises(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as handle:
        put(handle.name, OLD)
        with pytest.raises(ValueError, match="written while it was being read"), files.reading(handle.name):
            put(handle.name, NEW)


def test_threads_that_save_into_one_open_file_leave_it_its_name(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as handle, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: put(handle.name, OLD), range(40)))
        put(handle.name, NEW)
        assert handle.read() == NEW
