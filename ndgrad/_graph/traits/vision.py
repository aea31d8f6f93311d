"""The traits of the operators on boxes, regions and sampled images."""

from typing import Any

from ndgrad._graph.traits import OLD_NAMES, Partial, describe
from ndgrad._graph.traits.basic import _filters

describe("_contrib_box_nms", outputs=lambda p: ["output0"], same_shape=slice(1))
describe("_contrib_box_encode _contrib_bipartite_matching", outputs=lambda p: 2)
describe("_contrib_BilinearResize2D", uses=dict(like=lambda p: p.mode == "like"))
describe("_contrib_DeformablePSROIPooling", uses=dict(trans=lambda p: not p.no_trans))
describe("_contrib_box_nms BilinearSampler GridGenerator _contrib_DeformablePSROIPooling", hidden=2)
describe(
    "_contrib_box_encode",
    apart=("samples", "matches"),
    input_dtypes=lambda p, first: dict.fromkeys(("matches", "anchors", "refs", "means", "stds"), first),
)
describe("_contrib_bipartite_matching", required=("threshold",))
describe("_contrib_DeformablePSROIPooling", required=("spatial_scale", "output_dim", "group_size", "pooled_size"))
describe("SpatialTransformer", required=("transform_type", "sampler_type"))
describe("SpatialTransformer Correlation", hidden=3)
describe(
    "_contrib_DeformableConvolution _contrib_ModulatedDeformableConvolution",
    uses=dict(bias=lambda p: not p.no_bias),
    required=("kernel", "num_filter"),
    input_shapes=_filters,
)


def _proposal_inputs(p: Any, scores: Partial) -> dict[str, Partial]:
    return dict(bbox_pred=(scores[0], 4 * len(p.scales) * len(p.ratios), *scores[2:]), im_info=(scores[0], 3))


describe(
    "_contrib_Proposal _contrib_MultiProposal",
    outputs=lambda p: ["output", "score"][: 1 + p.output_score],
    hidden=2,
    input_shapes=_proposal_inputs,
)
OLD_NAMES.update(_contrib_box_non_maximum_suppression="_contrib_box_nms")
