"""What is served: each network with its inputs, and the files that the libraries load it from."""

import importlib
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.serving import networks
from bench.serving.layers import SymbolLayers, TorchLayers

MINILM, GPT2 = "sentence-transformers/all-MiniLM-L6-v2", "openai-community/gpt2"
Arrays = list[np.ndarray]


class Served(NamedTuple):
    name: str
    network: Callable[..., list[Any]]
    inputs: Callable[[], Arrays]
    pretrained: str = ""  # its name on the Hugging Face hub
    is_batched_3x3: bool = False


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, "float32")


def _images(*shape: int) -> Callable[[], Arrays]:
    return lambda: [normal(*shape)]


def _words(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1000, 10000, shape, "int32")


def sentences(batch: int, length: int) -> Arrays:
    """Each sentence is two words shorter than the one before."""
    positions = np.tile(np.arange(length, dtype="int32"), (batch, 1))
    padding = positions >= length - 2 * np.arange(batch)[:, None]
    return [_words(batch, length), positions, 0 * positions, np.float32(-1e4) * padding[:, None, None, :]]


def prompt(length: int) -> Arrays:
    future = np.triu(np.full((1, 1, length, length), -1e4, "float32"), 1)
    return [_words(1, length), np.arange(length, dtype="int32")[None], future]


def next_word(cached: int) -> Arrays:
    return [_words(1, 1), np.full((1, 1), cached, "int32"), *normal(24, 1, 12, cached, 64)]


MODELS = {
    each.name: each
    for each in [
        Served("MLP, 1 row", networks.mlp, _images(1, 32)),
        Served("ResNet-18, 8 images", networks.resnet18, _images(8, 3, 224, 224), is_batched_3x3=True),
        Served("ResNet-50, 1 image", networks.resnet50, _images(1, 3, 224, 224)),
        Served("MobileNet v2, 1 image", networks.mobilenet_v2, _images(1, 3, 224, 224)),
        Served("SqueezeNet, 1 image", networks.squeezenet, _images(1, 3, 224, 224)),
        Served("DenseNet-121, 1 image", networks.densenet121, _images(1, 3, 224, 224)),
        Served("U-Net, 4 images", networks.unet, _images(4, 3, 128, 128), is_batched_3x3=True),
        Served("ArcFace ResNet-18, 4 faces", networks.face_network, _images(4, 3, 112, 112), is_batched_3x3=True),
        Served("YOLOv3-tiny, 1 image", networks.detector, _images(1, 3, 416, 416)),
        Served("LSTM tagger, 40 words", networks.tagger, lambda: [_words(40, 1), np.zeros((1, 1, 256), "float32")]),
        Served("MiniLM, 14 words", networks.minilm, lambda: sentences(1, 14), MINILM),
        Served("MiniLM, 8x128 words", networks.minilm, lambda: sentences(8, 128), MINILM),
        Served("GPT-2, a prompt of 100", networks.gpt2_prompt, lambda: prompt(100), GPT2),
        Served("GPT-2, the next word", networks.gpt2_step, lambda: next_word(100), GPT2),
    ]
}


def input_names(count: int) -> list[str]:
    return [f"data{at}" for at in range(count)]


def pretrained_weights(name: str) -> dict[str, Any]:
    path = importlib.import_module("huggingface_hub").hf_hub_download(name, "model.safetensors")
    weights = importlib.import_module("safetensors.torch").load_file(path)
    # GPT-2's files hold its dense layers transposed.
    return {key: x.T.contiguous() if name == GPT2 and ".c_" in key and x.ndim == 2 else x for key, x in weights.items()}


def save(model: Served, folder: Path) -> None:
    """As an MXNet checkpoint, as an ONNX file for these shapes, and as PyTorch's tensors."""
    torch, mx = importlib.import_module("torch"), importlib.import_module("ndgrad")
    weights = pretrained_weights(model.pretrained) if model.pretrained else {}
    inputs = tuple(map(torch.tensor, model.inputs()))
    names = input_names(len(inputs))

    module = torch.nn.Module().eval()
    module.forward = lambda *given: tuple(model.network(TorchLayers(torch, weights), *given))
    module(*inputs)
    graph = mx.sym.Group(model.network(SymbolLayers(mx.sym), *map(mx.sym.var, names)))
    weights = {name: weights[name] for name in graph.list_inputs() if name not in names}
    for at, name in enumerate(weights):  # so that the file holds them as weights, and each once
        weights[name] = torch.nn.Parameter(weights[name], False)
        module.register_parameter(f"weight{at}", weights[name])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, inputs, folder / "model.onnx", input_names=names, opset_version=20, dynamo=False)
    torch.save(weights, folder / "model.pt")

    arrays = {name: mx.nd.array(each.numpy()) for name, each in weights.items()}
    states = {name: arrays.pop(name) for name in graph.list_auxiliary_states()}
    mx.model.save_checkpoint(str(folder / "model"), 0, graph, arrays, states)


def saved(name: str, parent: Path) -> Path:
    """The folder of a model's files, which are made if they are not there."""
    folder = parent / re.sub(r"\W+", "-", name)
    if not (folder / "model-0000.params").exists():
        folder.mkdir(parents=True, exist_ok=True)
        save(MODELS[name], folder)
    return folder
