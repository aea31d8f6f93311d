"""The operators of `npx`."""

import numpy

from ndgrad._graph.spellings import alike, describe, spell
from ndgrad._ops.np.stored import INPUT

alike("_npx_reshape _npi_reshape", "npx.reshape", "a", "newshape reverse", order="C")
alike("_npx_nonzero _npi_nonzero", "npx.nonzero", "a")
describe("npx.nonzero", result_dtypes=lambda p, given: [numpy.int64])
spell(
    "_npx_constraint_check",
    "npx.constraint_check",
    lambda p: dict(msg=p.msg),
    lambda **given: dict(data=INPUT) | {key: str(text) for key, text in given.items()},
)
