"""Serving in int8 and with 16-bit weights, against every float32 engine and against ONNX Runtime's int8."""

import importlib
import logging
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ndgrad as mx
from bench.serving import models
from bench.serving.compare import LIBRARIES, Session
from ndgrad.contrib import amp, quantization


class Case(NamedTuple):
    settings: dict[str, str]  # of `quantize_model`
    is_judged: bool = True  # it counts in the geometric means


_CALIBRATED, _DYNAMIC = dict(calib_mode="naive"), dict(calib_mode="none")
CASES = {
    "ResNet-50, 1 image": Case(_CALIBRATED),
    "MobileNet v2, 1 image": Case(_CALIBRATED),
    "MiniLM, 8x128 words": Case(_DYNAMIC),
    "GPT-2, the next word": Case(_DYNAMIC),
    "ResNet-18, 8 images": Case(_CALIBRATED, False),
    "SqueezeNet, 1 image": Case(_CALIBRATED, False),
    "MiniLM, 14 words": Case(_DYNAMIC, False),
    "GPT-2, a prompt of 100": Case(_DYNAMIC, False),
}
NARROW = "float16", "bfloat16"
_CALIBRATION_BATCHES = 4
QUIET = logging.Logger("reports", logging.ERROR)


def _calibration(model: models.Served) -> list[np.ndarray]:
    """Other images than the one that is timed."""
    shape = model.inputs()[0].shape
    return list(np.random.default_rng(1).standard_normal((_CALIBRATION_BATCHES, *shape), "float32"))


def _save_ours(name: str, folder: Path) -> None:
    checkpoint, settings = mx.model.load_checkpoint(str(folder / "model"), 0), CASES[name].settings
    data = _calibration(models.MODELS[name]) if settings is _CALIBRATED else None
    made = dict(int8=quantization.quantize_model(*checkpoint, ["data0"], calib_data=data, logger=QUIET, **settings))
    made |= {each: amp.convert_model(*checkpoint, each, cast_optional_params=True) for each in NARROW}
    for variant, parts in made.items():
        (folder / variant).mkdir(exist_ok=True)
        mx.model.save_checkpoint(str(folder / variant / "model"), 0, *parts)


def _save_onnx(name: str, folder: Path) -> None:
    """As its manual advises: calibrated for convolutions, dynamic for transformers, and by channel. On AVX2 its sums
    may saturate unless the weights have 7 bits, so both forms are made."""
    tools = importlib.import_module("onnxruntime.quantization")
    prepared = folder / "prepared.onnx"
    logging.disable(logging.WARNING)
    tools.quant_pre_process(folder / "model.onnx", prepared, skip_symbolic_shape=True)
    for variant, reduced in ("onnx8", False), ("onnx7", True):
        (folder / variant).mkdir(exist_ok=True)
        files, options = (prepared, folder / variant / "model.onnx"), dict(per_channel=True, reduce_range=reduced)
        if CASES[name].settings is not _CALIBRATED:
            tools.quantize_dynamic(*files, op_types_to_quantize=["MatMul"], **options)
            continue
        batches = ({"data0": each} for each in _calibration(models.MODELS[name]))
        reader = type("Reader", (tools.CalibrationDataReader,), dict(get_next=lambda _, x=batches: next(x, None)))()
        tools.quantize_static(*files, reader, activation_type=tools.QuantType.QUInt8, **options)
    logging.disable(logging.NOTSET)


def _error(session: Session, exact: Session) -> float:
    """Of the first output."""
    return float(np.linalg.norm(session.outputs[0] - exact.outputs[0]) / np.linalg.norm(exact.outputs[0]))


def measure(name: str, folder: Path, threads: int, rounds: int) -> dict[str, Any]:
    """`folder` has the float32 files. Each ratio is taken within one round, as a shared machine changes its speed."""
    _save_ours(name, folder)
    if not (folder / "onnx7/model.onnx").exists():
        _save_onnx(name, folder)
    runs = {each: (each, folder) for each in LIBRARIES}
    runs |= {each: ("ndgrad", folder / each) for each in ("int8", *NARROW)}
    runs |= {each: ("onnxruntime", folder / each) for each in ("onnx8", "onnx7")}
    sessions = {
        key: Session(library, threads, do="load", model=name, folder=str(x)) for key, (library, x) in runs.items()
    }
    turns = [{key: each.worker.ask(do="time") for key, each in sessions.items()} for _ in range(rounds)]
    for each in sessions.values():
        each.worker.close()
    seconds = {key: statistics.median(turn[key] for turn in turns) for key in runs}
    errors = {key: _error(each, sessions["ndgrad"]) for key, each in sessions.items()}

    def ratio(others: tuple[str, ...], ours: str) -> float:
        fastest = min(others, key=seconds.__getitem__)
        return statistics.median(turn[fastest] / turn[ours] for turn in turns)

    ratios = {"fastest rival": ratio(LIBRARIES[1:], "int8"), "fastest float32": ratio(LIBRARIES, "int8")}
    ratios["ONNX Runtime's int8"] = ratio(("onnx8", "onnx7"), "int8")
    ratios |= {each: ratio(("ndgrad",), each) for each in NARROW}
    return dict(seconds=seconds, errors=errors, ratios=ratios)
