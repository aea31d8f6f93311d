import pytest

from ndgrad._ops.precision import set_policy
from ndgrad.contrib import amp


@pytest.fixture(autouse=True)
def without_amp_afterwards():
    """A program has no way to turn it off."""
    yield
    set_policy(None)
    amp.amp._amp_initialized = False
