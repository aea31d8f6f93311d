"""The vision operators cut large inputs up. With the sizes for that lowered, small ones take the same paths."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad._ops.shared import interpolation, suppression
from tests.optable import bounding_boxes, proposal, regions, warp
from tests.optable.spec import arrays, call
from tests.optable.test_table import assert_close, gradients


@pytest.mark.parametrize("op", [*regions.ROWS, *warp.ROWS, *proposal.ROWS], ids=lambda op: op.name)
def test_pieces_give_the_whole(op, monkeypatch):
    def results(case):
        host = case.host_inputs("float64")
        return [call(op.name, case, arrays(host))[0].asnumpy(), *gradients(op, case, host)]

    wanted = [results(case) for case in op.cases]
    monkeypatch.setattr(interpolation, "_PIECE", 200)
    for case, whole in zip(op.cases, wanted, strict=True):
        for got, want in zip(results(case), whole, strict=True):
            assert_close(got, want, 1e-11)


@pytest.mark.parametrize("classes", [[0], range(3), range(40), [0] * 40 + [1] * 12 + [2] * 4 + [*range(-1, 20)]])
def test_suppression_by_class(classes, monkeypatch):
    monkeypatch.setattr(suppression, "_SHORT", 2)
    found, params = bounding_boxes.detections(2, 150, classes=list(classes)), dict(overlap_thresh=0.15, id_index=0)
    got = mx.nd.contrib.box_nms(mx.nd.array(found, dtype="float64"), **params)
    np.testing.assert_array_equal(got.asnumpy(), bounding_boxes.nms(found, **params))
