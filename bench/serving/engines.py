"""Each library's way from a model's files to a function of its inputs."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from bench.serving.layers import TorchLayers
from bench.serving.models import Served, input_names

ENGINES = "onnxruntime", "openvino"


class Loaded(NamedTuple):
    run: Callable[..., Any]  # gives a list of outputs, or the only one
    array: Callable[[Any], Any] = lambda given: given  # makes an input of a NumPy array


def imported(name: str) -> Any:
    """With all that it would import on first use, and with no reports to its makers."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    library = importlib.import_module(name)
    if name == "onnxruntime":
        library.disable_telemetry_events()
    if name == "ndgrad":
        importlib.import_module("ndgrad.gluon")
    return library


def _threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"])


def _ndgrad(mx: Any, _model: Served, folder: Path, count: int) -> Loaded:
    files = folder / "model-symbol.json", folder / "model-0000.params"
    block = mx.gluon.SymbolBlock.imports(files[0], input_names(count), files[1])
    return Loaded(block, lambda given: mx.nd.array(given, dtype=given.dtype))


def _torch(torch: Any, model: Served, folder: Path, _count: int) -> Loaded:
    weights = torch.load(folder / "model.pt")
    return Loaded(torch.inference_mode()(lambda *x: model.network(TorchLayers(torch, weights), *x)), torch.tensor)


def _onnxruntime(onnxruntime: Any, _model: Served, folder: Path, count: int) -> Loaded:
    options, names = onnxruntime.SessionOptions(), input_names(count)
    options.intra_op_num_threads = _threads()
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    outputs = [each.name for each in session.get_outputs()]
    return Loaded(lambda *inputs: session.run(outputs, dict(zip(names, inputs, strict=False))))


def _openvino(openvino: Any, _model: Served, folder: Path, _count: int) -> Loaded:
    settings = dict(INFERENCE_PRECISION_HINT="f32", INFERENCE_NUM_THREADS=_threads(), PERFORMANCE_HINT="LATENCY")
    request = openvino.Core().compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
    return Loaded(lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple())


LOADERS = dict(ndgrad=_ndgrad, torch=_torch, onnxruntime=_onnxruntime, openvino=_openvino)
