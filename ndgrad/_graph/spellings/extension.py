"""The operators of `npx`."""

import numpy

from ndgrad._graph.spelling import INPUT, alike, spell
from ndgrad._graph.traits import OLD_NAMES, describe
from ndgrad._ops.np.extension import FROM_LEGACY

alike("_npx_reshape _npi_reshape", "npx.reshape", "a", "newshape reverse", order="C")
alike("_npx_nonzero _npi_nonzero", "npx.nonzero", "a")
describe("npx.nonzero", result_dtypes=lambda p, given: [numpy.int64])
spell(
    "_npx_constraint_check",
    "npx.constraint_check",
    lambda p: dict(msg=p.msg),
    lambda **given: dict(data=INPUT) | {key: str(text) for key, text in given.items()},
)

OLD_NAMES.update({f"_npx_{name}": legacy for name, legacy in FROM_LEGACY.items()}, _npi_slice="slice", _npi_cast="Cast")
