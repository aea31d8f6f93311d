import pytest

import ndgrad as mx
from tests.utils.portable import CHECKS


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_as_in_mxnet(check):
    check(mx)
