"""The differences from MXNet that are meant. Each quotes the line of the documentation that states it."""

from tests.compat.differential.known.functions import NUMPY
from tests.compat.differential.known.gradients import GRADIENTS
from tests.compat.differential.known.images import IMAGES
from tests.compat.differential.known.misfits import MISFITS
from tests.compat.differential.known.refused import REFUSALS
from tests.compat.differential.known.steps import STEPS
from tests.compat.differential.known.values import VALUES

# The first refers to the others.
PAGES = "mxnet.md", "arrays.md", "numpy.md", "training.md", "data.md", "vision.md", "contrib.md"
KNOWN = [*MISFITS, *REFUSALS, *GRADIENTS, *VALUES, *IMAGES, *STEPS, *NUMPY]


def is_known(difference):
    return any(each.covers(difference) for each in KNOWN)
