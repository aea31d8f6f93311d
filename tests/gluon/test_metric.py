import json
import math
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import metric, nd
from tests.gluon.metric_cases import CASES, CLASSES

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@each_case
def test_local_and_global_scores(case):
    made = metric.create(case.name, **case.options)
    assert math.isnan(made.get()[1])
    case.feed(mx, made)
    assert made.get()[1] == pytest.approx(case.expected(case.batches[1:]), rel=1e-9)
    assert made.get_global()[1] == pytest.approx(case.expected(case.batches), rel=1e-9)
    totals = made.sum_metric, made.global_sum_metric, made.num_inst, made.global_num_inst, made.get()[1]
    assert list(map(type, totals)) == [float, float, int, int, float]
    assert pickle.loads(pickle.dumps(made)).get_global_name_value() == [made.get_global()]
    made.reset()
    assert math.isnan(made.get_global()[1])


@each_case
def test_a_config_makes_the_same_metric(case):
    made = metric.create(case.name, **case.options)
    config = made.get_config()
    copies = [metric.create(**config), metric.create(config), metric.create(json.dumps(config))]
    assert [vars(each) for each in copies] == [vars(made)] * 3


def test_totals_lose_no_precision():
    made = metric.Loss()
    for values in [2.0**25, 1], [1]:
        made.update(None, nd.array(values))
    made.update(None, [nd.full(4, 60000, dtype="float16")])
    assert made.sum_metric == 2**25 + 2 + 240000
    error = metric.MAE()
    error.update(nd.array([1], dtype="uint8"), nd.array([2], dtype="uint8"))
    assert error.get() == ("mae", 1)


def test_pooled_correlation_far_from_zero():
    made, values = metric.PearsonCorrelation(average="micro"), 1e9 + np.arange(6.0)
    for part in values[:1], values[1:1], values[1:]:
        made.update(part, -part)
    assert made.get()[1] == pytest.approx(-1, rel=1e-12)


def test_undefined_correlations():
    made = metric.create(["f1", "mcc", "pcc"])
    made.update(nd.zeros(2), nd.array([[1, 0], [0, 1]]))
    np.testing.assert_array_equal(made.get()[1], [0, 0, np.nan])


def test_composites_nest_and_select_by_name():
    made = metric.CompositeEvalMetric([["mae"]], output_names=["a"])
    made.add(metric.MSE(output_names=["a"], label_names=["y"]))
    made.update_dict(dict(y=nd.zeros(2)), dict(b=nd.ones(2), a=nd.full(2, 3)))
    assert str(made) == "EvalMetric: {'mae': 3.0, 'mse': 9.0}"
    made.reset_local()
    assert np.isnan(made.get()[1]).all() and made.get_global() == (["mae", "mse"], [3, 9])
    assert metric.create(made.get_config()).get_metric(1).label_names == ["y"]


def test_functions_as_metrics():
    made = metric.create(lambda label, pred: (np.float32(pred.sum()), pred.size))
    made.update([nd.ones(2)], [nd.array([1, 4])])
    assert made.get() == ("custom(<lambda>)", 2.5) and type(made.sum_metric) is float
    extra = metric.np(np.dot, allow_extra_outputs=True)
    extra.update([nd.ones(2)], [nd.ones(2), nd.ones(9)])
    assert extra.get() == ("dot", 2)


def test_a_subclass():
    @metric.register
    @metric.alias("rows")
    class Height(metric.EvalMetric):
        def __init__(self, **options):
            super().__init__("height", **options)

        def update(self, labels, preds):
            for pred in metric.check_label_shapes(labels, preds, True)[1]:
                self.sum_metric += metric.ndarray.sum(pred).asscalar()
                self.num_inst += 1

    made = metric.create("rows")
    made.update(nd.ones(3), nd.ones(3))
    assert made.get_global_name_value() == [("height", 3)] and not made.has_global_stats
    assert metric.create("height", has_global_stats=True).has_global_stats and metric.create(made) is made


@pytest.mark.parametrize(
    ("name", "label", "pred", "text"),
    [
        ("acc", [0, 1], [[1, 0]], "do not fit"),
        ("acc", [0, 1], [1], "do not fit"),
        ("top_k_acc", [0, 1], [1, 0], "a row of scores"),
        ("f1", [0, 1, 2], np.eye(3), "two classes"),
        ("mcc", [0, 1], [1, 0], "two classes"),
        ("ce", [-1], [[1, 0]], "label -1"),
        ("nll_loss", [2], [[1, 0]], "label 2"),
        ("mse", [1, 2, 3], [1, 2], "do not fit"),
    ],
)
def test_a_refused_update_changes_nothing(name, label, pred, text):
    made = metric.create(name)
    with pytest.raises(mx.MXNetError, match=text):
        made.update([CLASSES[0][0], nd.array(label)], [CLASSES[0][1], nd.array(pred)])
    assert made.num_inst == made.global_num_inst == 0


def test_other_refusals():
    with pytest.raises(ValueError, match="known metric"):
        metric.create("best")
    with pytest.raises(ValueError, match="average"):
        metric.F1(average="weighted")
    with pytest.raises(ValueError, match="length 1"):
        metric.MAE().update([nd.ones(1)], [])
    with pytest.raises(IndexError, match="no metric 1"):
        metric.create(["acc"]).get_metric(1)
