import contextlib
import gc
import os
import time
from pathlib import Path
from unittest import mock

import pytest

# Set before ndgrad is imported: fresh memory reads as NaN, so an element that a kernel skips shows.
os.environ.setdefault("NDGRAD_POISON", "1")
os.environ["OMP_DYNAMIC"] = "false"  # or a test that asks for five threads would get fewer on a busy machine


if "libasan" in os.environ.get("LD_PRELOAD", ""):
    # A child inherits the lock of ASan's allocator if another thread holds it, so let those come to rest first.
    os.register_at_fork(before=lambda: time.sleep(0.1))


def pytest_addoption(parser):
    parser.addoption("--context", choices=["cpu", "gpu"], default="cpu", help="where the tests' arrays live")
    parser.addoption("--listed", type=Path, help="of tests/optable, run the tests in this file, in its order")
    parser.addoption("--shrunk", action="store_true", help="run only the last case of each test")


@pytest.hookimpl(trylast=True)  # after -k
def pytest_collection_modifyitems(config, items):
    if config.getoption("context") == "gpu":
        items[:] = [item for item in items if not item.get_closest_marker("cpu_only")]
    if config.getoption("listed"):
        table = {item.nodeid: item for item in items if item.nodeid.startswith("tests/optable/")}
        items[:] = [item for item in items if item.nodeid not in table]
        items += [table[name] for name in config.getoption("listed").read_text().splitlines()]
    if config.getoption("shrunk"):
        items[:] = {item.nodeid.partition("[")[0]: item for item in items}.values()


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk tens of thousands of tests


@pytest.fixture(autouse=True)
def default_context(request):
    import ndgrad

    with ndgrad.Context(request.config.getoption("context")):
        yield


@pytest.fixture(autouse=True)
def no_earlier_calls():
    """Or the memory and the launches that a test counts would depend on the tests before it."""
    from ndgrad._core import replay

    replay.restart()


@pytest.fixture(autouse=True)
def numpy_mode(request):
    """On for the table's rows under `np` and `npx`, and for tests that are marked so. Off again after every test."""
    import ndgrad
    from tests.optable.symbols import is_numpy

    row = getattr(getattr(request.node, "callspec", None), "params", {}).get("op")
    if request.node.get_closest_marker("numpy_mode") or is_numpy(getattr(row, "name", "")):
        ndgrad.npx.set_np()
    yield
    ndgrad.util.reset_np()


@pytest.fixture(autouse=True)
def errors_at_the_call(request, monkeypatch):
    """A GPU reports a refused value at the next wait. Within `pytest.raises` it does so at once, as the CPU does, and
    one that comes later fails the test that caused it. tests/gpu/test_checks.py has the late errors."""
    if request.config.getoption("context") != "gpu" or request.node.get_closest_marker("late_errors"):
        yield
        return
    from ndgrad import nd
    from ndgrad._cuda import checks

    @contextlib.contextmanager
    def raises_at_once(*args, **kwargs):
        with mock.patch.object(checks, "AT_ONCE", True), raises(*args, **kwargs) as raised:
            yield raised

    raises = pytest.raises
    monkeypatch.setattr(pytest, "raises", raises_at_once)
    yield
    nd.waitall()
