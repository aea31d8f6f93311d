"""Fits one of GluonCV's estimators to a few drawn boxes, from weights that do not depend on the library."""

import hashlib
import importlib
import json
import logging
import re
import sys
import zlib
from pathlib import Path

import mxnet as mx
import numpy as np
from gluoncv.model_zoo import get_model, model_store
from PIL import Image

# The estimators' settings are checked by code that Python 3.10 broke, whichever library computes.
importlib.import_module("autocfg.dataclasses").is_instance = lambda *_: True
from gluoncv.auto.data.dataset import ObjectDetectionDataset  # noqa: E402
from gluoncv.auto.estimators import SSDEstimator, YOLOv3Estimator  # noqa: E402

CLASSES = ["cat", "dog"]  # the models know these, so they keep their weights for them
ESTIMATORS = dict(
    ssd=(SSDEstimator, dict(transfer="ssd_300_mobilenet0.25_voc", data_shape=300)),
    yolo3=(YOLOv3Estimator, dict(transfer="yolo3_mobilenet0.25_voc", data_shape=96, no_random_shape=True)),
)


def publish(name, size, **options):
    """Put weights where the model zoo looks before it downloads."""
    net = get_model(name, **options)
    net.initialize()
    net(mx.nd.zeros((1, 3, size, size)))
    for path, param in net._collect_params_with_prefix().items():
        if path.endswith("weight"):
            spread = np.prod(param.shape[1:]) ** -0.5
            param.set_data(mx.nd.array(np.random.default_rng(zlib.crc32(path.encode())).normal(0, spread, param.shape)))
    file = Path.home() / ".mxnet/models/new.params"
    file.parent.mkdir(parents=True, exist_ok=True)
    net.save_parameters(str(file))
    digest = model_store._model_sha1[name] = hashlib.sha1(file.read_bytes()).hexdigest()
    file.rename(file.with_name(f"{name}-{digest[:8]}.params"))


def drawn_boxes():
    rows = []
    for at in range(2):
        pixels = np.random.default_rng(at).integers(0, 60, (80, 80, 3), "uint8")
        pixels[16:64, 8 + 16 * at : 56 + 16 * at, at] = 255
        Image.fromarray(pixels).save(f"{at}.png")
        box = dict(xmin=0.1 + 0.2 * at, ymin=0.2, xmax=0.7 + 0.2 * at, ymax=0.8)
        rows.append(dict(image=f"{at}.png", rois=[box | {"class": CLASSES[at]}], image_attr=dict(width=80, height=80)))
    return ObjectDetectionDataset(rows, classes=CLASSES)


class Losses(logging.Handler):
    """Each epoch's, from the log."""

    def __init__(self):
        super().__init__()
        self.epochs = []

    def emit(self, record):
        if "Training cost" in (line := record.getMessage()):
            self.epochs.append([float(each) for each in re.findall(r"=([^,]+)", line)])


def main(name):
    kind, settings = ESTIMATORS[name]
    publish("mobilenet0.25", 32)
    publish(settings["transfer"], settings["data_shape"], pretrained_base=False)
    logger, losses, data = logging.getLogger("fit"), Losses(), drawn_boxes()
    logger.addHandler(losses)
    sizes = dict(train=dict(batch_size=2, epochs=3), valid=dict(batch_size=2), num_workers=0, gpus=[])
    estimator = kind({name: settings} | sizes, logger)
    estimator.fit(data, data)
    estimator.save("estimator.pkl")
    scores = [each.predict("0.png")["predict_score"].tolist() for each in (estimator, kind.load("estimator.pkl"))]
    print(json.dumps(dict(losses=losses.epochs, scores=scores[0], reloaded=scores[1])))


if __name__ == "__main__":
    main(sys.argv[1])
