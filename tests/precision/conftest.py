import pytest

from ndgrad._core import engine
from ndgrad._ops.precision import set_policy
from ndgrad._primitives.loss import LossScale
from ndgrad.contrib import amp


@pytest.fixture(autouse=True)
def without_amp_afterwards():
    """A program has no way to turn it off."""
    yield
    set_policy(None)
    engine.surround_passes(None)
    amp.amp._amp_initialized = LossScale.is_in_use = False
