"""The traits of the detection operators."""

from ndgrad._graph.traits import describe

describe("_contrib_MultiBoxTarget", outputs=lambda p: ["loc_target", "loc_mask", "cls_target"])
describe("ROIPooling", hidden=2)
