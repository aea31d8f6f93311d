"""usage: train NAME HYBRID FOLDER, or: reload FOLDER"""

import json
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.model.predictor import Predictor
from gluonts.mx import DeepAREstimator, MQCNNEstimator, SimpleFeedForwardEstimator, Trainer, TransformerEstimator
from gluonts.mx.trainer.callback import TrainingHistory

IS_NDGRAD = hasattr(mx, "install_as_mxnet")
LENGTH = 6
ESTIMATORS = dict(
    feedforward=lambda **given: SimpleFeedForwardEstimator(**given),
    deepar=lambda **given: DeepAREstimator(freq="D", num_cells=16, **given),
    mqcnn=lambda **given: MQCNNEstimator(freq="D", context_length=12, **given),
    transformer=lambda **given: TransformerEstimator(freq="D", model_dim=16, num_heads=2, **given),
)
DAYS = np.arange(200)
NOISE = np.random.RandomState(0).normal(0, 0.1, (4, len(DAYS)))
DATA = ListDataset([dict(start="2020-01-01", target=3 + np.sin(DAYS * np.pi / 3.5) + each) for each in NOISE], "D")


def quartiles(predictor):
    mx.random.seed(1)
    forecasts = predictor.predict(DATA, num_samples=400)
    return np.array([[each.quantile(level) for level in (0.3, 0.5, 0.7)] for each in forecasts]).tolist()


def train(name, hybrid, folder):
    mx.random.seed(0)
    np.random.seed(0)
    history = TrainingHistory()
    settings = dict(epochs=3, num_batches_per_epoch=12, learning_rate=0.01, callbacks=[history])
    trainer = Trainer(ctx="cpu", hybridize=hybrid == "True", **settings)
    predictor = ESTIMATORS[name](prediction_length=LENGTH, trainer=trainer).train(DATA)
    predictors = dict(blocks=predictor)
    if hybrid == "True" and (IS_NDGRAD or name != "mqcnn"):  # MXNet cannot trace an output that is None
        predictors["symbols"] = predictor.as_symbol_block_predictor(dataset=DATA)
    for kind, each in predictors.items():
        Path(folder, kind).mkdir()
        each.serialize(Path(folder, kind))
    # GluonTS 0.17 cannot reload MXNet's own Context.
    equal = IS_NDGRAD and Predictor.deserialize(Path(folder, "blocks")) == predictor
    return dict(
        losses=history.loss_history, forecasts={x: quartiles(each) for x, each in predictors.items()}, equal=equal
    )


def reload(folder):
    return {each.name: quartiles(Predictor.deserialize(each)) for each in Path(folder).iterdir()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
