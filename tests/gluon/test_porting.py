"""What programs written for MXNet take for granted: its import paths, and free names in their subclasses."""

import importlib
import re

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from ndgrad.gluon.model_zoo import vision

FAMILIES = dict(
    alexnet="AlexNet alexnet", densenet="DenseNet densenet121", inception="Inception3 inception_v3",
    mobilenet="MobileNetV2 get_mobilenet mobilenet0_25", resnet="BasicBlockV1 get_resnet resnet50_v2",
    squeezenet="SqueezeNet squeezenet1_1", vgg="VGG get_vgg vgg16_bn",
)  # fmt: skip


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_of_models_has_a_module(family):
    module = importlib.import_module(f"{vision.__name__}.{family}")
    for name in FAMILIES[family].split():
        assert getattr(module, name) is getattr(vision, name)
        assert (getattr(module, name).__name__, name in module.__all__) == (name, True)
    assert callable(vision.alexnet)


def test_the_optimizers_have_their_long_path():
    assert importlib.import_module("ndgrad.optimizer.optimizer").Adam is mx.optimizer.Adam


def bases():
    """Each object with the one-word private names that it also has in MXNet."""
    yield gluon.Block(), "alias children name params prefix"
    yield gluon.HybridBlock(), "active alias children flags name params prefix"
    yield gluon.Trainer([], "sgd"), "contexts distributed kvstore optimizer params scale update updaters"
    yield mx.init.Xavier(), "kwargs verbose"
    yield mx.lr_scheduler.CosineScheduler(1), ""
    for name in "sgd", "adam", "nag", "rmsprop":
        yield mx.optimizer.create(name), ""
    for name in "acc", "f1", "mae":
        yield mx.metric.create(name), "kwargs"


def test_a_subclass_may_use_plain_words_such_as_step_or_score():
    for base, taken in bases():
        assert {name[1:] for name in dir(base) if re.fullmatch("_[a-z]+", name)} <= set(taken.split()), type(base)


def test_a_frozen_batch_norm_holds_its_statistics_only_in_predict_mode():
    norm, x = nn.BatchNorm(momentum=0.5), nd.array([[1], [3]])
    norm.initialize()
    norm.collect_params().setattr("grad_req", "null")
    with autograd.record():
        norm(x)
        with autograd.predict_mode():
            norm(x)
    assert norm.running_mean.data().asscalar() == 1
