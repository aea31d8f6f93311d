"""The routines of `nd.linalg`."""

from ndgrad._graph.traits import describe
from ndgrad._ops.registry import public

for _name in public("linalg"):
    describe(f"linalg_{_name}", stored_as=f"_linalg_{_name}")
describe("linalg_det", outputs=lambda p: ["output0"])
describe("linalg_slogdet linalg_gelqf linalg_syevd", outputs=lambda p: 2)
