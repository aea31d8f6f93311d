"""The traits of the operators on boxes, regions and sampled images."""

from ndgrad._graph.traits import OLD_NAMES, describe

describe("_contrib_box_nms", outputs=lambda p: ["output0"], hidden=2, same_shape=slice(1))
describe("_contrib_box_encode _contrib_bipartite_matching", outputs=lambda p: 2)
describe("_contrib_BilinearResize2D", uses=dict(like=lambda p: p.mode == "like"))
OLD_NAMES.update(_contrib_box_non_maximum_suppression="_contrib_box_nms")
