import os

import pytest

# Set before ndgrad is imported: fresh memory reads as NaN, so an element that a kernel skips shows.
os.environ["NDGRAD_POISON"] = "1"


def pytest_addoption(parser):
    parser.addoption("--context", choices=["cpu", "gpu"], default="cpu", help="where the tests' arrays live")


def pytest_collection_modifyitems(config, items):
    if config.getoption("context") == "gpu":
        items[:] = [item for item in items if not item.get_closest_marker("cpu_only")]


@pytest.fixture(autouse=True)
def default_context(request):
    import ndgrad

    with ndgrad.Context(request.config.getoption("context")):
        yield
