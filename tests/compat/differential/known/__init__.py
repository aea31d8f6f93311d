"""The differences from MXNet that are meant. Each quotes the line of the documentation that states it."""

from tests.compat.differential.known.functions import NUMPY
from tests.compat.differential.known.refused import REFUSALS
from tests.compat.differential.known.results import GRADIENTS, VALUES

# The first refers to the others.
PAGES = "mxnet.md", "arrays.md", "numpy.md", "training.md", "data.md", "vision.md", "contrib.md"
KNOWN = [*REFUSALS, *GRADIENTS, *VALUES, *NUMPY]


def is_known(difference):
    return any(each.covers(difference) for each in KNOWN)
